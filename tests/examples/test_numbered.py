"""Each numbered example runs, and prints what it sets out to show."""

import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SHOWS = {
    "01_tensors": r"totals: \[13.0, 46.0\]\ncapped: \[4.0, 4.0, 4.0\]",
    "02_shapes": r"\(2, 5\) \(10,\)\n\(6, 6\)",
    "03_tapes": r"(?s)NoTape.*\[2.0, 4.0, 6.0\].*x . w = 10.000.*there is none",
    "04_modules": r"(?s)97 parameters.*mean squared error: 0.00\d+",
    "05_devices": r"(?s)dtype=float16.*tape=Traced.*shape=\(3, 4\), dtype=float32, device=Cpu",
    "06_accumulation": r"whole batch: (\d.\de-0[789]|0.0e)",
    "07_custom_op": r"(?s)0.5 +, -0.75 .*both gradients match",
    "08_implicit": r"\(8, 3, 2\)\n.* \[2.0, 1.0, 0.5\]\n.* \[0.0, 0.3, -0.3\]",
}


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("[0-9]*.py")), ids=lambda path: path.stem)
def test_example(example, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [example.name])
    runpy.run_path(str(example), run_name="__main__")
    assert re.search(SHOWS[example.stem], capsys.readouterr().out)
