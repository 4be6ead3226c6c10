"""The interpreter as a user meets it: its notes, other files, the report, and other plugins beside it."""

import os
import subprocess
import sys

import pytest

from tests.plugin.harness import ROOT
from typedtensor.mypy_plugin import report

MODEL = """\
from typedtensor import Float, Tensor, nn
from sizes import HIDDEN


class Net(nn.Module):
    def __init__(self, inputs: int) -> None:
        self.body = nn.Linear(inputs, 8)
        self.head = nn.Linear(HIDDEN, 2)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        return self.head(self.body(x))


def doubled(x: Float[Tensor, "batch width"]) -> Float[Tensor, "batch 2*width"]:
    return x.tile((1, 2))


def unseen(x: Tensor) -> Tensor:
    return (x + 1) * (x - 1)
"""

TRAIN = """\
import typedtensor as tt
from model import Net

Net(12)(tt.zeros((5, 3, 4)))
"""

OTHER_PLUGIN = """\
from mypy.plugin import Plugin

class Greedy(Plugin):
    def get_function_hook(self, fullname):
        def hook(context):
            return context.api.named_generic_type("builtins.bytes", []) if fullname.endswith("marked") else context.default_return_type
        return hook

    def get_function_signature_hook(self, fullname):
        if fullname.endswith("marked"):
            return lambda context: context.default_signature.copy_modified(arg_types=[context.api.named_generic_type("builtins.str", [])])

    def get_customize_class_mro_hook(self, fullname):
        return lambda context: context.api.fail("seen", context.cls) if fullname.endswith("Marked") else None

def plugin(version):
    return Greedy
"""  # noqa: E501

BROKEN_PLUGIN = """\
from typedtensor._rules import ops
from typedtensor.mypy_plugin import plugin

ops.OPS["flip"] = ops.Op("flip", lambda x: {}["gone"])
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture
def check(project):
    """Writes some files and runs mypy, with one cache for the tests that have the same plugins."""

    def run(*arguments, plugins="typedtensor.mypy_plugin", environment=None, **files):
        for name, text in ({"model": MODEL, "train": TRAIN, "sizes": "HIDDEN = 8\n"} | files).items():
            (project / f"{name}.py").write_text(text)
        settings = f"[mypy]\nplugins = {plugins}\nallow_redefinition = True\nlocal_partial_types = True\n"
        (project / "mypy.ini").write_text(settings + "[mypy-typedtensor.*]\nignore_errors = True\n")
        environment = {**os.environ, "PYTHONPATH": str(ROOT), **(environment or {"TYPEDTENSOR_PLUGIN_DEBUG": "1"})}
        command = [sys.executable, "-m", "mypy", "--no-error-summary", *arguments]
        done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
        assert not done.stderr
        return done.stdout.splitlines()

    return run


def test_an_error_names_the_layer_and_notes_say_where_the_sizes_come_from(check):
    assert check("model.py", model=MODEL + "\n\nimport typedtensor as tt\n\nNet(10)(tt.zeros((5, 3, 4)))\n") == [
        "model.py:7: note: self.body is built here, as Linear(10, 8) (for the error on line 12)",
        "model.py:11: note: the shape (5, 12) comes from here (for the error on line 12)",
        "model.py:12: error: self.body: Linear: expected shape (..., 10), got (5, 12): "
        "the dims 10 and 12 differ  [shape]",
        "model.py:25: note: self.body has its size from Net(10), here (for the error on line 12)",
    ]


def test_a_cached_caller_is_checked_again_when_only_a_body_changes(check):
    assert check("train.py") == []
    errors = [each for each in check("train.py", model=MODEL.replace("flatten(1)", "flatten(0)")) if "error:" in each]
    assert len(errors) == 1
    assert errors[0].startswith("train.py:4: error: model.py, line 12: self.body: Linear: expected shape (..., 12)")


def test_a_mistake_that_its_own_file_shows_is_reported_only_there(check):
    assert check("train.py") == []
    errors = [each for each in check("train.py", sizes="HIDDEN = 16\n") if "error:" in each]
    assert [each.split(": ")[:3] for each in errors] == [["model.py:12", "error", "self.head"]]


def test_the_report_has_each_shape_in_the_users_names(check, project):
    environment = {report.VARIABLE: str(project / "report")}
    for _ in ("checked anew", "from the cache"):
        assert check("train.py", environment=environment) == []
        lines = MODEL.splitlines()
        found = {
            lines[each.span.line - 1][each.span.column : each.span.end_column]: (str(each), each.is_checked)
            for each in report.read(project / "report", project / "model.py")
            if each.span.line > 14
        }
        assert found == {
            "x": ("(...,)", None),
            "x.tile((1, 2))": ("(batch, 2*width) float", True),
            **dict.fromkeys(["x + 1", "x - 1", "(x + 1) * (x - 1)"], ("(...,)", False)),
        }
        assert "(5, 2) float32" in map(str, report.read(project / "report", project / "train.py"))
    assert report.read(project / "report", project / "sizes.py") == []


@pytest.mark.slow
@pytest.mark.parametrize("plugins", ["typedtensor.mypy_plugin, other.py", "other.py, typedtensor.mypy_plugin"])
def test_a_plugin_that_claims_every_call_works_beside_it(check, plugins):
    more = (
        "class Marked: ...\ndef marked(x: int) -> int: return x\nreveal_type(marked(''))\nNet(7)(tt.zeros((5, 3, 4)))\n"
    )
    found = check("train.py", plugins=plugins, other=OTHER_PLUGIN, train=TRAIN + more)
    assert [each.split(": ")[0] for each in found if ": error:" in each] == ["train.py:5", "train.py:8"]
    assert any("Revealed type" in each and "bytes" in each for each in found)


@pytest.mark.slow
def test_a_fault_in_the_plugin_is_shown_as_a_note(check):
    quiet = {"TYPEDTENSOR_PLUGIN_DEBUG": ""}
    found = check(
        "train.py", plugins="broken.py", environment=quiet, broken=BROKEN_PLUGIN, train=TRAIN + "tt.zeros(2).flip()\n"
    )
    assert found
    assert all(
        each.startswith("train.py:5: note: typedtensor's plugin failed here") and "gone" in each for each in found
    )
