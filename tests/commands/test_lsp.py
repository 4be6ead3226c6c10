"""The language server, through a real editor."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.backends.gpu.needs import need

MODEL = """
    from typedtensor import Float, Tensor, nn

    open("it ran", "w")

    class Block(nn.Module):
        def __init__(self, width: int) -> None:
            self.qkv = nn.Linear(width, 3 * width)
            self.mix = nn.Linear(3 * width, width)

        def __call__(self, x: Float[Tensor, "batch time width"]):
            note = "größe 🙂"; y = self.qkv(x)
            return self.mix(y)
"""


@pytest.mark.slow
def test_neovim_shows_shapes_and_errors(write, environment, tmp_path):
    need("neovim")
    write("my model.py", MODEL)
    folders = {f"XDG_{kind}_HOME": str(tmp_path / "home") for kind in ("CACHE", "DATA", "STATE")}
    subprocess.run(
        ["nvim", "--headless", "--clean", "-n", "my model.py", "-S", Path(__file__).with_name("editor.lua")],
        env=environment | folders | {"PYTHON": sys.executable},
        stdin=subprocess.DEVNULL,
        timeout=300,
        check=True,
    )
    result = json.loads((tmp_path / "result.json").read_text("utf-8"))
    assert result["problem"] is None

    def hints(name):
        return [(each["position"]["line"], each["position"]["character"], each["label"]) for each in result[name]]

    assert not result["opened"]
    assert hints("hints") == [(10, 42, "(batch, time, 3*width) float"), (11, 26, "(batch, time, width) float")]
    assert [each and each["contents"]["value"] for each in result["hover"]] == [
        "(batch, time, width) float",
        "(batch, time, 3*width) float",
        None,
    ]
    assert hints("edited") == [(11, 42, "(batch, time, 3*width) float")]  # it has moved, and the other may be wrong now

    (error,) = result["saved"]
    assert (error["lnum"], error["col"], error["end_col"], error["severity"]) == (12, 15, 26, 1)
    assert "expected shape (..., 3*width), got (batch, time, width)" in error["message"]
    assert not result["mended"]
    assert not (tmp_path / "it ran").exists()
