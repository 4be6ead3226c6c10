"""Writes a graph with the onnx package: whole and checked, or not at all."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Sequence
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper

from typedtensor._dtypes import DType, bfloat16, bool_, float16, float32, float64, int32, int64, uint8
from typedtensor._onnx.graph import Body, Node, Value, ordered
from typedtensor._onnx.translation import Model, shown

OPSET = 20
# A protobuf holds 2 GiB, and the nodes need some of that.
MOST_INLINE_BYTES = 2**31 - 2**26
_LEAST_EXTERNAL_BYTES = 1024  # shape inference must be able to read the small constants
_ALIGNMENT = 2**16  # so that a runtime can map a weight, on any system

_TYPES: dict[type[DType], int] = {
    float16: TensorProto.FLOAT16,
    bfloat16: TensorProto.BFLOAT16,
    float32: TensorProto.FLOAT,
    float64: TensorProto.DOUBLE,
    int32: TensorProto.INT32,
    int64: TensorProto.INT64,
    uint8: TensorProto.UINT8,
    bool_: TensorProto.BOOL,
}


def write(model: Model, title: str, path: Path) -> None:
    target = path.resolve()  # a link goes on pointing to the model
    try:
        with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as folder:
            files = _write_to(Path(folder, target.name), model, title)
            onnx.checker.check_model(files[-1], full_check=True)
            for file in files:
                with file.open("rb+") as opened:
                    os.fsync(opened.fileno())
            for file in files:
                file.replace(target.with_name(file.name))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # the user knows no other name


def _write_to(path: Path, model: Model, title: str) -> list[Path]:
    names = _Names([*model.inputs, *model.outputs])
    graph = _graph(title, Body(model.inputs, model.outputs), names)
    opsets = [helper.make_opsetid("", OPSET)]
    proto = helper.make_model(
        graph,
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="typedtensor",
        producer_version=version("typedtensor"),
        doc_string="\n".join(f"This model needs {each}." for each in model.conditions),
    )
    constants, files = [x for x in names.given if x.load], [path]
    if sum(map(_bytes, constants)) > MOST_INLINE_BYTES:
        files.insert(0, path.with_name(f"{path.name}.data"))
        with files[0].open("wb") as data:
            for x in constants:
                _store(
                    proto.graph.initializer.add(name=names.of(x)),
                    x,
                    data if _bytes(x) >= _LEAST_EXTERNAL_BYTES else None,
                )
    else:
        for x in constants:
            _store(proto.graph.initializer.add(name=names.of(x)), x, None)
    path.write_bytes(proto.SerializeToString())
    return files


def _bytes(x: Value) -> int:
    return math.prod(x.shape) * x.dtype.itemsize


def _store(tensor: TensorProto, x: Value, data: BinaryIO | None) -> None:
    assert x.load is not None
    values = x.load()
    tensor.data_type = _TYPES[x.dtype]
    tensor.dims.extend(values.shape)
    if data is None:
        tensor.raw_data = values.tobytes()
        return
    offset = data.seek(-data.tell() % _ALIGNMENT, os.SEEK_CUR)
    length = data.write(np.ascontiguousarray(values).data)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", Path(data.name).name), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


class _Names:
    def __init__(self, first: Sequence[Value]) -> None:
        self.given: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._numbers = count()
        for x in first:
            self.of(x)

    def of(self, x: Value | None) -> str:
        if x is not None and x not in self.given:
            name = x.name
            while not name or name in self._taken:
                name = f"{x.name or (x.node.op.lower() if x.node else 'constant')}_{next(self._numbers)}"
            self.given[x] = name
            self._taken.add(name)
        return "" if x is None else self.given[x]


def _graph(title: str, body: Body, names: _Names) -> onnx.GraphProto:
    def described(x: Value) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(names.of(x), _TYPES[x.dtype], shown(x))

    nodes = [_node(each, names) for each in ordered(body.outputs)]
    return helper.make_graph(nodes, title, list(map(described, body.inputs)), list(map(described, body.outputs)))


def _node(node: Node, names: _Names) -> onnx.NodeProto:
    attributes: dict[str, Any] = {  # Any: as `Node` has them
        key: _graph(key, each, names) if isinstance(each, Body) else _TYPES[each] if isinstance(each, type) else each
        for key, each in node.attributes.items()
    }
    inputs, outputs = ([names.of(x) for x in values] for values in (node.inputs, node.outputs))
    while inputs and not inputs[-1]:
        inputs.pop()
    return helper.make_node(node.op, inputs, outputs, node.name or f"{node.op}:{outputs[0]}", **attributes)
