"""Measure the tables and the plot in docs/fusion.md again, and the scores that CI holds it to."""

import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import numpy as np
from matplotlib.figure import Figure

from edgetrack import Tracker
from edgetrack.evaluation.datasets import find_sequences
from edgetrack.evaluation.runner import create_batches, run_batches
from edgetrack.evaluation.sequence import Sequence
from edgetrack.evaluation.sot_metrics import Floats, compute_grouped_means
from edgetrack.evaluation.standard_errors import Estimate, compute_method_estimates
from edgetrack.evaluation.tracker_specs import create_tracker_specs
from tools.ablation import perturbations, robustness
from tools.ablation.robustness import ON_TARGET_IOU
from tools.benchmark_report.publish import fill_tables, format_table
from tools.paths import CHECKOUT, get_data_directory
from tools.pretraining.splits import split_sequences

SCORES_PATH = CHECKOUT / "tests" / "accuracy" / "scores.json"
METRIC_NAMES = ("auc", "f", "false_lock", "held")
START_COUNT = 3
_SWITCHES = ("search", "look_alikes", "keyframes")
_JOB_COUNT = 2


class SequenceResults(NamedTuple):
    confidences: Floats  # for each frame
    ious: Floats
    perturbations: dict[str, bool]  # whether the target is tracked to the end
    point_prompts: list[tuple[float, bool]]


def evaluate_sequence(sequence: Sequence) -> SequenceResults:
    cv2.setNumThreads(1)
    tracker, frames = Tracker(), sequence.read_frames()
    results = [tracker.init(next(frames), sequence.ground_truth[0]), *map(tracker.update, frames)]
    clip = perturbations.load_clip(sequence, robustness.CLIP_LENGTH)
    is_complete = np.isfinite(clip.ground_truth[:, 0]).sum() == robustness.CLIP_LENGTH
    return SequenceResults(
        np.array([result.confidence for result in results]),
        robustness.compute_result_ious(results, sequence.ground_truth),
        {
            name: robustness.is_tracked_to_end(perturb(clip))
            for name, perturb in robustness.PERTURBATIONS.items()
            if is_complete
        },
        list(robustness.evaluate_point_prompts(sequence)),
    )


def draw_reliability(results: list[SequenceResults], path: Path) -> None:
    confidences = np.concatenate([result.confidences for result in results])
    is_on_target = np.concatenate([result.ious for result in results]) > ON_TARGET_IOU
    weights = np.concatenate([np.full(len(r.ious), 1 / len(r.ious)) for r in results])
    bins = np.minimum(confidences * 10, 9).astype(int)
    totals = np.bincount(bins, weights)
    predicted, observed = (
        np.bincount(bins, weights * v) / totals for v in (confidences, is_on_target)
    )
    error = np.average(abs(predicted - observed), weights=totals)
    print(
        f"Off the target at a confidence over 0.9: {1 - is_on_target[confidences > 0.9].mean():.2%}"
    )
    figure = Figure(figsize=(4.6, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.75")
    axes.plot(predicted, observed, marker="o")
    axes.set(
        title=f"Expected calibration error {error:.3f}",
        xlabel="confidence",
        ylabel=f"fraction of frames with IoU above {ON_TARGET_IOU}",
    )
    figure.savefig(path, dpi=100)


def _format_difference(estimate: Estimate) -> str:
    return f"{estimate.mean:+.3f} ± {estimate.standard_error:.3f}"


def measure_switches(sequences: list[Sequence]) -> str:
    """Returns the table of each switch's effect, and writes the default's scores."""
    specs = create_tracker_specs(["fusion"], 1)
    for switch in _SWITCHES:
        [spec] = create_tracker_specs(["fusion"], 1, [f"{switch}=false"])
        specs.append(spec._replace(method=f"`{switch}=False`"))
    runs, _ = run_batches(create_batches(sequences, specs, _JOB_COUNT, START_COUNT), _JOB_COUNT)
    default_runs = [run for run in runs if run.method == "fusion"]
    lines = [
        f'"{name}": {json.dumps({key: round(metrics.values[key], 3) for key in METRIC_NAMES})}'
        for name, metrics in compute_grouped_means(default_runs, lambda run: run.sequence).items()
    ]
    SCORES_PATH.write_text("{\n " + ",\n ".join(lines) + "\n}\n")
    (_, default), *variants = compute_method_estimates(runs).items()
    rows = [["default", *(f"{default.means[name].mean:.3f}" for name in METRIC_NAMES)]]
    for method, estimates in variants:
        rows.append([method, *(_format_difference(estimates.differences[n]) for n in METRIC_NAMES)])
    return format_table(["settings", *METRIC_NAMES], rows)


@click.command(help=__doc__)
def main() -> None:
    data_directory = get_data_directory()
    sequences = split_sequences(data_directory)["test"] + find_sequences(data_directory / "hard")
    with ProcessPoolExecutor(_JOB_COUNT) as pool:
        results = list(pool.map(evaluate_sequence, sequences))
    outcomes = [result.perturbations for result in results if result.perturbations]
    perturbation_rows = [
        [name, f"{sum(outcome[name] for outcome in outcomes)} of {len(outcomes)}"]
        for name in robustness.PERTURBATIONS
    ]
    prompts = np.array([prompt for result in results for prompt in result.point_prompts])
    subsets = {
        "all": prompts,
        f"under {robustness.SMALL_TARGET_SIZE} pixels": prompts[prompts[:, 1] == 1],
    }
    prompt_rows = [
        [name, str(len(rows)), f"{rows[:, 0].mean():.3f}"] for name, rows in subsets.items()
    ]
    tables = {
        "ablation": measure_switches(sequences),
        "perturbations": format_table(
            ["perturbation", "on the target at the end"], perturbation_rows
        ),
        "prompts": format_table(["targets", "points", "mean IoU"], prompt_rows),
    }
    fill_tables(tables, CHECKOUT / "docs" / "fusion.md")
    draw_reliability(results, CHECKOUT / "docs" / "images" / "reliability.png")


if __name__ == "__main__":
    main()
