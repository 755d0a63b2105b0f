"""Formats single-object results as text tables, CSV and JSON."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from edgetrack.evaluation.sot_metrics import (
    METRIC_NAMES,
    EvaluationRun,
    Floats,
    Metrics,
    compute_grouped_means,
    compute_overall_metrics,
)
from edgetrack.evaluation.standard_errors import MethodEstimates, compute_method_estimates

FORMAT_VERSION = 1
METRIC_COLUMNS = (*METRIC_NAMES[:-1], "mean_ms", "p99_ms", METRIC_NAMES[-1])
_ESTIMATE_SUFFIXES = ("_se", "_difference", "_difference_se")
# New columns are appended, so that existing columns keep their indices.
_CSV_COLUMNS = (
    *("scope", "method", "seed", "group", "sequence", *METRIC_COLUMNS, "start_frame", "baseline"),
    *(name + suffix for suffix in _ESTIMATE_SUFFIXES for name in METRIC_NAMES),
)
_COLUMN_WIDTH = 11

# Maps a row's two labels to its values.
_Table = Mapping[tuple[str, str], Mapping[str, float | None]]


class Report(NamedTuple):
    tables: str
    csv: str
    json: str


def create_report(runs: list[EvaluationRun]) -> Report:
    """`runs` must not be empty. Its first method is the baseline of the paired differences."""
    overall, estimates = compute_overall_metrics(runs), compute_method_estimates(runs)
    run_rows = [
        {"method": run.method, "seed": run.seed, "group": run.group, "sequence": run.sequence}
        | get_metric_values(run.metrics)
        | {"start_frame": run.start_frame}
        for run in runs
    ]
    overall_rows = [
        {
            "method": method,
            **get_metric_values(metrics),
            "success": _round_curve(metrics.success),
            "precision": _round_curve(metrics.precision),
            **_get_estimate_values(estimates[method]),
        }
        for method, metrics in overall.items()
    ]
    return Report(
        _format_tables([*_create_mean_tables(runs), *_create_estimate_tables(estimates)]),
        format_csv(_CSV_COLUMNS, run_rows, overall_rows),
        format_json(run_rows, overall_rows),
    )


def get_metric_values(metrics: Metrics) -> dict[str, float | None]:
    """Returns METRIC_COLUMNS, rounded. The times are None if no update was timed."""
    values: dict[str, float | None] = {**metrics.values}
    if len(metrics.update_seconds):
        values["mean_ms"] = 1e3 * float(metrics.update_seconds.mean())
        values["p99_ms"] = 1e3 * float(np.percentile(metrics.update_seconds, 99))
    return {name: _round_value(values.get(name)) for name in METRIC_COLUMNS}


def format_csv(
    columns: Iterable[str], sequence_rows: list[dict[str, Any]], overall_rows: list[dict[str, Any]]
) -> str:
    """Writes the rows' `columns`, of which `scope` is filled in here."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for scope, rows in (("sequence", sequence_rows), ("overall", overall_rows)):
        for row in rows:
            writer.writerow({"scope": scope} | {key: _escape_formula(row[key]) for key in row})
    return text.getvalue()


def format_json(sequence_rows: list[dict[str, Any]], overall_rows: list[dict[str, Any]]) -> str:
    document = {"v": FORMAT_VERSION, "overall": overall_rows, "sequences": sequence_rows}
    return json.dumps(document) + "\n"


def _get_estimate_values(estimates: MethodEstimates) -> dict[str, Any]:
    values: dict[str, Any] = {"baseline": estimates.baseline}
    for name in METRIC_NAMES:
        difference = estimates.differences.get(name, (None, None))
        numbers = estimates.means[name].standard_error, *difference
        for suffix, number in zip(_ESTIMATE_SUFFIXES, numbers, strict=True):
            values[name + suffix] = _round_value(number)
    return values


def _create_mean_tables(runs: list[EvaluationRun]) -> list[_Table]:
    """Means by sequence, by group if there are several, and overall."""
    by_sequence = compute_grouped_means(
        runs, lambda run: (f"{run.group}/{run.sequence}", run.method)
    )
    by_group = compute_grouped_means(runs, lambda run: (run.group, run.method))
    overall = compute_grouped_means(runs, lambda run: ("overall", run.method))
    tables = [by_sequence, *[by_group] * (len(by_group) > len(overall)), overall]
    return [{key: get_metric_values(metrics) for key, metrics in t.items()} for t in tables]


def _create_estimate_tables(estimates: Mapping[str, MethodEstimates]) -> list[_Table]:
    """Standard errors, and differences from the baseline. One sequence has no standard error."""
    standard_errors: dict[tuple[str, str], Mapping[str, float | None]] = {}
    differences: dict[tuple[str, str], Mapping[str, float | None]] = {}
    for method, (means, baseline, paired) in estimates.items():
        if means["auc"].standard_error is not None:
            standard_errors["standard error", method] = {
                name: estimate.standard_error for name, estimate in means.items()
            }
        if baseline:
            label = f"{method} - {baseline}"
            differences["difference", label] = {name: paired[name].mean for name in paired}
            differences["paired standard error", label] = {
                name: estimate.standard_error for name, estimate in paired.items()
            }
    return [table for table in (standard_errors, differences) if table]


def _format_tables(tables: list[_Table]) -> str:
    widths = [max(len(key[index]) for table in tables for key in table) + 2 for index in (0, 1)]
    header = " " * sum(widths) + "".join(f"{name:>{_COLUMN_WIDTH}}" for name in METRIC_COLUMNS)
    lines = []
    for table in tables:
        lines += ["", header]
        for (scope, method), values in table.items():
            cells = "".join(_format_cell(name, values.get(name)) for name in METRIC_COLUMNS)
            lines.append(f"{scope:{widths[0]}}{method:{widths[1]}}{cells}")
    return "\n".join(lines[1:])


def _format_cell(name: str, value: float | None) -> str:
    text = "-" if value is None else f"{value:.{1 if name == 'cle' else 3}f}"
    return text.rjust(_COLUMN_WIDTH)


def _round_value(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else round(value, 4)


def _round_curve(fractions: Floats) -> list[float | None]:
    return [_round_value(fraction) for fraction in fractions.tolist()]


def _escape_formula(value: object) -> object:
    """A spreadsheet would evaluate a directory name that starts like a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
