import pytest

from typedtensor._backends.gpu.cache import cached


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TYPEDTENSOR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_each_key_is_built_once():
    assert [cached("a", lambda: b"1"), cached("b", lambda: b"2"), cached("a", lambda: b"3")] == [b"1", b"2", b"1"]


@pytest.mark.parametrize("length", [0, 10, -1])
def test_a_damaged_entry_is_built_again(folder, length):
    cached("a", lambda: b"first")
    [entry] = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:length])
    assert [cached("a", lambda: b"second"), cached("a", lambda: b"third")] == [b"second", b"second"]


def test_a_folder_that_others_can_write_to_is_not_read(folder):
    cached("a", lambda: b"old")
    folder.chmod(0o777)
    with pytest.warns(RuntimeWarning, match="other users can write there") as warned:
        assert [cached("a", lambda: b"new"), cached("a", lambda: b"newer")] == [b"new", b"newer"]
    assert len(warned) == 1
