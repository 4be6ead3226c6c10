import ctypes
import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from typedtensor._backends import cache_folder
from typedtensor._backends.cache_folder import default_folder, trim
from typedtensor._backends.cpu.cache import KernelCache
from typedtensor._backends.cpu.toolchain import BuildError, Toolchain, find_toolchain

ROOT = Path(__file__).parents[3]
SUM_IN_A_NEW_PROCESS = """
from typedtensor._devices import Cpu
from typedtensor._dtypes import float32
backend = Cpu()._backend
total = backend.sum(backend.full((7,), 6, float32), (0,))
print(type(backend).__name__, backend.memory.download(total)[0])
"""


def source(answer):
    return f'__attribute__((visibility("default"))) int answer(void) {{ return {answer}; }}'


def start(program=SUM_IN_A_NEW_PROCESS, **environment):
    command = [sys.executable, "-W", "always", "-c", program]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, stdout=pipe, stderr=pipe, text=True)


def test_a_second_load_does_not_compile(tmp_path, monkeypatch):
    assert KernelCache(find_toolchain(), tmp_path).load(source(1), ()).answer() == 1
    monkeypatch.setattr(Toolchain, "compile", None)
    assert KernelCache(find_toolchain(), tmp_path).load(source(1), ()).answer() == 1


def test_the_key_covers_source_flags_compiler_and_processor(tmp_path, monkeypatch):
    def answer(text, *flags):
        return KernelCache(find_toolchain(), tmp_path).load(source(text), flags).answer()

    assert [answer(1), answer(2), answer("N", "-DN=3"), answer("N", "-DN=4")] == [1, 2, 3, 4]
    for number in (5, 6):
        monkeypatch.setenv("CC", f"cc -DN={number}")
        assert answer("N") == number
    monkeypatch.setattr("typedtensor._backends.cpu.toolchain._processor", lambda: ["another"])
    assert answer("N") == 6
    assert len(list(tmp_path.glob("*.sum"))) == 7


@pytest.mark.parametrize("suffix", [".so", ".sum"])
@pytest.mark.parametrize("damage", [lambda content: content[: len(content) // 2], lambda _: b"\xff\0", None])
def test_a_damaged_entry_is_built_again(tmp_path, suffix, damage):
    KernelCache(find_toolchain(), tmp_path / "whole").load(source(1), ())
    damaged = tmp_path / "damaged"  # a copy, since the first is mapped into this process
    damaged.mkdir()
    for file in (tmp_path / "whole").iterdir():
        if file.suffix != suffix or damage:
            (damaged / file.name).write_bytes(damage(file.read_bytes()) if file.suffix == suffix else file.read_bytes())
    assert KernelCache(find_toolchain(), damaged).load(source(1), ()).answer() == 1


def test_threads_build_one_entry_at_once(tmp_path):
    cache = KernelCache(find_toolchain(), tmp_path)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: cache.load(source(7), ()).answer(), range(6))) == [7] * 6
    assert {file.suffix for file in tmp_path.iterdir()} == {".so", ".sum"}


@pytest.mark.slow
def test_processes_fill_one_cache_at_once(tmp_path):
    processes = [start(TYPEDTENSOR_CACHE=str(tmp_path)) for _ in range(3)]
    assert [process.communicate() for process in processes] == [("CpuBackend 42.0\n", "")] * 3


def test_a_failed_build_says_why_and_leaves_nothing(tmp_path):
    with pytest.raises(BuildError, match="undeclared"):
        KernelCache(find_toolchain(), tmp_path).load(source("nothing"), ())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "step", [(Toolchain, "compile"), (Path, "replace"), (ctypes, "CDLL")], ids=lambda step: step[1]
)
def test_the_cache_can_be_deleted_during_a_build(tmp_path, monkeypatch, step):
    real = getattr(*step)

    def after_deleting(*arguments):
        shutil.rmtree(folder, ignore_errors=True)
        return real(*arguments)

    folder = tmp_path / "cache"
    cache = KernelCache(find_toolchain(), folder)
    cache.load(source(1), ())
    monkeypatch.setattr(*step, after_deleting)
    with warnings.catch_warnings(action="error"):
        assert cache.load(source(2), ()).answer() == 2


def test_the_entries_that_were_used_least_recently_go_first(tmp_path):
    cache = KernelCache(find_toolchain(), tmp_path)
    cache.load(source(1), ())
    one_entry = sum(max(file.stat().st_size, 4096) for file in tmp_path.iterdir())
    kept = {file.name for file in tmp_path.iterdir()} | {"notes.txt"}
    cache.load(source(2), ())
    (tmp_path / "notes.txt").touch()
    for file in tmp_path.iterdir():
        os.utime(file, (0, 0 if file.name in kept else 1))
    cache.load(source(1), ())
    trim(tmp_path, one_entry)
    assert {file.name for file in tmp_path.iterdir()} == kept


def test_writing_keeps_the_cache_within_its_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_folder, "MOST_BYTES", 10 * 4096)
    for number in range(600):
        cache_folder.write_entry(tmp_path / f"{number:032x}.sum", b"")
    assert len(list(tmp_path.iterdir())) <= 10 + 256


FORK_DURING_A_BUILD = """
import os, pathlib, sys, threading
from typedtensor._backends.cpu.cache import KernelCache
from typedtensor._backends.cpu.toolchain import find_toolchain
cache, done = KernelCache(find_toolchain(), pathlib.Path(sys.argv[1])), threading.Event()
read, write = os.pipe()

def fork_at(event, arguments):  # the moment at which a pipe to the compiler would be open
    if event in ("subprocess.Popen", "os.posix_spawn") and not done.is_set():
        done.set()
        if os.fork() == 0:
            os.close(write)
            os.read(read, 1)
            os._exit(0)

sys.addaudithook(fork_at)
cache.load("int answer;", ())
assert done.is_set()
"""


def test_a_build_does_not_wait_for_a_child_that_is_forked_meanwhile(tmp_path):
    subprocess.run([sys.executable, "-c", FORK_DURING_A_BUILD, tmp_path], cwd=ROOT, check=True, timeout=60)


TRAIN = """
import typedtensor as tt
from typedtensor import nn, optim
tt.manual_seed(0)
model, x = nn.Sequential(nn.Linear(3, 4), nn.Dropout(0.5), nn.Tanh()), tt.randn((5, 3))
optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
forward = tt.compile(model)
def step(model):
    optimizer.backward_step(model(x.trace()).sum())
for _ in range(2):
    step(model), step(forward), tt.compile(step)(model)
print(*(x @ model[0].weight.T).reshape(-1).tolist())
"""


def test_a_warm_cache_serves_with_no_compiler_and_numpy_does_what_it_lacks(tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\nexec {find_toolchain().command[0]} "$@"')
    compiler.chmod(0o755)
    environment = {"TYPEDTENSOR_CACHE": str(tmp_path / "cache"), "CC": str(compiler)}
    assert start(**environment).communicate() == ("CpuBackend 42.0\n", "")
    compiler.unlink()
    assert start(**environment).communicate() == ("CpuBackend 42.0\n", "")

    (out, err), (expected, _) = start(TRAIN, **environment).communicate(), start(TRAIN).communicate()
    assert err.count("Warning") == err.count("a kernel is not in the cache") == 1
    assert list(map(float, out.split())) == pytest.approx(list(map(float, expected.split())), abs=1e-5)
    assert len(out.split()) == 20


SIDE_BY_SIDE = """
import sys, typedtensor as tt
from typedtensor._backends.cpu import background
from typedtensor._backends.cpu.runtime import runtime
background.usable_cores = lambda: 2
background._jobs.append(background._Jobs())
source = '__attribute__((visibility("default"))) int answer(void) { return %d; } // %s'
first, second = (runtime().build(source % (number, "meet"), "answer") for number in range(2))
assert int(first) != int(second)
runtime().build(source % (2, "hang"), "answer")
"""


def test_kernels_are_built_side_by_side_and_none_outlasts_the_process(tmp_path):
    compiler, temporary = tmp_path / "cc", tmp_path / "temporary"
    compiler.write_text(f"""#!/bin/sh
for word; do case $word in *.c) file=$word;; esac; done
if grep -q "// hang" $file; then sleep 100; fi
if grep -q "// meet" $file; then  # each waits until the other has begun
  touch {tmp_path}/begun.$$
  while [ $(ls {tmp_path} | grep -c begun) -lt 2 ]; do sleep 0.01; done
fi
exec {find_toolchain().command[0]} "$@" -O0
""")
    compiler.chmod(0o755)
    temporary.mkdir()
    process = start(SIDE_BY_SIDE, CC=str(compiler), TYPEDTENSOR_CACHE=str(tmp_path / "cache"), TMPDIR=str(temporary))
    assert (process.communicate(timeout=60), list(temporary.iterdir())) == (("", ""), [])


def test_a_folder_that_others_can_write_is_not_used(tmp_path):
    tmp_path.chmod(0o777)
    with pytest.warns(RuntimeWarning, match="other users can write there"):
        assert KernelCache(find_toolchain(), tmp_path).load(source(1), ()).answer() == 1
    assert not list(tmp_path.iterdir())


def test_without_a_writable_cache_kernels_still_run_with_one_warning(tmp_path):
    (tmp_path / "file").touch()
    out, err = start(TYPEDTENSOR_CACHE=str(tmp_path / "file" / "cache")).communicate()
    assert out == "CpuBackend 42.0\n"
    assert err.count("RuntimeWarning") == err.count("cannot keep its kernels") == 1


@pytest.mark.parametrize(("compiler", "why"), [("no-such-cc", "was not found"), ("false", "failed with status 1")])
def test_without_a_compiler_numpy_runs_with_one_warning(compiler, why):
    out, err = start(CC=compiler).communicate()
    assert out == "ReferenceBackend 42.0\n"
    assert err.count("RuntimeWarning") == err.count(why) == 1


def test_the_folder_follows_the_environment(monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("TYPEDTENSOR_CACHE", "/chosen")
    monkeypatch.setenv("XDG_CACHE_HOME", "/caches")
    assert default_folder() == Path("/chosen")
    monkeypatch.delenv("TYPEDTENSOR_CACHE")
    assert default_folder() == Path("/caches/typedtensor")
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert default_folder() == Path("/home/someone/.cache/typedtensor")
