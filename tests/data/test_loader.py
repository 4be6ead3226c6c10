"""The order, the random numbers and the saved place."""

import random
from itertools import chain, islice

import numpy as np
import pytest

import typedtensor as tt
from tests.checkpoints.models import snapshot
from tests.data.sets import Noisy, Stream, indices, values
from typedtensor import _random, nn, optim
from typedtensor.data import Loader

both_kinds = pytest.mark.parametrize("kind", [Noisy, Stream])


@both_kinds
def test_batches_in_order(kind):
    assert indices(Loader(kind(5), 2)) == [[0, 1], [2, 3], [4]]
    assert indices(Loader(kind(5), 2, drop_last=True)) == indices(Loader(kind(4), 2)) == [[0, 1], [2, 3]]
    assert list(Loader(kind(0), 2)) == list(Loader(kind(1), 2, drop_last=True, num_workers=2)) == []


def test_lengths_and_plain_containers():
    assert [len(Loader(range(n), 2, drop_last=drop)) for n in (0, 4, 5) for drop in (False, True)] == [0, 0, 2, 2, 3, 2]
    for data in (tt.arange(3), np.arange(3), [0, 1, 2], {0: 0, 1: 1, 2: 2}, {0, 1, 2}, iter(range(3))):
        assert [x.tolist() for x in Loader(data, 2)] == [[0, 1], [2]]
    with pytest.raises(TypeError, match="no number of batches"):
        len(Loader(Stream(3), 2))
    with pytest.raises(TypeError, match="ImageFolder"):
        Loader("pets/train", 2)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_generator_is_not_silently_empty_in_the_second_epoch(workers):
    loader = Loader((n for n in range(3)), 2, num_workers=workers)
    assert len(list(loader)) == 2
    with pytest.raises(RuntimeError, match="only once"):
        list(loader)


@both_kinds
def test_the_seed_decides_everything_whatever_the_workers(kind):
    def two_epochs(**options):
        loader = Loader(kind(23), 4, shuffle=True, shuffle_buffer=8, **options)
        return values(loader), values(loader)

    first, second = expected = two_epochs(seed=1)
    assert two_epochs(seed=1, num_workers=1) == two_epochs(seed=1, num_workers=3) == expected != two_epochs(seed=2)
    orders = [[index for batch in epoch for index in batch[0]] for epoch in expected]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(23)) != orders[0] != orders[1]
    draws = [draw for batch in first + second for column in batch[1:] for draw in column]
    assert len(set(draws)) == len(draws) == 2 * 23 * 3
    tt.manual_seed(3)
    drawn, other = two_epochs(), two_epochs()
    tt.manual_seed(3)
    assert two_epochs() == drawn != other


@both_kinds
def test_the_programs_own_random_numbers_are_left_alone(kind):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), _random.get_state()

    def look(index):
        tt.manual_seed(index)
        assert _random.get_state() == before[2]  # which a signal handler would save

    loader, before = Loader(kind(5, look), 2, shuffle=True), states()
    assert len(list(loader)) == 3
    assert states() == before


def test_a_loop_that_is_left_early_is_no_epoch_and_is_not_repeated():
    loader = Loader(Noisy(20), 4, shuffle=True)
    assert indices(islice(loader, 2)) != indices(islice(loader, 2))
    assert (loader.epoch, loader.position) == (0, 2)
    assert sorted(chain(*indices(loader))) == list(range(20))
    assert (loader.epoch, loader.position) == (1, 0)


def train(kind, path, seed, stop=None, workers=0):
    """Two epochs of three batches, or `stop` steps. It resumes from the file if there is one."""
    tt.manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.5), nn.Linear(8, 1))
    optimizer = optim.Adam(model.parameters(), lr=0.1)
    loader = Loader(kind(10), 4, shuffle=True, shuffle_buffer=5, num_workers=workers)
    run = {"model": model, "data": loader}
    if path.exists():
        tt.load(path, run, optimizer)
    for epoch in range(loader.epoch, 2):
        for index, *draws in loader:
            optimizer.backward_step(nn.mse_loss(model(tt.stack(draws, 1).trace())[:, 0], index.astype(tt.float32)))
            assert 3 * epoch + loader.position == optimizer.steps
            if optimizer.steps == stop:
                return tt.save(path, run, optimizer)
    return snapshot(model, optimizer)


@both_kinds
@pytest.mark.parametrize("stops", [(1,), (3,), (5,), (6,), (2, 4)])
def test_a_run_resumes_from_any_batch(kind, stops, tmp_path):
    expected = train(kind, tmp_path / "unbroken", seed=0)
    for seed, stop in enumerate(stops):
        train(kind, tmp_path / "run", seed, stop, workers=2)
    assert train(kind, tmp_path / "run", seed=9, workers=len(stops) - 1) == expected


@both_kinds
def test_a_run_resumes_with_another_batch_size(kind, tmp_path):
    loader, other = (Loader(kind(11), size, shuffle=True) for size in (4, 3))
    seen = indices(islice(loader, 1))
    tt.save(tmp_path / "run", {"data": loader})
    tt.load(tmp_path / "run", {"data": other})
    assert sorted(chain(*seen, *indices(other))) == list(range(11))


def test_other_data_is_refused_within_an_epoch_and_nothing_is_loaded(tmp_path):
    path, loader, model = tmp_path / "run", Loader(Noisy(10), 4, shuffle=True), nn.Linear(1, 1)
    next(iter(loader))
    tt.save(path, {"model": nn.Linear(1, 1), "data": loader})
    before = snapshot(model)
    for other in (Loader(Noisy(11), 4, shuffle=True), Loader(Noisy(10), 4), Loader(Stream(10), 4, shuffle=True)):
        with pytest.raises(tt.FormatError, match="data stopped within an epoch of 10 samples shuffled"):
            tt.load(path, {"model": model, "data": other})
    assert snapshot(model) == before
    assert tt.load(path, {"model": model}, strict=False).unexpected_keys == ["data"]
    list(loader)
    tt.save(path, {"data": loader})
    tt.load(path, {"data": (grown := Loader(Noisy(11), 4))})
    assert (grown.epoch, len(list(grown))) == (1, 3)
    with pytest.raises(TypeError, match="in a dict"):
        tt.save(path, model, loader)


def test_several_samples_are_asked_for_at_once_where_that_is_the_same():
    class Table(list):
        def __getitems__(self, indices):
            return [-index for index in indices]

    class Changed(Table):
        def __getitem__(self, index):
            return 10 * index

    assert [next(iter(Loader(kind([0, 0]), 2))).tolist() for kind in (Table, Changed)] == [[0, -1], [0, 10]]
