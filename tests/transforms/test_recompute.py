import gc
import tracemalloc

import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn, optim
from typedtensor._devices import Reference


def trained(wrap, mode, device):
    tt.manual_seed(0)
    blocks = [nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.3), nn.GELU()) for _ in range(2)]
    model = wrap(nn.Sequential(*map(wrap, blocks))).to(device)
    optimizer, x = optim.SGD(model.parameters(), lr=0.1), tt.randn((8, 4), device=device)
    step = mode(lambda: optimizer.backward_step(model(x.trace()).square().mean()))
    for _ in range(3):
        step()
    return {**model.state_dict(), "next draw": tt.rand((2,))}


@pytest.mark.parametrize("mode", [lambda f: f, tt.compile], ids=["eager", "compiled"])
def test_nested_blocks_train_as_plain_ones_with_the_same_masks_and_statistics(mode, device):
    found, expected = (trained(wrap, mode, device) for wrap in (tt.recompute, lambda block: block))
    assert found.keys() == expected.keys() and found["0.1.num_batches_tracked"].item() == 3
    for name in expected:
        assert_close(found[name], expected[name], what=name)


def test_under_other_transforms():
    def f(x):
        return (x.sin() * x).dropout(0.5).sum()

    def results(function):
        tt.manual_seed(0)
        return tt.vmap(tt.hessian(function))(tt.arange(12.0).reshape(3, 4))

    assert_close(results(tt.recompute(f)), results(f))


def test_a_deep_transformer_trains_in_under_half_the_memory():
    def peak(wrap):
        model = nn.Sequential(*[wrap(nn.TransformerEncoderLayer(16, 2, 64)) for _ in range(12)]).to(Reference())
        optimizer, x = optim.SGD(model.parameters()), tt.randn((32, 16, 16), device=Reference())
        gc.collect()
        tracemalloc.start()
        try:
            optimizer.backward_step(model(x.trace()).square().mean())
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(tt.recompute) < peak(lambda block: block) / 2


def test_a_function_that_does_other_ops_the_second_time_is_refused():
    ops = [tt.Tensor.exp, lambda x: x.sin().sin()]
    loss = tt.recompute(lambda x: ops.pop()(x))(tt.ones((2,)).trace()).sum()
    with pytest.raises(tt.TapeError, match="did other ops"):
        loss.backward()
