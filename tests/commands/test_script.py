"""Scripts as people write them, run dry."""

import sys
from pathlib import Path
from textwrap import dedent

import pytest

from tests.commands.corpus import outcome_of
from tests.plugin import planted
from typedtensor._commands.script import run_dry
from typedtensor._dry_run.listener import DryRun

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = """\
import typedtensor as tt; from typedtensor import nn, optim
model = nn.Linear(4, 3); optimizer = optim.Adam(model.parameters()); x, y = tt.randn((100, 4)), tt.randint(0, 3, (100,))
def train(x=x, y=y): loss = nn.cross_entropy(model(x.trace()), y); optimizer.backward_step(loss); return loss
"""


@pytest.fixture
def run(write):
    def run(source, *arguments, timeout=60):
        return run_dry(write("train.py", HEADER + dedent(source).lstrip("\n")), arguments, timeout, False)

    return run


def problems(outcome):
    """With lines counted from the header's end."""
    return [(each.line - 3, each.severity, each.code) for each in outcome.findings if each.severity != "note"]


def test_a_whole_script_runs_to_its_end_and_leaves_no_trace(run, write, tmp_path):
    kept = {write("log.txt", "old"), write("out/old.safetensors", "old"), write("weights.npy", "old")}
    outcome = run(
        """
        import argparse, json, os, pickle, shutil, threading
        from pathlib import Path
        import numpy as np
        from tqdm import tqdm, trange

        parser = argparse.ArgumentParser()
        parser.add_argument("--epochs", type=int)
        epochs = parser.parse_args().epochs
        device = tt.cuda_if_available()
        model = model.to(device)
        optimizer = optim.Adam(model.parameters())
        step = tt.compile(train)
        os.makedirs("runs/first")
        log, history, best = open("log.txt", "a"), [], float("inf")
        for epoch in trange(epochs):
            for inputs, labels in (bar := tqdm(tt.data.batches(x, y, size=8, shuffle=True))):
                loss = step(inputs.to(device), labels.to(device))
                bar.set_postfix(loss=f"{loss.item():.3f}")
            guesses = []
            for (inputs,) in tt.data.batches(x, size=3):
                guesses.append(model(inputs.to(device)).argmax(1))
            accuracy = (tt.concat(guesses) == y.to(device)).astype(tt.float32).mean().item()
            history.append(accuracy)
            print(epoch, loss, file=log, flush=True)
            if loss.item() < best:
                best = loss.item()
                tt.save("runs/first/new.safetensors", model, optimizer)
                os.replace("runs/first/new.safetensors", "runs/first/best.safetensors")
        tt.load("runs/first/best.safetensors", model, optimizer)
        tt.tensor(history).expect_shape(epochs)
        assert accuracy > 0.99
        os.remove("out/old.safetensors")
        shutil.rmtree("out")
        os.mkdir("out")
        np.save("weights.npy", model.weight.numpy())
        tt.tensor(np.load("weights.npy")).expect_shape(3, 4)
        Path("model.pickle").write_bytes(pickle.dumps(model))
        pickle.loads(Path("model.pickle").read_bytes())(x.to(device))
        Path("result.json").write_text(json.dumps(history))
        if not Path("log.txt").read_text().startswith("old0 tensor(") or os.path.exists("out/old.safetensors"):
            raise TypeError
        worker = threading.Thread(target=lambda: model(x.to(device)).sum().item())
        worker.start()
        worker.join()
        """,
        *["--epochs", "1000"],
    )
    assert (problems(outcome), outcome.is_finished) == ([], True)
    assert outcome.primitives < 5000
    assert {path for path in tmp_path.rglob("*") if path.name not in ("train.py", "out")} == kept
    assert {path.read_text() for path in kept} == {"old"}
    notes = {(each.line - 3, each.message) for each in outcome.findings}
    assert (18, "the values that are read here are stand-ins") in notes
    assert (31, "this assertion fails on stand-ins, and was passed") in notes


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(
            """
            for inputs, labels in tt.data.batches(x, y, size=8):
                train(inputs.reshape(8, 4), labels)  # !
            """,
            id="the short last batch",
        ),
        pytest.param(
            """
            for step in range(1, 10**9):
                train()
                if step % 5000 == 0:
                    model(x.T)  # !
            """,
            id="a rare validation",
        ),
        pytest.param(
            """
            step = 0
            while True:
                train()
                step += 1
                if step == 3000 and x.sum().item():
                    model(x.T)  # !
            """,
            id="a counter",
        ),
        pytest.param(
            """
            while optimizer.steps < 10**9:
                rows = 1 + optimizer.steps
                train(tt.randn((rows, 4)), tt.zeros((rows,), dtype=tt.int64))
            model(x.T)  # !
            """,
            id="batches of uneven size",
        ),
        pytest.param(
            """
            def stream():
                while True:
                    yield x.relu(), y
            batches = stream()
            for _ in range(10**6):
                train(*next(batches))
            model(next(batches)[0].T)  # !
            """,
            id="a generator",
        ),
        pytest.param(
            """
            layers, h = [nn.Linear(4, 4) for _ in range(40)] + [nn.Linear(5, 4)], x
            for place in range(41):
                h = layers[place](h)  # !
            """,
            id="the last of many layers",
        ),
        pytest.param(
            """
            import sys
            try:
                train(); model(x.T)  # !
            except ValueError as error:
                sys.exit(f"error: {error}")
            """,
            id="caught by the script",
        ),
    ],
)
@pytest.mark.slow
def test_a_mistake_is_reached(run, source):
    line = next(number for number, text in enumerate(source.splitlines()) if text.endswith("# !"))
    assert problems(run(source)) == [(line, "error", "shape")]


@pytest.mark.slow
def test_a_long_loop_that_does_not_train_is_cut_and_its_list_is_whole(run):
    outcome = run(
        """
        outputs = []
        for step in range(30_000):
            outputs.append(model(x).relu().exp().sum(0))
        if len(outputs) != 30_000:
            raise TypeError
        """
    )
    assert outcome.is_finished and outcome.primitives < 30_000


def test_a_loop_in_another_file_is_cut_and_no_bytecode_is_kept(run, write, tmp_path):
    write("engine.py", "def fit(step):\n    for _ in range(10**5):\n        step()\n")
    assert run("import engine; engine.fit(train)").is_finished
    assert not (tmp_path / "__pycache__").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("open('absent.csv')", (1, "error", "exception")),
        ("import argparse; argparse.ArgumentParser().parse_args(['-x'])", (1, "error", "exit")),
        ("train().item(); rows, = model(x).shape", (1, "error", "exception")),
        ("train().item(); assert model(x).shape == (3,)", (1, "error", "exception")),
        ("1 / int(train().item() < -1)", (1, "warning", "exception")),
        ("input()", (1, "warning", None)),
        ("import threading; (t := threading.Thread(target=lambda: x @ x)).start(); t.join()", (1, "error", "shape")),
    ],
)
def test_what_a_stand_in_may_have_caused_is_only_a_warning(run, source, expected):
    outcome = run(source)
    assert (problems(outcome), outcome.is_finished) == ([expected], False)


def test_the_time_limit(run):
    outcome = run("import time\nmodel(x)[:, :1] - x[:, 0]\ntime.sleep(600)", timeout=1)
    assert problems(outcome) == [(2, "error", "shape-ambiguous"), (3, "warning", None)]


@pytest.mark.slow
def test_a_loader_with_workers_is_saved_and_resumed(run):
    outcome = run(
        """
        loader = tt.data.Loader([([1] * (1 + n % 9), n % 3) for n in range(90)], 16, pad=0, shuffle=True, num_workers=2)
        for epoch in range(loader.epoch, 3):
            for (tokens, mask), labels in loader:
                train(x.take(tokens).mean(1), labels)
            tt.save("run.safetensors", {"model": model, "loader": loader}, optimizer)
        tt.load("run.safetensors", {"model": model, "loader": loader}, optimizer)
        """
    )
    assert (problems(outcome), outcome.is_finished) == ([], True)


def test_a_download_is_kept_and_no_cache_gets_stand_ins(run, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "data"))
    outcome = run(
        """
        import os
        os.mkdir("data")
        with open("data/set.part", "wb") as file:
            file.write(b"rows")
        os.replace("data/set.part", "set.bin")
        for name in ("set.bin", "data/features.bin"):
            model(x).numpy().dump(name)
        """
    )
    assert outcome.is_finished and (tmp_path / "set.bin").read_bytes() == b"rows"
    assert not (tmp_path / "data" / "features.bin").exists()


@pytest.mark.slow
def test_the_corpus_in_the_plain_style(tmp_path):
    silent = {}
    for program in planted.programs("plain"):
        if program.place is None:
            outcome = outcome_of(program, tmp_path)
            assert (problems(outcome), outcome.is_finished) == ([], True), program.name
            continue
        with (run := DryRun()).listening():  # a process for each would take minutes
            is_caught = planted.raises(program)
        if not is_caught:
            assert not planted.raises(program), program.name
            silent[program.name] = bool(run.doubts)
    assert sum(silent.values()) >= len(silent) / 2, silent


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_no_example_raises_an_alarm(path, write):
    source = path.read_text()
    if "from_pretrained" in source:
        arguments = ["--help"]  # its weights are a large download
    elif path.name == "mnist_csv.py":
        arguments = [str(write("train.csv", "".join(f"{row % 10}{',7' * 784}\n" for row in range(300))))]
    else:
        arguments = []
    outcome = run_dry(path, arguments, 120, False)
    assert ([x for x in outcome.findings if x.severity != "note"], outcome.is_finished) == ([], True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's count of memory")
def test_seven_billion_parameters_take_under_200_mb(write):
    source = (Path(__file__).parents[2] / "benchmarks" / "seven_billion.py").read_text()
    peak = "int(next(x for x in open('/proc/self/status') if x.startswith('VmHWM')).split()[1])"
    outcome = run_dry(write("train.py", f"{source}\nif {peak} > 200_000:\n    raise TypeError\n"), [], 60, False)
    assert outcome.is_finished
