"""Scores MultiTracker and a tuned ByteTrack on the same detections, into docs/headless.md.

pip install --target BASELINES trackers==2.6.1
python -m tools.mot_benchmark DATASET_DIRECTORY BASELINES
"""

import importlib
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from edgetrack import Box, MultiTracker, State
from edgetrack.evaluation.datasets import find_mot_sequences
from edgetrack.evaluation.mot_dataset import MotSequence
from edgetrack.evaluation.mot_metrics import MAX_TARGETS, compute_identity_metrics
from edgetrack.evaluation.mot_runner import DETECTORS, MultiObjectTracker
from edgetrack.evaluation.sequence import Sequence
from edgetrack.tracking.multi import TargetResult
from edgetrack.tracking.pixel_formats import Pixels
from tools.benchmark_report.publish import fill_tables, format_table
from tools.paths import CHECKOUT

_DETECTOR_TITLES = {
    "real_every": "FastestDet, every frame",
    "real_2hz": "FastestDet, 2 Hz",
    "oracle": "Ground truth, 2 Hz",
}
# The search grid, in the order of ByteTrackBaseline's arguments.
_EVERY_FRAME_GRID = (0.1, 0.3), (10, 30), (0.0, 0.3), (0.7, 0.8), (0.0,)
_DELAYED_GRID = (0.01, 0.1), (2, 6), (0.0, 0.5), (0.6, 0.75), (0.5, 1.0)
_VELOCITY_RATE = 0.6


class ByteTrackBaseline:
    """ByteTrack assigns the ids. Between detections each box moves at constant velocity.

    That also compensates for the detector's delay, which ByteTrack itself does not.

    Args:
        min_iou: for a match.
        max_miss_count: detector outputs for which an unmatched track is retained.
        iou_buffer: the fraction by which boxes are enlarged for matching.
        activation_score: for a new track.
        velocity_gain: the fraction of the velocity that moves the box.
    """

    def __init__(
        self,
        min_iou: float,
        max_miss_count: int,
        iou_buffer: float,
        activation_score: float,
        velocity_gain: float,
    ) -> None:
        buffered_iou = importlib.import_module("trackers.utils.iou").BIoU
        self._tracker = importlib.import_module("trackers").ByteTrackTracker(
            lost_track_buffer=max_miss_count,
            track_activation_threshold=activation_score,
            minimum_consecutive_frames=1,
            minimum_iou_threshold=min_iou,
            iou=buffered_iou(iou_buffer) if iou_buffer else None,
        )
        self._velocity_gain, self._frame_index = velocity_gain, 0
        self._ids: dict[Any, int] = {}
        self._states: dict[int, tuple[Any, Any, int]] = {}  # box, velocity, frame index
        self._matched_ids: list[int] = []

    @property
    def results(self) -> dict[int, TargetResult]:
        """The tracks that the latest detections matched, extrapolated to the latest frame."""
        results = {}
        for track_id in self._matched_ids:
            box, velocity, frame_index = self._states[track_id]
            shift = 0 if velocity is None else velocity * (self._frame_index - frame_index)
            x, y = box[:2] + self._velocity_gain * shift
            results[track_id] = TargetResult(Box(x, y, *box[2:]), 1, State.TRACKING, None)
        return results

    def update(self, frame: Pixels) -> dict[int, TargetResult]:
        """Advances one frame, without reading it."""
        self._frame_index += 1
        return self.results

    def observe(self, frame: Pixels, detections: list[Any], *, age: int) -> None:
        """Applies the (box, score, label) `detections` of `age` frames ago."""
        boxes = np.array([box for box, _, _ in detections], float).reshape(-1, 4)
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        scores = np.array([score for _, score, _ in detections])
        supervision = importlib.import_module("supervision")
        self._tracker.update(supervision.Detections(corners, confidence=scores))
        # Its own ids are assigned only at the second detection. These are assigned at the first.
        self._matched_ids = []
        for track in self._tracker.tracks:
            if track.time_since_update == 0:
                filtered = track.get_state_bbox()
                box = boxes[np.abs(corners - filtered).sum(axis=1).argmin()]
                if not age:  # In every frame, its Kalman filter's box is the better one.
                    box = np.hstack([filtered[:2], filtered[2:] - filtered[:2]])
                self._matched_ids.append(self._ids.setdefault(track, len(self._ids)))
                self._update_state(self._matched_ids[-1], box, self._frame_index - age)

    def _update_state(self, track_id: int, box: Any, frame_index: int) -> None:
        velocity = None
        if track_id in self._states:
            previous_box, previous_velocity, previous_index = self._states[track_id]
            change = box - previous_box
            velocity = (change[:2] + change[2:] / 2) / (frame_index - previous_index)
            if previous_velocity is not None:
                velocity = previous_velocity + _VELOCITY_RATE * (velocity - previous_velocity)
        self._states[track_id] = box, velocity, frame_index


class _DummySequence(Sequence):
    """Repeats the first frame, since the baseline reads no pixels."""

    def read_frames(self) -> Iterator[Pixels]:
        return itertools.repeat(next(super().read_frames()), len(self.ground_truth))


def _compute_scores(
    create_tracker: Callable[[], MultiObjectTracker], sequences: list[MotSequence], detector: str
) -> list[float]:
    """Returns the IDF1 of each sequence, followed by their mean."""
    scores = [
        compute_identity_metrics(create_tracker(), sequence, detector).idf1
        for sequence in sequences
    ]
    return [*scores, float(np.mean(scores))]


def tune_baseline(sequences: list[MotSequence], detector: str) -> list[float]:
    """Returns ByteTrack's scores with the settings that have the best mean on `sequences`."""
    dummies = [replace(s, video=_DummySequence(**vars(s.video))) for s in sequences]
    grid: Any = _DELAYED_GRID if DETECTORS[detector].delay_seconds else _EVERY_FRAME_GRID
    factories = (partial(ByteTrackBaseline, *values) for values in itertools.product(*grid))
    all_scores = (_compute_scores(factory, dummies, detector) for factory in factories)
    return max(all_scores, key=lambda scores: scores[-1])


@click.command(help=__doc__)
@click.argument("dataset_directory", type=Path)
@click.argument("baselines", type=Path)
def main(dataset_directory: Path, baselines: Path) -> None:
    sys.path.append(str(baselines))
    sequences, rows = find_mot_sequences(dataset_directory), []
    for detector, title in _DETECTOR_TITLES.items():
        for name, scores in (
            (
                "`MultiTracker`",
                _compute_scores(partial(MultiTracker, MAX_TARGETS), sequences, detector),
            ),
            ("ByteTrack", tune_baseline(sequences, detector)),
        ):
            rows.append([f"{title}: {name}", *(f"{score:.3f}" for score in scores)])
    table = format_table(["IDF1", *(sequence.video.name for sequence in sequences), "Mean"], rows)
    click.echo(table)
    fill_tables({"crowds": table}, CHECKOUT / "docs/headless.md")


if __name__ == "__main__":
    main()
