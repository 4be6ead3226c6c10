"""The benchmark's own logic. Nothing here depends on how long anything takes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harness import BenchmarkError, Timing, check_agreement
from benchmarks.report import Results, markdown


def timing(seconds=1.0, losses=(2.0, 1.9999, 1.9998), gradient=(1.0, -2.0)):
    return Timing(1.0, list(losses), list(gradient), [2 * seconds, seconds], 100.0)


def run(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)


@pytest.mark.parametrize(
    "wrong",
    [{"losses": (2.01, 2.0099, 2.0098)}, {"losses": (2.0,) * 3}, {"losses": (float("nan"),) * 3}, {"gradient": (1, 2)}],
    ids=["another loss", "no learning", "nan", "another gradient"],
)
def test_a_contender_that_computes_something_else_is_refused(wrong):
    check_agreement({"eager": timing(), "torch": timing(losses=(2.000001, 1.999901, 1.999801))})
    with pytest.raises(BenchmarkError, match="eager and torch disagree"):
        check_agreement({"eager": timing(), "torch": timing(**wrong)})


def test_ratios_are_to_the_fastest_peer():
    race = {"eager": timing(2), "compiled": timing(1), "torch": timing(8), "jax": timing(2)}
    table = markdown(Results("a machine", {1: {"W2": race, "W6": race}}))
    assert "| eager / fastest peer | 1.00 | 1.00 |" in table
    assert "| compiled / fastest peer | 0.50 | 0.50 |" in table


def test_an_unknown_workload_is_an_error():
    assert "W9 is not one of W1" in run("--workloads", "W9").stderr


@pytest.mark.slow
def test_the_command_writes_its_results(tmp_path):
    choice = ["--workloads", "W6", "--contenders", "eager,compiled", "--threads", "1", "--turns", "1", "--steps-only"]
    done = run(*choice, "--output", str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert list(json.loads((tmp_path / "results.json").read_text())["races"]["1"]["W6"]) == ["eager", "compiled"]
    assert "| tt.compile |" in (tmp_path / "results.md").read_text()


@pytest.mark.slow
def test_compiled_inference_agrees_with_the_exported_file():
    command = [sys.executable, "-m", "benchmarks.deployed", "--models", "MobileNetV2", "--turns", "1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("| MobileNetV2 |") == 2


@pytest.mark.slow
def test_ops_at_drawn_sizes_agree_with_pytorch():
    command = [sys.executable, "-m", "benchmarks.ops", "--drawn", "1", "--seconds", "0", "conv2d", "depthwise", "take"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "3 ops, geometric mean" in done.stdout
