"""`typedtensor check` and `typedtensor shapes`, as they are typed."""

import pytest

MODEL = """
    import typedtensor as tt
    from typedtensor import Float, Tensor, nn

    class Net(nn.Module):
        def __init__(self, width: int) -> None:
            self.qkv = nn.Linear(width, 3 * width)
            self.best = 0

        def __call__(self, x: Float[Tensor, "batch time width"]):
            y = self.qkv(
                x
            )
            first, last = y[:, 0], y[:, -1].argmax(-1)
            return first
"""


def test_check_counts_what_it_checked_and_ignores_the_projects_settings(typedtensor, write):
    write("model.py", MODEL)
    write("mypy.ini", "[mypy]\nplugins = absent\n")
    write("other.py", "import typedtensor as tt\nimport absent\nitems = []\ntt.tensor(absent.data).relu()\n")
    write("env/pyvenv.cfg", "")
    write("env/lib/broken.py", "def")
    assert typedtensor("check") == (
        0,
        ["Success: mypy checked 4 tensor ops in 2 files, and could not check 1. For those, add --run SCRIPT."],
    )


@pytest.mark.slow
def test_shapes(typedtensor, write):
    path = write("model", MODEL)  # with no extension, and as Windows saves it
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    status, lines = typedtensor("shapes", path)
    assert status == 0
    assert lines[8:] == [
        '    def __call__(self, x: Float[Tensor, "batch time width"]):',
        "        y = self.qkv(",
        "            x",
        "        )                                           # (batch, time, 3*width) float",
        "        first, last = y[:, 0], y[:, -1].argmax(-1)  # (batch, 3*width) float, (batch,) int64",
        "        return first                                # (batch, 3*width) float",
    ]


def test_a_mistake_is_given_once_with_status_1(typedtensor, write):
    write("train.py", "import typedtensor as tt\ntt.zeros((2, 3)) @ tt.zeros((2, 3))\n")
    status, (error, summary) = typedtensor("check", "--run", "train.py")
    assert status == 1
    assert error.startswith("train.py:2: error: matmul: (2, 3) @ (2, 3)") and error.endswith("  [shape]")
    assert summary.startswith("Found 1 error: ")


@pytest.mark.slow
def test_the_run_finds_what_mypy_cannot_follow(typedtensor, write):
    write("model.py", MODEL)
    write(
        "train.py",
        """
        import json, sys
        import typedtensor as tt
        from model import Net

        print(Net(8)(tt.zeros(json.loads(sys.argv[2]))).shape)
        """,
    )
    status, lines = typedtensor("check", "--show-output", "--run", "train.py", "--shape", "[2, 5, 8]")
    assert (status, lines[0]) == (0, "(2, 24)")
    assert lines[1].startswith("Success: ") and lines[1].endswith("to the script's end.")
    status, lines = typedtensor("check", "--run", "train.py", "--shape", "[2, 5, 7]")
    assert (status, lines[:-1]) == (
        1,
        [
            "model.py:10: error: Linear: expected shape (..., 8), got (2, 5, 7)  [shape]",
            "model.py:6: note: Linear(8, 24) was made here",
            "train.py:5: note: called from here",
        ],
    )


@pytest.mark.slow
def test_projects_as_people_lay_them_out(typedtensor, write):
    wrong = "import typedtensor as tt\ntt.zeros((2,)) + tt.zeros((3,))\n"
    write("a/train.py", wrong)
    write("b c/train.py", wrong)
    write("src/nets/layers.py", MODEL)
    write("src/nets/whole.py", "from src.nets.layers import Net\n")
    write("parts/one.py", "from .two import x\n")
    write("parts/two.py", "x = 1\n")
    write("main.py", "import typedtensor as tt\nfrom src.nets.whole import Net\nNet(8)(tt.zeros((2, 5, 7)))\n")
    status, lines = typedtensor("check", ".")
    assert status == 1
    assert sorted(x.partition(": error")[0] for x in lines if ": error" in x) == [
        "a/train.py:2",
        "b c/train.py:2",
        "main.py:3",
    ]


@pytest.mark.slow
def test_what_stops_no_program_is_a_warning_and_an_empty_check_is_no_success(typedtensor, write):
    write("plain.py", "class Meter:\n    def __init__(self):\n        self.total = 0\nMeter().total = 0.5\n")
    status, (warning, summary) = typedtensor("check", "plain.py")
    assert status == 0 and warning.startswith("plain.py:4: warning: ")
    assert summary.startswith("No error found: mypy checked 0 tensor ops")
    write("plain.py", "x = )\n")
    for command in ("check", "shapes"):
        status, lines = typedtensor(command, "plain.py")
        assert status == 1 and any(x.startswith("plain.py:1: error: ") for x in lines)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["check", "absent.py"], "there is no absent.py"),
        (["check"], "there is no Python file in this folder"),
        (["check", "--run"], "--run needs a script"),
        (["check", "--run", "--timeout", "5", "a.py"], "Other options go before --run"),
        (["check", "--timeout", "nan"], "above 0"),
        (["shapes", "."], "is a folder"),
    ],
)
def test_bad_input(typedtensor, arguments, words):
    status, lines = typedtensor(*arguments)
    assert status == 2 and words in lines[-1]
