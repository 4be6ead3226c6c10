"""Lets a subclass have a member of its own under a name that its base has gained since: see `_rules/later_names`."""

from collections.abc import Iterator

from mypy import nodes

from typedtensor._rules import later_names
from typedtensor.mypy_plugin.encoding import names
from typedtensor.mypy_plugin.reading.source import statements


def later_names_of(info: nodes.TypeInfo) -> set[str]:
    if names.in_library(info.fullname):
        return set()
    ours = [base.name for base in info.mro if names.in_library(base.fullname)]
    return {name for base in ours for name in later_names.BY_CLASS.get(base, ())}


def let_own_members_win(tree: nodes.MypyFile, definition: nodes.ClassDef) -> None:
    """Call it before mypy has read the class's body."""
    info, later = definition.info, later_names_of(definition.info)
    declared = set()
    for statement in definition.defs.body:
        for function in _functions(statement):
            if function.name in later:
                declared.add(function.name)
                _allow(tree, "override", statement, function)
        for target in _targets(statement):
            if isinstance(target, nodes.NameExpr) and target.name in later:
                declared.add(target.name)
                _allow(tree, "assignment", target)

    for name in later - declared - set(info.names):  # from a mixin, on either side of our class in the bases
        owners = [base for base in info.mro[1:] if name in base.names and not names.in_library(base.fullname)]
        if owners and name not in later_names_of(owners[0]):
            info.names[name] = owners[0].names[name].copy()

    for function in [each for statement in definition.defs.body for each in _functions(statement)]:
        for statement in statements(function, nested=False):
            for target in _targets(statement):
                if isinstance(target, nodes.MemberExpr) and target.name in later - declared:
                    _assigned_in(tree, info, function, statement, target)


def _assigned_in(
    tree: nodes.MypyFile,
    info: nodes.TypeInfo,
    function: nodes.FuncDef,
    statement: nodes.Statement,
    target: nodes.MemberExpr,
) -> None:
    """`self.name = ...` makes an attribute, as mypy would have it do if no base had the name."""
    if not isinstance(target.expr, nodes.NameExpr) or function.arg_names[:1] != [target.expr.name]:
        return
    if isinstance(statement, nodes.AssignmentStmt) and statement.type is not None:
        _allow(tree, "assignment", target)  # with an annotation, mypy makes the attribute itself
    elif not any(target.name in base.names for base in info.mro if not names.in_library(base.fullname)):
        variable = nodes.Var(target.name)
        variable.set_line(target)
        variable._fullname, variable.info = f"{info.fullname}.{target.name}", info
        variable.is_ready, variable.allow_incompatible_override = False, True
        target.is_new_def = target.is_inferred_def = True
        target.def_var = target.node = variable
        target.expr.kind, target.expr.node = nodes.LDEF, function.arguments[0].variable
        if hasattr(function, "def_or_infer_vars"):  # mypy 2 checks such functions before their callers
            function.def_or_infer_vars = True
        info.names[target.name] = nodes.SymbolTableNode(nodes.MDEF, variable, implicit=True)


def _functions(statement: nodes.Statement) -> list[nodes.FuncDef]:
    if isinstance(statement, nodes.OverloadedFuncDef):
        return [function for item in statement.items for function in _functions(item)]
    if isinstance(statement, nodes.Decorator):
        return [statement.func]
    return [statement] if isinstance(statement, nodes.FuncDef) else []


def _targets(statement: nodes.Statement) -> Iterator[nodes.Expression]:
    for target in statement.lvalues if isinstance(statement, nodes.AssignmentStmt) else ():
        yield from target.items if isinstance(target, nodes.TupleExpr) else [target]


def _allow(tree: nodes.MypyFile, code: str, *places: nodes.Context) -> None:
    """As if these lines had a `type: ignore` for the code, unless they have one of their own."""
    for place in places:
        tree.ignored_lines.setdefault(place.line, [code, "explicit-override", "unused-ignore"])
