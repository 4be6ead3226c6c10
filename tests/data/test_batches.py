import pytest

import typedtensor as tt
from typedtensor import _random


def epoch(batches):
    return [batch[0].tolist() for batch in batches]


@pytest.mark.parametrize(
    ("count", "size", "drop_last", "expected"),
    [
        (4, 2, False, [[0, 1], [2, 3]]),
        (4, 2, True, [[0, 1], [2, 3]]),
        (5, 2, False, [[0, 1], [2, 3], [4]]),
        (5, 2, True, [[0, 1], [2, 3]]),
        (2, 5, False, [[0, 1]]),
        (2, 5, True, []),
        (0, 2, False, []),
    ],
)
def test_no_batch_is_empty_and_no_row_is_lost(count, size, drop_last, expected):
    in_order = tt.data.batches(tt.arange(count), size=size, drop_last=drop_last)
    assert epoch(in_order) == expected
    assert len(in_order) == len(expected)
    shuffled = tt.data.batches(tt.arange(count), size=size, drop_last=drop_last, shuffle=True)
    assert list(map(len, epoch(shuffled))) == list(map(len, expected))


def test_shuffled_rows_stay_together_on_their_devices(device):
    x, y = tt.arange(40).reshape(20, 2).astype(tt.float32).to(device), tt.arange(20)
    seen = []
    for rows, numbers in tt.data.batches(x, y, size=8, shuffle=True):
        assert (rows.device, rows.dtype, numbers.device) == (device, tt.float32, tt.Cpu())
        assert rows.tolist() == [[2 * n, 2 * n + 1] for n in numbers.tolist()]
        seen += numbers.tolist()
    assert sorted(seen) == list(range(20)) != seen


def test_each_epoch_has_a_new_order_that_the_random_state_decides():
    batches = tt.data.batches(tt.arange(20), size=8, shuffle=True)
    first = epoch(batches)
    saved = _random.get_state()
    second = epoch(batches)
    assert first != second
    _random.set_state(saved)
    assert epoch(tt.data.batches(tt.arange(20), size=8, shuffle=True)) == second
    tt.manual_seed(0)
    assert epoch(batches) == first


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_batch_keeps_its_tape(shuffle):
    x = tt.tensor([1.0, 2.0, 3.0])
    loss = sum((batch * batch).sum() for (batch,) in tt.data.batches(x.trace(), size=2, shuffle=shuffle))
    assert loss.backward()[x].tolist() == [2, 4, 6]


def test_bad_arguments_are_refused_at_the_call():
    x = tt.zeros((4, 2))
    with pytest.raises(tt.ShapeError, match=r"their shapes are \(4, 2\), \(3,\)"):
        tt.data.batches(x, tt.zeros((3,)), size=2)
    with pytest.raises(tt.ShapeError, match="need a first dim"):
        tt.data.batches(tt.tensor(1.0), size=2)
    with pytest.raises(tt.ShapeError, match="size must be at least 1, not 0"):
        tt.data.batches(x, size=0)
    with pytest.raises(tt.ShapeError, match=r"size must be an int, not 2\.0"):
        tt.data.batches(x, size=2.0)
    with pytest.raises(TypeError, match=r"got ndarray\. Convert it"):
        tt.data.batches(x.numpy(), size=2)
    with pytest.raises(TypeError, match="at least one tensor"):
        tt.data.batches(size=2)
