"""Has mypy run the interpreter on a file, once it has checked all the rest, and reports what that finds.

mypy has no hook for the end of a file. So the file is given a hidden function whose check is put off until then.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path

from mypy import nodes
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import CallableType, NoneType, Type, get_proper_type

from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import ANY_DIMS
from typedtensor.mypy_plugin import report
from typedtensor.mypy_plugin.checks import dispatch
from typedtensor.mypy_plugin.encoding import tensors
from typedtensor.mypy_plugin.encoding.names import (
    INT,
    MODULE,
    TENSOR,
    anything,
    find,
    in_library,
    instance,
    is_a,
    parts,
    tuple_of,
)
from typedtensor.mypy_plugin.encoding.shapes import read_dim, value_type
from typedtensor.mypy_plugin.interpreter import files, habits
from typedtensor.mypy_plugin.interpreter.encoding import type_of
from typedtensor.mypy_plugin.interpreter.files import Place
from typedtensor.mypy_plugin.interpreter.machine import Finding
from typedtensor.mypy_plugin.interpreter.runs import Run
from typedtensor.mypy_plugin.interpreter.values import Scope, Tensor, Value, is_size
from typedtensor.mypy_plugin.reading import rewriting
from typedtensor.mypy_plugin.reading.site import Site
from typedtensor.mypy_plugin.reading.source import span_of

_HIDDEN = "-followed"


def digest(path: str) -> str:
    """Callers depend on a file's bodies, so its whole text counts as its interface."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if Path(path).is_file() else ""


def schedule(site: Site) -> None:
    checker, tree = site.checker, site.checker.tree
    if _HIDDEN in tree.names or not files.is_users(tree.fullname, tree.path) or not find(rewriting.PROBE):
        return
    # The daemon compares signatures, so the digest is the name of a parameter.
    name = f"_{digest(tree.path)}"
    argument = nodes.Argument(nodes.Var(name), NoneType(), None, nodes.ARG_POS)
    signature = CallableType([NoneType()], [nodes.ARG_POS], [name], NoneType(), instance("builtins.function"))
    body = nodes.Block(
        [nodes.ExpressionStmt(rewriting.probed("followed", nodes.TempNode(NoneType(), context=nodes.Context(1))))]
    )
    function = nodes.FuncDef(_HIDDEN, [argument], body, signature)
    function.set_line(1)
    body.body[0].set_line(1)
    function._fullname, function.unanalyzed_type = f"{tree.fullname}.{_HIDDEN}", signature
    tree.names[_HIDDEN] = nodes.SymbolTableNode(
        nodes.GDEF, function, module_public=False, module_hidden=True, plugin_generated=True
    )
    # With `-n`, mypy checks a file's top level first, and comes back for the functions that it then has.
    if (
        (getattr(checker, "recurse_into_functions", True) and checker.options.num_workers == 0)
        or checker.pass_num != 0
        or _is_in_a_body(site)
    ):
        checker.defer_node(function, None)


def _is_in_a_body(site: Site) -> bool:
    return isinstance(site.function, nodes.FuncDef) and not site.function.def_or_infer_vars


def _run(site: Site, faulty_lines: set[int], keeps_values: bool) -> Run | None:
    tree = site.checker.tree
    shadows = site.checker.options.shadow_file or []
    path = next((shadow for real, shadow in shadows if Path(real).resolve() == Path(tree.path).resolve()), tree.path)
    file = files.read(tree.fullname, path) if files.is_users(tree.fullname, tree.path) else None
    return Run(site, file, faulty_lines, keeps_values) if file else None


def follow(site: Site, context: MethodContext) -> Type:
    checker, source, folder = site.checker, site.source, report.folder_asked_for()
    is_ignored = checker.errors.file in checker.errors.ignored_files
    run = None if is_ignored else _run(site, source.faulty_lines, keeps_values=folder is not None)
    if run is None:
        return NoneType()
    for name, module in run.machine.modules.items():
        if isinstance(module, Scope) and name != checker.tree.fullname:
            checker.module_refs.add(name)
            checker.tree.plugin_deps.setdefault(f"<{name}.{_HIDDEN}>", set()).add(checker.tscope.current_target())
    for finding in run.findings:
        if not _is_reported_at_home(site, run, finding):
            _report(site, run, finding)
    for place, note in run.failures:
        checker.note(note, nodes.Context(place))
    if folder:
        found: dict[report.Span, report.Expression] = {}
        # Those from mypy's types go first, since they have the user's own names.
        for each in (*source.expressions.values(), *run.machine.expressions.values()):
            report.keep(found, each._replace(span=run.file.whole(each.span)))
        report.write(folder, checker.tree.path, found.values())
    return NoneType()


def record(site: Site, fullname: str, context: FunctionContext | MethodContext, result: Type) -> None:
    """Keep for the report what mypy's types say of a call."""
    owner = get_proper_type(context.type) if isinstance(context, MethodContext) else None
    arguments = [each for types in context.arg_types for each in types] + ([owner] if is_a(owner, TENSOR) else [])
    given = [part for each in arguments for part in parts(each)]
    shapes = [tensor.shape for tensor in map(tensors.read_tensor, given) if tensor]
    is_op = bool(shapes) and dispatch.is_counted(fullname) and (in_library(fullname) or fullname in dispatch.SPECIAL)
    is_known = not any(UNKNOWN in each or ANY_DIMS in each for each in shapes) and fullname != f"{MODULE}.__call__"
    if is_op or tensors.read_tensor(result):
        found = tensors.described(span_of(site.context), tensors.read_tensor(result), is_known if is_op else None)
        report.keep(site.source.expressions, found)


def _is_reported_at_home(site: Site, run: Run, finding: Finding) -> bool:
    """Whether the mistake is in another file, whose own check finds it."""
    place, errors = finding.stack[-1], site.checker.errors
    if place.file is run.file or place.file.path in errors.ignored_files:
        return False
    return any(place in each.stack for each in Run(site, place.file, set(), False).findings)


def _report(site: Site, run: Run, finding: Finding) -> None:
    checker = site.checker
    here = [place for place in finding.stack if place.file is run.file]
    if not here or finding.code in checker.options.disabled_error_codes:
        return
    # A comment that ignores the error counts at any call on the way to it.
    comments = checker.errors.ignored_lines.get(checker.errors.file, {})
    lines = [line for place in here for line in range(place.span.line, place.span.end_line + 1) if line in comments]
    ignored = [line for line in lines if not comments[line] or finding.code.code in comments[line]]
    place, inner = here[-1], finding.stack[-1]
    if not finding.is_echo:
        if finding.code in habits.CODES and inner is place:  # mypy's own error says less
            own = checker.errors.error_info_map.get(checker.errors.file, [])
            span = range(place.span.line, place.span.end_line + 1)
            own[:] = [each for each in own if each.code != finding.code or each.line not in span]
        message = finding.message if inner is place else f"{_where(inner)}: {finding.message}"
        checker.fail(message, nodes.Context(ignored[-1]) if ignored else _context(place), code=finding.code)
    if ignored:
        return
    for noted, text in finding.notes:
        if noted.file is not run.file:
            checker.note(f"{_where(noted)}: {text}", _context(place), code=finding.code)
        elif noted.line != place.line:
            checker.note(f"{text} (for the error on line {place.line})", _context(noted), code=finding.code)


def _where(place: Place) -> str:
    return f"{Path(place.file.path).name}, line {place.line}"


def _context(place: Place) -> nodes.Context:
    span = place.span
    context = nodes.Context(place.line, span.column if place.line == span.line else 0)
    context.end_line, context.end_column = span.end_line, span.end_column
    return context


def look_ahead(site: Site) -> Callable[[nodes.Context], Type | None]:
    """Gives the type of an expression of the file, if the interpreter knows its whole shape."""
    source = site.source
    if source.followed is None:
        source.followed = lambda _: None  # the run has mypy read the library's signatures, which may lead back here
        if run := _run(site, set(), keeps_values=True):
            checked = [each for each in run.machine.expressions.values() if each.is_checked and each.shape is None]
            types: dict[report.Span, Type] = {each.span: anything() for each in checked}  # they give no tensor
            for span, values in (run.machine.met or {}).items():
                if known := [each for each in values if _is_known(each) and not is_size(each)]:
                    types[span] = _written(known[0])
            source.followed = lambda expr: types.get(run.file.whole(span_of(expr)))
    return source.followed


def _written(value: Value) -> Type:
    if isinstance(value, tuple):
        return tuple_of([_written(each) for each in value])
    return value_type(value) if is_size(value) else type_of(value)


def _is_known(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_known, value))
    if isinstance(value, Tensor):
        return UNKNOWN not in value.type.shape and ANY_DIMS not in value.type.shape
    return is_size(value) and value is not UNKNOWN


def revealed(site: Site, context: MethodContext) -> Type:
    """`reveal_type` shows what the interpreter knows, where mypy's own type says less."""
    own = context.arg_types[0][0]
    shapes = [tensor.shape for tensor in map(tensors.read_tensor, parts(own)) if tensor]
    sizes = [size for shape in shapes for size in shape] or [read_dim(each) for each in parts(own) if is_a(each, INT)]
    if tensors.is_any(own) or UNKNOWN in sizes or ANY_DIMS in sizes:
        found = look_ahead(site)(context.args[0][0])
        own = own if found is None or tensors.is_any(found) else found
    return tensors.public(own)
