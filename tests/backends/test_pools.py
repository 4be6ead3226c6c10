"""Freed memory can be given back, and the limit that bounds the CPU's pool is the process's own."""

import ctypes

import pytest

import typedtensor as tt
from typedtensor._backends.cpu.runtime import runtime
from typedtensor._backends.memory_limit import memory_limit


def test_emptying_the_cache_leaves_tensors_alone(device):
    kept = tt.arange(1000, device=device)
    (kept + 1).tolist()
    device.empty_cache()
    assert (kept + 1).sum().item() == 500_500


def test_the_cpus_pool_is_emptied():
    held = ctypes.PYFUNCTYPE(ctypes.c_int64)(("tt_pool_held", runtime().library))
    (tt.arange(1 << 20) + 1).sum()
    assert held() >= 1 << 23
    tt.Cpu().empty_cache()
    assert held() == 0


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": 1000}),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 1000, "memory.max": 2000}),
        ("0::/job", {"job/memory.max": 2000, "job/memory.high": 1000}),
        ("5:cpu:/other\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 1000}),
        ("4:memory:/docker/3f", {"memory/memory.limit_in_bytes": 1000}),
    ],
)
def test_the_limit_is_the_lowest_above_the_process(tmp_path, groups, files):
    (tmp_path / "cgroup").write_text(groups)
    assert memory_limit(tmp_path / "cgroup", tmp_path) == memory_limit(tmp_path / "absent") > 1000
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    assert memory_limit(tmp_path / "cgroup", tmp_path) == 1000
