"""Generates the Markdown tables and the plot from the stored results."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from edgetrack.tracking.pixel_formats import PIXEL_FORMATS
from tools.baselines import BASELINES

Results = Mapping[str, Any]

_TABLE_METRICS = ("auc", "f", "false_lock", "held")
_SIZE_MEASUREMENT = re.compile(r"(.* px at \S+) in (\w+), over the fastest")


def format_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """Returns a Markdown table whose columns after the first are right-aligned."""
    header = list(header)
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _get_label(name: str) -> str:
    return BASELINES.get(name, f"`{name}`")


def _get_fastest_nano3(results: Results) -> str:
    """Returns the name of the faster NanoTrack v3 runtime."""
    speed: Results = results["speed"]
    return min(speed.keys() & {"nano3", "nano3-ort"}, key=lambda name: speed[name]["mean_ms"])


def _get_measured_trackers(results: Results) -> list[str]:
    return [name for name in results["accuracy"] if name in results["speed"]]


def _format_tracker_table(results: Results, names: Iterable[str] = ()) -> str:
    speed, accuracy = results["speed"], results["accuracy"]
    baseline_ms = speed[_get_fastest_nano3(results)]["mean_ms"]
    measured_names = _get_measured_trackers(results)
    rows = [
        [
            _get_label(name),
            *(f"{accuracy[name][key]:.3f}" for key in _TABLE_METRICS),
            *(f"{speed[name][key]:#.3g}" for key in ("mean_ms", "p99_ms")),
            f"{baseline_ms / speed[name]['mean_ms']:.1f}",
            f"{memory / 1024:.0f}" if (memory := speed[name]["memory_bytes"]) else "",
        ]
        for name in names or measured_names
        if name in measured_names
    ]
    header = ["", *_TABLE_METRICS, "mean ms", "p99 ms", "speed over NanoTrack v3's best", "KiB"]
    return format_table(header, rows)


def _format_difference_table(results: Results) -> str:
    """Each cell is a mean difference and its paired standard error."""
    rows = []
    for name in ("lightfc", "nano3"):
        estimates = (results["accuracy"][name]["differences"][key] for key in _TABLE_METRICS)
        cells = (f"{-mean:+.3f} ± {standard_error:.3f}" for mean, standard_error in estimates)
        rows.append([f"`fusion` minus {_get_label(name)}", *cells])
    return format_table(["", *_TABLE_METRICS], rows)


def _format_limit_table(results: Results) -> str:
    rows = [
        [name, f"{value:.2f}"]
        for name, value in results["limits"].items()
        if not _SIZE_MEASUREMENT.fullmatch(name)
    ]
    return format_table(["", "ratio"], rows)


def _format_size_table(results: Results) -> str:
    rows: dict[str, list[str]] = {}
    for name, value in results["limits"].items():
        if match := _SIZE_MEASUREMENT.fullmatch(name):
            rows.setdefault(match[1], [match[1]]).append(f"{value:.2f}")
    return format_table(["", *PIXEL_FORMATS], rows.values())


def _format_instruction_table(results: Results) -> str:
    def format_cells(count: Results | None) -> list[str]:
        if not count:
            return ["", ""]
        return [f"{count['mean'] / 1e6:.2f}", f"{count['neon']:.0%}" if count["neon"] else ""]

    aarch64, armv7 = results["instructions"]["aarch64"], results["instructions"]["armv7"]
    rows = [
        [
            _get_label(name),
            *format_cells(count),
            f"{aarch64['kcf']['mean'] / count['mean']:.1f}",
            *format_cells(armv7.get(name)),
        ]
        for name, count in aarch64.items()
    ]
    header = ["", "aarch64, millions", "NEON", "KCF's over this", "armv7, millions", "NEON"]
    return format_table(header, rows)


def write_tables(results: Results, page: Path) -> None:
    """Regenerates each table that the Markdown file `page` has a marker for."""
    formatters: dict[str, Callable[[Results], str]] = {
        "trackers": _format_tracker_table,
        "headline": partial(
            _format_tracker_table, names=("fusion", "lightfc", "nano3", "nano3-ort", "mosse")
        ),
        "differences": _format_difference_table,
        "limits": _format_limit_table,
        "sizes": _format_size_table,
        "instructions": _format_instruction_table,
    }
    names = re.findall(r"<!-- table (\w+) -->", page.read_text())
    fill_tables({name: formatters[name](results) for name in names if name in formatters}, page)


def fill_tables(tables: Mapping[str, str], page: Path) -> None:
    """Replaces the text between the HTML comments `table NAME` and `end` with `tables[NAME]`."""
    page.write_text(
        re.sub(
            r"(?s)(<!-- table (\w+) -->\n).*?(<!-- end -->)",
            lambda match: (
                f"{match[1]}{tables[match[2]]}\n{match[3]}" if match[2] in tables else match[0]
            ),
            page.read_text(),
        )
    )


def draw_accuracy_against_time(results: Results, path: Path) -> None:
    """Writes a scatter plot of each tracker's auc against its mean update time to `path`."""
    figure = Figure(figsize=(8, 4.6), dpi=120, layout="constrained")
    axes = figure.add_subplot(xscale="log")
    points = {
        name: (results["speed"][name]["mean_ms"], results["accuracy"][name]["auc"])
        for name in _get_measured_trackers(results)
        if name == _get_fastest_nano3(results) or not name.startswith("nano3")
    }
    for is_baseline, label, style in (
        (False, "edgetrack", "oC0"),
        (True, "baselines", "sC7"),
    ):
        group_points = [
            point for name, point in points.items() if (name in BASELINES) == is_baseline
        ]
        axes.plot(*zip(*group_points, strict=True), style, markersize=8, label=label)
    axes.set(
        xlabel="Mean time of an update on one x86-64 core (ms, log scale)",
        ylabel="Accuracy (area under the success plot)",
    )
    axes.margins(0.1)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")

    # Each label uses the first placement that overlaps no point and no other label.
    figure.draw_without_rendering()
    occupied_boxes = [
        Bbox([position - 7, position + 7])
        for position in axes.transData.transform(list(points.values()))
    ]
    placements = ((8, -3, "left"), (-8, -3, "right"), (0, 8, "center"), (0, -15, "center"))
    for name, point in points.items():
        text = axes.annotate(BASELINES.get(name, name), point, (0, 0), textcoords="offset points")
        text.set_fontweight("bold" if name == "fusion" else "normal")
        for x, y, alignment in placements:
            text.set(position=(x, y), horizontalalignment=alignment)
            if not text.get_window_extent().count_overlaps(occupied_boxes):
                break
        occupied_boxes.append(text.get_window_extent())
    figure.savefig(path)
