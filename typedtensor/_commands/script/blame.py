"""Words an exception as an error at the program's line, or as a warning if the dry run itself may have caused it."""

import linecache
import re
import traceback
from collections.abc import Iterable
from types import FrameType

from typedtensor._commands.findings import Finding
from typedtensor._commands.script.rewriting import ABOUT_TYPES
from typedtensor._dry_run.lines import Line, is_ours, is_the_programs
from typedtensor._dry_run.values import hollow_of
from typedtensor._errors import CompileError, DeviceError, DTypeError, ShapeError, TapeError
from typedtensor.nn._tree import is_module

_CODES = {ShapeError: "shape", DTypeError: "dtype", DeviceError: "device", TapeError: "tape", CompileError: "compile"}
_WRONG_RANK = re.compile(r"values to unpack|tuple index out of range|out of range for an axis")
_MOST_CALLERS = 4


def lines_of(frames: Iterable[tuple[FrameType, int]], script: str) -> list[Line]:
    """The program's own, from the innermost."""
    lines = [Line(frame.f_code.co_filename, number) for frame, number in frames]
    return list(dict.fromkeys(line for line in reversed(lines) if is_the_programs(line.path))) or [Line(script, 1)]


def _code(error: BaseException | None) -> str | None:
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), None)


def explain(error: BaseException, script: str, may_be_misled: bool) -> list[Finding]:
    """Nothing, if that is how the program ends well."""
    if isinstance(error, SystemExit) and not error.code and error.__context__ is None:
        return []
    cause = error.__context__
    if cause is not None and not _code(error) and (_code(cause) or isinstance(error, SystemExit)):
        if not isinstance(error, SystemExit) or error.code or _code(cause):
            return explain(cause, script, may_be_misled)  # the program has caught it, and given up
        return []
    if isinstance(error, SyntaxError) and error.filename:
        return [Finding(error.filename, error.lineno or 1, "error", error.msg, "syntax")]
    frames = list(traceback.walk_tb(error.__traceback__))
    line, *callers = lines_of(frames, script)
    code, message = _code(error), str(error)
    if isinstance(error, SystemExit):
        code, message = "exit", f"the script exits: {error.code}"
    elif code is None:
        code, message = "exception", f"{type(error).__name__}: {message}".removesuffix(": ")
    if isinstance(error, EOFError):
        return [Finding(*line, "warning", "the dry run stopped here, since it has no input to give")]
    if may_be_misled and not _is_certain(error, line):
        reason = "the dry run stopped here, perhaps for its stand-ins or the turns that it left out"
        return [Finding(*line, "warning", f"{reason}. {message}", code)]
    notes = [*_layer_note(frames), *[(each, "called from here") for each in callers[:_MOST_CALLERS]]]
    return [Finding(*line, "error", message, code), *[Finding(*at, "note", note, code) for at, note in notes]]


def _is_certain(error: BaseException, line: Line) -> bool:
    """Whether other values would have made no difference."""
    if _code(error) or _WRONG_RANK.search(str(error)):
        return True
    if isinstance(error, AssertionError):
        return bool(ABOUT_TYPES.search(linecache.getline(*line)))
    # None or no value at all is what `best` has, if no loss was ever the lowest.
    is_unset = isinstance(error, UnboundLocalError) or "NoneType" in str(error)
    return isinstance(error, TypeError | AttributeError | NameError | ImportError) and not is_unset


def _layer_note(frames: list[tuple[FrameType, int]]) -> list[tuple[Line, str]]:
    """Where the layer that refused its input was made, which is often where the mistake is."""
    for frame, _ in reversed(frames):
        if not is_ours(frame.f_code.co_filename):
            break
        if frame.f_code.co_name == "__call__" and is_module(layer := frame.f_locals.get("self")):
            for hollow in filter(None, [hollow_of(x._data) for x in layer.parameters()[:1]]):
                return [(hollow.line, f"{type(layer).__name__}({layer._settings()}) was made here")]
    return []
