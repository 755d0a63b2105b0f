"""`edgetrack train`."""

import shutil
from pathlib import Path

import click

from edgetrack.evaluation.command import DIRECTORY_TYPE, evaluate_with_progress
from edgetrack.evaluation.datasets import find_sequences
from edgetrack.evaluation.groundtruth import DatasetError
from edgetrack.evaluation.report import create_report
from edgetrack.evaluation.tracker_specs import create_tracker_specs
from edgetrack.tracking.weights import TRACKING, WEIGHTS_DIRECTORY, pack_model, read_model

_HELD_OUT_INTERVAL = 5  # every fifth sequence
_START_COUNT = 3


@click.command("train")
@click.argument("dataset_directory", type=DIRECTORY_TYPE)
@click.option(
    "--output",
    "output_path",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The weights file to create.",
)
@click.option(
    "--steps",
    "step_count",
    default=1000,
    show_default=True,
    type=click.IntRange(1, 10_000_000),
    help="Optimiser steps for each network.",
)
def command(dataset_directory: Path, output_path: Path, step_count: int) -> None:
    """Fine-tune the default method on annotated video.

    DATASET_DIRECTORY has any layout that eval reads, and at least two sequences. Every fifth is
    held out of training, and the shipped and the new weights are compared on those. A run that is
    stopped resumes from OUTPUT.checkpoints.
    """
    if output_path.exists():
        raise click.UsageError(f"{output_path} exists: name another file, or delete it")
    try:
        from edgetrack.training import fine_tuning
    except ModuleNotFoundError as error:
        raise click.ClickException(
            f"{error.name} is missing: install the extra, as in pip install '.[train]'"
        ) from None
    checkpoint_directory = output_path.with_name(f"{output_path.name}.checkpoints")
    try:
        sequences = find_sequences(dataset_directory)
        if len(sequences) < 2:
            raise DatasetError(f"{dataset_directory} has one sequence, and one more is held out")
        held_out = sequences[1::_HELD_OUT_INTERVAL]
        checkpoint_directory.mkdir(parents=True, exist_ok=True)
        model = fine_tuning.fine_tune_model(
            read_model(WEIGHTS_DIRECTORY / f"{TRACKING}.weights", TRACKING),
            fine_tuning.load_dataset(s for s in sequences if s not in held_out),
            fine_tuning.load_dataset(held_out),
            step_count,
            checkpoint_directory,
        )
    except DatasetError as error:
        raise click.ClickException(str(error)) from None
    output_path.write_bytes(pack_model(model))
    shutil.rmtree(checkpoint_directory)
    click.echo(f"Wrote {output_path}. On the held-out sequences:")
    specs = create_tracker_specs(["fusion"], 1, ["weights=", f"weights={output_path}"])
    runs, _ = evaluate_with_progress(held_out, specs, None, _START_COUNT)
    click.echo(create_report(runs).tables)
