"""Runs a multi-object tracker on a sequence, with detections from det.txt or the ground truth."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from edgetrack import State
from edgetrack.evaluation.groundtruth import Boxes
from edgetrack.evaluation.mot_annotations import Detections
from edgetrack.evaluation.mot_dataset import MotSequence
from edgetrack.tracking.pixel_formats import Pixels

ORACLE_MIN_VISIBILITY = 0.25
_ORACLE_SCORE = 0.9


class Detector(NamedTuple):
    """The source and the schedule of the detections that a tracker receives."""

    is_oracle: bool  # the ground truth's boxes, and not those of det.txt
    period_seconds: float  # 0 is every frame
    delay_seconds: float


DETECTORS = {
    "real_every": Detector(is_oracle=False, period_seconds=0, delay_seconds=0),
    "real_2hz": Detector(is_oracle=False, period_seconds=0.5, delay_seconds=0.2),
    "oracle": Detector(is_oracle=True, period_seconds=0.5, delay_seconds=0.2),
}


class MultiObjectTracker(Protocol):
    """The part of MultiTracker's interface that is evaluated. Results have `box` and `state`."""

    @property
    def results(self) -> Mapping[int, Any]: ...

    def update(self, frame: Pixels) -> Mapping[int, Any]: ...

    def observe(self, frame: Pixels, detections: list[Any], *, age: int) -> object: ...


class Tracks(NamedTuple):
    """A tracker's output: one row per track per frame in which it is not `lost`."""

    frame_indices: NDArray[np.int64]  # from 0
    track_ids: NDArray[np.int64]
    boxes: Boxes
    mean_ms: float  # per frame, including `observe`


def run_mot_tracker(
    tracker: MultiObjectTracker, sequence: MotSequence, detector_name: str
) -> Tracks:
    """Tracks every frame of `sequence`. `detector_name` is a key of DETECTORS."""
    detector = DETECTORS[detector_name]
    detections = _create_oracle_detections(sequence) if detector.is_oracle else sequence.detections
    period = max(1, round(sequence.frame_rate * detector.period_seconds))
    delay = max(
        int(detector.delay_seconds > 0), round(sequence.frame_rate * detector.delay_seconds)
    )
    pending: dict[int, tuple[Pixels, list[Any]]] = {}  # keyed by the frame index of delivery
    rows: list[tuple[float, ...]] = []
    total_seconds = 0.0
    for index, frame in enumerate(sequence.video.read_frames()):
        if index % period == 0:
            pending[index + delay] = frame, _get_frame_detections(detections, index, frame)
        start_time = time.perf_counter()
        results = dict(tracker.update(frame))
        if index in pending:
            tracker.observe(*pending.pop(index), age=delay)
            if not delay:
                results = dict(tracker.results)
        total_seconds += time.perf_counter() - start_time
        rows += [
            (index, track_id, *result.box)
            for track_id, result in results.items()
            if result.state is not State.LOST
        ]
    table = np.array(rows, np.float64).reshape(-1, 6)
    frame_indices, track_ids = table[:, :2].astype(np.int64).T
    mean_ms = 1e3 * total_seconds / len(sequence.video.ground_truth)
    return Tracks(frame_indices, track_ids, table[:, 2:], mean_ms)


def format_tracks(tracks: Tracks) -> str:
    """Returns the text of a MOTChallenge results file."""
    rows = zip(tracks.frame_indices, tracks.track_ids, tracks.boxes.tolist(), strict=True)
    return "".join(
        f"{index + 1},{track_id},{x:.4f},{y:.4f},{w:.4f},{h:.4f},1,-1,-1,-1\n"
        for index, track_id, (x, y, w, h) in rows
    )


def _create_oracle_detections(sequence: MotSequence) -> Detections:
    annotations = sequence.annotations
    mask = annotations.is_target & (annotations.visibilities >= ORACLE_MIN_VISIBILITY)
    scores = np.full(mask.sum(), _ORACLE_SCORE)
    return Detections(annotations.frame_indices[mask], annotations.boxes[mask], scores)


def _get_frame_detections(detections: Detections, index: int, frame: Pixels) -> list[Any]:
    """Returns (box, score, label) for each detection of frame `index` that intersects `frame`."""
    in_frame = detections.frame_indices == index
    boxes, scores = detections.boxes[in_frame], detections.scores[in_frame]
    intersects = (boxes[:, :2] < frame.shape[1::-1]) & (boxes[:, :2] + boxes[:, 2:] > 0)
    mask = intersects.all(axis=1)
    pairs = zip(boxes[mask].tolist(), scores[mask].tolist(), strict=True)
    return [(box, score, "person") for box, score in pairs]
