"""Holds what mypy says of each step against what happened when it ran."""

import ast
import math
import operator
from collections import Counter, defaultdict

import typedtensor as tt
from tests.plugin.chains.writer import HEADER, write_chain
from tests.plugin.harness import short
from tests.plugin.programs import reports_for

_ARITHMETIC = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.floordiv,
    "Ratio": operator.truediv,
}
_MISTAKES = (tt.ShapeError, tt.DTypeError, tt.DeviceError, tt.TapeError, IndexError)
# No type says which tensors a loss depends on, whether a module's mode is pinned, or where in a layer a mask joins.
# An instance norm has no rule but its annotation, which cannot refuse a length of 1.
_LEFT_TO_RUN_TIME = (
    "gradients: there is none",
    "training needs more than one value",
    "MultiheadAttention: a result",
    "has one value, which would become 0",
)
# A quotient of a symbol may be small or odd for all the sizes that are tried, and yet not for others.
_BY_VALUE = ("not divide into", "is larger than the input")
# With *Bs in front, an axis that is counted from the left could be any of several.
_RANK_NEEDED = ("Ambiguous slice of a variadic tuple", "expected shape (N, ...), got (*Bs")
_CHAINS_IN_A_FILE = 100

FAULTS = ("false alarm", "miss", "wrong type", "lost shape")


class NotKnown(Exception):
    """The revealed type leaves something open."""


def _value(node, world):
    """A revealed dim or shape as a number or a tuple."""
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, world)
        case ast.Name(name) if name in world:
            return world[name]
        case ast.Subscript(ast.Name("tuple"), inside):
            shape = ()
            for item in inside.elts if isinstance(inside, ast.Tuple) else [inside]:
                shape += _value(item.value, world) if isinstance(item, ast.Starred) else (_value(item, world),)
            return shape
        case ast.Subscript(ast.Name("Count"), shape):
            return math.prod(_value(shape, world))
        case ast.Subscript(ast.Name(name), ast.Tuple([a, b])) if name in _ARITHMETIC:
            return _ARITHMETIC[name](_value(a, world), _value(b, world))
    raise NotKnown


def _predicted(revealed, world):
    match ast.parse(revealed, mode="eval").body:
        case ast.Subscript(ast.Name("Tensor"), ast.Tuple([shape, ast.Name(dtype), _, ast.Name(tape)])):
            if "Any" not in (dtype, tape):
                return _value(shape, world), dtype, tape
    raise NotKnown


def _verdict(chain, step, given, errors, revealed):
    """What to call this step, and the evidence."""
    always_raises = len(step.errors) == len(step.outcomes)
    if always_raises and not isinstance(step.errors[0], _MISTAKES):
        return "bad argument", repr(step.errors[0])
    if always_raises and not errors and any(words in str(step.errors[0]) for words in _LEFT_TO_RUN_TIME):
        return "left to run time", repr(step.errors[0])
    is_quotient = "Div[" in given or "Ratio[" in given
    if always_raises and not errors and is_quotient and any(words in str(step.errors[0]) for words in _BY_VALUE):
        return "left to run time", repr(step.errors[0])
    if always_raises and not errors and "*Bs" in given and isinstance(step.errors[0], tt.ShapeError):
        return "missed, with the rank open", repr(step.errors[0])
    if not step.errors and errors and any(words in errors[0][1] for words in _RANK_NEEDED):
        return "refused, with the rank open", errors[0][1]
    if always_raises:
        return ("caught", "") if errors else ("miss", repr(step.errors[0]))
    if errors and step.errors:
        return "reported, and raises for some sizes", errors[0][1]
    if errors:
        is_warning = all(code == "shape-ambiguous" for code, _ in errors)
        return "reported as ambiguous" if is_warning else "false alarm", errors[0][1]
    for world, outcome in step.outcomes:
        try:
            if not isinstance(outcome, Exception) and _predicted(revealed, world) != outcome:
                return "wrong type", f"{revealed}, but {outcome} for {world}"
        except NotKnown:
            return "depends on a symbol's value" if chain.is_generic else "lost shape", revealed
    return "exact", ""


def judge(seeds, folder, cache):
    """How many steps got each verdict, and for each verdict a description of those steps."""
    chains = [chain for chain in map(write_chain, seeds) if chain.steps]
    files = [chains[start : start + _CHAINS_IN_A_FILE] for start in range(0, len(chains), _CHAINS_IN_A_FILE)]
    sources = [HEADER + "".join(chain.source() for chain in file) for file in files]
    counts, described = Counter(), defaultdict(list)
    for file, reports in zip(files, reports_for(sources, folder, cache), strict=True):
        errors, revealed = defaultdict(list), {}
        for line, kind, message, code in reports:
            if kind == "error":
                errors[line].append((code, message))
            elif message.startswith("Revealed type is"):
                revealed[line] = short(message.split('"', 1)[1][:-1])
        start = HEADER.count("\n") + 1
        for chain in file:
            for line, step in enumerate(chain.steps, start + 1):
                given = revealed.get(line - 1, chain.parameter)
                verdict, evidence = _verdict(chain, step, given, errors[line], revealed.get(line, "None"))
                counts[verdict] += 1
                described[verdict].append(f"seed {chain.seed}: {given}: {step.code}\n    {evidence}")
                if verdict != "exact":  # what follows would be judged on a type that is not known
                    break
            start += 1 + len(chain.steps)
    return counts, described
