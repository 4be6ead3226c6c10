import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from typedtensor._backends import threads
from typedtensor._backends.threads import get_num_threads, set_num_threads
from typedtensor._kernels.formulas import TANH
from typedtensor._kernels.fused import Window

from .buffers import NATIVE, Sample, sample, values_of


@pytest.fixture(autouse=True)
def restore_thread_count():
    before = get_num_threads()
    yield
    set_num_threads(before)


def work(seed):
    rng = np.random.default_rng(seed)
    a, b = (sample(rng, shape, layout="packed").on(NATIVE) for shape in [(301, 500), (500, 430)])
    product = NATIVE.map(TANH.value, NATIVE.matmul.forward(a, b))
    return values_of(NATIVE, product).tobytes() + values_of(NATIVE, NATIVE.sum(product, (0, 1))).tobytes()


def test_results_do_not_depend_on_the_thread_count():
    found = set()
    for count in (1, 2, 7, 3):
        set_num_threads(count)
        found.add(work(0))
    assert len(found) == 1


def test_python_threads_share_the_pool():
    set_num_threads(3)
    wanted = [work(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [0, 1, 2, 3] * 5)) == wanted * 5


def work_and_count_threads():
    return work(0), len(os.listdir("/proc/self/task"))


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_gets_workers_of_its_own():
    set_num_threads(3)
    wanted = work(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(work_and_count_threads).get(60) == (wanted, 3)


@pytest.mark.parametrize(("limit", "count"), [("", 4), ("2", 2), ("3,1", 3), ("9", 4), ("0", 4), ("many", 4)])
def test_the_default_follows_affinity_quota_and_environment(monkeypatch, tmp_path, limit, count):
    monkeypatch.setattr(threads, "_chosen", None)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 4, 6}, raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    monkeypatch.setattr(threads, "_QUOTA", tmp_path / "cpu.max")
    for quota, allowed in [("max 100000", 4), ("250000 100000", 3)]:
        (tmp_path / "cpu.max").write_text(quota)
        assert get_num_threads() == min(count, allowed)


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (10**6, ValueError), (2.0, TypeError), (True, TypeError)]
)
def test_a_bad_count_is_refused(count, error):
    with pytest.raises(error, match="set_num_threads: the count must be"):
        set_num_threads(count)


@pytest.mark.parametrize("count", [4, 7])
def test_every_way_to_multiply_and_convolve_can_be_shared_out(count):
    rng = np.random.default_rng(0)
    shapes = [(9, 900, 1000), (1000, 900, 9), (1, 2000, 1003), (130, 500, 190)]
    products = [(sample(rng, (m, k), layout="packed"), sample(rng, (k, n), layout="packed")) for m, k, n in shapes]
    products += [(a, Sample(np.asfortranarray(b.array), b.dtype)) for a, b in products]
    x, weight = sample(rng, (9, 32, 21, 21), layout="packed"), sample(rng, (32, 32, 3, 3), layout="packed")
    x, weight, window = x.on(NATIVE), weight.on(NATIVE), Window((21, 21), (21, 21), (3, 3), (1, 1), (1, 1))

    def results():
        found = [NATIVE.matmul.forward(a.on(NATIVE), b.on(NATIVE)) for a, b in products]
        found += [NATIVE.conv.forward(x, weight, None, window, 1), *NATIVE.conv.backward(x, x, weight, True, window, 1)]
        return [values_of(NATIVE, each).tobytes() for each in found]

    set_num_threads(1)
    alone = results()
    set_num_threads(count)
    assert results() == alone
