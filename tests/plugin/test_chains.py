import inspect
import re

import pytest

import typedtensor as tt
from tests.plugin.chains import steps
from tests.plugin.chains.judge import FAULTS, judge

# These give no tensor, or need data from outside.
NOT_STEPS = {"assign", "item", "tolist", "numpy", "init", "Module", "LoadReport", "deferred_init", "freeze", "unfreeze"}
NOT_STEPS |= {"add_lora", "merge_lora", "lora_state"}
# What these give, or whether they run, depends on the values.
NOT_STEPS |= {"bernoulli", "bincount", "multinomial", "nonzero", "searchsorted", "unique"}
NOT_STEPS |= {"cosine_embedding_loss", "ctc_loss"}  # their targets must be signs, and fit their lengths


@pytest.mark.parametrize(
    "seeds", [range(150), pytest.param(range(150, 1200), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_mypy_and_the_run_time_agree(seeds, tmp_path, mypy_cache):
    counts, described = judge(seeds, tmp_path, mypy_cache)
    faults = [f"{fault}: {description}" for fault in FAULTS for description in described[fault]]
    assert not faults, "\n".join(faults)
    assert counts["exact"] > 2 * len(seeds) and counts["caught"] > len(seeds) / 2


def test_every_method_and_layer_is_a_step():
    methods = [name for name, value in vars(tt.Tensor).items() if inspect.isfunction(value)]
    names = {name for name in [*methods, *tt.nn.__all__] if not name.startswith("_")}
    assert names - set(re.findall(r"\w+", " ".join(steps.ALL))) == NOT_STEPS
