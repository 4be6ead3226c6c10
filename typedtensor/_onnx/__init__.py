"""`export_onnx`. The function is captured as for `tt.compile`, and each primitive becomes a row of `table`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from typedtensor._checkpoints.files import checked_path
from typedtensor._core.context import context, refuse
from typedtensor._kernels.buffer import Buffer
from typedtensor.nn import Module
from typedtensor.nn._tree import named_tensors


class OnnxSignature(NamedTuple):
    """What an exported file takes and gives: each name with its shape, in which a dynamic dim is a string.

    `conditions` are what the dims must meet, such as "time <= 1024". The file checks them each time that it runs.
    """

    inputs: dict[str, tuple[int | str, ...]]
    outputs: dict[str, tuple[int | str, ...]]
    conditions: list[str]


def export_onnx(
    model: Callable[..., object],
    inputs: object,
    path: str | os.PathLike[str],
    *,
    dims: str | Sequence[str] | None = None,
) -> OnnxSignature:
    """Write a model or a function, with its weights, as an ONNX file for inference. It needs the `onnx` extra.

    `inputs` is an example: one argument, a tuple of them, or a dict of keywords. The dims that the annotations name
    stay dynamic unless the weights fix them, and with no annotations the first axis does. `dims` names them instead,
    with one string for all input tensors or one for each, as in "batch _ height width". What cannot be exported is an
    `ExportError` that gives its line, and then no file is written. See docs/export.md.

    >>> import pathlib, tempfile
    >>> model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tt.export_onnx(model, tt.ones((1, 5, 4)), pathlib.Path(folder, "model.onnx"), dims="batch time _")
    OnnxSignature(inputs={'x': ('batch', 'time', 4)}, outputs={'output': ('batch', 'time', 2)}, conditions=[])
    """
    if not callable(model):
        raise TypeError(f"export_onnx: expected a module or a function, got {type(model).__name__}")
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"export_onnx: the path comes third, as a str or a Path, and this is a {type(path).__name__}")
    refuse("a model cannot be exported", "Export it outside.")
    try:
        from typedtensor._onnx import settling, signature, translation, writing
    except ModuleNotFoundError as error:
        raise ImportError("export_onnx needs the onnx package: pip install 'typedtensor[onnx]'") from error

    target, called = checked_path(path), signature.Signature(model, inputs, dims)
    owner = getattr(model, "__self__", model)
    weights = named_tensors(owner) if isinstance(owner, Module) else []
    with owner.eval() if isinstance(owner, Module) else nullcontext():
        if context.dry_run is not None:  # it has no weights to write
            context.dry_run.note_stand_in()
            results = signature.named_outputs(called.call([x.example for x in called.inputs]))
            return OnnxSignature({x.name: x.example.shape for x in called.inputs}, {n: y.shape for n, y in results}, [])
        made = settling.settled(called, {x._data: name for name, x in weights if isinstance(x._data, Buffer)})
    writing.write(made, getattr(model, "__name__", type(model).__name__), target)
    inputs, outputs = ({x.name: translation.shown(x) for x in side} for side in (made.inputs, made.outputs))
    return OnnxSignature(inputs, outputs, made.conditions)
