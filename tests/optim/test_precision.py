"""Master weights and the loss scale."""

from math import inf, nan

import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn, optim
from typedtensor._devices import Reference


def half(values, device=None, dtype=tt.float16):
    return nn.parameter(tt.tensor(values, dtype=dtype, device=device or Reference()))


def loss_of(w, slope):
    """A loss whose gradient is `slope` on its way into w's dtype."""
    return (w.astype(tt.float32) * tt.tensor(slope, device=w.device).trace()).sum()


def test_an_adam_step_keeps_float16(device):
    w = half([1.0, 1.0], device)
    optim.Adam([w], lr=0.25).backward_step(loss_of(w, [1e-4, 0.0]))  # in float16, eps and 1e-4 squared are both 0
    assert (w.dtype, w.tolist()) == (tt.float16, [0.75, 1])


@pytest.mark.parametrize("dtype", [tt.float16, tt.bfloat16])
def test_masters_add_up_small_steps_and_follow_an_assignment(device, dtype):
    w = half([1.0, 1.0], device, dtype)
    optimizer, grads = optim.SGD([w], lr=2**-13), w.sum().backward()
    optimizer.step(grads)
    assert w.tolist() == [1, 1]
    for _ in range(63):
        optimizer.step(grads)
    assert w.tolist() == [1 - 2**-7] * 2
    w.assign(tt.tensor([4.0, -8.0], dtype=dtype, device=device))
    optimizer.step(grads)
    assert w.tolist() == [4, -8]


def test_masters_follow_a_model_that_is_loaded_later():
    model, other = (nn.Linear(3, 2).astype(tt.float16).to(Reference()) for _ in range(2))
    optimizer = optim.SGD(model.parameters(), lr=0.0)
    model.load_state_dict(other.state_dict())
    optimizer.backward_step(model.weight.sum())
    assert model.weight.tolist() == other.weight.tolist()


def test_a_scale_saves_a_gradient_that_would_underflow():
    for scale, expected in [(None, 1.0), (2**15, 0.5)]:
        w = half([1.0])
        optim.SGD([w], lr=2**29, loss_scale=scale).backward_step(loss_of(w, [2**-30]))
        assert w.item() == expected


@pytest.mark.parametrize("scale", [1, 1000, optim.DynamicScale(4.0, growth_interval=2)])
@pytest.mark.parametrize(
    "make",
    [lambda ps, **more: optim.Adam(ps, eps=1e-3, **more), lambda ps, **more: optim.SGD(ps, 0.1, 0.9, 0.5, **more)],
)
def test_the_step_does_not_depend_on_the_scale(make, scale):
    results = []
    for setting in (None, scale):
        w = half([0.0, 0.0], dtype=tt.float32)
        optimizer = make([w], loss_scale=setting)
        for step in range(6):
            optimizer.backward_step(loss_of(w, [1e-3 * (step - 2), 1.0]))
        results.append(w.detach() * 1000)
    assert_close(*results, 1e-6)


def test_an_overflowed_step_leaves_no_trace(device):
    def train(slopes):
        a, b = half([1.0, 1.0], device), half([1.0, 1.0], device)
        optimizer = optim.AdamW([a, b], lr=0.1, loss_scale=optim.DynamicScale(1024.0))
        for slope in slopes:
            optimizer.backward_step(loss_of(a, [1.0, 2.0]) + loss_of(b, [slope, 1.0]))
        state = {name: x.tolist() for name, x in optimizer.state_dict().items() if name.startswith("state.")}
        return optimizer, (a.tolist(), b.tolist(), state)

    optimizer, interrupted = train([1e4, 1.0, nan, -inf, 3.0])
    assert interrupted == train([1.0, 3.0])[1]
    assert (optimizer.steps, optimizer.skipped_steps, optimizer.loss_scale) == (5, 3, 128)


def test_a_dynamic_scale_grows_and_backs_off_and_a_fixed_one_stays():
    def scales(setting):
        w = half([1.0])
        optimizer = optim.SGD([w], loss_scale=setting)
        seen = []
        for slope in (1.0, 1.0, 1.0, inf, 1.0, 1.0):
            optimizer.backward_step(loss_of(w, [slope]))
            seen.append(optimizer.loss_scale)
        assert optimizer.skipped_steps == 1
        return seen

    assert scales(optim.DynamicScale(8.0, growth_interval=2)) == [8, 16, 16, 8, 8, 16]
    assert scales(8) == [8] * 6


def test_a_dynamic_scale_recovers_from_a_long_run_of_nans():
    w = half([1.0], dtype=tt.float32)
    optimizer = optim.SGD([w], lr=0.5, loss_scale=optim.DynamicScale())
    for slope in [nan] * 200 + [1.0]:
        optimizer.backward_step(loss_of(w, [slope]))
    assert w.item() == 0.5


def test_a_scale_beyond_a_float16_loss_still_trains():
    w = half([1.0])
    optimizer = optim.SGD([w], lr=1.0, loss_scale=2**16)
    optimizer.backward_step((w * 0.25).sum())
    assert (w.item(), optimizer.skipped_steps) == (0.75, 0)


def test_accumulation_and_clipping_see_true_gradients():
    w = half([1.0, 1.0])
    optimizer = optim.SGD([w], lr=1.0, loss_scale=1024)
    grads = tt.Gradients()
    for _ in range(4):  # scaled, the sum would be beyond float16
        grads += optimizer.backward(loss_of(w, [30.0, 40.0]))
    assert (grads[w].dtype, grads[w].tolist(), grads.norm([w]).item()) == (tt.float16, [120, 160], 200)
    optimizer.step(grads.clip_norm(0.5, [w]))
    assert_close(w, [0.7, 0.6])


@pytest.mark.parametrize("clip", [tt.Gradients.clip_norm, tt.Gradients.clip_value])
def test_clipping_does_not_hide_an_overflow(device, clip):
    w = half([1.0, 1.0], device)
    optimizer = optim.AdamW([w], lr=0.1, loss_scale=optim.DynamicScale(1024.0))
    optimizer.step(clip(optimizer.backward(loss_of(w, [1e4, 1.0])), 1.0, [w]))
    assert (w.tolist(), optimizer.skipped_steps) == ([1, 1], 1)
