"""A write by index copies nothing where its operand is spent, and the program cannot tell."""

import pytest

import typedtensor as tt
from tests.devices import open_device
from typedtensor import nn
from typedtensor._compile.program import Program

SHAPE = (2, 64, 32)
BYTES = 4 * 2 * 64 * 32


@pytest.fixture
def programs(monkeypatch):
    made, build = [], Program.__init__

    def noted(self, *arguments):
        build(self, *arguments)
        made.append(self)

    monkeypatch.setattr(Program, "__init__", noted)
    return made


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    return open_device(request.param)


def reads_it_back(cache, at, new):
    cache.assign(cache.at[:, at].set(new))
    return cache.sum(1)


def reads_the_result(cache, at, new):
    changed = cache.at[:, at].add(new)
    cache.assign(changed)
    return changed @ new.mT


def fuses_with_the_copy(cache, at, new):
    cache.assign(cache.at[1, at, 2:].set(new[0, :, 2:]))
    return cache * 2


def twice(cache, at, new):
    return reads_it_back(cache, at, new) + reads_it_back(cache, at + 1, new * 2)


def reads_the_old_values(cache, at, new):
    changed = cache.at[:, at].set(new)
    before = cache.sum(1)
    cache.assign(changed)
    return before


def takes_from_itself(cache, at, new):
    cache.assign(cache.at[:, tt.concat([at, at + 1, at + 2])].set(cache[:, :3]))
    return cache.sum(1)


def outlives_the_next_write(cache, at, new):
    changed = cache.at[:, at].set(new)
    cache.assign(changed)
    cache.assign(cache * 0.5)
    return changed @ cache.mT[..., :2]


def outlives_the_next_scatter(cache, at, new):
    changed = cache.at[:, at].set(new)
    cache.assign(changed)
    cache.assign(cache.at[:, at].add(new))
    return changed.sum(1)


def is_read_during_the_next_scatter(cache, at, new):
    first = cache.at[:, at].set(new)
    cache.assign(first)
    second = cache.at[:, at].add(new)
    total = first.sum(1)
    cache.assign(second)
    return total


def returns_it(cache, at, new):
    changed = cache.at[:, at].set(new)
    cache.assign(changed)
    return changed


def never_stores_it(cache, at, new):
    return cache.at[:, at].set(new).sum(1)


IN_PLACE = [reads_it_back, reads_the_result, fuses_with_the_copy, twice]
OTHERS = [reads_the_old_values, takes_from_itself, outlives_the_next_write, outlives_the_next_scatter]


@pytest.mark.parametrize("step", [*IN_PLACE, *OTHERS, is_read_during_the_next_scatter, returns_it, never_stores_it])
def test_a_cache_gives_what_it_does_in_eager_mode(step, device, programs):
    def run(step):
        cache = nn.buffer(tt.arange(BYTES // 4, dtype=tt.float32, device=device).reshape(SHAPE) % 7)
        steps = [(tt.tensor([at], device=device), tt.full((2, 1, 32), at + 10.0, device=device)) for at in range(4)]
        return [y.tolist() for y in [*[step(cache, *each) for each in steps], cache]]

    assert run(tt.compile(step)) == run(step)
    assert programs
    if step in IN_PLACE:
        assert max(program.temporary_bytes for program in programs) < BYTES


def test_a_view_from_before_keeps_its_values():
    cache, step = nn.buffer(tt.zeros(SHAPE)), tt.compile(reads_it_back)
    for turn in range(4):
        row = cache[0, 0]
        step(cache, tt.tensor([0]), tt.full((2, 1, 32), turn + 1.0))
        assert (row[0].item(), cache[0, 0, 0].item()) == (turn, turn + 1)


def test_a_chain_of_writes_copies_once(device, programs):
    def chain(x, at):
        for turn in range(3):
            x = x.at[at + turn].set(turn)
        return x

    x, at = tt.ones((9, 1000), device=device), tt.tensor(2, device=device)
    compiled = tt.compile(chain)
    assert compiled(x, at).tolist() == compiled(x, at).tolist() == chain(x, at).tolist()
    assert x.min().item() == 1
    assert programs[-1].temporary_bytes < 4000


@pytest.mark.parametrize("how", ["set", "add"])
@pytest.mark.parametrize(("first", "second"), [([0, 9], [0, 1]), ([0, 1], [0, 9])])
def test_a_bad_index_changes_nothing(how, first, second):
    keys, values = nn.buffer(tt.zeros((4,))), nn.buffer(tt.zeros((4,)))

    @tt.compile
    def step(first, second):
        changed = getattr(keys.at[first], how)(1), getattr(values.at[second], how)(1)
        keys.assign(changed[0])
        values.assign(changed[1])

    for _ in range(2):
        step(tt.tensor([2, 3]), tt.tensor([2, 3]))
    with pytest.raises(IndexError):
        step(tt.tensor(first), tt.tensor(second))
    assert keys[:2].tolist() == values[:2].tolist() == [0, 0]
