"""What every optimizer does around its rule."""

import copy
import math
import os
import pickle
import signal
import sys
import threading

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn, optim
from typedtensor._backends.cpu.toolchain import Toolchain
from typedtensor._devices import Reference


def parameter(values, device=None, dtype=tt.float32):
    return nn.parameter(tt.tensor(values, dtype=dtype, device=device))


def values(optimizer):
    return {name: x.tolist() for name, x in optimizer.state_dict().items()}


def test_a_tied_weight_is_updated_once(device):
    w = parameter(1.0, device)
    grads = (w * (w * 2)).backward()
    optim.SGD([w, w], lr=0.1).step(grads)
    assert grads[w].item() == 4
    assert w.item() == pytest.approx(0.6)


def test_a_parameter_without_a_gradient_is_left_alone(device):
    a, b = parameter(1.0, device), parameter(1.0, device)
    optimizer = optim.Adam([a, b], lr=0.1)
    optimizer.backward_step(a * b)
    optimizer.backward_step(a * 1)
    assert b.item() == pytest.approx(0.9)
    assert [values(optimizer)[f"state.{place}.step"] for place in (0, 1)] == [2, 1]


def test_a_late_parameter_starts_its_own_bias_correction():
    a, b = parameter(1.0), parameter(1.0)
    optimizer = optim.Adam([a, b], lr=0.1)
    for _ in range(5):
        optimizer.backward_step(a * 1)
    optimizer.backward_step(a + b)
    assert b.item() == pytest.approx(0.9)


def test_empty_and_transposed_parameters(device):
    empty, w = nn.parameter(tt.zeros((2, 0), device=device)), parameter([[1.0, 2.0], [3.0, 4.0]], device)
    slope = tt.tensor([[1.0, 2.0], [3.0, 4.0]], device=device).trace()
    optim.SGD([empty, w], lr=1.0).backward_step(empty.sum() + (w.T * slope).sum())
    assert w.tolist() == [[0, -1], [1, 0]]


def test_frozen_parameters_stay_until_they_thaw():
    body, head = nn.Linear(2, 2), nn.Linear(2, 1)
    optimizer = optim.AdamW([*body.parameters(), *head.parameters()], lr=0.1)
    before = body.weight.tolist()
    grads = head(body(tt.ones((2,)).trace())).sum().backward()
    body.freeze()
    optimizer.step(grads)
    assert body.weight.tolist() == before
    body.unfreeze()
    optimizer.step(grads)
    assert body.weight.tolist() != before


def test_no_gradient_at_all_is_an_error_and_no_step():
    optimizer = optim.SGD([parameter(1.0)], lr=0.1)
    with pytest.raises(tt.TapeError, match="none of the parameters has a gradient"):
        optimizer.backward_step(parameter(2.0) * 2)
    assert optimizer.steps == 0


def test_backward_step_leaves_the_rest_of_the_tape():
    first, second = parameter(2.0), parameter(3.0)
    hidden = first * first
    optim.SGD([second], lr=0.5).backward_step(hidden * second)
    assert second.item() == 1
    assert hidden.backward()[first].item() == 4


def test_views_and_tapes_from_before_a_step():
    w = parameter([[1.0, 2.0]])
    view, stale = w.T, (w * w).sum()
    optim.SGD([w], lr=1.0).backward_step(w.sum())
    assert view.tolist() == [[1], [2]]
    with pytest.raises(tt.TapeError, match="changed"):
        stale.backward()


def test_groups_scale_the_rate_and_replace_the_decay():
    plain, slow, bare = parameter(1.0), parameter(1.0), parameter(1.0)
    groups = [plain, optim.Group([slow], lr_scale=0.5), optim.Group([bare], weight_decay=0)]
    optim.SGD(groups, lr=0.25, weight_decay=1.0).backward_step(plain + slow + bare)
    assert [x.item() for x in (plain, slow, bare)] == [0.5, 0.75, 0.75]


def test_the_schedule_multiplies_a_rate_that_can_be_set():
    w = parameter(0.0)
    optimizer = optim.SGD([w], lr=1.0, schedule=optim.Warmup(2, then=optim.StepDecay(1, 0.5)))
    seen = []
    for step in range(5):
        optimizer.lr = 1.0 if step < 4 else 8.0
        before, announced = w.item(), optimizer.scheduled_lr
        optimizer.backward_step(w * 1)
        seen.append(before - w.item())
        assert announced == seen[-1]
    assert seen == [0.5, 1, 1, 0.5, 2]


@pytest.mark.parametrize("factor", [math.nan, -1.0, None])
def test_a_bad_schedule_changes_nothing(factor):
    w = parameter(1.0)
    optimizer = optim.Adam([w], schedule=lambda step: factor)
    before = values(optimizer)
    with pytest.raises((ValueError, TypeError), match="schedule's factor"):
        optimizer.backward_step(w * w)
    assert (w.item(), values(optimizer)) == (1, before)


def test_ctrl_c_waits_for_the_end_of_the_step(monkeypatch):
    device = Reference()
    a, b = parameter(1.0, device), parameter(1.0, device)
    optimizer, grads = optim.SGD([a, b], lr=0.5), (a + b).backward()
    write = device._backend.elementwise.write

    def interrupted(*args):
        write(*args)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(device._backend.elementwise, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        optimizer.step(grads)
    assert (a.item(), b.item(), optimizer.steps) == (0.5, 0.5, 1)


@pytest.mark.parametrize("options", [{}, {"loss_scale": optim.DynamicScale(8.0), "repair_weights": True}])
def test_a_step_reads_nothing_back_from_the_device(monkeypatch, options):
    device = Reference()
    w = parameter([1.0, 2.0], device, tt.float16)
    optimizer = optim.Adam([w], lr=0.5, **options)
    with monkeypatch.context() as patch:
        patch.setattr(device._backend.memory, "download", None)
        optimizer.step(optimizer.backward((w * w).sum()).clip_norm(1.0, [w]))
    assert w.tolist() == [0.5, 1.5]


def test_threads_train_their_own_models():
    def train(results, place):
        w = parameter([3.0, -2.0])
        optimizer = optim.Adam([w], lr=0.05)
        for _ in range(100):
            optimizer.backward_step((w * w).sum())
        results[place] = w.tolist()

    results = {}
    train(results, "alone")
    threads = [threading.Thread(target=train, args=(results, place)) for place in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [results[place] for place in range(4)] == [results["alone"]] * 4


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_model_with_its_optimizer_trains_on_alone(duplicate):
    w = parameter([1.0, -2.0])
    optimizer = optim.Adam([w], lr=0.1, schedule=optim.CosineDecay(5), loss_scale=optim.DynamicScale())
    optimizer.backward_step((w * w).sum())
    twin, its_optimizer = duplicate((w, optimizer))
    its_optimizer.backward_step((twin * twin).sum())
    assert twin.tolist() != w.tolist()
    optimizer.backward_step((w * w).sum())
    assert twin.tolist() == w.tolist()


def test_state_moves_to_the_host_and_back(device):
    host = Reference() if device is tt.Cpu() else tt.Cpu()
    moved, kept = parameter(1.0, device), parameter(1.0, device)
    optimizer, other = optim.Adam([moved], lr=0.5), optim.Adam([kept], lr=0.5)
    optimizer.backward_step(moved * moved)
    optimizer.move_state(host)
    assert optimizer.state_dict()["state.0.exp_avg"].device is host
    loss = moved * moved
    with pytest.raises(tt.DeviceError, match="move_state"):
        optimizer.backward_step(loss)
    optimizer.move_state(device)
    optimizer.backward_step(loss)
    for _ in range(2):
        other.backward_step(kept * kept)
    assert moved.item() == kept.item()


def test_a_state_dict_is_a_snapshot_and_loads_whole_or_not_at_all():
    w = parameter(1.0)
    optimizer = optim.Adam([w], lr=0.5)
    optimizer.backward_step(w * w)
    state, then = optimizer.state_dict(), values(optimizer)
    optimizer.lr = 0.1
    optimizer.backward_step(w * w)
    now = values(optimizer)
    for name, bad in {"state.0.exp_avg": tt.zeros((2,)), "state.0.step": tt.tensor(-1), "lr": tt.tensor(-1.0)}.items():
        with pytest.raises(ValueError, match=name):
            optimizer.load_state_dict(state | {name: bad})
        assert values(optimizer) == now
    optimizer.load_state_dict(state)
    assert values(optimizer) == then


def test_accumulated_gradients_are_those_of_the_whole_batch(device):
    w, x = parameter([1.0, -1.0], device), tt.tensor(np.arange(8.0).reshape(4, 2), dtype=tt.float32, device=device)
    parts = [(rows.trace() * w).square().mean().backward() for rows in x.chunk(2, 0)]
    assert_close((sum(parts, tt.Gradients()) / 2)[w], (x.trace() * w).square().mean().backward()[w])


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda w: optim.SGD([]), ValueError, "no parameters"),
        (lambda w: optim.SGD(w), TypeError, "list of parameters"),
        (lambda w: optim.SGD(nn.Linear(1, 1)), TypeError, r"model.parameters\(\)"),
        (lambda w: optim.SGD([w * 2]), tt.TapeError, "not a parameter"),
        (lambda w: optim.SGD([{"params": [w]}]), TypeError, "optim.Group"),
        (lambda w: optim.SGD([w, optim.Group([w])]), ValueError, "given twice"),
        (lambda w: optim.SGD([w], lr=-1), ValueError, "lr must be"),
        (lambda w: optim.SGD([w], lr=math.nan), ValueError, "lr must be"),
        (lambda w: optim.SGD([w], lr="0.1"), TypeError, "lr: expected a number"),
        (lambda w: optim.SGD([w], nesterov=True), ValueError, "needs a momentum"),
        (lambda w: optim.SGD([w], momentun=0.9), TypeError, "momentun"),
        (lambda w: optim.SGD([w], schedule=0.5), TypeError, "schedule must be a function"),
        (lambda w: optim.SGD([w], loss_scale=0), ValueError, "loss_scale must be"),
        (lambda w: optim.SGD([w], loss_scale=True), TypeError, "DynamicScale"),
        (lambda w: optim.SGD([w], loss_scale="dynamic"), TypeError, "DynamicScale"),
        (lambda w: optim.SGD([w], loss_scale=optim.DynamicScale(), repair_gradients=True), ValueError, "hide"),
        (lambda w: optim.SGD([w, parameter(1.0, Reference())], loss_scale=2), tt.DeviceError, "one device"),
        (lambda w: optim.SGD([w, parameter(1.0, Reference())]).move_state(tt.Cpu()), tt.DeviceError, "several"),
        (lambda w: optim.SGD([w], weight_limit=0), ValueError, "weight_limit"),
        (lambda w: optim.Adam([w], betas=0.9), TypeError, "pair"),
        (lambda w: optim.Adam([w], betas=(0.9, 1.0)), ValueError, "below 1"),
        (lambda w: optim.RMSprop([w], centered="no"), TypeError, "True or False"),
        (lambda w: optim.Group([w], lr_scale=-1), ValueError, "lr_scale"),
        (lambda w: optim.CosineDecay(0), ValueError, "at least 1"),
        (lambda w: optim.StepDecay(1.5), TypeError, "must be an int"),
        (lambda w: optim.SGD([w]).step(w.sum()), TypeError, "backward_step"),
        (lambda w: optim.SGD([w]).backward_step(w * 2), tt.TapeError, "must be a scalar"),
        (lambda w: optim.SGD([w], loss_scale=2).backward_step(w.detach().sum()), tt.TapeError, "not traced"),
    ],
)
def test_mistakes_are_named(make, error, words):
    with pytest.raises(error, match=words):
        make(parameter([1.0]))


def test_ctrl_c_at_a_terminal_does_not_reach_the_compiler(tmp_path):
    """A first step builds its kernels between two parameters' updates, and Ctrl-C goes to a whole process group."""
    compiler, library = tmp_path / "cc", tmp_path / "kernel.so"
    compiler.write_text(f"#!{sys.executable}\nimport os\nopen({str(library)!r}, 'w').write(str(os.getpgrp()))\n")
    compiler.chmod(0o755)
    Toolchain([str(compiler)]).compile("", [], library)
    assert int(library.read_text()) != os.getpgrp()
