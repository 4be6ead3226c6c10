"""What the rows of the table leave out: bad matrices, degenerate ones, and sizes that are cut into blocks."""

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from tests.derivatives import check_forward_mode, check_gradient
from typedtensor import linalg, nn

SINGULAR = [[1.0, 2.0], [2.0, 4.0]]
NAN = float("nan")


def wide(values):
    return tt.tensor(values, dtype=tt.float64)


def solve_upper(a, b):
    return linalg.solve_triangular(a, b, upper=True)


@pytest.mark.parametrize("wrap", [lambda f: f, tt.compile, tt.vmap], ids=["eager", "compiled", "vmap"])
@pytest.mark.parametrize(
    ("function", "bad", "words"),
    [
        (linalg.inv, SINGULAR, "inv: the matrix at [1] of the batch is singular"),
        (lambda a: linalg.solve(a, a), SINGULAR, "solve: the matrix at [1] of the batch is singular"),
        (lambda a: solve_upper(a, a), [[1.0, 2.0], [3.0, 0.0]], "has a zero on its diagonal"),
        (
            linalg.cholesky,
            [[1.0, 2.0], [2.0, 1.0]],
            "cholesky: the matrix at [1] of the batch is not positive definite",
        ),
        (linalg.cholesky, [[1.0, 0.0], [0.0, NAN]], "is not positive definite"),
        (linalg.svd, [[1.0, np.inf], [0.0, 1.0]], "svd: the matrix at [1] of the batch holds a NaN or an infinity"),
        (linalg.eigh, [[1.0, 0.0], [NAN, 1.0]], "eigh: the matrix at [1] of the batch holds a NaN"),
        (lambda a: linalg.lstsq(a, a), [[1.0, NAN], [0.0, 1.0]], "lstsq: the matrix at [1] of the batch holds a NaN"),
        (lambda a: tt.grad(linalg.slogdet(a.trace())[1].sum(), a), SINGULAR, "the derivative of slogdet: the matrix"),
    ],
)
def test_a_bad_matrix_is_named(function, bad, words, wrap):
    with pytest.raises(linalg.LinAlgError) as caught:
        wrap(function)(tt.stack([tt.eye(2), tt.tensor(bad)]))
    assert words in str(caught.value)


def test_a_compiled_step_that_meets_a_bad_matrix_changes_nothing():
    layer = nn.Linear(2, 2)
    optimizer = tt.optim.SGD(layer.parameters(), lr=0.1)

    @tt.compile
    def step(a):
        linalg.cholesky(a)
        optimizer.backward_step(layer(a.trace()).sum())

    step(tt.eye(2))
    before = layer.weight.tolist()
    with pytest.raises(linalg.LinAlgError, match="cholesky: the matrix is not positive definite"):
        step(-tt.eye(2))
    assert layer.weight.tolist() == before


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: linalg.inv(tt.ones((2, 3))), tt.ShapeError, "inv: needs square matrices, not (2, 3)"),
        (lambda: linalg.qr(tt.ones((3,))), tt.ShapeError, "qr: needs matrices (..., rows, columns), not (3,)"),
        (lambda: linalg.solve(tt.ones((5, 3, 3)), tt.ones((5, 3))), tt.ShapeError, "vectors needs .unsqueeze(-1)"),
        (lambda: linalg.solve(tt.ones((5, 3, 3)), tt.ones((4, 3, 1))), tt.ShapeError, "solve: "),
        (lambda: linalg.svd(tt.ones((2, 3)), True), tt.ShapeError, "full_matrices=True is only for square matrices"),
        (lambda: linalg.det(tt.ones((2, 2), dtype=tt.int64)), tt.DTypeError, "det: "),
        (lambda: linalg.solve(tt.eye(2), wide([1.0, 2.0])), tt.DTypeError, "solve: "),
        (lambda: linalg.eigh(np.eye(2)), TypeError, "eigh: expected a tensor, got ndarray"),
        (lambda: linalg.lstsq(tt.eye(2), None), TypeError, "lstsq: expected a tensor, got NoneType"),
    ],
)
def test_mistakes(call, error, words):
    with pytest.raises(error) as caught:
        call()
    assert words in str(caught.value)


@pytest.mark.parametrize("upper", [True, False])
def test_a_large_triangle_ignores_the_rest_of_its_matrix(upper):
    rng = np.random.default_rng(0)
    full, b = rng.standard_normal((2, 150, 150)) + 20 * np.eye(150), rng.standard_normal((150, 3))
    triangle = np.triu(full) if upper else np.tril(full)
    x = linalg.solve_triangular(wide(np.where(triangle == 0, NAN, triangle)), wide(b), upper=upper)
    assert_close(x, np.linalg.solve(triangle, b))


def test_equal_values_leave_the_gradient_of_the_values_finite():
    for values in (lambda a: linalg.eigh(a)[0], lambda a: linalg.svd(a)[1]):
        a = tt.eye(3)
        assert_close(values(a.trace()).sum().backward()[a], np.eye(3))
    flat = wide([[2.0, 0.0], [0.0, 0.0], [0.0, 0.0]])
    assert_close(linalg.svd(flat.trace())[1][0].backward()[flat], flat.numpy() / 2)


def test_the_determinant_of_a_singular_matrix_has_a_gradient():
    a = wide([SINGULAR, [[0.0, 1.0], [3.0, 5.0]]])
    assert_close(linalg.det(a.trace()).sum().backward()[a], [[[4, -2], [-2, 1]], [[5, -3], [-1, 0]]])
    assert [each.item() for each in linalg.slogdet(a[0])] == [0, -np.inf]


def test_least_squares_of_a_matrix_that_lacks_rank():
    rng = np.random.default_rng(0)
    left, right, b = (wide(rng.standard_normal(shape)) for shape in [(5, 2), (2, 3), (5, 2)])
    assert_close(linalg.lstsq(left @ right, b), np.linalg.lstsq((left @ right).numpy(), b.numpy())[0])
    for check in (check_gradient, check_forward_mode):
        check(lambda left, right, b: [linalg.lstsq(left @ right, b)], [left, right, b])


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)])
@pytest.mark.parametrize("name", ["inv", "cholesky", "qr", "svd", "eigh", "det", "slogdet"])
def test_empty_matrices(name, shape):
    a = tt.ones(shape)
    found, expected = getattr(linalg, name)(a.trace()), getattr(np.linalg, name)(np.ones(shape))
    pairs = list(zip(found, expected, strict=True)) if isinstance(found, tuple) else [(found, expected)]
    for ours, theirs in pairs:
        assert_close(ours, theirs)
    assert pairs[-1][0].sum().backward()[a].shape == shape
