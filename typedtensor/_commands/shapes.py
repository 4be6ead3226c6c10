"""`typedtensor shapes`, and the choice of the one shape that stands for a line."""

import argparse
import ast
import sys
from collections.abc import Iterator, Sequence
from importlib.util import decode_source

from typedtensor._commands import static
from typedtensor._commands.findings import CommandError
from typedtensor.mypy_plugin.report import Expression, Span

_WIDEST = 88  # a longer line does not push the other lines' shapes to the right


def by_line(source: str, expressions: Sequence[Expression]) -> dict[int, str]:
    """For the last line of each statement, the shape of what it assigns, returns or computes."""
    known = {each.span: str(each) for each in expressions if each.shape is not None}
    if not known:
        return {}

    def shapes(node: ast.expr) -> Iterator[str]:
        span = Span(node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0)
        if span in known:
            yield known[span]
        elif isinstance(node, ast.Tuple | ast.List):
            yield from (shape for each in node.elts for shape in shapes(each))

    lines = {}
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
                found, last = list(shapes(value)) or list(shapes(target)), node.end_lineno
            case ast.AugAssign(target):
                found, last = list(shapes(target)), node.end_lineno
            case ast.For(target, items):
                found, last = list(shapes(target)), items.end_lineno
            case ast.Return(ast.expr() as value):
                found, last = list(shapes(value)), node.end_lineno
            case ast.Expr(value):
                given = value.args if isinstance(value, ast.Call) else []  # as in `outputs.append(y)`
                found, last = list(shapes(value)) or [x for each in given for x in shapes(each)], node.end_lineno
            case _:
                continue
        if found and last:
            lines[last] = ", ".join(found)
    return lines


def main(options: argparse.Namespace) -> int:
    if not options.file.is_file():
        raise CommandError(f"{options.file} is a folder. Name one file.")
    findings, by_file = static.Mypy().check([options.file])
    (expressions,) = by_file.values()
    errors = [each for each in findings if each.severity == "error"]
    try:
        source = decode_source(options.file.read_bytes())
    except (SyntaxError, UnicodeError) as error:
        raise CommandError(f"{options.file} cannot be read as Python: {error}") from None
    shapes, lines = by_line(source, expressions), source.removesuffix("\n").split("\n")
    width = max([len(lines[number - 1]) for number in shapes if len(lines[number - 1]) <= _WIDEST], default=0)
    for number, line in enumerate(lines, 1):
        print(f"{line:{width}}  # {shapes[number]}" if number in shapes else line)
    for error in errors:
        print(error, file=sys.stderr)
    return 1 if errors else 0
