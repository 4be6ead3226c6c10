"""The models in corpus/ pass mypy in both styles, and the mistakes that are marked in them do not."""

import re

import pytest

from tests.plugin.planted import programs, raises, score

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("style", "half", "caught", "located"), [("plain", 0, 0.9, 0.7), ("short", 1, 0.95, 0.8)])
def test_mypy_finds_the_mistakes_and_nothing_else(style, half, caught, located, tmp_path, mypy_cache):
    """Each style takes every other mistake, to save time."""
    cases = [each for index, each in enumerate(programs(style)) if each.place is None or index % 2 == half]
    found = score(cases, tmp_path, mypy_cache)
    assert found.false_alarms == []
    assert len(found.missed) <= (1 - caught) * found.mistakes, found.missed
    assert len(found.missed) + len(found.elsewhere) <= (1 - located) * found.mistakes, found.elsewhere
    assert len(found.repeated) <= 0.03 * found.mistakes, found.repeated


@pytest.mark.parametrize("style", ["plain", "short"])
def test_a_model_passes_with_no_script_to_show_its_sizes(style, tmp_path, mypy_cache):
    models = [each for each in programs(style) if each.place is None]
    script = re.compile(r"^(def main\(|if __name__).*", re.DOTALL | re.MULTILINE)
    cases = [each._replace(sources=[script.sub("", source) for source in each.sources]) for each in models]
    assert score(cases, tmp_path, mypy_cache).false_alarms == []


def test_the_models_run_and_their_mistakes_are_real():
    cases = list(programs("short"))
    assert [each.name for each in cases if each.place is None and raises(each)] == []
    silent = {each.name for each in cases if each.place is not None and not raises(each)}
    assert silent == {
        *("actor_critic:61", "conformer/model:59", "diffusion:59", "flow:55", "rotary_decoder:84", "slot_attention:44")
    }
