"""Inputs that tempt a wrong result, each with the right one."""

import copy
import gc
import math
import multiprocessing
import pickle
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn, optim
from typedtensor._devices import Reference

MODES = pytest.mark.parametrize("mode", [lambda f: f, tt.compile], ids=["eager", "compiled"])
INF = math.inf


def test_a_true_that_is_stored_as_255_counts_once(device):
    from PIL import Image

    assert tt.tensor(np.asarray(Image.new("1", (4, 1), 1)), device=device).sum().item() == 4


@MODES
@pytest.mark.parametrize("size", [3e3, 6e4], ids=["in the gradient", "in the forward pass"])
def test_running_statistics_skip_with_the_step(mode, size, device):
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).astype(tt.float16).to(device)
    optimizer = optim.SGD(model.parameters(), lr=0.01, loss_scale=optim.DynamicScale(64.0))
    x = tt.randn((16, 8), device=device).astype(tt.float16)

    @mode
    def step(x, factor):
        optimizer.backward_step((model(x.trace()).astype(tt.float32).square().mean() * factor).astype(tt.float16))

    one, vast = (tt.full((), value, device=device) for value in (1.0, 1e6))
    for _ in range(2):
        step(x, one)
    model[1].running_mean.assign(model[1].running_mean + 1)  # as loading a checkpoint does
    before = model.state_dict()
    step(x.sign() * size, vast)
    assert optimizer.skipped_steps == 1 and model[1].running_var.dtype is tt.float32
    for name, value in model.state_dict().items():
        assert value.tolist() == before[name].tolist(), name
    step(x, one)
    assert model[1].num_batches_tracked.item() == 3 and model(x).isfinite().all()


def test_an_overflow_never_reaches_running_statistics(device):
    layer = nn.BatchNorm1d(2, affine=False).astype(tt.float16).to(device)
    layer(tt.tensor([[INF, 6e4], [0.0, -6e4]], dtype=tt.float16, device=device).trace())
    assert layer.running_var.tolist() == [1, pytest.approx(7.2e8, rel=1e-3)]
    assert layer.astype(tt.bfloat16).running_var.dtype is tt.float32
    assert copy.deepcopy(layer).to(tt.Cpu()).astype(tt.float64).running_var.dtype is tt.float64


@pytest.mark.parametrize("size", [1e-30, 0.25, 2e19, 3e38])
def test_norms_of_any_size(size, device):
    w, b = (nn.parameter(tt.ones((n,), device=device)) for n in (4, 2))
    x = tt.full((4,), size, device=device)
    grads = tt.Gradients({w: x, b: tt.zeros((2,), device=device)})
    assert grads.clip_norm(1.0, [w, b])[w].tolist() == pytest.approx([min(size, 0.5)] * 4, rel=1e-5, abs=0)
    assert grads.clip_norm(INF, [w, b])[w].tolist() == x.tolist()
    if size < 1e38:
        for found in (grads.norm([w, b]), x.norm(), x.norm(p=4) * 2**0.5):
            assert found.item() == pytest.approx(2 * size, rel=1e-5, abs=0)
        assert x.normalize(0, eps=0).tolist() == pytest.approx([0.5] * 4)
        assert x.trace().norm().backward()[x].tolist() == pytest.approx([0.5] * 4)


@pytest.mark.parametrize("junk", [-INF, INF, math.nan])
@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1}, {"weight": [1.0, 2.0]}])
def test_an_ignored_row_may_hold_anything(junk, options, device):
    options = {name: tt.tensor(x, device=device) if isinstance(x, list) else x for name, x in options.items()}
    logits, labels = tt.tensor([[1.0, 2.0], [junk, junk]], device=device), tt.tensor([1, -100], device=device)

    def loss(rows):
        return nn.cross_entropy(logits.trace()[:rows], labels[:rows], ignore_index=-100, **options)

    assert_close(loss(2), loss(1))
    assert_close(loss(2).backward()[logits], loss(1).backward()[logits])
    second = [tt.grad(tt.grad(loss(rows), logits).square().sum(), logits) for rows in (2, 1)]
    assert_close(*second)


def test_a_label_of_minus_100_names_ignore_index(device):
    with pytest.raises(IndexError, match="ignore_index=-100"):
        nn.cross_entropy(tt.zeros((1, 3), device=device), tt.tensor([-100], device=device)).item()


@MODES
@pytest.mark.parametrize("row", [[math.nan, math.nan], [0.0, math.nan], [-INF, -INF]])
def test_there_is_no_draw_from_no_distribution(mode, row, device):
    with pytest.raises(ValueError, match="nothing to draw from"):
        mode(lambda x: x.categorical())(tt.tensor([[0.0, 0.0], row], device=device)).tolist()


@MODES
@pytest.mark.parametrize("odd", [INF, math.nan, 3e38])
def test_winograd_gives_what_a_direct_sum_does(mode, odd):
    image = np.ones((2, 16, 32, 33), np.float32)
    image[0, 3, 5, 6] = odd

    def results(device):
        x, weight = tt.tensor(image, device=device), tt.full((16, 16, 3, 3), 0.5, device=device)

        @mode
        def both_ways(x, weight):
            y = x.trace().conv2d(weight.trace(), padding=1) + 1
            grads = (y * (x if math.isinf(odd) else 1)).sum().backward()
            return y.detach(), grads[x], grads[weight]

        return both_ways(x, weight)

    for found, expected in zip(results(tt.Cpu()), results(Reference()), strict=True):
        assert_close(found, expected)


@MODES
def test_the_switch_for_direct_convolution(mode):
    x = tt.zeros((1, 16, 16, 16)).at[0, 0, 4, 4].set(1e9) + 1
    weight = tt.zeros((16, 16, 3, 3)).at[:, 0, 1, 1].set(1.0)
    convolve = mode(lambda x: x.conv2d(weight, padding=1))
    assert convolve(x)[0, 0].tolist() != x[0, 0].tolist()  # the large pixel swamps its neighbours
    try:
        tt.Cpu().allow_winograd = False
        assert convolve(x)[0, 0].tolist() == x[0, 0].tolist()
    finally:
        tt.Cpu().allow_winograd = True


@MODES
@pytest.mark.parametrize("first", [0.0, 0.25])
def test_weight_decay_can_be_set(mode, first, device):
    w, exempt = (nn.parameter(tt.ones((1,), device=device)) for _ in range(2))
    optimizer = optim.SGD([w, optim.Group([exempt], weight_decay=0)], lr=1, weight_decay=first)
    step = mode(lambda: optimizer.backward_step(((w + exempt) * 0).sum()))
    expected = 1.0
    for decay in (first, first, 0.5, 0.125, 0.0):
        optimizer.weight_decay = decay
        step()
        expected *= 1 - decay
        assert (w.item(), exempt.item(), optimizer.weight_decay) == (expected, 1, decay)


def test_an_optimizer_refuses_a_setting_that_it_does_not_have():
    class Mine(optim.Adam):
        pass

    w = nn.parameter(tt.ones((1,)))
    for kind in (optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop):
        for name in ("learning_rate", "momentum", "eps"):
            with pytest.raises(AttributeError, match=name):
                setattr(kind([w]), name, 0.5)
    Mine([w]).note = "a subclass has attributes of its own"
    assert pickle.loads(pickle.dumps(optim.AdamW([w], loss_scale=2.0))).weight_decay == 0.01


class Centred(nn.Module):
    def __init__(self):
        self.mean, self.scale = nn.buffer(tt.ones((2,))), nn.buffer(tt.full((2, 1), 3.0))

    def __call__(self, h):
        y = (h - self.mean) * self.scale[:, 0]
        self.mean.assign(h.detach())
        return y.sum()


@pytest.mark.parametrize("where", ["nowhere", "forward", "write", "all"])
@pytest.mark.parametrize("recomputed", [False, True])
def test_a_buffer_may_change_between_forward_and_backward(where, recomputed, device):
    layer = Centred().to(device)
    forward = tt.recompute(layer) if recomputed else layer
    forward = tt.compile(forward) if where == "forward" else forward

    def double():
        layer.scale.assign(layer.scale * 2)

    double = tt.compile(double) if where == "write" else double

    def step(h):
        loss = forward(h.trace())
        double()
        return loss.backward()[h]

    step = tt.compile(step) if where == "all" else step
    assert [step(tt.ones((2,), device=device)).tolist() for _ in range(3)] == [[3, 3], [6, 6], [12, 12]]


@MODES
def test_a_kept_loss_does_not_hold_a_frozen_body(mode):
    body = nn.Sequential(*[nn.Tanh()] * 4).freeze()
    head, x = nn.Linear(64, 1).to(Reference()), tt.randn((2048, 64), device=Reference())
    optimizer, losses, features = optim.SGD(head.parameters()), [], mode(body)

    def held_after(steps):
        for _ in range(steps):
            losses.append(head(features(x.trace())).mean())
            optimizer.backward_step(losses[-1])
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert -held_after(5) + held_after(10) < 2048 * 64 * 4
    finally:
        tracemalloc.stop()


def test_what_lies_behind_a_freed_step_is_still_known():
    first, second, x = nn.Linear(2, 2), nn.Linear(2, 1), tt.ones((2,))
    hidden = first(x.trace()).tanh()
    loss = second(hidden).sum()
    optim.SGD(second.parameters()).backward(loss)
    for ask in (lambda y: tt.grad(y, hidden), optim.SGD(first.parameters()).backward, tt.Tensor.backward):
        with pytest.raises(tt.TapeError, match="freed"):
            ask(loss + hidden.sum())
    other = nn.parameter(tt.ones(()))
    assert optim.SGD([other]).backward(loss + other)[other].item() == 1
    assert first.weight in hidden.sum().backward()


def test_work_that_could_never_end_is_refused(device):
    one = tt.ones((1, 1), device=device)
    with pytest.raises(tt.ShapeError, match=r"below 2\*\*31"):
        one.broadcast_to((1, 2**31)) @ one.broadcast_to((2**31, 1))
    x = tt.ones((1, 1, 2, 2), device=device)
    with pytest.raises(MemoryError):
        x.conv_transpose2d(x, stride=2**25)
    assert x[..., :1, :1].conv_transpose2d(x, stride=2**25).tolist() == x.tolist()


def test_the_lost_gradient_is_traced_back_to_its_layer():
    class Model(nn.Module):
        def __init__(self):
            self.tokens, self.places = nn.Embedding(5, 4), nn.Sequential(nn.Embedding(3, 4), nn.Linear(4, 4))

        def __call__(self, ids, finish):
            position_ids = tt.arange(3)
            where = self.places(position_ids).relu()[None]
            return finish(self.tokens(ids), where)

    said = r"`self.places` was given `position_ids` untraced, which reached Embedding"
    for finish in (lambda x, where: x + where, lambda x, where: where.on_tape_of(x)):
        with pytest.raises(tt.TapeError, match=r"test_right_values.py:\d+, " + said):
            Model()(tt.tensor([[1, 2, 3]]).trace(), finish)
    weight, x = nn.parameter(tt.ones((2,))), tt.ones((2,))
    with pytest.raises(tt.TapeError, match=r"a parameter met an untraced float32 \(2,\) in `x \* weight`"):
        x * weight + x.trace()
    with pytest.raises(tt.TapeError, match=r"At <string>:1, \* was given an untraced float32"):
        eval("x * weight + x.trace()")


def test_forked_workers_of_an_unseeded_program_draw_their_own_numbers():
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    program = """
import os, typedtensor as tt
tt.rand((1,))
for _ in range(2):
    if not os.fork():
        print(tt.rand((3,)).tolist(), flush=True)
        os._exit(0)
    os.wait()
print(tt.rand((3,)).tolist())
"""
    lines = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert len(set(lines.splitlines())) == 3


def test_overlapping_eval_blocks_leave_no_mode_pinned():
    model, x = nn.Dropout(0.5), tt.ones((64,)).trace()
    entered, left = threading.Event(), threading.Event()

    def other():
        with model.eval():
            entered.set()
            left.wait(10)

    thread = threading.Thread(target=other)
    with model.eval():
        thread.start()
        entered.wait(10)
    left.set()
    thread.join()
    assert model.trains_on(x)
