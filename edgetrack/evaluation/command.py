"""`edgetrack eval`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from edgetrack import METHODS
from edgetrack.evaluation.datasets import find_mot_sequences, find_sequences
from edgetrack.evaluation.groundtruth import DatasetError
from edgetrack.evaluation.mot_command import MotOptions, add_mot_options, evaluate_mot_sequences
from edgetrack.evaluation.outputs import Outputs, add_output_options
from edgetrack.evaluation.runner import TrackerSpec, create_batches, run_batches
from edgetrack.evaluation.sequence import Sequence
from edgetrack.evaluation.sot_metrics import EvaluationRun
from edgetrack.evaluation.tracker_specs import create_tracker_specs, parse_assignments
from edgetrack.settings import FusionSettings
from edgetrack.settings.parsing import parse_settings

DIRECTORY_TYPE = click.Path(exists=True, file_okay=False, path_type=Path)
MAX_SEEDS = MAX_STARTS = 100

seeds_option = click.option(
    "--seeds",
    "seed_count",
    default=1,
    show_default=True,
    type=click.IntRange(1, MAX_SEEDS),
    help="Runs of each method, with seeds from 0.",
)
starts_option = click.option(
    "--starts",
    "start_count",
    default=1,
    show_default=True,
    type=click.IntRange(1, MAX_STARTS),
    help="Runs on each sequence, from evenly spaced start frames to the end.",
)
only_option = click.option(
    "--only",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="Only the matching sequences, such as David or 'otb/Blur*'. May be repeated.",
)
jobs_option = click.option(
    "--jobs", "job_count", type=click.IntRange(1, 256), help="Processes.  [default: one per core]"
)


def evaluate_with_progress(
    sequences: list[Sequence],
    specs: list[TrackerSpec],
    job_count: int | None,
    start_count: int = 1,
) -> tuple[list[EvaluationRun], list[str]]:
    """`run_batches` with a progress bar on standard error. `job_count` None is one per core."""
    job_count = job_count or os.cpu_count() or 1
    batches = create_batches(sequences, specs, job_count, start_count)
    frame_count = sum(batch.frame_count for batch in batches)
    with click.progressbar(length=frame_count, label="Tracking", file=sys.stderr) as progress_bar:
        return run_batches(batches, job_count, progress_bar.update)


@click.command("eval")
@click.argument("dataset_directory", type=DIRECTORY_TYPE)
@click.option(
    "--method",
    "methods",
    multiple=True,
    default=["fusion"],
    show_default=True,
    type=click.Choice([*METHODS, "all"], case_sensitive=False),
    help="May be repeated: each is compared with the first.",
)
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="NAME=VALUE",
    help="A setting of the method, such as caution=1 or weights=mine.weights. May be repeated: "
    "several values of one NAME are compared with the first. An empty VALUE is the default.",
)
@starts_option
@seeds_option
@only_option
@jobs_option
@add_mot_options
@add_output_options
def command(
    dataset_directory: Path,
    methods: tuple[str, ...],
    assignments: tuple[str, ...],
    start_count: int,
    seed_count: int,
    patterns: tuple[str, ...],
    job_count: int | None,
    detector: str | None,
    class_name: str | None,
    min_visibility: float | None,
    tracks_directory: Path | None,
    **output_options: Any,
) -> None:
    """Score trackers on annotated video.

    DATASET_DIRECTORY is one sequence or a tree of them, laid out as OTB, VOT, GOT-10k or UAV123, or
    as videos beside their ground truth. On MOTChallenge sequences, MultiTracker is scored.
    """
    outputs = Outputs(**output_options)
    mot_options = MotOptions(detector, class_name, min_visibility, tracks_directory)
    methods = METHODS if "all" in methods else methods
    try:
        specs = create_tracker_specs(methods, seed_count, assignments)
        if mot_sequences := find_mot_sequences(dataset_directory, patterns, class_name):
            [table, *_] = parse_assignments(assignments).values()
            settings = parse_settings(methods[0], table)
            is_single_run = len(specs) == start_count == 1
            if outputs.plot or not (is_single_run and isinstance(settings, FusionSettings)):
                raise ValueError(
                    "on MOTChallenge sequences only fusion is scored, with one value of each "
                    "setting, and no --seeds, --starts or --plot"
                )
            evaluate_mot_sequences(mot_sequences, settings, mot_options, outputs)
            return
        sequences = find_sequences(dataset_directory, patterns)
        if mot_options != MotOptions():
            raise ValueError(
                "--detector, --class, --min-visibility and --tracks apply only to MOTChallenge "
                f"sequences, but {dataset_directory} has single-object ones"
            )
    except (DatasetError, ValueError, OSError) as error:
        raise click.ClickException(str(error)) from None
    runs, errors = evaluate_with_progress(sequences, specs, job_count, start_count)
    if runs:
        outputs.write_runs(runs)
    if errors:
        raise click.ClickException("\n".join(["these sequences are not in the results:", *errors]))
