"""What mypy says when an example is changed. `make lint` checks them as they are."""

import re

import pytest

from tests.plugin.harness import ROOT, run_mypy

# The text to change, what it becomes, and the error that its line must then get.
CHANGES = [
    ("zeros((784, 10))", "zeros((783, 10))", "expected shape (784, 10), got (783, 10)"),
    ("zeros((10,))", "zeros((9,))", "expected shape (10,), got (9,)"),
    ("Linear(784, 256)", "Linear(780, 256)", "expected the size 784, got 780"),
    ("Linear(784, 256)", "Linear(784, 128)", "expected the size 256, got 128"),
    ("Linear(256, 10)", "Linear(255, 10)", "expected the size 256, got 255"),
    ("Linear(256, 10)", "Linear(256, 11)", "expected the size 10, got 11"),
    ("Conv2d(1, 16, 5)", "Conv2d(1, 8, 5)", "expected the size 16, got 8"),
    ("Conv2d(16, 32, 5)", "Conv2d(16, 64, 5)", "expected the size 32, got 64"),
    ("Linear(512, 10)", "Linear(500, 10)", "expected the size 512, got 500"),
    ("batches(train_images, train_labels", "batches(train_images, test_labels", "TrainSize and TestSize differ"),
    ("test_images), test_labels).item", "test_images), train_labels).item", "(TestSize,), not (TrainSize,)"),
]
# mypy reads a convolution's result from its arguments, so the layer after it is reported too.
ALSO = {"Conv2d(1, 8, 5)": ["has 8 channels"], "Conv2d(16, 64, 5)": ["the dims 512 and 1024 differ"]}


@pytest.mark.slow
def test_a_changed_size_fails_at_its_line_with_both_sizes(examples, tmp_path):
    source = (examples / "mnist.py").read_text()
    paths = [tmp_path / f"changed{number}.py" for number in range(len(CHANGES))]
    for path, (old, new, _) in zip(paths, CHANGES, strict=True):
        assert source.count(old) == 1, old
        # The copies lie apart from the example's two helpers, which hold no size.
        path.write_text(source.replace(old, new) + "# mypy: disable-error-code=import-not-found\n")
    # With the options of `make lint`, its cache saves reading NumPy again.
    reports = run_mypy(paths, ROOT / ".mypy_cache", "--follow-imports=normal")
    for path, (old, new, words) in zip(paths, CHANGES, strict=True):
        line = source[: source.index(old)].count("\n") + 1
        errors = [each for each in reports[path.name] if each[1] == "error"]
        assert errors[0][0] == line
        for (_, _, message, code), expected in zip(errors, [words, *ALSO.get(new, [])], strict=True):
            assert code == "shape"
            assert expected in message


def test_no_example_steps_around_the_checker(examples):
    scripts = list(examples.glob("*.py"))
    assert scripts
    assert [
        path.name for path in scripts if re.search(r"\bcast\(|type: ignore|[\[ ]Any\b[,\]]", path.read_text())
    ] == []
