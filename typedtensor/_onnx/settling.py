"""Runs the function until it is settled which dims are dynamic, and refuses to fix one that the model does not."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping

from typedtensor._errors import ExportError
from typedtensor._kernels.buffer import Buffer
from typedtensor._onnx import places, terms
from typedtensor._onnx.capture import capture
from typedtensor._onnx.signature import Signature
from typedtensor._onnx.sizes import Condition, Lessons, Sizes
from typedtensor._onnx.translation import Model, translate

_READ = (
    "the code uses its value in Python, as range(n), len(x), int(n), math.sqrt(n) and a loop over a tensor do. Write"
    " x.shape[0], n ** 0.5 or tt.arange(n), which follow it"
)


def settled(signature: Signature, weight_names: Mapping[Buffer, str]) -> Model:
    lessons = Lessons()
    while True:
        known, sizes = lessons.count(), Sizes(signature.example, lessons)
        outcome: Model | Exception
        try:
            outcome = translate(capture(signature, sizes), signature, sizes, weight_names)
        except Exception as error:
            outcome = error
        finally:
            sizes.is_open = False
        if lessons.count() == known and isinstance(outcome, Exception) and sizes.doubts:
            lessons.needed.add(sizes.doubts[-1])
        if lessons.count() == known:
            _fix_stuck(sizes)
        if lessons.count() == known:
            break

    if isinstance(outcome, ExportError):
        raise outcome
    if isinstance(outcome, Exception):
        _run_at(signature, signature.example)  # which raises, if the function fails whatever its dims
        reason = f"it does not take a dynamic size ({type(outcome).__name__}: {outcome}). {_remedy(signature, '')}"
        raise places.refusal(places.place_of(outcome), reason) from outcome
    for name, term, reason in lessons.history:
        if isinstance(term, int):
            _judge(signature, lessons, name, reason)
    return outcome


def _others(size: int) -> list[int]:
    """Sizes that are well away from the example's."""
    return [each for each in dict.fromkeys([2 * size, 3 * size, size + size // 2 + 1, size // 2]) if each]


def _fix_stuck(sizes: Sizes) -> None:
    """Fix each dim whose value was read, or that the conditions leave next to no room."""
    for name, size in sizes.example.items():
        conditions = [each for each in sizes.conditions.values() if name in terms.names_in(each.test)]
        reads = [each for each in conditions if each.is_read]
        tied = {other: 2 * sizes.example[other] for each in conditions for other in terms.names_in(each.test)}
        trials = [*[{name: n} for n in _others(size)], *[{name: 2 * size, other: tied[other]} for other in tied], tied]
        broken = [[each for each in conditions if not _holds(each, {**sizes.example, **trial})] for trial in trials]
        if conditions and (reads or all(broken)):
            sizes.lessons.settle(name, size, (reads or broken[0])[0])


def _holds(condition: Condition, example: Mapping[str, int]) -> bool:
    try:
        return bool(terms.evaluate(condition.test, example))
    except (ArithmeticError, TypeError):
        return False


def _run_at(signature: Signature, example: Mapping[str, int]) -> None:
    capture(signature, Sizes(example, Lessons(dict(example))))


def _takes_other_sizes(signature: Signature, lessons: Lessons, name: str) -> bool:
    for size in set(_others(signature.example[name])) - {1}:  # which would only broadcast
        example = {**signature.example, name: size}
        for other, term, _ in reversed(lessons.history):
            example[other] = example[other] if isinstance(term, int) else terms.evaluate(term, example)
        try:
            _run_at(signature, example)
        except Exception:
            continue
        return True
    return False


def _judge(signature: Signature, lessons: Lessons, name: str, reason: Condition) -> None:
    """An annotation also names the dims that the weights fix, and those are no fault."""
    named_by = signature.named_by[name]
    if named_by != "argument" and not _takes_other_sizes(signature, lessons, name):
        return
    cause = _READ if reason.is_read else f"the code needs {reason.test}"
    if reason.is_read and reason.place.op not in ("", "len", "iterate"):
        cause = f"{reason.place.op} needs its value"
    elif not reason.is_read and not reason.place.op:
        cause = f"the code takes its branch only where {reason.test}. Give an example of another size"
    size = signature.example[name]
    if named_by == "guess":
        warnings.warn(f"export_onnx: {name} is fixed at {size}: {cause}.\n{reason.place}", stacklevel=4)
    else:
        raise ExportError(
            f"export_onnx: {name} cannot be dynamic: {cause}. {_remedy(signature, name)}.\n{reason.place}"
        )


def _remedy(signature: Signature, name: str) -> str:
    """With no name, it is for all dims."""
    texts = [
        " ".join("_" if each is None or name in terms.names_in(each) else repr(each) for each in x.dims)
        for x in signature.inputs
    ]
    dims = "..." if not name else texts[0] if len(set(texts)) == 1 else texts
    return f"To fix {'it' if name else 'all dims'} at the example's size, pass dims={json.dumps(dims)}"
