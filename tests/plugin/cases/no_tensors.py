"""The plugin leaves mypy's own answers alone."""

from typing import reveal_type


def large() -> int:
    return 2**31


reveal_type(10**-3)  # T: float
