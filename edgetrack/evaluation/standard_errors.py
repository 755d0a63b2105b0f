"""Standard errors of mean metrics, and of paired differences between trackers.

The sampling unit is the sequence. Runs on one sequence share their frames and are correlated, so
they are averaged first.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edgetrack.evaluation.sot_metrics import METRIC_NAMES, EvaluationRun, compute_sequence_means


class Estimate(NamedTuple):
    mean: float
    standard_error: float | None  # None for a single sample


class MethodEstimates(NamedTuple):
    """Both dicts are keyed by METRIC_NAMES. The baseline's own `differences` is empty."""

    means: dict[str, Estimate]
    baseline: str | None
    differences: dict[str, Estimate]


def estimate_mean(values: ArrayLike) -> Estimate:
    """Returns the mean of `values`, one per sequence, with its standard error."""
    samples = np.asarray(values, np.float64)
    if len(samples) < 2:
        return Estimate(float(samples.mean()), None)
    return Estimate(float(samples.mean()), float(samples.std(ddof=1) / np.sqrt(len(samples))))


def estimate_paired_difference(values: ArrayLike, baseline_values: ArrayLike) -> Estimate:
    """Estimates `values` minus `baseline_values`; each has one value per sequence, in one order."""
    return estimate_mean(np.subtract(values, baseline_values))


def compute_method_estimates(runs: Iterable[EvaluationRun]) -> dict[str, MethodEstimates]:
    """Every method must have runs on the same sequences. The first method is the baseline."""
    sequence_means = compute_sequence_means(runs, lambda run: run.method)
    baseline = next(iter(sequence_means))

    def get_values(method: str, metric_name: str) -> list[float]:
        return [sequence_means[method][key].values[metric_name] for key in sequence_means[baseline]]

    return {
        method: MethodEstimates(
            {name: estimate_mean(get_values(method, name)) for name in METRIC_NAMES},
            None if method == baseline else baseline,
            {
                name: estimate_paired_difference(
                    get_values(method, name), get_values(baseline, name)
                )
                for name in METRIC_NAMES
                if method != baseline
            },
        )
        for method in sequence_means
    }
