"""Data association: matches detections to tracks by position, motion, label and appearance.

A track has few neighbours, so pairs are scored one by one: for a single target, the overhead of
NumPy calls on whole matrices would exceed the cost of an update.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from edgetrack.tracking.assignment import solve_assignment
from edgetrack.tracking.boxes import FloatArray, compute_iou, get_centre
from edgetrack.tracking.detection_history import DetectionHistory
from edgetrack.tracking.detections import Detection
from edgetrack.tracking.result import Box

# As in ByteTrack, a detection with a lower score only matches a leftover track that it overlaps.
_HIGH_SCORE = 0.5
_STRICT_IOU = 0.5  # also required of a detection with another label

_MAX_DISTANCE = 2.0  # in box sizes, from both the tracked and the predicted box
_MAX_LOG_HEIGHT_RATIO, _ANY_HEIGHT_IOU = 0.6, 0.3
# The terms of the affinity, whose sum must be positive for a match.
_TRACKED_IOU_WEIGHT, _PREDICTED_IOU_WEIGHT = 1.0, 0.7
_APPEARANCE_WEIGHT, _DISTANCE_WEIGHT, _LABEL_MISMATCH_PENALTY = 3.0, 0.15, 0.2
_NEUTRAL_SIMILARITY = 0.72  # of colour descriptors: as likely for one object as for two
_SIMILARITY_FLOOR = 0.35  # so that a high IoU outweighs a sudden change of illumination
_MIN_TENTATIVE_SIMILARITY = 0.65
_TENTATIVE_GATE = 6.0  # squared Mahalanobis distance: 95% for two degrees of freedom
_TENTATIVE_MAX_DISTANCE = 1.5  # in box sizes
_MAX_NEIGHBOUR_COUNT = 5  # detections that are scored for a box, which bounds the cost in a crowd


class TrackPrediction(NamedTuple):
    """A track at the time of the detector's frame."""

    label: str | None
    tracked_box: Box  # from the visual tracker
    confidence: float  # in `tracked_box`, from 0 to 1
    predicted_box: Box  # from the motion model
    descriptor: FloatArray
    descriptor_weight: float  # from 0 to 1


def associate_tracks(
    tracks: Sequence[TrackPrediction], detections: Sequence[Detection]
) -> dict[int, int]:
    """Returns the matches, as a map from indices into `tracks` to indices into `detections`."""
    high_gains: dict[int, dict[int, float]] = defaultdict(dict)
    low_gains: dict[int, dict[int, float]] = defaultdict(dict)
    centres = _list_centres(detections)
    for row, track in enumerate(tracks):
        tracked, predicted = track.tracked_box, track.predicted_box
        for column in {*_list_neighbours(centres, tracked), *_list_neighbours(centres, predicted)}:
            detection = detections[column]
            if (gain := _compute_gain(track, detection)) > 0:
                gains = high_gains if detection.score >= _HIGH_SCORE else low_gains
                # Squaring keeps one clear match from being traded for two marginal ones.
                gains[row][column] = gain**2
    matches = solve_assignment(high_gains)
    return matches | solve_assignment(
        {row: low_gains[row] for row in low_gains if row not in matches}
    )


def associate_tentative_tracks(
    histories: Sequence[DetectionHistory], detections: Sequence[Detection], timestamp: float
) -> dict[int, int]:
    """Matches by motion and colour. Returns a map from indices into `histories` to `detections`."""
    gains: dict[int, dict[int, float]] = defaultdict(dict)
    centres = _list_centres(detections)
    for row, history in enumerate(histories):
        box = history.motion_model.predict_box(timestamp)
        variance = history.motion_model.predict_variance(timestamp)
        max_distance = min(math.sqrt(_TENTATIVE_GATE * variance), _TENTATIVE_MAX_DISTANCE)
        for column in _list_neighbours(centres, box):
            detection = detections[column]
            iou, distance, height_change = _compare_boxes(box, detection.box)
            similarity = float(history.descriptor.dot(detection.descriptor))
            if iou >= _STRICT_IOU or (
                distance <= max_distance
                and height_change <= _MAX_LOG_HEIGHT_RATIO
                and similarity >= _MIN_TENTATIVE_SIMILARITY
                and not _is_label_mismatch(history.label, detection.label)
            ):
                gains[row][column] = math.exp(
                    _APPEARANCE_WEIGHT * similarity - distance - height_change
                )
    return solve_assignment(gains)


def _list_centres(detections: Sequence[Detection]) -> list[tuple[complex, float]]:
    """Returns each one's centre as x + iy, and its gate's radius, in pixels."""
    return [
        (complex(x + w / 2, y + h / 2), _MAX_DISTANCE * max(math.sqrt(w * h), 1))
        for (x, y, w, h), *_ in detections
    ]


def _list_neighbours(centres: Sequence[tuple[complex, float]], box: Box) -> list[int]:
    """Returns the indices of the nearest few `centres` whose gates contain the centre of `box`."""
    point = complex(*get_centre(box))
    distances = [
        (distance / radius, index)
        for index, (centre, radius) in enumerate(centres)
        if (distance := abs(centre - point)) <= radius
    ]
    return [index for _, index in sorted(distances)[:_MAX_NEIGHBOUR_COUNT]]


def _compute_gain(track: TrackPrediction, detection: Detection) -> float:
    """Returns the affinity of the pair, which is 0 or less if it may not match."""
    tracked_iou, tracked_distance, tracked_change = _compare_boxes(track.tracked_box, detection.box)
    predicted_iou, predicted_distance, predicted_change = _compare_boxes(
        track.predicted_box, detection.box
    )
    distance = min(tracked_distance, predicted_distance)
    is_mismatch = _is_label_mismatch(track.label, detection.label)
    if max(tracked_iou, predicted_iou) < _STRICT_IOU and (
        is_mismatch
        or detection.score < _HIGH_SCORE
        or distance > _MAX_DISTANCE
        or (
            min(tracked_change, predicted_change) > _MAX_LOG_HEIGHT_RATIO
            and tracked_iou < _ANY_HEIGHT_IOU
        )
    ):
        return 0.0
    similarity = max(float(track.descriptor.dot(detection.descriptor)), _SIMILARITY_FLOOR)
    reliability = track.descriptor_weight * detection.visibility
    return (
        _TRACKED_IOU_WEIGHT * tracked_iou * (1 + track.confidence) / 2
        + _PREDICTED_IOU_WEIGHT * predicted_iou
        - _DISTANCE_WEIGHT * distance
        - _LABEL_MISMATCH_PENALTY * is_mismatch
        + _APPEARANCE_WEIGHT * reliability * (similarity - _NEUTRAL_SIMILARITY)
    )


def _compare_boxes(box: Box, detected: Box) -> tuple[float, float, float]:
    """Returns the IoU, the centre distance in sizes of `detected`, and the |log| height ratio."""
    (x, y, w, h), (other_x, other_y, other_w, other_h) = box, detected
    pixels = math.hypot(x - other_x + (w - other_w) / 2, y - other_y + (h - other_h) / 2)
    distance = pixels / max(math.sqrt(other_w * other_h), 1)
    return compute_iou(box, detected), distance, abs(math.log(h / other_h))


def _is_label_mismatch(label: str | None, other_label: str | None) -> bool:
    return label != other_label and label is not None and other_label is not None
