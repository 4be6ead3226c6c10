"""The rules of tapes, and what a tape keeps in memory."""

import gc
import threading
import weakref

import numpy as np
import pytest

import typedtensor as tt
from typedtensor import nn, optim
from typedtensor._core.tape import Ghost
from typedtensor._devices import Reference


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def memory_of(x):
    """A weak reference to what holds x's values, which outlives x for as long as a step reads it."""
    return weakref.ref(x._data.memory)


def live_ghosts():
    return sum(type(each) is Ghost for each in gc.get_objects())


def test_a_gradient_has_its_tensors_shape_dtype_and_device(device):
    x = tt.tensor([1.0, 2.0, 3.0], dtype=tt.float16, device=device)
    grads = (x.trace() ** 2).sum().backward()
    assert grads[x].tolist() == grads[x.trace()].tolist() == [2, 4, 6]
    assert (grads[x].dtype, grads[x].device, grads[x].tape) == (tt.float16, device, tt.NoTape)


def test_an_untraced_pass_records_nothing(no_collector):
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).to(Reference())
    x = tt.ones((3, 4), device=Reference())
    before = live_ghosts()
    hidden = model.layers[0](x).exp()
    memory = memory_of(hidden)
    y = hidden * hidden + model(x).sum()
    del hidden
    assert (y.tape, live_ghosts(), memory()) == (tt.NoTape, before, None)


def test_an_activation_that_no_step_reads_is_freed_before_backward(no_collector):
    x = tt.ones((4,), device=Reference())
    unread = x.trace() * 3  # exp's derivative reads its own result
    read = unread.exp()
    summed = (read + 1).dropout(0.5)
    loss = summed.sum()
    memories = [memory_of(each) for each in (unread, read, summed)]
    del unread, read, summed
    assert [memory() is not None for memory in memories] == [False, True, False]
    loss.backward()
    assert memories[1]() is None


def test_a_frozen_layer_does_not_keep_its_input(no_collector):
    layer = nn.Linear(4, 4).to(Reference()).freeze()
    hidden = tt.ones((2, 4), device=Reference()).trace() + 1
    memory, y = memory_of(hidden), layer(hidden)
    del hidden
    assert y.tape is tt.Traced
    assert memory() is None


def test_a_dropped_tape_frees_everything_without_the_collector(no_collector):
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).to(Reference())
    x = tt.ones((3, 4), device=Reference()).trace()
    before = live_ghosts()
    for _ in range(1000):
        hidden = model(x).tanh()
        loss = (hidden[1:] * hidden.softmax(1)[:2]).mean()
        memory, step = memory_of(hidden), weakref.ref(loss._ghost)
        del hidden
        assert memory() is not None
        del loss
        assert (memory(), step()) == (None, None)
    assert live_ghosts() == before


def test_dropped_forward_passes_leave_no_steps_on_any_device(no_collector, device):
    model, x = nn.Linear(4, 8).to(device), tt.ones((3, 4), device=device).trace()
    before = live_ghosts()
    for _ in range(1000):
        step = weakref.ref(model(x).tanh().sum()._ghost)
        assert step() is None
    assert live_ghosts() == before


def test_a_deep_tape_needs_no_recursion(device):
    x = tt.tensor(0.0, device=device)
    y = x.trace()
    for _ in range(5000):
        y = y + 1
    assert (y.item(), y.backward()[x].item()) == (5000, 1)


def test_dropping_a_very_deep_tape_does_not_overflow_the_stack():
    y = tt.tensor(0.0).trace()
    first = weakref.ref(y._ghost)
    for _ in range(100_000):
        y = y + 1
    del y
    assert first() is None


def test_backward_needs_a_traced_float_scalar():
    with pytest.raises(tt.TapeError, match="not traced"):
        tt.tensor(1.0).backward()
    with pytest.raises(tt.TapeError, match=r"must be a scalar, not \(2,?\)"):
        tt.ones((2,)).trace().backward()
    with pytest.raises(tt.DTypeError, match="int64"):
        tt.tensor(1).trace().backward()


def test_an_integer_carries_the_tape_and_gets_no_gradient(device):
    table, ids = nn.parameter(tt.ones((3, 2), device=device)), tt.tensor([0, 0, 2], device=device)
    grads = table.take(ids.trace(), 0).sum().backward()
    assert grads[table].tolist() == [[2, 2], [0, 0], [1, 1]]
    with pytest.raises(tt.TapeError, match="there is none"):
        grads[ids]


def test_trace_keeps_a_history_and_asks_for_that_tensors_gradient():
    x = tt.tensor(2.0)
    hidden, other = x.trace() * 3, x.trace() * 5
    grads = (hidden.trace() ** 2 + other).backward()
    assert (grads[x].item(), grads[hidden].item()) == (41, 12)
    for absent in (other, tt.tensor(2.0), tt.tensor(2.0).trace()):
        with pytest.raises(tt.TapeError, match="there is none"):
            grads[absent]


def test_a_tensor_that_was_traced_elsewhere_is_still_untraced():
    x, y = tt.tensor(2.0), tt.tensor(3.0)
    x.trace()
    assert x.tape is tt.NoTape
    assert x not in (x * y.trace()).backward()


@pytest.mark.parametrize("swap", [False, True])
def test_branches_merge_in_either_order(device, swap):
    w = tt.tensor(3.0, device=device)
    h = 2 * w.trace()
    p, q = h * h, 5 * h
    assert (q + p if swap else p + q).backward()[w].item() == 34


def test_an_expression_of_parameters_is_adopted_by_a_tape():
    w = nn.parameter(tt.tensor([[1.0, 2.0]]))
    penalty = (w * w).sum()
    assert [each.tape for each in (w.T, w @ w.T, penalty, 2 * w, w[[0]])] == [tt.Weight] * 5
    loss = (tt.ones((1, 2)).trace() @ w.T).sum() + penalty
    assert loss.tape is tt.Traced
    assert loss.backward()[w].tolist() == [[3, 5]]


MEETINGS = {
    "add": lambda result, x: x + result,
    "computed from it": lambda result, x: result.exp().reshape(2) * x,
    "concat": lambda result, x: tt.concat([x, result]),
    "where": lambda result, x: tt.where(x > 0, result, 0),
    "on_tape_of": lambda result, x: result.on_tape_of(x),
    "through a frozen layer": lambda result, x: nn.Linear(2, 2).freeze()(result) + x,
}


@pytest.mark.parametrize("meet", MEETINGS.values(), ids=MEETINGS)
def test_an_untraced_result_of_a_parameter_may_not_meet_a_tape(meet):
    layer, constant, x = nn.Linear(2, 2), tt.ones((2,)), tt.ones((2,)).trace()
    assert layer(constant).tape is tt.NoTape
    with pytest.raises(tt.TapeError, match=r"on_tape_of\(x\).*result\.detach\(\)"):
        meet(layer(constant), x)
    assert layer.weight not in meet(layer(constant).detach(), x).sum().backward()
    assert layer.weight not in meet(layer(constant).trace(), x).sum().backward()
    assert layer.weight in meet(layer(constant.on_tape_of(x)), x).sum().backward()
    assert layer.weight not in meet(layer.freeze()(constant), x).sum().backward()


def test_an_integer_from_an_untraced_result_loses_no_gradient():
    choice = nn.Linear(2, 2)(tt.ones((2,))).argmax()
    assert (tt.ones((2,)).trace().take(choice, 0) * choice.astype(tt.float32)).tape is tt.Traced


def test_a_constant_can_join_an_expression_of_parameters():
    w, mask = nn.parameter(tt.ones((2,))), tt.tensor([0.0, 2.0])
    assert (w * mask.on_tape_of(w)).sum().backward()[w].tolist() == [0, 2]


def test_a_gradient_may_not_meet_a_tape_until_it_is_detached():
    x = tt.tensor(3.0)
    slope = (x.trace() ** 2).backward()[x]
    for tainted in (slope, slope * 2 + x):
        with pytest.raises(tt.TapeError, match=r"one from backward\(\) has no derivative"):
            tainted * x.trace()
    assert (slope.detach() * x.trace()).backward()[x].item() == 6


def test_backward_frees_only_its_own_steps():
    x = tt.tensor(2.0)
    leaf = x.trace()
    shared = leaf * leaf
    apart, first, second = leaf.exp(), shared * 2, shared * 3
    assert first.backward(retain=True)[x].item() == 8
    assert first.backward()[x].item() == 8
    for freed in (first, second):
        with pytest.raises(tt.TapeError, match="retain=True"):
            freed.backward()
    assert apart.backward()[x].item() == pytest.approx(np.exp(2))
    assert [(leaf * k).backward()[x].item() for k in (1, 2)] == [1, 2]


CHANGES = {
    "assign": lambda w: w.assign(w + 1),
    "step": lambda w: optim.SGD([w], lr=0.5).backward_step(-2 * w.sum()),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_tape_whose_parameter_has_changed_is_refused(change):
    w, x = nn.parameter(tt.ones((2, 2))), tt.ones((2, 2)).trace()
    losses = [(x * w).sum(), (x @ w.T).sum(), (x * w.trace()).sum()]
    change(w)
    for loss in losses:
        with pytest.raises(tt.TapeError, match="has changed"):
            loss.backward()


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_only_the_parameter_itself_changes(device, change):
    w = nn.parameter(tt.ones((2, 2), device=device))
    views = [w.T, w.T[0], w.reshape(4), w.trace(), w.detach(), w.on_tape_of(w), w.broadcast_to((3, 2, 2)), w.flip(0)]
    arrays = [w.numpy(), np.asarray(w), w.T.numpy()]
    change(w)
    assert w.tolist() == [[2, 2], [2, 2]]
    assert all((np.asarray(each) == 1).all() for each in views + arrays)


@pytest.mark.parametrize("make", [nn.parameter, nn.buffer])
def test_a_traced_parameter_from_before_a_change_gives_no_gradient_from_its_old_values(make):
    w = make(tt.tensor([1.0]))
    old = w.trace()
    grads = (old * old).sum().backward()
    w.assign(tt.tensor([3.0]))
    assert grads[old].tolist() == grads[w].tolist() == [2]
    for stale in (old, old.trace(), old[:]):
        with pytest.raises(tt.TapeError, match="has changed"):
            (stale * stale).sum().backward()
    assert (w.trace() ** 2).sum().backward()[w].tolist() == [6]
    assert old.tolist() == [1]


def test_assign_takes_a_view_of_the_same_parameter(device):
    w = nn.parameter(tt.arange(4.0, device=device).reshape(2, 2))
    w.assign(w.T)
    assert w.tolist() == [[0, 2], [1, 3]]


def test_assign_refuses_what_does_not_fit():
    w = nn.parameter(tt.ones((2,)))
    for target in (tt.ones((2,)), w[:], w * 2):
        with pytest.raises(tt.TapeError, match="only a parameter or a buffer"):
            target.assign(tt.zeros((2,)))
    with pytest.raises(tt.ShapeError):
        w.assign(tt.zeros((1,)))
    with pytest.raises(tt.DTypeError):
        w.assign(tt.zeros((2,), dtype=tt.float64))
    with pytest.raises(TypeError, match="immutable"):
        w[0] = 3
    assert w.tolist() == [1, 1]


def test_a_slices_gradient_does_not_change_one_that_is_shared(device):
    a, b = tt.ones((2,), device=device), tt.ones((2,), device=device)
    first = a.trace()[0]
    grads = (((a.trace() + b.trace()) * 2).sum() + first).backward()
    assert (grads[a].tolist(), grads[b].tolist()) == ([3, 2], [2, 2])


def test_gradients_cross_devices_and_dtypes(device):
    x = tt.tensor([1.0, 2.0], device=Reference())
    grad = (x.trace().to(device).astype(tt.float16) ** 2).sum().backward()[x]
    assert (grad.tolist(), grad.device, grad.dtype) == ([2, 4], Reference(), tt.float32)


def test_threads_keep_their_tapes_apart():
    w, found = nn.parameter(tt.ones((8,))), {}

    def work(k):
        found[k] = {(tt.full((8,), float(k)).trace() * w).sum().backward()[w][0].item() for _ in range(200)}

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {k: {k} for k in range(4)}
