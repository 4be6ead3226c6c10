"""Each program in cases/ says what mypy must report, line by line."""

from pathlib import Path

from tests.plugin.harness import mismatches, run_mypy

CASES = sorted((Path(__file__).parent / "cases").glob("*.py"))


def test_mypy_reports_exactly_what_the_cases_expect(mypy_cache):
    reports = run_mypy(CASES, mypy_cache)
    assert set(reports) <= {case.name for case in CASES}
    assert [line for case in CASES for line in mismatches(case, reports[case.name])] == []
