"""A compiled step as CUDA graphs."""

import pytest

import typedtensor as tt
from tests.backends.gpu.needs import if_present
from tests.backends.gpu.shim import stand_in
from tests.devices import open_device
from typedtensor import nn, optim

pytestmark = pytest.mark.slow


@pytest.fixture(params=["cuda-shim", *if_present("cuda")])
def card(request, monkeypatch):
    device = open_device(request.param)
    if request.param == "cuda-shim":
        monkeypatch.setattr(stand_in.state, "pool", {})
    yield device
    device.allow_graphs = device.allow_tf32 = False


def train(device, graphs):
    """With all that may change from one replay to the next: the batch, dropout, the rate, and TF32."""
    tt.manual_seed(0)
    layers = [nn.Embedding(9, 8), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8), nn.Dropout(0.2), nn.Linear(8, 3)]
    model = nn.Sequential(*layers).to(device)
    optimizer = optim.Adam(model.parameters(), lr=0.01, schedule=lambda step: 1 / (1 + step))

    @tt.compile
    def step(tokens, labels):
        loss = nn.cross_entropy(model(tokens.trace()), labels)
        optimizer.backward_step(loss)
        return loss.detach()

    device.allow_graphs, losses = graphs, []
    for turn in range(24):
        device.allow_tf32 = turn >= 16
        tokens = (tt.arange(6) + turn).to(device) % 9
        if turn == 12:
            with pytest.raises(IndexError, match="index 3 is out of range"):
                step(tokens, tt.full((6,), 3, dtype=tt.int64, device=device))
        losses.append(step(tokens, tokens % 3).item())
    return losses, [x.tolist() for x in model.parameters()]


def test_graphs_are_off_until_allowed_and_change_no_result(card, monkeypatch):
    graphs, starts = card._graphs(), []
    record = graphs.record

    def counted(work):
        start = record(work)
        return lambda: (starts.append(start), start())

    monkeypatch.setattr(graphs, "record", counted)
    assert not card.allow_graphs
    plain = train(card, graphs=False)
    assert not starts
    replayed = train(card, graphs=True)
    assert len(starts) > 2 * len(set(starts)) > 0
    assert replayed[0] == pytest.approx(plain[0], rel=1e-6)
    for got, wanted in zip(replayed[1], plain[1], strict=True):
        assert tt.tensor(got).numpy() == pytest.approx(tt.tensor(wanted).numpy(), rel=1e-5, abs=1e-7)
    with pytest.raises(TypeError, match="True or False"):
        card.allow_graphs = 1
