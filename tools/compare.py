"""`edgetrack eval` with third-party baseline trackers in the same tables and plots."""

import csv
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from edgetrack import METHODS
from edgetrack.evaluation.command import (
    DIRECTORY_TYPE,
    evaluate_with_progress,
    jobs_option,
    only_option,
    seeds_option,
    starts_option,
)
from edgetrack.evaluation.datasets import find_sequences
from edgetrack.evaluation.groundtruth import DatasetError
from edgetrack.evaluation.outputs import Outputs, add_output_options
from edgetrack.evaluation.runner import TrackerSpec
from edgetrack.evaluation.sequence import Sequence
from edgetrack.evaluation.sot_metrics import (
    ERROR_THRESHOLDS,
    IOU_THRESHOLDS,
    METRIC_NAMES,
    EvaluationRun,
    Metrics,
)
from edgetrack.evaluation.tracker_specs import create_tracker_specs
from tools.baselines import BASELINES, SAME_WEIGHTS_AS, BaselineTracker
from tools.paths import get_data_directory

TRACKERS = (*METHODS, *BASELINES)


def create_specs(names: Iterable[str], seed_count: int = 1) -> list[TrackerSpec]:
    """Returns specs for `names`, from TRACKERS. A baseline has one, whatever `seed_count`."""
    model_directory, specs = get_data_directory() / "peer-models", []
    for name in dict.fromkeys(names):
        if name in BASELINES:
            specs.append(TrackerSpec(name, 0, partial(BaselineTracker, name, model_directory)))
        else:
            specs += create_tracker_specs([name], seed_count)
    return specs


def read_stored_runs(
    csv_path: Path, sequences: list[Sequence], names: Iterable[str]
) -> list[EvaluationRun]:
    """Reads the columns tracker, group, sequence and METRIC_NAMES. A curve gets one point."""
    rows = {
        (row["tracker"], row["group"], row["sequence"]): row
        for row in csv.DictReader(csv_path.read_text().splitlines())
    }
    runs = []
    for name in names:
        for sequence in sequences:
            key = SAME_WEIGHTS_AS.get(name, name), sequence.group, sequence.name
            if not (row := rows.get(key)):
                raise DatasetError(f"{csv_path} has no row for {name} on {sequence}")
            values = {metric_name: float(row[metric_name]) for metric_name in METRIC_NAMES}
            success = np.where(IOU_THRESHOLDS == 0.5, values["sr50"], np.nan)
            precision = np.where(ERROR_THRESHOLDS == 20, values["p20"], np.nan)
            metrics = Metrics(values, success, precision)
            runs.append(EvaluationRun(name, 0, sequence.group, sequence.name, metrics))
    return runs


def measure_runs(
    sequences: list[Sequence],
    specs: list[TrackerSpec],
    job_count: int | None = None,
    start_count: int = 1,
) -> list[EvaluationRun]:
    """`evaluate_with_progress`, but a sequence that fails raises DatasetError."""
    if not specs:
        return []
    runs, errors = evaluate_with_progress(sequences, specs, job_count, start_count)
    if errors:
        raise DatasetError("\n".join(errors))
    return runs


@click.command(help=__doc__)
@click.argument("dataset_directory", type=DIRECTORY_TYPE)
@click.argument("trackers", nargs=-1, type=click.Choice(TRACKERS))
@click.option(
    "--stored",
    "baseline_csv",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read the baselines' metrics from this CSV, and do not run them.",
)
@starts_option
@seeds_option
@only_option
@jobs_option
@add_output_options
def main(
    dataset_directory: Path,
    trackers: tuple[str, ...],
    baseline_csv: Path | None,
    start_count: int,
    seed_count: int,
    patterns: tuple[str, ...],
    job_count: int | None,
    **output_options: Any,
) -> None:
    outputs, names = Outputs(**output_options), trackers or TRACKERS
    if baseline_csv and start_count > 1:
        raise click.UsageError("--stored has one run per sequence, so it excludes --starts")
    stored_names = [name for name in names if baseline_csv and name in BASELINES]
    specs = create_specs([name for name in names if name not in stored_names], seed_count)
    try:
        sequences = find_sequences(dataset_directory, patterns)
        runs = read_stored_runs(baseline_csv, sequences, stored_names) if baseline_csv else []
        runs += measure_runs(sequences, specs, job_count, start_count)
    except DatasetError as error:
        raise click.ClickException(str(error)) from None
    indices = {(sequence.group, sequence.name): index for index, sequence in enumerate(sequences)}
    runs.sort(key=lambda run: (indices[run.group, run.sequence], names.index(run.method)))
    outputs.write_runs(runs)


if __name__ == "__main__":
    main()
