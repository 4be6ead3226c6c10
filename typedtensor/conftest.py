"""Gives every doctest the names `tt`, `nn`, `optim` and `models`, and a fixed seed."""

from typing import Any

import pytest

import typedtensor as tt
from typedtensor import models


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace: dict[str, Any]) -> None:
    tt.manual_seed(0)
    doctest_namespace.update(tt=tt, nn=tt.nn, optim=tt.optim, models=models)
