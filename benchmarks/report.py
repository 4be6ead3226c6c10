"""Turns the results into Markdown tables and a chart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.contenders import CONTENDERS
from benchmarks.footprint import LONG_RUN
from benchmarks.harness import Timing
from benchmarks.workloads import WORKLOADS

OURS = ("eager", "compiled")
COLOURS = dict(zip(CONTENDERS, ["#6aaed6", "#0b559f", "#fdae6b", "#d95f02", "#8c8c8c"], strict=True))

Races = dict[str, dict[str, Timing]]  # by workload, then by contender


@dataclass
class Results:
    machine: str
    races: dict[int, Races] = field(default_factory=dict)  # by threads
    import_seconds: dict[str, float] = field(default_factory=dict)
    long_run_megabytes: dict[str, tuple[float, float]] = field(default_factory=dict)
    growth: dict[str, dict[str, float]] = field(default_factory=dict)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _contenders(races: Races) -> list[str]:
    return list(next(iter(races.values())))


def _rows(races: Races, attribute: str, unit: float = 1) -> list[list[str]]:
    return [
        [CONTENDERS[name].title, *(_figure(getattr(race[name], attribute) * unit) for race in races.values())]
        for name in _contenders(races)
    ]


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _to_fastest_peer(name: str, race: dict[str, Timing]) -> str:
    return f"{race[name].seconds / min(race[peer].seconds for peer in race if peer not in OURS):.2f}"


def _times(races: Races) -> str:
    rows, present = _rows(races, "seconds", 1000), _contenders(races)
    if {"eager", "torch"} <= set(present):
        ratios = [race["eager"].seconds / race["torch"].seconds for race in races.values()]
        rows.append(["eager / PyTorch eager", *(f"{ratio:.2f}" for ratio in ratios)])
    for name in OURS:
        if name in present and set(present) - set(OURS):
            rows.append([f"{name} / fastest peer", *(_to_fastest_peer(name, race) for race in races.values())])
    return _table(["", *(f"{name} {WORKLOADS[name].title}" for name in races)], rows)


def markdown(results: Results) -> str:
    parts = [results.machine]
    for threads, races in results.races.items():
        parts += [f"Milliseconds per step on {threads} thread{'s' * (threads > 1)}:", _times(races)]
    if races := results.races.get(1, {}):
        parts += ["Peak memory of the process, in MiB:", _table(["", *races], _rows(races, "megabytes"))]
        parts += [
            "Seconds to build the model and take the first step, from empty caches:",
            _table(["", *races], _rows(races, "first_seconds")),
        ]
    if results.growth:
        names = list(next(iter(results.growth.values())))
        rows = [[CONTENDERS[name].title, *(f"{by[name]:.1f}" for by in results.growth.values())] for name in names]
        parts += ["Times as long for ten times the work:", _table(["", *results.growth], rows)]
    if results.long_run_megabytes:
        runs = results.long_run_megabytes.items()
        rows = [[CONTENDERS[name].title, *(f"{peak:.1f}" for peak in peaks)] for name, peaks in runs]
        parts += ["Peak memory on W2, in MiB:", _table(["", "after 100 steps", f"after {LONG_RUN:,} more"], rows)]
    if results.import_seconds:
        seconds = [f"{value:.2f}" for value in results.import_seconds.values()]
        parts += ["Seconds to import:", _table(list(results.import_seconds), [seconds])]
    return "\n\n".join(parts) + "\n"


def draw_chart(results: Results, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 0.6 + 2.4 * len(results.races)), layout="constrained")
    for place, (threads, races) in enumerate(results.races.items(), 1):
        axes = figure.add_subplot(len(results.races), 1, place)
        names = _contenders(races)
        base = "torch" if "torch" in names else names[0]
        width = 0.85 / len(names)
        for slot, name in enumerate(names):
            centres = [column + (slot - (len(names) - 1) / 2) * width for column in range(len(races))]
            ratios = [race[name].seconds / race[base].seconds for race in races.values()]
            bars = axes.bar(centres, ratios, width, color=COLOURS[name], label=CONTENDERS[name].title)
            axes.bar_label(bars, fmt="%.2f", fontsize=7)
        axes.set_xticks(range(len(races)), [f"{name} {WORKLOADS[name].title}" for name in races], fontsize=9)
        axes.set_title(
            f"{threads} thread{'s' * (threads > 1)}: time per step, {CONTENDERS[base].title} = 1", fontsize=10
        )
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(names), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Date": None})
