"""Makes one small slip at a time in the zoo, and compares what mypy reports with what happens when it runs.

A large run: python -m tests.plugin.mutants
"""

import argparse
import ast
import copy
import math
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from random import Random
from unittest import mock

import numpy as np

import typedtensor as tt
from tests.plugin.programs import ZOO, errors_for
from typedtensor._devices import Reference

_REORDERS = {"transpose", "permute"}
_RESHAPES = {"reshape", "flatten", "squeeze", "unsqueeze"}
_CONVERSIONS = {"to", "astype", "trace", "detach", "on_tape_of"}
_ALONG_AXES = {"sum", "mean", "max", "std", "argmax", "softmax", "log_softmax", "concat", "stack", "chunk", "gather"}
_MAKERS = {"zeros", "ones", "full", "rand", "randn", "reshape", "broadcast_to"}


@dataclass
class Mutant:
    model: str
    kind: str
    lines: range  # those of the statement that was changed
    change: str
    source: str
    effect: str = ""  # "raises", "changes the loss" or "none"
    errors: tuple = ()

    @property
    def is_at_its_line(self):
        return any(line in self.lines for line, _, _ in self.errors)

    def __str__(self):
        return f"{self.model}.py:{self.lines[0]}: {self.change}"


def _with(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _replaced(items, index, *new):
    return [*items[:index], *new, *items[index + len(new) :]]


def _each_argument(call, change):
    """The call with one argument, or one item of a tuple argument, changed."""

    def variants(node):
        if isinstance(node, ast.Tuple):
            for index, item in enumerate(node.elts):
                yield from (_with(node, elts=_replaced(node.elts, index, new)) for new in variants(item))
        elif new := change(node):
            yield new

    for index, argument in enumerate(call.args):
        yield from (_with(call, args=_replaced(call.args, index, new)) for new in variants(argument))
    for index, keyword in enumerate(call.keywords):
        for new in variants(keyword.value) if keyword.arg not in ("device", "dtype", "pool", "dropout") else ():
            yield _with(call, keywords=_replaced(call.keywords, index, _with(keyword, value=new)))


def _number(node):
    try:
        value = ast.literal_eval(node)
    except ValueError:
        return None
    return value if type(value) is int else None


def _larger(node):
    if _number(node) is not None:
        return ast.Constant(_number(node) + 1) if _number(node) >= 0 else None
    is_size = isinstance(node, ast.Name | ast.Attribute | ast.BinOp) and ast.unparse(node) not in ("config", "sizes")
    return ast.BinOp(node, ast.Add(), ast.Constant(1)) if is_size and "dropout" not in ast.unparse(node) else None


def _next_axis(node):
    return None if _number(node) is None else ast.Constant(_number(node) - 1)


def _swaps(node, field):
    items = getattr(node, field)
    for index in range(len(items) - 1):
        yield _with(node, **{field: _replaced(items, index, items[index + 1], items[index])})


def _call_slips(call):
    name = call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")
    is_layer = name[:1].isupper() and name not in ("SGD", "Adam", "AdamW", "RMSprop", "Sequential", "Residual")
    if name in _REORDERS:
        yield "drop a transpose", call.func.value
    if name in _RESHAPES:
        yield "drop a reshape", call.func.value
    if name in _CONVERSIONS:
        yield "drop a conversion or a tape", call.func.value
    if name in ("permute", "reshape"):
        yield from (("swap axes", new) for new in _swaps(call, "args"))
    if name in _ALONG_AXES or name in ("transpose", "flatten", "squeeze", "unsqueeze"):
        yield from (("change an axis", new) for new in _each_argument(call, _next_axis))
    if is_layer or name in _MAKERS:
        yield from (("change a size", new) for new in _each_argument(call, _larger))
    for keyword in call.keywords:
        if keyword.arg in ("keepdims", "device", "dtype"):
            kind = "drop keepdims" if keyword.arg == "keepdims" else "drop a conversion or a tape"
            yield kind, _with(call, keywords=[other for other in call.keywords if other is not keyword])


def _slips(node):
    """Each kind of slip that can be made at this node, with the node that results."""
    match node:
        case ast.Call():
            yield from _call_slips(node)
        case ast.Attribute(value, "T"):
            yield "drop a transpose", value
        case ast.BinOp(left, ast.MatMult(), right):
            yield "swap operands", _with(node, left=right, right=left)
        case ast.Subscript(_, ast.Tuple() as index):
            yield from (("swap axes", _with(node, slice=new)) for new in _swaps(index, "elts"))
        case ast.Assign([ast.Tuple() as names], ast.Attribute(_, "shape")):
            yield from (("swap axes", _with(node, targets=[new])) for new in _swaps(names, "elts"))


def mutants_of(path):
    source = path.read_text()
    lines = source.splitlines(keepends=True)
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    simple = ast.Assign | ast.AugAssign | ast.Return | ast.Expr
    for statement in (node for function in functions for node in ast.walk(function) if isinstance(node, simple)):
        for node in ast.walk(statement):
            for kind, new in _slips(node):
                old_text, new_text = ast.unparse(node), ast.unparse(new)
                if new_text != old_text:
                    before = "".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
                    after = lines[node.end_lineno - 1][node.end_col_offset :] + "".join(lines[node.end_lineno :])
                    spliced = before + (new_text if node is statement else f"({new_text})") + after
                    span = range(statement.lineno, statement.end_lineno + 1)
                    yield Mutant(path.stem, kind, span, f"{old_text} -> {new_text}", spliced)


def _first_loss(source):
    """Runs on the NumPy back end, so that a tensor left on the CPU is on another device."""
    scope = {"__name__": __name__}
    tt.manual_seed(0)
    with mock.patch.object(tt, "cuda_if_available", Reference), np.errstate(all="ignore"):
        exec(source, scope)
        return scope["train"](1)[0]


def _effect(mutant, original_loss):
    try:
        loss = _first_loss(mutant.source)
    except AssertionError:  # one of the model's own checks of its results
        return "changes the result"
    except Exception:
        return "raises"
    return "none" if math.isclose(loss, original_loss, rel_tol=1e-6) else "changes the result"


def judged(paths, folder, cache, count=None):
    """The mutants of those models, or a sample of them, each with its effect and mypy's errors."""
    mutants = [mutant for path in paths for mutant in mutants_of(path)]
    mutants = Random(0).sample(mutants, count) if count else mutants
    losses = {path.stem: _first_loss(path.read_text()) for path in paths}
    for mutant, errors in zip(mutants, errors_for([each.source for each in mutants], folder, cache), strict=True):
        mutant.effect, mutant.errors = _effect(mutant, losses[mutant.model]), errors
    return mutants


def _print_table(mutants):
    counts = Counter()
    for mutant in mutants:
        for row in [(mutant.effect, mutant.kind), (mutant.effect, "all")]:
            counts[row, "mutants"] += 1
            counts[row, "reported"] += bool(mutant.errors)
            counts[row, "at the line"] += mutant.is_at_its_line
    columns = "mutants", "reported", "at the line"
    print(f"{'effect':20}{'slip':30}", *(f"{column:>12}" for column in columns))
    for row in sorted({row for row, _ in counts}):
        print(f"{row[0]:20}{row[1]:30}", *(f"{counts[row, column]:12}" for column in columns))


def main():
    parser = argparse.ArgumentParser(description="Mutate the zoo, and count the slips that mypy reports.")
    parser.add_argument("models", nargs="*", default=[path.stem for path in ZOO])
    parser.add_argument("--cache", default=".mypy_cache")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        mutants = judged([path for path in ZOO if path.stem in options.models], Path(folder), options.cache)
    for mutant in mutants:
        if mutant.effect == "raises" and not mutant.errors:
            print(f"raises, but is not reported: {mutant}", file=sys.stderr)
        elif mutant.effect != "raises" and (not mutant.errors) == (mutant.effect != "none"):
            print(f"effect: {mutant.effect}, errors: {len(mutant.errors)}: {mutant}", file=sys.stderr)
    _print_table(mutants)


if __name__ == "__main__":
    main()
