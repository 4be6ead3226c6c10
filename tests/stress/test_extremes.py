"""Sizes past 32 bits, sizes far past memory, and NaN everywhere."""

import math

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import as_tuple
from tests.stress.isolated import run_alone
from tests.stress.training import Run
from typedtensor import nn, optim

VAST = 2**25  # squared, more bytes than any machine can address


def vast(*shape):
    return tt.ones(()).broadcast_to(shape)


TOO_LARGE = [
    lambda: tt.randn((VAST, VAST)),
    lambda: tt.arange(VAST**2),
    lambda: tt.arange(float(VAST**2)),
    lambda: tt.randperm(VAST**2),
    lambda: tt.eye(VAST),
    lambda: nn.Linear(VAST, VAST),
    lambda: nn.Embedding(VAST, VAST),
    lambda: vast(VAST, 1) @ vast(1, VAST),
    lambda: tt.concat([vast(VAST, VAST)] * 2),
    lambda: tt.ones((2,)).tile(VAST**2),
    lambda: tt.ones((2, 2)).pad(VAST),
    lambda: tt.arange(2).one_hot(VAST**2),
    lambda: vast(VAST, VAST).softmax(-1),
    lambda: vast(VAST, VAST).cumsum(0),
    lambda: vast(VAST, VAST).sort(),
    lambda: vast(VAST, VAST).tolist(),
    lambda: vast(VAST, VAST).dropout(0.5),
    lambda: nn.parameter(vast(VAST, VAST)),
    lambda: vast(1, 1, VAST, VAST).max_pool2d(2),
    lambda: vast(1, 16, VAST, VAST).conv2d(tt.ones((16, 16, 3, 3))),
    lambda: tt.ones((1, 1, 4, 4)).conv2d(tt.ones((1, 1, 3, 3)), padding=VAST),
    lambda: vast(1, 1, VAST, VAST).conv_transpose2d(tt.ones((1, 1, 3, 3)), stride=2),
    lambda: nn.scaled_dot_product_attention(vast(VAST, 1), vast(VAST, 1), vast(VAST, 1)).numpy(),
    lambda: tt.compile(lambda x: (x + 1).T @ x)(vast(VAST, VAST)),
]


def ask_for_too_much():
    for place, make in enumerate(TOO_LARGE):
        print(place, flush=True)
        with pytest.raises(MemoryError):
            make()
    assert tt.ones((3,)).sum().item() == 3


def test_work_far_beyond_memory_is_a_memory_error():
    run_alone(ask_for_too_much)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_step_that_runs_out_of_memory_changes_nothing(compiled):
    run = Run(compiled=compiled, norm=False, width=8).train()
    before = run.state()
    with pytest.raises(MemoryError):
        run._step(vast(VAST**2, 64), run.labels[:1].broadcast_to((VAST**2,)))
    assert run.state() == before
    assert run.train().state() == Run(norm=False, width=8).train(2).state()


def compute_past_32_bits():
    count = 2**32 + 6
    values = np.zeros(count, np.uint8)  # pages that are only read take no memory
    values[[5, 2**31 + 1, 2**32 + 5]] = 1, 2, 7
    x = tt.from_numpy(values)
    assert (x.sum().item(), x.max().item(), x.argmax().item()) == (10, 7, 2**32 + 5)
    assert x[tt.tensor([2**31 + 1, -1, 5])].tolist() == [2, 7, 1]
    assert x.reshape(2, -1).sum(1).tolist() == [3, 7]
    assert x.flip(0)[:: 2**31 + 4].tolist() == [7, 2]
    y = x[: 2**31 + 2] + 1
    assert y[-2:].tolist() == [1, 3]


@pytest.mark.slow
def test_counts_and_positions_past_32_bits():
    run_alone(compute_past_32_bits)


NAN_IN_NAN_OUT = {
    "linear": lambda x: nn.Linear(9, 5).to(x.device)(x),
    "convolution": lambda x: nn.Conv2d(8, 8, 3, padding=1).to(x.device)(x),
    "max pool": lambda x: x.max_pool2d(3, 2, 1),
    "adaptive max pool": lambda x: x.adaptive_max_pool2d(2),
    "batch norm": lambda x: nn.BatchNorm2d(8).to(x.device)(x),
    "attention": lambda x: nn.scaled_dot_product_attention(x, x, x, causal=True),
    "cross entropy": lambda x: nn.cross_entropy(x, x.argmax(-1)),
    "top k": lambda x: x.topk(3)[0],
    "reductions": lambda x: (x.max(1), x.min(-1), x.logsumexp(2), x.std()),
}


@pytest.mark.parametrize("name", NAN_IN_NAN_OUT)
def test_nan_everywhere_gives_nan(device, name):
    x = tt.full((2, 8, 9, 9), math.nan, device=device)
    for y in as_tuple(NAN_IN_NAN_OUT[name](x.trace())):
        assert np.isnan(y.numpy()).all()
        assert y.sum().backward()[x].shape == x.shape


def test_positions_among_nans_are_in_range(device):
    x = tt.full((3, 70), math.nan, device=device)
    assert x.argmax(1).tolist() == x.argmin(1).tolist() == [0, 0, 0]
    assert x.argsort().tolist() == [list(range(70))] * 3
    with pytest.raises(ValueError, match="nothing to draw from"):
        x.categorical().tolist()


@pytest.mark.parametrize("compiled", [False, True])
def test_a_batch_of_nans_shows_in_the_model_unless_a_loss_scale_skips_it(compiled):
    plain = Run(compiled=compiled, norm=False, width=8)
    scaled = Run(compiled=compiled, norm=False, width=8, loss_scale=optim.DynamicScale())
    before = scaled.model[0].weight.tolist()
    for run in (plain, scaled):
        assert math.isnan(run._step(run.x * math.nan, run.labels).item())
    assert all(x.isnan().all() for x in plain.model.parameters())
    assert (scaled.model[0].weight.tolist(), scaled.optimizer.skipped_steps) == (before, 1)
