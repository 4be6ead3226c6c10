"""One run of the function under `tt.compile`'s capture, with dynamic sizes."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from typedtensor._compile.capture import Capture, in_graph
from typedtensor._compile.graph import Graph, Host, Input, Node, Symbol, pruned
from typedtensor._compile.guards import Guards
from typedtensor._core.context import HostStep, Numbers, context
from typedtensor._core.primitive import Primitive
from typedtensor._core.primitives.effects import WRITE
from typedtensor._core.primitives.run import Run
from typedtensor._core.tensor import buffer_of, new_tensor
from typedtensor._core.variables import Variable
from typedtensor._devices import Device
from typedtensor._errors import CompileError, ExportError
from typedtensor._kernels.buffer import Buffer
from typedtensor._onnx import places, table
from typedtensor._onnx.places import Place, refusal
from typedtensor._onnx.signature import Signature, named_outputs
from typedtensor._onnx.sizes import Sizes, example_of
from typedtensor._ops.creation import zeros


class Captured(NamedTuple):
    graph: Graph
    inputs: list[Symbol]
    outputs: dict[str, tuple[Input, Device]]
    places: dict[Symbol | None, Place]


class _Modes(Guards):
    """An export is made once, so it needs no guards. It looks only at the modes that layers ask for."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass

    def watch(self, owner: object, name: str) -> None:
        if name == "_is_frozen" and getattr(owner, "_pinned_mode", None):  # `trains_on` asks for both
            raise refusal(places.here(), "it is pinned to training. Export inside `with model.eval():`")


class _Export(Capture):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__(_Modes(), specialise=False, notes_lines=False)
        self.sizes = sizes
        self.places: dict[Symbol | None, Place] = {}

    def add(
        self, device: Device, primitive: Primitive, settings: object, values: Sequence[Any], may_raise: bool = True
    ) -> Any:  # Any: buffers, as for any primitive
        if primitive not in table.ROWS and primitive.expand is not None:
            return primitive.expand(Run.on_buffers(device), settings, *values)
        results = super().add(device, primitive, settings, values, may_raise=False)
        node = self._graph[-1]
        assert isinstance(node, Node)
        self.places |= dict.fromkeys(node.outputs, places.here())
        self.sizes.doubts.clear()
        return results

    def each_call(self, step: HostStep, kinds: Sequence[type]) -> Numbers:
        if set(kinds) != {int}:  # ints are random keys
            raise refusal(places.here(), "it runs Python code at each call, as an optimizer's step does")
        return super().each_call(step, kinds)

    def before_write(self, variable: Variable) -> NoReturn:
        raise refusal(places.here(), table.REFUSED[WRITE])

    def fill_stored(self, graph: Graph, values: dict[Input, Any]) -> None:
        """Give values to what the code has stored, such as a table that is built on first use."""
        stored = self.stored_buffers()
        steps = pruned(graph, map(in_graph, stored)) if stored else []
        for step in steps:
            if isinstance(step, Host):
                values |= zip(step.numbers, step.step() or (), strict=True)
                self.sizes.lessons.needed.add("what was drawn and stored")  # so the next run takes it as a constant
                continue
            inputs = [values.get(x, x) for x in example_of(tuple(step.inputs))]
            results = step.primitive.kernel(step.device._backend, example_of(step.settings), *inputs)
            values |= zip(step.outputs, results if isinstance(results, tuple) else [results], strict=True)
        for buffer, real in [(x, values[in_graph(x)]) for x in stored]:
            for field in Buffer.__slots__:
                setattr(buffer, field, getattr(real, field))


def capture(signature: Signature, sizes: Sizes) -> Captured:
    export, symbols = _Export(sizes), []
    values: dict[Input, Any] = {}  # Any: real buffers, and the numbers that stand-ins stand for
    for _, x, terms in signature.inputs:
        shape = tuple([size if term is None else sizes.dim(term) for term, size in zip(terms, x.shape, strict=True)])
        symbols.append(Symbol(shape, x.dtype, x.device))
        x = (
            x
            if example_of(shape) == x.shape
            else zeros((), dtype=x.dtype, device=x.device).broadcast_to(example_of(shape))
        )
        values[symbols[-1]] = buffer_of("export_onnx", x._data)
    try:
        with export.listening():
            context.substitutes = table.SUBSTITUTES
            outputs = _outputs(signature.call([new_tensor(export.stand_in(x), x.device) for x in symbols]))
    except Exception as error:
        traceback.clear_frames(error.__traceback__)
        if isinstance(error, CompileError):
            reason = str(error).removeprefix("tt.compile: ").replace("a compiled function", "an exported function")
            raise refusal(places.place_of(error), reason.removesuffix(".")) from None
        raise
    finally:
        context.substitutes = None
        graph = export.take_graph()
        try:
            export.fill_stored(graph, values)
        finally:
            export.abandon()
    return Captured(pruned(graph, [x for x, _ in outputs.values()]), symbols, outputs, export.places)


def _outputs(result: object) -> dict[str, tuple[Input, Device]]:
    named = named_outputs(result)
    if not named:
        raise ExportError(f"export_onnx: the function must return tensors, and gave a {type(result).__name__}")
    return {name: (in_graph(buffer_of("export_onnx", x._data)), x.device) for name, x in named}
