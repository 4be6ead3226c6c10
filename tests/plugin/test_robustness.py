"""No code makes the plugin fail. The harness has it raise where it would otherwise give up on one check."""

from random import Random

import pytest

from tests.plugin.chains.writer import HEADER, write_chain
from tests.plugin.garble import garbled
from tests.plugin.programs import STRICT_SHAPES, ZOO, errors_for


def garbled_programs(seeds):
    programs = []
    for seed in seeds:
        chains = [write_chain(20 * seed + offset) for offset in range(20)]
        sound = [ZOO[seed % len(ZOO)].read_text(), HEADER + "".join(each.source() for each in chains if each.steps)]
        programs += [garbled(source, Random(seed)) + STRICT_SHAPES for source in sound]
    return programs


@pytest.mark.parametrize("seeds", [range(5), pytest.param(range(5, 30), marks=pytest.mark.slow)], ids=["few", "many"])
def test_garbled_programs_get_errors_and_no_crash(seeds, tmp_path, mypy_cache):
    assert all(errors_for(garbled_programs(seeds), tmp_path, mypy_cache))
