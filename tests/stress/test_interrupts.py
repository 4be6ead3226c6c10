"""A signal, or a failure, in the middle of a step leaves the state from before the step or the one after it."""

import contextlib
import itertools
import signal
import sys
import threading
import time

import pytest

import typedtensor as tt
from tests.stress.isolated import run_alone
from tests.stress.training import Run
from typedtensor import nn, optim
from typedtensor._backends.cpu.runtime import Runtime
from typedtensor._backends.gpu.queue import Queue


def is_interrupted(work, moment, numbers=(signal.SIGINT,)):
    """Send signals at one of the calls and returns that `work` makes, which is where Python looks for signals.

    It is false once the moment lies beyond the last of them.
    """
    clock = itertools.count()

    def tick(frame, event, argument):
        if next(clock) == moment:
            sys.setprofile(None)
            with contextlib.ExitStack() as signals:
                for number in numbers:
                    signals.callback(signal.raise_signal, number)

    lost = []  # Python drops an exception that is raised while it closes a generator or calls a weak reference back
    hook, sys.unraisablehook = sys.unraisablehook, lost.append
    try:
        sys.setprofile(tick)
        work()
        sys.setprofile(None)
    except KeyboardInterrupt:
        return True
    finally:
        sys.unraisablehook = hook
    assert next(clock) <= moment or lost, "Ctrl-C was swallowed"
    return bool(lost)


@pytest.fixture(autouse=True)
def _ctrl_c_raises():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize(
    "options", [{}, {"loss_scale": optim.DynamicScale(growth_interval=3)}], ids=["plain", "scaled"]
)
@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_ctrl_c_at_any_moment_of_a_step(compiled, options):
    # In eager mode a batch norm's statistics belong to the forward pass, and so move before the weights do.
    run, twin = (Run(compiled=compiled, norm=compiled, width=8, **options) for _ in range(2))
    for each in (run, twin, run, twin):  # from here on, every step makes the same calls
        each.train()
    before, after = twin.state(), twin.train().state()
    outcomes = set()
    for moment in itertools.count(0, 1 if compiled else 3):
        if not is_interrupted(run.train, moment):
            break
        found = run.state()
        assert found in (before, after), moment
        outcomes.add(found == after)
        if found == after:
            before, after = after, twin.train().state()
    assert outcomes == {False, True}
    assert run.state() == after


@contextlib.contextmanager
def handled(numbers, handler):
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        after = [signal.signal(number, earlier) for number, earlier in before.items()]
    assert after == [handler] * len(numbers)


@pytest.mark.parametrize("names", [["SIGTERM"], ["SIGUSR1", "SIGALRM"], ["SIGRTMAX"]], ids="+".join)
@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_any_handler_waits_for_an_update(compiled, names):
    if not all(hasattr(signal, name) for name in names):
        pytest.skip("this system lacks the signal")
    run, twin = (Run(compiled=compiled, norm=compiled, width=8).train(2) for _ in range(2))
    numbers, seen = [getattr(signal, name) for name in names], []

    def stop(number, frame):
        seen.append(run.state())
        raise KeyboardInterrupt

    before, after = twin.state(), twin.train().state()
    with handled(numbers, stop):
        for moment in itertools.count(0, 1 if compiled else 5):
            if not is_interrupted(run.train, moment, numbers):
                break
            found = run.state()
            assert found in (before, after), moment
            assert seen == [found] * len(numbers), moment
            seen.clear()
            if found == after:
                before, after = after, twin.train().state()
    assert run.state() == after


def save_at_any_moment(path, compiled, first_call, stride):
    """Each step has dropout, and so takes the random state's lock."""

    def start():
        model = nn.Sequential(nn.Linear(2, 3), nn.Dropout(), nn.Linear(3, 1))
        optimizer = optim.Adam(model.parameters())

        def step(x):
            optimizer.backward_step(model(x.trace()).sum())

        return model, optimizer, tt.compile(step) if compiled else step

    def save(number, frame):
        tt.save(path, model, optimizer)
        saves.append({name: x.tolist() for name, x in tt.read_tensors(path).items()})

    def weights():
        return {name: x.tolist() for name, x in model.state_dict().items()}

    def tick(frame, event, argument):
        if next(clock) == moment:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, save)
    model, optimizer, step = start()
    x = tt.ones((4, 2))
    step(x)
    for moment in itertools.count(0, stride):
        if first_call:
            model, optimizer, step = start()
        before, saves, clock = weights(), [], itertools.count()
        sys.setprofile(tick)
        step(x)
        sys.setprofile(None)
        if next(clock) <= moment:
            break
        assert saves in ([before], [weights()]), moment
    assert moment > 0


@pytest.mark.parametrize(
    "how", [(False, False, 3), (True, False, 1), (True, True, 199)], ids=["eager", "replay", "capture"]
)
@pytest.mark.slow
def test_a_handler_can_save_at_any_moment(tmp_path, how):
    run_alone(save_at_any_moment, str(tmp_path / "run"), *how)


def test_a_save_waits_for_an_update_on_another_thread(tmp_path):
    in_update = threading.Event()

    def schedule(step):
        if threading.current_thread() is trainer:
            in_update.set()
            time.sleep(0.2)  # a save that does not wait is over by then
        return 1.0

    trainer = threading.Thread(target=lambda: run.train())
    run, resumed = (Run(width=8, schedule=schedule).train() for _ in range(2))
    tt.save(tmp_path / "run", run.model, run.optimizer)
    trainer.start()
    in_update.wait()
    tt.save(tmp_path / "run", run.model, run.optimizer)
    trainer.join()
    tt.load(tmp_path / "run", resumed.model, resumed.optimizer)
    assert resumed.state() == run.state()


def test_ctrl_c_at_any_moment_of_a_batch_norm():
    x = tt.tensor([[1.0], [3.0]]).trace()
    nn.BatchNorm1d(1, momentum=0.5)(x)
    outcomes = set()
    for moment in itertools.count():
        layer = nn.BatchNorm1d(1, momentum=0.5)
        if not is_interrupted(lambda layer=layer: layer(x), moment):
            break
        outcomes.add((layer.running_mean.item(), layer.running_var.item(), layer.num_batches_tracked.item()))
    assert outcomes == {(0, 1, 0), (1, 1.5, 1)}


def test_ctrl_c_at_any_moment_of_loading(tmp_path):
    run, path = Run(width=8).train(), tmp_path / "run.safetensors"
    tt.save(path, run.model, run.optimizer)
    saved, later = run.state(), run.train().state()
    outcomes = set()
    for moment in itertools.count(0, 97):
        if not is_interrupted(lambda: tt.load(path, run.model, run.optimizer), moment):
            break
        found = run.state()
        assert found in (saved, later), moment
        outcomes.add(found == saved)
        run.train(found == saved)
    assert outcomes == {False, True}


@pytest.mark.slow
def test_ctrl_c_at_any_moment_of_a_first_compiled_call():
    twin = Run(compiled=True, width=8)
    before, after = twin.state(), twin.train().state()
    for moment in itertools.count(0, 701):
        run = Run(compiled=True, width=8)
        if not is_interrupted(run.train, moment):
            break
        found = run.state()
        assert found in (before, after), moment
        assert run.train(found == before).state() == after, moment
    assert moment > 0


momenta = itertools.count(1)


@pytest.mark.parametrize("options", [{}, {"loss_scale": 4, "repair_weights": True}], ids=["plain", "scaled"])
def test_a_kernel_that_cannot_be_built_leaves_every_parameter_alone(device, options, monkeypatch):
    if not hasattr(device._backend, "launch") and not hasattr(device._backend, "queue"):
        pytest.skip("this device builds no kernels")
    a, b = (nn.parameter(tt.ones((3,), device=device)) for _ in range(2))
    grads = (a + b).sum().backward()
    options = {**options, "momentum": next(momenta) / 2**20}  # which no kernel has had
    optim.SGD([a], lr=0.0, **options).step(grads)  # so that only b's kernel is new
    optimizer = optim.SGD([a, optim.Group([b], weight_decay=0.1)], lr=0.5, **options)

    def fail(*arguments, **keywords):
        raise OSError("no kernel")

    with monkeypatch.context() as patch:
        patch.setattr(Runtime, "build", fail)
        patch.setattr(Queue, "built", fail)
        with pytest.raises(OSError, match="no kernel"):
            optimizer.step(grads)
    assert (a.tolist(), b.tolist(), optimizer.steps) == ([1, 1, 1], [1, 1, 1], 0)
    optimizer.step(grads)
    assert (a.tolist(), optimizer.steps) == ([0.5, 0.5, 0.5], 1)
