"""The multi-object part of `edgetrack eval`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from edgetrack import MultiTracker
from edgetrack.evaluation.mot_dataset import MotSequence
from edgetrack.evaluation.mot_metrics import MAX_TARGETS, score_tracks
from edgetrack.evaluation.mot_report import create_mot_report
from edgetrack.evaluation.mot_runner import (
    DETECTORS,
    ORACLE_MIN_VISIBILITY,
    format_tracks,
    run_mot_tracker,
)
from edgetrack.evaluation.outputs import Command, Outputs
from edgetrack.settings import FusionSettings

_MAX_CAPACITY = 256


def add_mot_options(command: Command) -> Command:
    """Adds the click options that `MotOptions` takes."""
    options: tuple[Callable[[Command], Command], ...] = (
        click.option(
            "--tracks",
            "tracks_directory",
            type=click.Path(file_okay=False, path_type=Path),
            help="MOT: write each sequence's tracks to DIRECTORY/NAME.txt, for TrackEval.",
        ),
        click.option(
            "--min-visibility",
            type=click.FloatRange(0, 1),
            help="MOT: do not score objects that are less visible.  "
            f"[default: 0, or {ORACLE_MIN_VISIBILITY} with oracle]",
        ),
        click.option(
            "--class",
            "class_name",
            metavar="NAME",
            help="MOT: the class to score, by name or number.  [default: person]",
        ),
        click.option(
            "--detector",
            type=click.Choice(list(DETECTORS)),
            help="MOT: det.txt in every frame, det.txt at 2 Hz and 200 ms late, or the ground "
            "truth at that rate.  [default: real_every if there is a det.txt, otherwise oracle]",
        ),
    )
    for option in options:
        command = option(command)
    return command


@dataclass(frozen=True)
class MotOptions:
    """None selects an option's default."""

    detector: str | None = None
    class_name: str | None = None
    min_visibility: float | None = None
    tracks_directory: Path | None = None


def evaluate_mot_sequences(
    sequences: list[MotSequence], settings: FusionSettings, options: MotOptions, outputs: Outputs
) -> None:
    """Scores a MultiTracker with `settings` on each sequence, and writes the report."""
    has_detections = any(sequence.detections_path for sequence in sequences)
    detector = options.detector or ("real_every" if has_detections else "oracle")
    is_oracle = DETECTORS[detector].is_oracle
    min_visibility = options.min_visibility
    if min_visibility is None:
        min_visibility = ORACLE_MIN_VISIBILITY if is_oracle else 0
    if not is_oracle:
        for sequence in sequences:
            _ = sequence.detections  # reports an invalid det.txt before any tracking
    track_paths = _prepare_track_paths(sequences, options.tracks_directory, outputs.overwrite)
    results = {}
    with click.progressbar(sequences, label="Tracking", file=sys.stderr) as progress_bar:
        for sequence in progress_bar:
            tracker = MultiTracker(_compute_capacity(sequence), settings=settings)
            tracks = run_mot_tracker(tracker, sequence, detector)
            results[sequence] = score_tracks(tracks, sequence.annotations, min_visibility)
            if track_paths:
                track_paths[sequence].write_text(format_tracks(tracks))
    outputs.write_report(create_mot_report(results, detector))


def _compute_capacity(sequence: MotSequence) -> int:
    """1.5 times the largest number of objects in a frame, which leaves slots for lost tracks."""
    annotations = sequence.annotations
    peak_count = int(np.bincount(annotations.frame_indices[annotations.is_target]).max())
    return min(max(MAX_TARGETS, 3 * peak_count // 2), _MAX_CAPACITY)


def _prepare_track_paths(
    sequences: list[MotSequence], directory: Path | None, overwrite: bool
) -> dict[MotSequence, Path]:
    if directory is None:
        return {}
    paths = {sequence: directory / f"{sequence.video.name}.txt" for sequence in sequences}
    if len(set(paths.values())) < len(paths):
        raise click.UsageError("--tracks needs sequences with distinct names: select with --only")
    for path in paths.values():
        if path.exists() and not overwrite:
            raise click.UsageError(f"{path} exists: choose another directory, or add --overwrite")
    directory.mkdir(parents=True, exist_ok=True)
    return paths
