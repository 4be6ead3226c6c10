"""What the columns of the op table cannot show: extreme inputs, nesting, randomness, custom ops and errors."""

import copy
import math
import pickle

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn, optim
from typedtensor.custom import Unary, with_gradient

MODES = pytest.mark.parametrize("mode", [lambda f: f, tt.compile], ids=["eager", "compiled"])

# Each with its slope far to the left and far to the right. All higher derivatives vanish there.
SATURATING = {
    "softplus": (lambda x: x.softplus(), 0, 1),
    "silu": (lambda x: x.silu(), 0, 1),
    "gelu": (lambda x: x.gelu(), 0, 1),
    "tanh gelu": (nn.GELU("tanh"), 0, 1),
    "elu": (lambda x: x.elu(), 0, 1),
    "sigmoid": (lambda x: x.sigmoid(), 0, 0),
    "tanh": (lambda x: x.tanh(), 0, 0),
    "erf": (lambda x: x.erf(), 0, 0),
    "log_sigmoid": (lambda x: x.log_sigmoid(), 1, 0),
    "logsumexp": (lambda x: tt.stack([x, x * 0]).logsumexp(0), 0, 1),
    "log_softmax": (lambda x: tt.stack([x, x * 0]).log_softmax(0)[0], 1, 0),
    "softmax": (lambda x: tt.stack([x, x * 0]).softmax(0)[0], 0, 0),
    "bce": (lambda x: nn.binary_cross_entropy_with_logits(x, x.detach() * 0, reduction="none"), 0, 1),
}


@pytest.mark.parametrize("name", SATURATING)
def test_derivatives_at_extreme_inputs(name, device):
    function, left, right = SATURATING[name]
    x = tt.tensor([-1e4, -100.0, 100.0, 1e4], device=device).trace()
    first = tt.grad(function(x).sum(), x)
    second = tt.grad(first.sum(), x)
    assert_close(first, [left, left, right, right])
    assert_close(tt.stack([second, tt.grad(second.sum(), x)]), np.zeros((2, 4)))
    ones = tt.ones_like(x)
    _, forward = tt.jvp(lambda x: tt.jvp(function, (x,), (ones,))[1], (x.detach(),), (ones,))
    assert_close(forward, np.zeros(4))


@MODES
def test_every_nesting_gives_the_same_hessian(mode, device):
    a = tt.randn((3, 3), device=device)

    def f(x):
        return ((a @ x).sin() * x).sum()

    def slope(x):
        return tt.grad(f(x.trace()), x)

    def along(function, x):
        return tt.vmap(lambda v: tt.jvp(function, (x,), (v,))[1])(tt.eye(3, device=device))

    x = tt.randn((3,), device=device)
    m, z = a.numpy(), (a @ x).numpy()
    half = m * np.cos(z)[:, None]
    expected = half + half.T - m.T @ (m * (np.sin(z) * x.numpy())[:, None])
    for way in [
        tt.hessian(f),
        tt.jacobian(slope),
        lambda x: along(slope, x),
        lambda x: along(lambda x: along(f, x), x),
        tt.jacobian(lambda x: along(f, x)),
        lambda x: tt.vmap(tt.hessian(f))(tt.stack([x + 1, x]))[1],
    ]:
        assert_close(mode(way)(x), expected, 1e-4)


@MODES
def test_each_row_has_its_own_mask_and_backward_finds_it(mode, device):
    def row(x):
        y = x.trace().dropout(0.5)
        return y.detach(), tt.grad(y.sum(), x).detach()

    run = mode(tt.vmap(tt.vmap(row)))
    (y, slope), (again, _) = (run(tt.ones((3, 4, 64), device=device)) for _ in range(2))
    assert y.tolist() == slope.tolist() != again.tolist()
    assert len({tuple(mask) for mask in y.flatten(0, 1).tolist()}) == 12


def test_a_jacobian_has_one_mask_for_all_its_rows():
    masks = []

    def dropped(x):
        masks.append(x.dropout(0.5))
        return masks[-1]

    assert tt.jacobian(dropped)(tt.ones((32,))).tolist() == np.diag(masks[0].numpy()).tolist()


def test_vmap_runs_the_function_once_over_any_axes():
    calls, x, w = [], tt.randn((2, 5, 3)), tt.randn((3,))

    def f(row, w):
        calls.append(row.shape)
        return {"product": row @ w, "shared": w}

    found = tt.vmap(f, in_axes=(1, None), out_axes={"product": -1, "shared": None})(x, w)
    assert calls == [(2, 3)] and found["shared"].shape == (3,)
    assert_close(found["product"], x @ w)


@MODES
def test_per_sample_gradients_are_each_rows_own(mode, device):
    model = nn.Sequential(nn.Conv1d(1, 2, 2), nn.GroupNorm(1, 2), nn.Flatten(), nn.Linear(6, 3)).to(device)
    xs, labels = tt.randn((4, 1, 1, 4), device=device), tt.randint(0, 3, (4, 1), device=device)

    def gradients(x, label):
        grads = nn.cross_entropy(model(x.trace()), label).backward()
        return [grads[each] for each in model.parameters()]

    found = mode(tt.vmap(gradients))(xs, labels)
    for place in range(4):
        for batch, own in zip(found, gradients(xs[place], labels[place]), strict=True):
            assert_close(batch[place], own)


def test_a_gradient_through_a_compiled_result_can_be_differentiated(device):
    x = tt.tensor([1.0, 2.0], device=device).trace()
    cube = tt.compile(lambda x: (x**3).sum())
    for _ in range(2):
        assert_close(tt.grad(tt.grad(cube(x), x).sum(), x), [6.0, 12.0])


def test_custom_ops_have_higher_derivatives_or_say_that_they_do_not():
    cube = Unary(value=lambda x: x * x * x, derivative=lambda x, y: 3 * x * x)

    @with_gradient(lambda grad, x: (grad * 3 * x * x,))
    def made_of_ops(x):
        return x * x * x

    @with_gradient(lambda grad, x: (grad * tt.tensor(3 * x.numpy() ** 2),))
    def by_numpy(x):
        return tt.tensor(x.numpy() ** 3)

    x = tt.tensor([1.0, 2.0])
    for op in (cube, made_of_ops):
        assert tt.hessian(lambda x, op=op: op(x).sum())(x).tolist() == [[6, 0], [0, 12]]
        assert tt.jvp(op, (x,), (x,))[1].tolist() == [3, 24]
        assert tt.vmap(op)(x).tolist() == [1, 8]
    assert by_numpy(x.trace()).sum().backward()[x].tolist() == [3, 12]
    with pytest.raises(tt.TapeError, match="by_numpy"):
        tt.grad(tt.grad(by_numpy(x.trace()).sum(), x).sum(), x)


def test_meta_learning_differentiates_through_the_inner_step():
    layer = nn.Linear(1, 1, bias=False)
    layer.weight.assign(tt.full((1, 1), 2.0))
    x = tt.ones((1,)).trace()
    inner = tt.grad(layer(x).square().sum(), layer.weight)
    outer = layer.with_parameters({"weight": layer.weight - 0.25 * inner})(x).square().sum()
    assert (outer.item(), outer.backward()[layer.weight].item(), layer.weight.item()) == (1, 1, 2)  # (w / 2) ** 2
    with pytest.raises(tt.ShapeError):
        layer.with_parameters({"weight": tt.ones((2, 1))})
    ensemble = tt.vmap(lambda w: layer.with_parameters({"weight": w})(x.detach()))
    assert ensemble(tt.tensor([[[3.0]], [[5.0]]])).tolist() == [[3], [5]]


def test_a_hook_reads_or_replaces_a_hidden_result():
    model, seen, x = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1)), [], tt.ones((2,))
    grads = model.with_hook(model[1], seen.append)(x.trace()).sum().backward()
    assert_close(seen[0], model[0](x).tanh())
    assert_close(grads[seen[0]], model[2].weight[0])
    assert model[0].weight in grads
    assert_close(model.with_hook(model[1], lambda y: y * 0)(x), model[2].bias)
    model(x)
    assert len(seen) == 1


def test_gradients_can_be_read_and_rebuilt():
    model = nn.Linear(2, 1)
    grads = model(tt.tensor([3.0, -4.0]).trace()).sum().backward()
    rebuilt = tt.Gradients({x: -grad for x, grad in grads.items()}).map(lambda grad: grad.clip(0))
    assert (sum([grads, rebuilt]) - grads / 2)[model.weight].tolist() == [[1.5, 2]]
    for copied, its_grads in (pickle.loads(pickle.dumps((model, grads))), copy.deepcopy((model, grads))):
        optim.SGD(copied.parameters(), lr=1).step(its_grads)
        assert_close(model.weight - copied.weight, [[3.0, -4.0]])


def test_a_rule_of_ones_own(device):
    class Normalised(optim.Rule):
        state = ("total",)

        def factors(self, step):
            return (1 / step,)

        def direction(self, grad, state, factors):
            state["total"] += grad
            return state["total"] * factors[0]

    w = nn.parameter(tt.zeros((1,), device=device))
    optimizer = optim.Optimizer([w], Normalised(), lr=1)
    step = tt.compile(lambda slope: optimizer.backward_step((w * slope.trace()).sum()))
    for slope in (2.0, 4.0, 12.0):
        step(tt.tensor(slope, device=device))
    assert w.item() == pytest.approx(-(2 + 3 + 6)) and optimizer.state_dict()["state.0.total"].item() == 18


X = tt.ones((2,))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tt.grad(X.sum(), X), tt.TapeError, "not traced"),
        (lambda: tt.grad(X.trace(), X), tt.TapeError, "scalar"),
        (lambda: tt.grad(X.trace().sum(), tt.ones((2,)).trace()), tt.TapeError, "none for the tensor of shape"),
        (lambda: tt.jvp(lambda x: x, (X,), (tt.ones((3,)),)), tt.ShapeError, "jvp"),
        (lambda: tt.vmap(lambda a, b: a + b)(X, tt.ones((3,))), tt.ShapeError, "mapped axes differ"),
        (lambda: tt.vmap(lambda x: x if x > 0 else -x)(X), tt.TapeError, "tt.where"),
        (lambda: tt.vmap(nn.BatchNorm1d(2))(tt.ones((2, 3, 2)).trace()), tt.TapeError, "eval"),
        (lambda: tt.Gradients({X: tt.full((3,), math.pi)}), tt.ShapeError, "its gradient"),
    ],
)
def test_mistakes(call, error, words):
    with pytest.raises(error, match=words):
        call()
