import gzip
import re

import numpy as np
import pytest
from PIL import Image

import typedtensor as tt
from tests.data.idx import TEST_IMAGES, TEST_LABELS, TRAIN_IMAGES, TRAIN_LABELS, encode
from tests.data.whole_mnist import whole_mnist
from tests.distributed.test_ranks import on_two_ranks


def epochs(output):
    """Each epoch's loss and test accuracy, by its number."""
    found = re.findall(r"epoch (\d+): loss (\S+), test accuracy (\S+)%", output)
    return {int(epoch): (float(loss), float(accuracy)) for epoch, loss, accuracy in found}


def as_bytes(x):
    return (x.numpy() * (255 if x.ndim > 1 else 1)).round().astype(np.uint8)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A part of the sample. The last batch of 64 or 128 holds one image, which two ranks cannot share."""
    folder, sample = tmp_path_factory.mktemp("mnist"), tt.data.mnist()
    parts = {TRAIN_IMAGES: sample.train_images[:1025], TRAIN_LABELS: sample.train_labels[:1025]}
    parts |= {TEST_IMAGES: sample.test_images[:500], TEST_LABELS: sample.test_labels[:500]}
    for name, x in parts.items():
        (folder / name).write_bytes(encode(as_bytes(x)))
    return folder


def test_by_default_it_learns_from_the_sample_and_says_so(run):
    output = run("mnist.py")
    assert output.startswith("Using the sample")
    assert list(epochs(output)) == [1, 2, 3, 4, 5]
    assert epochs(output)[5][1] > 92


@pytest.mark.parametrize("options", ["--model linear --epochs 40", "--model cnn --epochs 4", "--dtype float16"])
def test_each_model_learns(run, small, options):
    output = run("mnist.py", "--data", small, *options.split())
    assert "sample" not in output
    assert epochs(output).popitem()[1][1] > 75


@pytest.mark.slow
def test_opencl_gives_the_same_losses(run, small):
    try:
        tt.OpenCL()
    except tt.DeviceError as error:
        pytest.skip(str(error))
    cpu, opencl = (epochs(run("mnist.py", "--data", small, "--epochs", 2, "--device", on)) for on in ("cpu", "opencl"))
    assert opencl[2][0] == pytest.approx(cpu[2][0], abs=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_resumed_run_is_bit_identical(run, small, tmp_path, dtype):
    options = "mnist.py", "--data", small, "--dtype", dtype
    unbroken = epochs(run(*options, "--epochs", 3, "--save", tmp_path / "unbroken"))
    run(*options, "--epochs", 1, "--save", tmp_path / "first")
    resumed = run(*options, "--epochs", 3, "--seed", 1, "--resume", tmp_path / "first", "--save", tmp_path / "resumed")
    assert epochs(resumed) == {2: unbroken[2], 3: unbroken[3]}
    expected, found = tt.read_tensors(tmp_path / "unbroken"), tt.read_tensors(tmp_path / "resumed")
    assert len(expected) == 4
    for name, x in expected.items():
        assert found[name].numpy().tobytes() == x.numpy().tobytes(), name


def test_two_ranks_print_what_one_process_does(run, examples, small, tmp_path):
    alone = epochs(run("mnist.py", "--data", small, "--epochs", 2))
    status, output = on_two_ranks(examples / "mnist.py", "--data", small, "--epochs=2", "--save", tmp_path / "model")
    assert status == 0, output
    assert output.count("test accuracy") == 2
    assert [loss for loss, _ in epochs(output).values()] == pytest.approx([alone[1][0], alone[2][0]], abs=1e-3)
    assert "head.weight" in tt.read_tensors(tmp_path / "model")


def test_the_plot_shows_the_curve_and_the_worst_mistakes_first(run, small, tmp_path, monkeypatch):
    from matplotlib.figure import Figure
    from mnist_plot import draw

    run("mnist.py", "--data", small, "--epochs", 2, "--plot", tmp_path / "run.png")
    with Image.open(tmp_path / "run.png") as picture:
        assert picture.format == "PNG"

    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    logits = tt.tensor([1, 2, 3]).one_hot(10) * tt.tensor([[2.0], [9.0], [5.0]])
    draw(tmp_path, [(1, 0.5, 0.8), (2, 0.25, 0.9)], tt.rand((3, 28, 28)), tt.tensor([7, 2, 8]), logits)
    losses, accuracies, *mistakes = figures[0].axes
    assert losses.lines[0].get_xydata().tolist() == [[1, 0.5], [2, 0.25]]
    assert accuracies.lines[0].get_xydata().tolist() == [[1, 0.8], [2, 0.9]]
    assert [axes.get_title() for axes in mistakes] == ["8, read as 3\n94.3% sure", "7, read as 1\n45.1% sure"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--data nowhere", "there is no folder nowhere"),
        ("--device tpu", "there is no device called 'tpu'"),
        ("--epochs 0", "--epochs must be at least 1"),
        ("--save nowhere/model", "cannot write nowhere/model"),
        ("--plot .", "cannot write ."),
        ("--resume nothing", "nothing"),
    ],
)
def test_a_bad_option_ends_with_a_message(run, capsys, options, message):
    with pytest.raises(SystemExit) as stop:
        run("mnist.py", *options.split())
    assert stop.value.code
    assert message in f"{stop.value.code} {capsys.readouterr().err}"


def test_another_models_checkpoint_is_refused(run, small, tmp_path):
    run("mnist.py", "--data", small, "--epochs", 1, "--save", tmp_path / "mlp")
    with pytest.raises(SystemExit, match=r"missing: weight \(784, 10\)"):
        run("mnist.py", "--data", small, "--model", "linear", "--resume", tmp_path / "mlp")


@pytest.mark.slow
def test_the_linear_model_follows_a_plain_numpy_run(run):
    found = epochs(run("mnist.py", "--data", whole_mnist(), "--model", "linear"))
    assert [found[epoch][0] for epoch in (1, 2, 3, 199)] == pytest.approx(
        [2.30259, 1.50815, 1.38759, 0.31417], abs=1e-4
    )
    assert found[199][1] >= 91.5


@pytest.mark.slow
@pytest.mark.parametrize(("options", "least"), [("--model mlp", 97), ("--dtype float16", 97), ("--model cnn", 98.5)])
def test_accuracy_on_the_whole_set(run, options, least):
    epoch, (_, accuracy) = epochs(run("mnist.py", "--data", whole_mnist(), *options.split())).popitem()
    assert epoch <= 5
    assert accuracy >= least


def write_csvs(mnist, folder):
    digits = [str(value) for value in range(256)]
    splits = {"train": (mnist.train_images, mnist.train_labels), "test": (mnist.test_images, mnist.test_labels)}
    for name, (images, labels) in splits.items():
        rows = np.column_stack([as_bytes(labels), as_bytes(images.flatten(1))])
        lines = [",".join(["label", *(f"pixel{n}" for n in range(784))])]
        lines += [",".join([digits[value] for value in row.tolist()]) for row in rows]
        (folder / name).write_bytes(gzip.compress("\n".join(lines).encode(), 1))
    return folder / "train", folder / "test"


def accuracies(output):
    return [
        float(value) for value in re.fullmatch(r"training accuracy (\S+)%\ntest accuracy (\S+)%\n", output).groups()
    ]


def test_the_csv_example_learns(run, small, tmp_path):
    training, test = accuracies(run("mnist_csv.py", *write_csvs(tt.data.mnist(small), tmp_path), "--epochs", 60))
    assert training > 97
    assert test > 75


@pytest.mark.parametrize(
    ("row", "message"),
    [("1,2,3", r"expected .*784.*got .*2"), ("10" + ",9" * 784, "10.*out of range")],
    ids=["narrow", "label"],
)
def test_the_csv_example_refuses_another_table(run, tmp_path, row, message):
    (tmp_path / "table.csv").write_text(row)
    with pytest.raises(SystemExit, match=message):
        run("mnist_csv.py", tmp_path / "table.csv")


@pytest.mark.slow
def test_the_csv_example_on_the_whole_set(run, tmp_path):
    training, test = accuracies(run("mnist_csv.py", *write_csvs(tt.data.mnist(whole_mnist()), tmp_path)))
    assert training >= 98.5
    assert test >= 96.5
