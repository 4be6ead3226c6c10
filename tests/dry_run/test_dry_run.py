import copy
import threading
import tracemalloc
from functools import cache

import numpy as np
import pytest

import typedtensor as tt
from typedtensor import nn, optim

reads_stand_ins = pytest.mark.filterwarnings("ignore:dry_run")


def test_a_model_of_any_size_takes_no_memory():
    def train():
        model = nn.Sequential(nn.Embedding(50_000, 65_536), nn.Linear(65_536, 65_536), nn.LayerNorm(65_536))
        optimizer = optim.AdamW(model.parameters())
        y = model(tt.randint(0, 50_000, (512, 4096)).trace())
        optimizer.backward_step(y.mean())
        return y

    tt.dry_run(lambda: nn.Linear(1, 1)(tt.ones((1,))))  # which imports what a dry run needs
    tracemalloc.start()
    try:
        y = tt.dry_run(train)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()
    assert (y.shape, y.dtype, y.tape) == ((512, 4096, 65_536), tt.float32, tt.Traced)
    assert {type(size) for size in y.shape} == {int}


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda: nn.Linear(3, 4)(tt.zeros((2, 4))), tt.ShapeError),
        (lambda: tt.zeros((2,)) + tt.arange(2), tt.DTypeError),
        (lambda: nn.Linear(3, 4).to(tt.cuda_if_available())(tt.zeros((2, 3))), tt.DeviceError),
        (lambda: tt.ones((2,), device=tt.Cuda(1)) + tt.ones((2,), device=tt.device("cuda")), tt.DeviceError),
        (lambda: nn.Linear(3, 4)(tt.zeros((2, 3))).sum().backward(), tt.TapeError),
        (lambda: nn.Embedding(8, 4)(tt.arange(9)), IndexError),
        (lambda: tt.zeros((3,)).at[tt.tensor([5])].set(1.0), IndexError),
        (lambda: nn.cross_entropy(nn.Linear(3, 4)(tt.zeros((2, 3))), tt.tensor([0, 4])), IndexError),
        (lambda: tt.compile(lambda x: x.item())(tt.ones(())), tt.CompileError),
    ],
)
def test_it_raises_what_a_real_run_would(mistake, error):
    with pytest.raises(error):
        tt.dry_run(mistake)
    assert (tt.ones((2,)) + 1).tolist() == [2, 2]


def test_the_pretended_gpu_is_gone_afterwards():
    before = tt.cuda_if_available()

    def configure():
        device = tt.cuda_if_available()
        device.allow_tf32 = False
        device.synchronize()
        return device

    assert isinstance(tt.dry_run(configure), tt.Cuda)
    assert tt.cuda_if_available() is before


@reads_stand_ins
def test_training_changes_nothing(tmp_path):
    def build():
        tt.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout())
        return model, optim.Adam(model.parameters(), lr=0.1), tt.randn((5, 3))

    def step(model, optimizer, x):
        optimizer.backward_step(loss := model(x.trace()).square().mean())
        return loss.item()

    def interfere(model, optimizer, x):
        tt.save(tmp_path / "model.safetensors", model, optimizer)
        step(model, optimizer, x)
        tt.load(tmp_path / "model.safetensors", model, optimizer)
        optimizer.lr = 5.0
        step(model, optimizer, x)
        assert optimizer.steps == 2

    def trained(interlude):
        model, optimizer, x = build()
        step(model, optimizer, x)
        pending = model(x.trace()).sum()
        interlude(model, optimizer, x)
        optimizer.backward_step(pending)
        step(model, optimizer, x)
        return {name: x.tolist() for name, x in (model.state_dict() | optimizer.state_dict()).items()}

    assert trained(lambda *all: tt.dry_run(interfere, *all)) == trained(lambda *_: None)
    assert list(tmp_path.iterdir()) == []


@reads_stand_ins
@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (optim.LBFGS, lambda optimizer, loss: optimizer.step(loss)),
        (optim.LBFGS, lambda optimizer, loss: setattr(optimizer, "lr", 0.1)),
        (optim.Adam, lambda optimizer, loss: setattr(optimizer, "weight_decay", 5.0)),
        (optim.Adam, lambda optimizer, loss: optimizer.move_state(tt.Cuda(0))),
    ],
)
def test_any_change_of_an_optimizer_is_undone(kind, change):
    def trained(interlude):
        tt.manual_seed(0)
        model, x = nn.Linear(3, 1), tt.randn((8, 3))
        optimizer = kind(model.parameters(), **({"max_iter": 3} if kind is optim.LBFGS else {}))

        def loss():
            return ((model(x.trace()) - 1) ** 4).mean()

        for _ in range(2):
            optimizer.step(loss if kind is optim.LBFGS else loss().backward())
            interlude(optimizer, loss)
        return model.weight.tolist()

    assert trained(lambda *both: tt.dry_run(change, *both)) == trained(lambda *_: None)


def test_a_generator_stays_where_it_was():
    generator = tt.Generator(0)
    tt.dry_run(tt.rand, (2,), generator=generator)
    tt.dry_run(generator.manual_seed, 1)
    made_inside = tt.dry_run(tt.Generator, 0)
    first, *others = (tt.rand((2,), generator=each).tolist() for each in (tt.Generator(0), generator, made_inside))
    assert others == [first, first]


def test_weights_in_a_file_are_not_read_but_must_fit(tmp_path):
    tt.save(path := tmp_path / "model.safetensors", nn.Linear(3, 4))
    tt.dry_run(lambda: tt.load(path, nn.Linear(3, 4)))
    with pytest.raises(tt.ShapeError, match="wrong shape"):
        tt.dry_run(lambda: tt.load(path, nn.Linear(3, 5)))
    with pytest.raises(RuntimeError, match="no values"):
        tt.dry_run(lambda: [tt.read_tensors(path)])[0]["weight"].tolist()
    with pytest.raises(FileNotFoundError):
        tt.dry_run(tt.save, tmp_path / "absent" / "model.safetensors", nn.Linear(3, 4))


def test_what_comes_from_the_programs_own_data_is_exact():
    def count():
        labels = tt.tensor([0, 4, 2, 4])
        return int(labels.max()) + 1, labels[labels > 1].shape, sorted(tt.randperm(3).tolist())

    assert tt.dry_run(count) == (5, (3,), [0, 1, 2])


def test_a_read_of_a_models_result_is_a_stand_in_and_says_where():
    def choose():
        logits = nn.Linear(3, 4)(tt.ones((50, 3)))
        mask = logits[:, 0] > 0
        return logits[mask].shape[0], int(mask.sum()), int(logits[0].argmax()), bool(logits.isnan().any())

    with pytest.warns(RuntimeWarning, match="stand-ins") as caught:
        rows, count, choice, has_nan = tt.dry_run(choose)
    assert 0 < rows == count < 50 and 0 <= choice < 4 and not has_nan
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, choose.__code__.co_firstlineno + 3)]


def test_a_result_serves_another_dry_run_and_nothing_else(device):
    model = tt.dry_run(lambda: nn.Linear(3, 4).to(device))
    x = tt.ones((2, 3), device=device)
    y = tt.dry_run(model, x)
    assert tt.dry_run(lambda: y.T @ x).shape == (4, 3)
    for use in (y.tolist, y.exp, lambda: model(x), lambda: tt.compile(tt.Tensor.exp)(y), lambda: np.asarray(y)):
        with pytest.raises(RuntimeError, match="no values"):
            use()


def test_a_table_that_is_built_on_first_use_gets_its_values(device):
    @cache
    def mask():
        return tt.ones((600, 600), device=device).tril()

    tt.dry_run(lambda: mask().sum())
    assert mask().sum().item() == 600 * 601 / 2


def test_other_threads_go_on_computing():
    results = []

    def meanwhile():
        thread = threading.Thread(target=lambda: results.append((tt.ones((2, 2)) @ tt.ones((2,))).tolist()))
        thread.start()
        thread.join()

    tt.dry_run(meanwhile)
    assert results == [[2, 2]]


def test_transforms_and_compiled_steps_run_dry():
    def work():
        model = nn.Linear(3, 2)
        optimizer = optim.SGD(model.parameters(), lr=0.1, schedule=optim.CosineDecay(10), loss_scale=8)
        step = tt.compile(lambda x: optimizer.backward_step(tt.recompute(model)(x.trace()).sum()))
        step(tt.ones((5, 3)))
        return tt.vmap(tt.jacobian(copy.deepcopy(model)))(tt.ones((7, 3)))

    assert tt.dry_run(work).shape == (7, 2, 3)


@reads_stand_ins
def test_an_export_is_one_call_and_writes_nothing(tmp_path):
    pytest.importorskip("onnx")
    layer, path = nn.Linear(3, 2), tmp_path / "model.onnx"
    assert tt.dry_run(tt.export_onnx, layer, tt.ones((5, 3)), path).outputs == {"output": (5, 2)}
    with pytest.raises(tt.ShapeError):
        tt.dry_run(tt.export_onnx, layer, tt.ones((5, 4)), path)
    assert not path.exists()


def test_bad_input():
    with pytest.raises(TypeError, match="a function or a module"):
        tt.dry_run(tt.ones((2,)))
    with pytest.raises(TypeError, match="what a call of the Linear takes"):
        nn.Linear(2, 2).summary(input_size=(4, 2))
    with pytest.raises(RuntimeError, match="cannot start inside"):
        tt.vmap(lambda x: tt.dry_run(x.exp))(tt.ones((2,)))


class Tagger(nn.Module):
    def __init__(self):
        self.embed = nn.Embedding(10, 4).freeze()
        self.cells = [nn.LSTMCell(4, 6)]
        self.unused = nn.Linear(6, 1)

    def __call__(self, tokens, *, steps):
        self.last = x = self.embed(tokens)
        for step in range(steps):
            h, _ = self.cells[0](x[:, step])
        return h


def test_summary(capsys):
    model = Tagger()
    model.summary(tt.zeros((2, 5), dtype=tt.int64), steps=3)
    assert capsys.readouterr().out.splitlines() == [
        "layer      type              output                                            parameters",
        "(model)    Tagger            (2, 6) float32                                           335",
        "  embed    Embedding(10, 4)  (2, 5, 4) float32                                         40",
        "  cells.0  LSTMCell(4, 6)    (2, 6) float32, (2, 6) float32, first of 3 calls         288",
        "  unused   Linear(6, 1)      not called                                                 7",
        "335 parameters, of which 295 are trained, in 1.3 KiB",
    ]
    assert type(model) is Tagger and not hasattr(model, "last")


def test_summary_of_a_model_that_has_no_memory(capsys):
    model, x = tt.dry_run(lambda: (nn.Linear(2**20, 2**20, bias=False), tt.zeros((2**20, 2**20))))
    model.summary(x)
    assert capsys.readouterr().out.endswith("1,099,511,627,776 are trained, in 4.0 TiB\n")
