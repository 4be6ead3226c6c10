"""A large run: python -m tests.plugin.chains --count 3000"""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.plugin.chains.judge import FAULTS, judge

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare mypy with the run time on random chains of ops.")
    parser.add_argument("--first", type=int, default=0, help="the first chain's seed")
    parser.add_argument("--count", type=int, default=1000, help="the number of chains")
    parser.add_argument("--show", nargs="*", default=FAULTS, help="the verdicts whose steps are listed")
    parser.add_argument("--cache", default=".mypy_cache")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        counts, described = judge(range(options.first, options.first + options.count), Path(folder), options.cache)
    for verdict in options.show:
        for description in described[verdict]:
            print(f"{verdict}: {description}")
    for verdict, count in counts.most_common():
        print(f"{count:6} {verdict}")
    sys.exit(any(counts[fault] for fault in FAULTS))
