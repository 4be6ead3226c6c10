"""Building a model without its weights, and loading part of one."""

import copy
import subprocess
import sys

import pytest

import typedtensor as tt
from tests.checkpoints.models import Holder, snapshot
from typedtensor import _random, nn, optim
from typedtensor._kernels.buffer import Buffer


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


class Awkward(nn.Module):
    """All that constructors do to tensors."""

    def __init__(self, classes=3):
        self.table = nn.Embedding(7, 4, padding_idx=0)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0)
        self.twin = copy.deepcopy(self.encoder)
        self.stem = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten())
        with self.stem.train():
            width = self.stem(tt.rand((2, 1, 6, 6))).shape[1]
        self.gru = nn.GRU(width, 2)
        self.tied = nn.Linear(4, 7, bias=False)
        self.tied.weight = self.table.weight
        self.head = nn.Linear(4, classes)
        self.before = self.head.bias.detach()[1:]
        nn.init.normal_(self.head.bias)
        nn.init.trunc_normal_(self.head.weight)
        self.head.weight.assign(self.head.weight * 2)
        real = nn.buffer(tt.tensor([1.0, 2.0]))
        self.scaled = tt.rand((2,)) * real
        real.assign(real * 0)
        self.chain = tt.zeros((2,))
        for _ in range(1500):
            self.chain = self.chain + 1
        self.rows = tt.vmap(lambda row: row + tt.rand((2,)))(tt.ones((3, 2)))
        self.largest = tt.rand((5,)).max().item()
        mask = tt.ones((4,)).cumsum(0)
        self.masked = lambda x: x * mask

    def __call__(self, x):
        return self.head(self.masked(self.twin(self.encoder(self.table(x)))))


def constants(model):
    return [x.tolist() for x in (model.before, model.scaled, model.chain, model.rows)], model.largest


def trained(model, device):
    optimizer = optim.SGD([*model.head.parameters(), *model.encoder.parameters(), model.table.weight], lr=0.1)
    step = lambda x: optimizer.backward_step(model(x.trace()).square().mean())  # noqa: E731
    step(tt.tensor([[1, 2, 3]], device=device))
    tt.compile(step)(tt.tensor([[1, 2, 3]], device=device))
    return snapshot(model)


def test_what_is_not_loaded_has_the_values_that_it_would_have_had():
    tt.manual_seed(1)
    eager, state = Awkward(), _random.get_state()
    tt.manual_seed(1)
    with nn.deferred_init():
        with nn.deferred_init():
            model = Awkward()
        assert not isinstance(model.table.weight._data, Buffer)
    assert (snapshot(model), constants(model), _random.get_state()) == (snapshot(eager), constants(eager), state)
    assert trained(model, tt.Cpu()) == trained(eager, tt.Cpu())


@pytest.mark.parametrize("dtype", [tt.float32, tt.bfloat16])
def test_a_file_fills_a_model_of_any_dtype_on_any_device(path, device, dtype):
    def build():
        return nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 2))

    saved = build()
    tt.save(path, saved)
    with nn.deferred_init():
        model = build().astype(dtype).to(device)
        tt.load(path, model)
    expected = saved.astype(dtype).to(device)
    for each in (model, expected):
        x = tt.tensor([[1, 2, 3], [6, 0, 4]], dtype=dtype, device=device)
        optim.SGD(each.parameters(), lr=0.5).backward_step(each(x.trace()).square().mean())
    assert snapshot(model) == snapshot(expected)


def test_a_new_head_keeps_its_initial_values_and_is_reported(path):
    saved = Awkward(classes=3)
    tt.save(path, {**saved.state_dict(), "pooler": tt.ones((2,))})
    tt.manual_seed(1)
    head = Awkward(classes=5).head
    tt.manual_seed(1)
    with nn.deferred_init():
        model = Awkward(classes=5)
        model.more = nn.buffer(tt.ones((2,)))
        report = tt.load(path, model, strict=False)
    assert snapshot(model.head, model.encoder, model.stem) == snapshot(head, saved.encoder, saved.stem)
    missing, unexpected = report
    assert (missing, unexpected) == (["head.weight", "head.bias", "more"], ["pooler", "head.weight", "head.bias"])
    assert str(report) == "missing: more\nextra: pooler\nwrong shape: head.weight, head.bias"


def test_what_strict_false_does_not_skip(path):
    model = nn.Linear(2, 1).astype(tt.float16)
    for bias, words in [(tt.tensor([1]), "wrong dtype"), (tt.tensor([1e6]), "out of range")]:
        with pytest.raises(tt.ShapeError, match=words):
            model.load_state_dict({"bias": bias}, strict=False)
    with pytest.warns(UserWarning, match=r"nothing was loaded.*weight.*module\.weight"):
        model.load_state_dict({"module.weight": tt.ones((1, 2))}, strict=False)
    with pytest.raises(ValueError, match="leave the optimizer out"):
        tt.load(path, model, optim.SGD(model.parameters()), strict=False)
    assert str(model.load_state_dict(model.state_dict(), strict=False)) == "nothing skipped"


def test_convert_may_rearrange_and_keep_tensors_and_no_memory_is_shared(path):
    tt.save(path, {"both": tt.arange(8.0).reshape(2, 4), "bias": tt.ones((2,)), "unused": tt.ones((2,))})
    kept = []

    def convert(tensors):
        left, right = tensors["both"].chunk(2, 1)
        kept.append(tensors["bias"])
        return {"0.weight": left.T, "1.weight": right, "0.bias": kept[0], "1.bias": kept[0]}

    given = tt.ones((2,))
    with nn.deferred_init():
        model, other = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), Holder(x=nn.buffer(tt.zeros((2,))))
        tt.load(path, model, convert=convert)
        other.load_state_dict({"x": given})
    real = tt.tensor([1.0, 1.0])
    with nn.deferred_init():
        third = Holder(x=nn.buffer(tt.zeros((2,))))
        third.load_state_dict({"x": real})
    for x in (model[0].bias, other.x, third.x):
        nn.init.zeros_(x)
    assert (model[0].weight.tolist(), model[1].weight.tolist()) == ([[0, 4], [1, 5]], [[2, 3], [6, 7]])
    assert model[1].bias.tolist() == kept[0].tolist() == given.tolist() == real.tolist() == [1, 1]


def test_a_run_resumes_inside_the_block(path):
    saved = nn.Linear(2, 2).astype(tt.bfloat16)
    optimizer = optim.Adam(saved.parameters())
    optimizer.backward_step(saved(tt.ones((2,), dtype=tt.bfloat16).trace()).sum())
    tt.save(path, saved, optimizer)
    with nn.deferred_init():
        model = nn.Linear(2, 2).astype(tt.bfloat16)
        resumed = optim.Adam(model.parameters())
        tt.load(path, model, resumed)
    assert snapshot(model, resumed) == snapshot(saved, optimizer)


def test_a_model_from_a_failed_block_says_so(path):
    tt.save(path, nn.Linear(3, 3))
    with pytest.raises(tt.FormatError, match="wrong shape"), nn.deferred_init():
        model = nn.Linear(2, 2)
        tt.load(path, model)
    for use in (lambda: model(tt.ones((2,))), model.weight.tolist, lambda: tt.save(path, model)):
        with pytest.raises(RuntimeError, match="has no values"):
            use()
    with nn.deferred_init(), pytest.raises(tt.TapeError, match="End the block first"):
        nn.Linear(2, 2)(tt.ones((2,)).trace())


MEASURE = """
import re, sys
import typedtensor as tt
from typedtensor import nn

def kibibytes(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

tt.Cpu()
before = kibibytes("VmRSS")
with nn.deferred_init():
    model = nn.Sequential(*[nn.Linear(4096, 4096, bias=False) for _ in range(4)]).astype(getattr(tt, sys.argv[2]))
    tt.load(sys.argv[1], model)
print((kibibytes("VmHWM") - before) / 1024, model[3].weight[-1, -1].item())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_load_takes_little_more_memory_than_the_model(path):
    weight = tt.full((), 3.0, dtype=tt.bfloat16).broadcast_to((4096, 4096))
    tt.save(path, {f"{place}.weight": weight for place in range(4)})
    for dtype, mebibytes in [("bfloat16", 128), ("float32", 256)]:
        done = subprocess.run([sys.executable, "-c", MEASURE, path, dtype], capture_output=True, text=True, check=True)
        peak, value = map(float, done.stdout.split())
        print(dtype, peak)
        assert value == 3 and 0.9 * mebibytes < peak < 1.3 * mebibytes
