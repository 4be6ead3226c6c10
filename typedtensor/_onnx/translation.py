"""Turns a captured graph into an ONNX graph, row by row."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from typedtensor._compile.graph import Input, Node, Symbol
from typedtensor._devices import Device
from typedtensor._dtypes import bool_, int64
from typedtensor._kernels.buffer import Buffer
from typedtensor._onnx import table
from typedtensor._onnx.capture import Captured
from typedtensor._onnx.formulas import dynamic_number, equal, size_of
from typedtensor._onnx.graph import Graph, Origin, Unsupported, Value, fold_views, in_file, is_dynamic
from typedtensor._onnx.places import refusal
from typedtensor._onnx.signature import Signature
from typedtensor._onnx.sizes import Size, Sizes


class Model(NamedTuple):
    inputs: list[Value]
    outputs: list[Value]
    conditions: list[str]


def shown(x: Value) -> tuple[int | str, ...]:
    """Its shape as the file declares it."""
    return tuple([repr(size.term) if isinstance(size, Size) else size for size in x.shape])


def translate(captured: Captured, signature: Signature, sizes: Sizes, weight_names: Mapping[Buffer, str]) -> Model:
    g = Graph(sizes, dynamic_number)
    values: dict[Input, Value | None] = {}

    def value_of(x: Input, device: Device) -> Any:  # Any: a value, a number or None
        if isinstance(x, Buffer) and x not in values:
            load = partial(device._backend.memory.download, x)
            values[x] = found = g.cast(
                Value(x.dtype, x.shape, load=load, name=weight_names.get(x, "")), in_file(x.dtype)
            )
            found.shape = x.shape
        if isinstance(x, Symbol) and values[x] is None:
            raise Unsupported("it needs what a kernel has saved for its gradient, which ONNX's op does not give")
        return values[x] if isinstance(x, Buffer | Symbol) else x

    inputs = [
        Value(in_file(x.dtype), x.shape, name=each.name)
        for x, each in zip(captured.inputs, signature.inputs, strict=True)
    ]
    values |= zip(captured.inputs, inputs, strict=True)
    axes = [(x, axis, size) for x in inputs for axis, size in enumerate(x.shape) if is_dynamic(size)]
    for x, axis, size in axes:
        g.sources.setdefault(repr(size), (x, axis))

    for node in captured.graph:
        if isinstance(node, Node):
            sizes.place = place = captured.places[node.outputs[0]]
            try:
                values |= zip(node.outputs, _row(g, node, [value_of(x, node.device) for x in node.inputs]), strict=True)
            except Unsupported as reason:
                raise refusal(place, str(reason)) from None

    checks = {str(test): g.term(test, bool_) for test in sizes.tests()}
    for x, axis, size in axes:
        if repr(size) not in sizes.example:
            checks[f"axis {axis} of {x.name} is {size}"] = equal(g, size_of(g, x, axis), size)
    outputs = [_output(g, name, value_of(*found), checks) for name, found in captured.outputs.items()]
    fold_views(outputs)
    return Model(inputs, outputs, list(checks))


def _row(g: Graph, node: Node, inputs: list[Any]) -> list[Value | None]:
    if node.primitive not in table.ROWS:
        raise Unsupported(table.REFUSED.get(node.primitive, f"ONNX has no op for the primitive {node.primitive}"))
    made = table.ROWS[node.primitive](g, node.settings, *inputs)
    results: list[Value | None] = []
    for symbol, y in zip(node.outputs, [made] if isinstance(made, Value) else made, strict=True):
        if y is not None and symbol is not None:
            y = g.cast(y, in_file(symbol.dtype))
            y.shape, y.origin = symbol.shape, y.origin or Origin(node.primitive, node.settings, inputs)
        results.append(y)
    return results


def _output(g: Graph, name: str, x: Value, checks: Mapping[str, Value]) -> Value:
    """ONNX has no assertion. An index out of range stops every runtime, though, and the error names the node."""
    shape = g.op("Shape", x, dtype=int64)
    for text, holds in checks.items():
        zero = g.op("Gather", [0], g.cast(g.op("Not", holds), int64))
        assert zero.node is not None
        zero.node.name = f"this model needs {text}"
        shape = g.op("Add", shape, zero)
    y = g.op("Reshape", x, shape, allowzero=1) if checks else x
    while y.node is None or y.name:  # an input, a constant or another output
        y = g.op("Identity", y)
    y.name, y.shape = name, x.shape
    return y
