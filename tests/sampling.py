"""With TYPEDTENSOR_SAMPLED, as in CI, only a fixed part of the longest slow tests runs."""

import os
import zlib
from collections import Counter

IS_SAMPLED = bool(os.environ.get("TYPEDTENSOR_SAMPLED"))

# Each takes half a minute or more, and repeats on more programs, versions or processors what another test checks.
_LEFT_OUT = (
    "tests/backends/cpu/test_builds.py::test_baseline_x86",
    "tests/backends/cpu/test_builds.py::test_the_tiles_of_processors_with_32_registers",
    "tests/commands/test_script.py::test_the_corpus_in_the_plain_style",
    "tests/examples/test_classify_texts.py::test_distilbert",
    "tests/packaging/test_install.py::test_an_installed_package_trains_and_checks[3.12]",
    "tests/plugin/test_chains.py::test_mypy_and_the_run_time_agree[many]",
    "tests/plugin/test_corpus.py::test_mypy_finds_the_mistakes_and_nothing_else",
    "tests/plugin/test_mutants.py::test_mypy_reports_nine_in_ten_of_the_slips_that_raise",
    "tests/plugin/test_robustness.py::test_garbled_programs_get_errors_and_no_crash[many]",
    "tests/plugin/test_same_results.py::test_in_parallel",
    "tests/plugin/test_same_results.py::test_on_other_versions",
)
_WHOLE = (
    "tests/docs/",
    "tests/ops/test_table.py::test_values_and_gradients_on_every_device[opencl",
    "tests/parity/test_nn.py",
    "tests/parity/test_ops.py",
)


def is_drawn(name):
    return not IS_SAMPLED or zlib.crc32(name.encode()) % 6 == 0


def left_out(items):
    """Of a slow test with over 12 variants, all but a sixth."""
    slow = [item for item in items if item.get_closest_marker("slow") and not item.nodeid.startswith(_WHOLE)]
    variants = Counter(item.nodeid.partition("[")[0] for item in slow)
    return {
        item
        for item in slow
        if item.nodeid.startswith(_LEFT_OUT)
        or (variants[item.nodeid.partition("[")[0]] > 12 and not is_drawn(item.nodeid))
    }
