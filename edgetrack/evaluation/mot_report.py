"""Formats multi-object results as a text table, CSV and JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from edgetrack.evaluation.mot_dataset import MotSequence
from edgetrack.evaluation.mot_metrics import IdentityMetrics, compute_combined_idf1
from edgetrack.evaluation.report import Report, format_csv, format_json

_METRIC_NAMES = ("idf1", "idp", "idr", "mean_ms")
_CSV_COLUMNS = ("scope", "group", "sequence", *_METRIC_NAMES, "detector", "combined_idf1")


def create_mot_report(results: Mapping[MotSequence, IdentityMetrics], detector: str) -> Report:
    """`detector` is the key of DETECTORS that `results` were measured with."""
    sequence_rows = [
        {"group": sequence.video.group, "sequence": sequence.video.name}
        | _compute_means(metrics)
        | {"detector": detector}
        for sequence, metrics in results.items()
    ]
    combined_idf1 = round(compute_combined_idf1(results.values()), 4)
    overall_row = _compute_means(*results.values())
    overall_row |= {"detector": detector, "combined_idf1": combined_idf1}

    rows = {f"{row['group']}/{row['sequence']}": row for row in sequence_rows}
    rows |= {"overall": overall_row, "combined": {"idf1": combined_idf1}}
    title = f"detector: {detector}"
    width = max(map(len, [title, *rows])) + 2
    lines = [title.ljust(width) + "".join(f"{name:>11}" for name in _METRIC_NAMES)]
    for label, row in rows.items():
        cells = (f"{row[name]:11.3f}" for name in _METRIC_NAMES if name in row)
        lines.append(label.ljust(width) + "".join(cells))
    return Report(
        "\n".join(lines),
        format_csv(_CSV_COLUMNS, sequence_rows, [overall_row]),
        format_json(sequence_rows, [overall_row]),
    )


def _compute_means(*samples: IdentityMetrics) -> dict[str, Any]:
    return {
        name: round(float(np.mean([getattr(metrics, name) for metrics in samples])), 4)
        for name in _METRIC_NAMES
    }
