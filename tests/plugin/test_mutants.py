import pytest

from tests.plugin.mutants import judged
from tests.plugin.programs import ZOO


@pytest.mark.slow
def test_mypy_reports_nine_in_ten_of_the_slips_that_raise(tmp_path, mypy_cache):
    raising = [mutant for mutant in judged(ZOO, tmp_path, mypy_cache, count=100) if mutant.effect == "raises"]
    missed = [str(mutant) for mutant in raising if not mutant.errors]
    assert len(raising) > 50
    assert len(missed) <= len(raising) / 10, "\n".join(missed)
