"""The objects of the standard library in which programs keep their sizes."""

import ast

from typedtensor._rules.dims import UNKNOWN
from typedtensor.mypy_plugin.interpreter import containers
from typedtensor.mypy_plugin.interpreter.functions import models
from typedtensor.mypy_plugin.interpreter.library import Library
from typedtensor.mypy_plugin.interpreter.values import (
    ANYTHING,
    MISSING,
    Applied,
    Class,
    External,
    Native,
    Object,
    Value,
    some,
)


@models("types.SimpleNamespace", "argparse.Namespace")
def _namespace(library: Library, /, **fields: Value) -> Object:
    made = Object(None, None, ())
    for name, value in fields.items():
        library.machine.heap.write(made, name, value)
    return made


@models("collections.namedtuple")
def _named_tuple(library: Library, name: Value, fields: Value) -> Value:
    machine = library.machine
    names = fields.replace(",", " ").split() if isinstance(fields, str) else machine.items(fields).known
    if not names or not all(isinstance(each, str) and each.isidentifier() for each in (name, *names)):
        return ANYTHING
    try:
        (node,) = ast.parse(f"class {name}: {'; '.join(f'{each}: ...' for each in names)}").body
    except SyntaxError:
        return ANYTHING
    assert isinstance(node, ast.ClassDef)
    made = Class(node, machine.frame.scope, [], None)
    made.record = "namedtuple"
    return made


@models("dataclasses.field")
def _field(
    library: Library, default: Value = MISSING, default_factory: Value = MISSING, init: Value = True, **_: Value
) -> Value:
    return Applied(External("dataclasses.field"), (default, default_factory, init))


def _declared(record: Value) -> Value:
    if not isinstance(record, Object) or not record.cls:
        return ANYTHING
    return {name: record.fields.get(name, ANYTHING) for name in record.cls.declared()}


@models("dataclasses.replace")
def _replace(library: Library, old: Value, /, **changes: Value) -> Value:
    fields = _declared(old)
    return ANYTHING if fields is ANYTHING else library.machine.call(old.cls, [], fields | changes)


@models("dataclasses.asdict")
def _as_dict(library: Library, record: Value) -> Value:
    fields = _declared(record)
    if fields is not ANYTHING:
        fields = {name: _as_dict(library, each) if isinstance(each, Object) else each for name, each in fields.items()}
    return library.machine.heap.new_dict(fields)


@models("builtins.vars")
def _vars(library: Library, holder: Value) -> Value:
    return containers.fields_of(library.machine, holder)


def _unless_given(settings: dict[str, Value]) -> Value:
    """What an option is on a command line that leaves out all that it may."""
    default, kind = settings.get("default"), settings.get("type")
    if default is not None:
        return ANYTHING if isinstance(default, str) and kind not in (None, External("builtins.str")) else default
    if settings.get("action") in ("store_true", "store_false"):
        return settings["action"] == "store_false"
    if settings.get("required") is True and "nargs" not in settings and isinstance(kind, External):
        return {"builtins.int": UNKNOWN, "builtins.float": some("float")}.get(kind.fullname, ANYTHING)
    return ANYTHING


@models("argparse.ArgumentParser")
def _parser(library: Library, *_: Value, **__: Value) -> Value:
    """Gives the defaults, since a program must at least run with those."""
    heap, options = library.machine.heap, _namespace(library)

    def add(flags: list[Value], settings: dict[str, Value]) -> None:
        names = [each for each in flags if isinstance(each, str) and each.startswith("-")]
        names.sort(key=lambda each: not each.startswith("--"))
        name = settings.get("dest", names[0].lstrip("-").replace("-", "_") if names else None)
        if isinstance(name, str):
            library.machine.note_size(name, settings.get("default"), library.machine.frame.node)
            heap.write(options, name, heap.join(options.fields.get(name, MISSING), _unless_given(settings)))

    def set_defaults(_: list[Value], defaults: dict[str, Value]) -> None:
        for name, value in defaults.items():
            heap.write(options, name, value)

    def parse(given: list[Value], keywords: dict[str, Value]) -> Value:
        if not all(each is None or library.machine.items(each).length == 0 for each in (*given, *keywords.values())):
            return library.machine.give_up_on(*given, *keywords.values())
        return _namespace(library, **options.fields)

    parser = _namespace(
        library,
        add_argument=Native(add),
        set_defaults=Native(set_defaults),
        parse_args=Native(parse),
        parse_known_args=Native(lambda *given: (parse(*given), ANYTHING)),
    )
    for name in ("add_argument_group", "add_mutually_exclusive_group"):
        heap.write(parser, name, Native(lambda *_: parser))
    return parser
