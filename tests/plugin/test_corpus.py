"""The models in corpus/ pass mypy in both styles, and the mistakes that are marked in them do not."""

import pytest

from tests.plugin.planted import programs, raises, score


@pytest.mark.slow
@pytest.mark.parametrize(("style", "caught", "located"), [("plain", 0.9, 0.7), ("short", 0.95, 0.8)])
def test_mypy_finds_the_mistakes_and_nothing_else(style, caught, located, tmp_path, mypy_cache):
    found = score(style, tmp_path, mypy_cache)
    assert found.false_alarms == []
    assert len(found.missed) <= (1 - caught) * found.mistakes, found.missed
    assert len(found.missed) + len(found.elsewhere) <= (1 - located) * found.mistakes, found.elsewhere
    assert len(found.repeated) <= 0.03 * found.mistakes, found.repeated


@pytest.mark.slow
def test_the_models_run_and_their_mistakes_are_real():
    cases = list(programs("short"))
    assert [each.name for each in cases if each.place is None and raises(each)] == []
    silent = [each.name for each in cases if each.place is not None and not raises(each)]
    assert silent == ["actor_critic:61", "diffusion:59", "rotary_decoder:84", "slot_attention:44"]
