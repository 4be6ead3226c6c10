"""With TYPEDTENSOR_SAMPLED, as in CI, only a fixed part of the longest slow tests runs."""

import os
import zlib
from collections import Counter

IS_SAMPLED = bool(os.environ.get("TYPEDTENSOR_SAMPLED"))

# Each takes long, and most repeat on more programs, versions or processors what another test checks.
_LEFT_OUT = (
    "tests/backends/cpu/test_builds.py::test_baseline_x86",
    "tests/backends/cpu/test_builds.py::test_the_tiles_of_processors_with_32_registers",
    "tests/backends/gpu/test_real_models.py::test_losses_agree_with_the_cpu[cuda-shim",
    "tests/commands/test_script.py::test_the_corpus_in_the_plain_style",
    "tests/docs/test_docs.py::test_the_site_builds",
    "tests/examples/test_classify_texts.py::test_distilbert",
    "tests/models/test_copies.py::test_mypy_passes_a_copy",
    "tests/packaging/test_install.py::test_an_installed_package_trains_and_checks[3.12]",
    "tests/packaging/test_install.py::test_an_installed_package_trains_and_checks[3.13]",
    "tests/plugin/test_chains.py::test_mypy_and_the_run_time_agree[many]",
    "tests/plugin/test_corpus.py",
    "tests/plugin/test_following.py::test_a_plugin_that_claims_every_call",
    "tests/plugin/test_mutants.py::test_mypy_reports_nine_in_ten_of_the_slips_that_raise",
    "tests/plugin/test_robustness.py::test_garbled_programs_get_errors_and_no_crash[many]",
    "tests/plugin/test_same_results.py",
)
_WHOLE = (
    "tests/docs/",
    *[f"tests/ops/test_derivatives.py::test_{name}" for name in ("second_and_third_order", "jvp", "vmap", "compiled")],
    "tests/ops/test_table.py::test_values_and_gradients_on_every_device[opencl",
    "tests/parity/test_nn.py",
    "tests/parity/test_ops.py",
)


def is_drawn(name):
    return not IS_SAMPLED or zlib.crc32(name.encode()) % 6 == 0


def left_out(items):
    """Five sixths of each table of over 12 variants, and of the runs on an emulated GPU outside the GPU's own tests."""
    slow = [item for item in items if item.get_closest_marker("slow")]
    variants = Counter(item.nodeid.partition("[")[0] for item in slow)

    def is_sampled(name):
        test, _, variant = name.partition("[")
        is_emulated = ("opencl" in variant or "cuda-shim" in variant) and not name.startswith("tests/backends/gpu/")
        return (variants[test] > 12 or is_emulated) and not name.startswith(_WHOLE)

    return {x for x in slow if x.nodeid.startswith(_LEFT_OUT) or (is_sampled(x.nodeid) and not is_drawn(x.nodeid))}
