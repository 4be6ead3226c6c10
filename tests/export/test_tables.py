"""Every row of the tables of ops and of layers, with each dim dynamic that it allows, and run at other sizes."""

import importlib
import pkgutil

import numpy as np
import pytest

import typedtensor as tt
from tests.export.harness import Exported
from tests.nn.cases import CASES
from tests.ops.table import ROWS
from typedtensor._core.primitive import Primitive
from typedtensor._kernels import expr
from typedtensor._kernels.records import Pointwise
from typedtensor._onnx import formulas, table

# The sizes that an op itself allows to change and the file cannot: a loop's count, and what ONNX has as an attribute.
FIXED = {
    "split-size": {4},
    "searchsorted": {11},
    "isin": {12},
    "iter": {3},
    "ctc_loss": {2, 4},
    "conv_transpose3d": {3},
    "conv2d-strided": {2, 3},
    "conv2d-same": {2, 4},
    "upsample2d-bicubic": {3, 5},
}
FACTORS = ("solve", "solve_triangular", "inv", "det", "slogdet", "cholesky", "eigh", "qr", "svd", "lstsq")
REFUSED = {
    **{row.name: "values cannot be read" for row in ROWS if row.reads_values},
    **{row.name: "no ops that factor a matrix" for row in ROWS if row.name.partition("-")[0] in FACTORS},
}
# These never reach an exported graph: two stand on tapes, `tt.compile` makes one, and the last has a substitute.
NOT_IN_GRAPHS = {"compiled", "row", "scatter_formula", "recurrent"}


def resized(x, old, new):
    """With x's own values, so that indices stay in range and probabilities stay probabilities."""
    picks = [np.arange(new) * 7 % old if size == old else np.arange(size) for size in x.shape]
    return tt.tensor(x.numpy()[np.ix_(*picks)], dtype=x.dtype)


def runs(function, inputs):
    try:
        function(*inputs)
    except (ValueError, IndexError):
        return False
    return True


def check_at_other_sizes(function, inputs, folder, fixed=()):
    """All dims of one size share a name, which is dynamic if the function takes a much larger one."""
    others = {}
    for size in {size for x in inputs for size in x.shape} - {0, 1, *fixed}:
        changed = [[resized(x, size, new) for x in inputs] for new in (2 * size + 3, 3 * size, size + 1, 1)]
        if runs(function, changed[0]) or runs(function, changed[1]):
            others[size] = [each for each in changed if runs(function, each)]
    dims = [" ".join(f"d{size}" if size in others else "_" for size in x.shape) for x in inputs]
    exported = Exported(function, tuple(inputs), folder, dims=dims).check(*inputs)
    for changed in others.values():
        for each in changed:
            exported.check(*each)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_op(row, tmp_path):
    inputs = row.inputs(tt.float32, tt.Cpu())
    if row.name in REFUSED:
        with pytest.raises(tt.ExportError, match=REFUSED[row.name]):
            tt.export_onnx(row.ours, tuple(inputs), tmp_path / "model.onnx", dims="...")
    else:
        check_at_other_sizes(row.ours, inputs, tmp_path, FIXED.get(row.name, ()))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_layer(case, tmp_path):
    function, _ = case.make(tt.float32, tt.Cpu())
    check_at_other_sizes(function, case.make_inputs(tt.float32, tt.Cpu()), tmp_path, FIXED.get(case.name, ()))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [tt.float16, tt.bfloat16, tt.float64], ids=str)
@pytest.mark.parametrize("row", [row for row in ROWS if row.name not in REFUSED], ids=lambda row: row.name)
def test_op_in_other_floats(row, dtype, tmp_path):
    inputs = row.inputs(dtype, tt.Cpu())
    try:
        exported = Exported(row.ours, tuple(inputs), tmp_path, dims="...")
    except Exception as error:  # the file has passed the checker, and ONNX Runtime lacks many kernels for float64
        assert dtype is tt.float64 and "NOT_IMPLEMENTED" in str(error)
    else:
        exported.check(*inputs, tolerance={tt.float16: 5e-3, tt.bfloat16: 4e-2, tt.float64: 1e-6}[dtype])


def defined_in_the_package(kind):
    found = pkgutil.walk_packages(tt.__path__, "typedtensor.", onerror=lambda name: None)
    names = [
        each.name
        for each in found
        if not any(part in each.name for part in ("mypy_plugin", "_backends", "__main", "_einops", "_commands"))
    ]
    values = [each for name in names for each in vars(importlib.import_module(name)).values()]
    return {each for each in values if isinstance(each, kind)}


def test_each_primitive_has_a_row_or_a_refusal():
    primitives = {each for each in defined_in_the_package(Primitive) if each.name not in NOT_IN_GRAPHS}
    assert len(primitives) > 25
    missing = [each for each in primitives if each not in table.ROWS and each not in table.REFUSED and not each.expand]
    assert not missing, "add each to ROWS or to REFUSED in typedtensor/_onnx/table.py"


def test_each_op_of_a_formula_has_a_row():
    used = set(expr.FLOAT_FUNCTIONS)
    for op in defined_in_the_package(Pointwise):
        used |= {node.op for node in expr.walk(op.value.results)}
    assert len(used) > 30
    missing = used - {"operand", "const", "position", "uniform", "cast", "sigmoid", *formulas.ROWS}
    assert not missing, "add each to ROWS in typedtensor/_onnx/formulas.py"


FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, -2.5, 0.5, 1e-9, -1e-9, 7.0, 90.0, -90.0, 3e9, -3e19, np.inf, -np.inf, np.nan]
INTS = [0, 1, -1, 2, -2, 3, 7, -7, 31, 40, 63, 64, 2**31 - 1, -(2**31)]
EDGES = {
    "log1p": lambda a, b: a.log1p(),
    "expm1": lambda a, b: a.expm1(),
    "activations": lambda a, b: (a.relu(), a.sigmoid(), a.softplus(), a.elu(), a.leaky_relu(), a.clip(-1, 2)),
    "casts": lambda a, b: [
        a.astype(each) for each in (tt.int32, tt.int64, tt.uint8, tt.bool_, tt.float16, tt.bfloat16)
    ],
    "extremes": lambda a, b: (tt.maximum(a, b), tt.minimum(a, b)),
    "comparisons": lambda a, b: (a < b, a <= b, a == b, a != b, tt.where(a < b, a, b)),
    "reductions": lambda a, b: [getattr(tt.stack([a, b]), name)(0) for name in ("max", "min", "argmax", "argmin")],
    "orders": lambda a, b: (a.argsort(0), a.argsort(0, True), a.topk(3, 0)[1]),
    "moves": lambda a, b: (a.tril(), a.triu(1), a.pad(1), a.flip(0), tt.concat([a, b]), a.at[1:3].set(b[0])),
    "sums": lambda a, b: (a[:5].sum(0), a[:5].cumsum(0), a[:5].prod(0), a[:5].cumprod(0)),
    "bits": lambda a, b: (a & b, a | b, a ^ b, ~a, a << b, a >> b),
    "arithmetic": lambda a, b: (a + b, a - b, a * b, -a, abs(a), a // b, a % b, a**b),
}


@pytest.mark.parametrize("dtype", [tt.float32, tt.int64, tt.int32, tt.uint8, tt.bool_], ids=str)
@pytest.mark.parametrize("name", EDGES)
def test_values_at_the_edges(name, dtype, tmp_path):
    values = np.array(FLOATS, np.float32) if dtype is tt.float32 else np.array(INTS)
    a, b = (tt.tensor(each.astype(dtype.__name__.strip("_"))) for each in np.meshgrid(values, values, indexing="ij"))
    try:
        expected = EDGES[name](a, b)
    except tt.DTypeError:
        assert dtype is not (tt.int64 if name == "bits" else tt.float32)
        return
    found = Exported(EDGES[name], (a, b), tmp_path, dims="...").run(a, b)
    for theirs, ours in zip(found, expected if isinstance(expected, list | tuple) else [expected], strict=True):
        if ours.dtype.kind == "float":
            np.testing.assert_allclose(
                theirs, ours.numpy(), rtol=1e-5, atol=1e-7 * (name == "activations"), strict=True
            )
        else:
            np.testing.assert_array_equal(theirs, ours.numpy(), strict=True)
