"""Downloads, always from a server on this machine."""

import gzip
import hashlib
import http.server
import threading

import pytest

import typedtensor as tt
from tests.data.idx import ARRAYS, TEST_IMAGES, TRAIN_IMAGES, TRAIN_LABELS, assert_holds, encode, write_set
from tests.data.whole_mnist import whole_mnist
from typedtensor.data import _download

REAL_CHECKSUMS = dict(_download.SHA256)
PACKED = {name: gzip.compress(encode(array)) for name, array in ARRAYS.items()}


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if self.path in self.server.hangs_up else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Two mirrors, /first and /second, of a small set that stands in for MNIST."""
    with http.server.HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files = {f"/{mirror}/{name}.gz": PACKED[name] for mirror in ("first", "second") for name in PACKED}
        server.asked, server.hangs_up = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        checksums = {name: hashlib.sha256(encode(array)).hexdigest() for name, array in ARRAYS.items()}
        monkeypatch.setattr(_download, "MIRRORS", (f"{server.url}/first/", f"{server.url}/second/"))
        monkeypatch.setattr(_download, "SHA256", checksums)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("TYPEDTENSOR_MNIST_MIRROR", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_it_downloads_once_with_a_progress_bar(server, tmp_path, capsys):
    folder = tmp_path / "new" / "folder"
    assert_holds(tt.data.mnist(folder, download=True))
    assert f"{TRAIN_IMAGES}.gz: 100%" in capsys.readouterr().err
    assert {path.name for path in folder.iterdir()} == {f"{name}.gz" for name in ARRAYS}
    assert_holds(tt.data.mnist(folder, download=True))
    assert len(server.asked) == 4


def test_with_no_folder_it_goes_to_the_cache(tmp_path, monkeypatch):
    tt.Cpu()  # so that its kernels stay in the usual cache
    monkeypatch.setenv("TYPEDTENSOR_CACHE", str(tmp_path))
    assert_holds(tt.data.mnist(download=True))
    assert_holds(tt.data.mnist(tmp_path / "mnist"))


def test_only_what_is_missing_is_fetched(server, tmp_path):
    (write_set(tmp_path / "MNIST" / "raw") / TEST_IMAGES).unlink()
    assert_holds(tt.data.mnist(tmp_path, download=True))
    assert server.asked == [f"/first/{TEST_IMAGES}.gz"]
    assert_holds(tt.data.mnist(tmp_path))


def test_another_set_is_not_completed_with_mnist(server, tmp_path):
    other = encode(255 - ARRAYS[TRAIN_IMAGES])
    (tmp_path / TRAIN_IMAGES).write_bytes(other)
    with pytest.raises(tt.FormatError, match="is not MNIST's file"):
        tt.data.mnist(tmp_path, download=True)
    assert (tmp_path / TRAIN_IMAGES).read_bytes() == other
    assert not server.asked


FAULTS = {
    "HTTP Error 404": lambda server, path: server.files.pop(path),
    "the checksum is wrong": lambda server, path: server.files.update({path: PACKED[TRAIN_LABELS]}),
    "the connection closed after 100 of": lambda server, path: server.hangs_up.append(path),
    "it is over 48,000,000 bytes": lambda server, path: server.files.update({path: bytes(48_000_001)}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_mirror_leaves_nothing_and_the_next_is_tried(server, tmp_path, message):
    FAULTS[message](server, f"/first/{TRAIN_IMAGES}.gz")
    assert_holds(tt.data.mnist(tmp_path / "one", download=True))
    FAULTS[message](server, f"/second/{TRAIN_IMAGES}.gz")
    with pytest.raises(OSError, match=f"(?s)could not download.*/first/.*{message}.*/second/.*{message}"):
        tt.data.mnist(tmp_path / "both", download=True)
    assert not list((tmp_path / "both").iterdir())


def test_an_interrupted_download_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(descriptor):
        assert [path.suffix for path in tmp_path.iterdir()] == [".part"]
        raise KeyboardInterrupt

    monkeypatch.setattr(_download.os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tt.data.mnist(tmp_path, download=True)
    assert not list(tmp_path.iterdir())


def test_a_chosen_mirror_replaces_the_others(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TYPEDTENSOR_MNIST_MIRROR", f"{server.url}/second")
    assert_holds(tt.data.mnist(tmp_path, download=True))
    assert server.asked == [f"/second/{name}.gz" for name in ARRAYS]


@pytest.mark.slow
def test_the_checksums_are_those_of_the_real_files(server, tmp_path, monkeypatch):
    server.files = {f"/first/{path.name}": path.read_bytes() for path in whole_mnist().glob("*.gz")}
    monkeypatch.setattr(_download, "SHA256", REAL_CHECKSUMS)
    assert tt.data.mnist(tmp_path, download=True).train_images.shape == (60_000, 28, 28)
