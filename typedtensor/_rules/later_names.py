"""Members that classes have gained since their first release.

A program's subclass may have used any of these names for something else, so its own member always wins: mypy does not
hold it against ours, and the library never calls ours through `self`.
"""

MODULE = frozenset(
    {
        *("children", "named_children", "named_modules", "get_submodule", "set_submodule", "summary"),
        *("trainable_parameters", "with_hook", "with_parameters"),
    }
)

# By the class's own name. `load_state_dict` has gained an argument and a result.
BY_CLASS = {
    "Module": MODULE | {"load_state_dict"},
    "Linear": frozenset({"in_features", "out_features"}),
    "Optimizer": frozenset({"weight_decay"}),
}
