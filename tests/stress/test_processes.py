import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import typedtensor as tt
from tests.devices import open_device
from tests.stress.isolated import run_alone
from tests.stress.training import Run, trained

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def in_a_child(function, *arguments, method="fork"):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply_async(function, arguments).get(120)


def fork_while_threads_train():
    tt.set_num_threads(3)
    wanted = [trained(0), trained(0, compiled=True)]
    stop = threading.Event()

    def keep_training(compiled):
        while not stop.is_set():
            assert trained(0, compiled) == wanted[compiled]

    with ThreadPoolExecutor(2) as pool:
        threads = [pool.submit(keep_training, compiled) for compiled in (False, True)]
        try:
            for turn in range(8):
                assert in_a_child(trained, 0, turn % 2) == wanted[turn % 2]
        finally:
            stop.set()
        for thread in threads:
            thread.result()


def test_a_child_that_is_forked_while_threads_train_can_train():
    run_alone(fork_while_threads_train)


def fork_while_a_thread_opens_the_cpu():
    opening, forking, really_open = threading.Event(), threading.Event(), tt.Cpu._open

    def open_late(device):
        opening.set()
        forking.wait()
        return really_open(device)

    tt.Cpu._open = open_late
    os.register_at_fork(before=forking.set)
    threading.Thread(target=tt.Cpu, daemon=True).start()
    opening.wait()
    assert in_a_child(trained, 0) == trained(0)


def test_a_child_that_is_forked_while_a_thread_opens_a_device_can_use_it():
    run_alone(fork_while_a_thread_opens_the_cpu)


def draw():
    return tt.rand((4,)).tolist()


def draw_in_children():
    draws = [in_a_child(draw), in_a_child(draw), draw()]
    assert len(set(map(tuple, draws))) == 3
    tt.manual_seed(1)
    assert in_a_child(draw) == draw()


def test_forked_children_draw_their_own_numbers_unless_the_program_is_seeded():
    run_alone(draw_in_children)


def train_further(run):
    return run.train(3).state()


def send_a_run():
    assert in_a_child(train_further, Run().train(2), method="spawn") == trained(0, steps=5)


@pytest.mark.slow
def test_a_run_that_is_sent_to_a_spawned_process_goes_on_there():
    run_alone(send_a_run)


def use_a_gpu(name):
    return (tt.ones((3,), device=tt.device(name)) + 1).tolist()


def fork_with_a_gpu_open(name):
    assert in_a_child(use_a_gpu, name) == [2, 2, 2]  # the child may open it as long as the parent has not
    assert use_a_gpu(name) == [2, 2, 2]
    with pytest.raises(tt.DeviceError, match=r"forked.*spawn"):
        in_a_child(use_a_gpu, name)
    assert in_a_child(use_a_gpu, "cpu") == use_a_gpu(name) == [2, 2, 2]


@pytest.mark.slow
def test_a_forked_child_is_refused_its_parents_gpu():
    open_device("opencl")
    run_alone(fork_with_a_gpu_open, "opencl")
