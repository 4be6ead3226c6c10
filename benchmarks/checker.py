"""Times mypy on the model zoo, with the plugin and without: python -m benchmarks.checker

The package is laid out as an installed one, away from the project, so mypy reads it and reports nothing in it.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODELS = ["gpt", "resnet", "unet", "lstm", "vit"]
SETTINGS = "[mypy]\nstrict = True\nallow_redefinition = True\nlocal_partial_types = True\n"
PLUGIN = "plugins = typedtensor.mypy_plugin\n"


def make_project(folder: Path, settings: str) -> Path:
    folder.mkdir()
    (folder / "mypy.ini").write_text(settings)
    for model in MODELS:
        shutil.copy(ROOT / "tests" / "zoo" / f"{model}.py", folder)
    return folder


def processor_time() -> float:
    """Of the child processes. mypy waits for nothing, and this is steadier than the clock on a busy machine."""
    times = os.times()
    return times.children_user + times.children_system


def seconds(project: Path, packages: Path, must_pass: bool) -> float:
    environment = {**os.environ, "PYTHONPATH": str(packages)}
    start = processor_time()
    done = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=project, env=environment, capture_output=True)
    elapsed = processor_time() - start
    if done.returncode > (0 if must_pass else 1) or done.stderr:
        raise SystemExit(f"mypy failed:\n{done.stdout.decode()}{done.stderr.decode()}")
    return elapsed


def prepare(project: Path, situation: str) -> None:
    if situation == "cold":
        shutil.rmtree(project / ".mypy_cache", ignore_errors=True)
    for model in {"cold": [], "after an edit to the GPT": MODELS[:1], "after edits to all five": MODELS}[situation]:
        with (project / f"{model}.py").open("a") as file:
            file.write("print()\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time mypy on the model zoo, with the plugin and without.")
    parser.add_argument("--turns", type=int, default=3, help="the best of this many interleaved turns counts")
    turns = parser.parse_args().turns
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        packages = folder / "site-packages"
        shutil.copytree(ROOT / "typedtensor", packages / "typedtensor")
        compileall.compile_dir(packages, quiet=1)
        projects = {
            True: make_project(folder / "with", SETTINGS + PLUGIN),
            False: make_project(folder / "no", SETTINGS),
        }
        print("| mypy --strict | With the plugin | Without | Ratio |\n| --- | --- | --- | --- |")
        for situation in ["cold", "after an edit to the GPT", "after edits to all five"]:
            best = {True: float("inf"), False: float("inf")}
            for _ in range(turns):
                for has_plugin, project in projects.items():
                    prepare(project, situation)
                    best[has_plugin] = min(best[has_plugin], seconds(project, packages, must_pass=has_plugin))
            print(f"| {situation} | {best[True]:.2f} s | {best[False]:.2f} s | {best[True] / best[False]:.2f} |")


if __name__ == "__main__":
    main()
