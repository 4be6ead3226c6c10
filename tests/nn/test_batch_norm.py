import gc
import tracemalloc
import weakref

import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn


def statistics(layer):
    return [layer.running_mean.item(), layer.running_var.item(), layer.num_batches_tracked.item()]


def test_the_running_variance_is_unbiased_and_a_batch_of_one_is_an_error(device):
    layer = nn.BatchNorm1d(1).to(device)
    layer(tt.tensor([[1.0], [3.0]], device=device).trace())
    assert statistics(layer) == pytest.approx([0.2, 1.1, 1])
    one = tt.tensor([[1.3]], device=device)
    with pytest.raises(tt.ShapeError, match="more than one value for each channel"):
        layer(one.trace())
    assert statistics(layer) == pytest.approx([0.2, 1.1, 1])
    assert_close(layer(one), [[1.1 / (1.1 + 1e-5) ** 0.5]])


def test_running_statistics_carry_no_tape_and_memory_stays_flat(device):
    layer, x = nn.BatchNorm1d(4).to(device), tt.randn((8, 4), device=device)

    def train(steps):
        for _ in range(steps):
            history = weakref.ref(layer(x.trace() * 2)._ghost)
            assert history() is None
        layer.running_mean.tolist()  # waits for the device
        return tracemalloc.get_traced_memory()[0]

    train(1)
    gc.disable()
    try:
        train(800)
        tracemalloc.start()
        before, after = train(50), train(149)
    finally:
        tracemalloc.stop()
        gc.enable()
    assert after - before < 10_000
    assert layer.running_mean.tape is layer.running_var.tape is tt.NoTape
    assert layer.num_batches_tracked.item() == 1000


def test_it_trains_only_when_traced_and_not_frozen_unless_pinned():
    layer, x = nn.BatchNorm2d(1), tt.randn((2, 1, 2, 2))

    def trains(x):
        before = layer.num_batches_tracked.item()
        layer(x)
        return layer.num_batches_tracked.item() > before

    assert (trains(x), trains(x.trace())) == (False, True)
    with layer.eval():
        assert not trains(x.trace())
    with layer.train():
        assert trains(x)
    layer.freeze()
    assert not trains(x.trace())


def test_two_passes_before_one_backward():
    """As a GAN's critic sees real and then fake images: moving the statistics must not spoil the first tape."""
    layer, x = nn.BatchNorm1d(1, eps=0), tt.tensor([[1.0], [3.0]])
    with layer.eval():
        first = layer(x.trace())
    loss = first.sum() + layer(x.trace()).sum() + layer(x.trace()).sum()
    grads = loss.backward()
    assert_close(grads[x], [[1.0], [1.0]])
    assert_close(grads[layer.weight], [4.0])


def test_a_refused_step_leaves_the_statistics_alone():
    layer = nn.BatchNorm1d(1, affine=False)
    with pytest.raises(tt.DTypeError):
        layer(tt.randn((4, 1), dtype=tt.float64).trace())
    assert statistics(layer) == [0, 1, 0]


def test_a_large_mean_does_not_swamp_the_variance(device):
    layer = nn.BatchNorm1d(1, momentum=1).to(device)
    y = layer(tt.tensor([[10_001.0], [10_003.0]], device=device).trace())
    assert_close(y, [[-1.0], [1.0]])
    assert statistics(layer) == pytest.approx([10_002, 2, 1])


def test_a_learned_input_keeps_its_tape():
    x = nn.parameter(tt.ones((2, 1)))
    assert_close(nn.BatchNorm1d(1)(x).sum().backward()[x], [[1.0], [1.0]])
