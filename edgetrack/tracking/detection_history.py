"""What a detector has reported about one object."""

import math

from edgetrack.tracking.boxes import FloatArray, compute_iou, interpolate_boxes
from edgetrack.tracking.colour_descriptor import blend_descriptors
from edgetrack.tracking.detections import Detection
from edgetrack.tracking.motion_model import MotionModel
from edgetrack.tracking.result import Box

# Confirmation: one high score, or repeated detections whose noisy-OR probability is high.
# Detections in consecutive frames are correlated, so the repeats must also span some time.
_CONFIRMATION_SCORE, _CONFIRMATION_PROBABILITY = 0.8, 0.85
_CONFIRMATION_SECONDS = 0.15
# Waiting for a slow detector's next output leaves a real object unreported for longer.
_SLOW_PERIOD_SECONDS, _SLOW_CONFIRMATION_SCORE = 0.3, 0.75
# An object that was detected this consistently is real, even if the detector then misses it.
_ESTABLISHED_SECONDS, _ESTABLISHED_HIT_COUNT = 1.25, 3
_MIN_MISSED_SECONDS = 0.05
_DESCRIPTOR_TIME_CONSTANT = 1.5  # seconds
_MAX_DESCRIPTOR_RATE = 0.5
_STATIC_IOU = 0.7  # with the box in which the object stopped
_LABEL_VOTE_DECAY = 0.95  # per detection
# The visual tracker drifts, in units where a detection's standard deviation is 1 - score.
_DRIFT_RATE = 1.1  # per second
_MIN_DETECTION_VARIANCE = 0.002
_PRECISE_VARIANCE = 0.01  # that of a score of 0.9


class DetectionHistory:
    """The evidence, label votes and filters of a tentative or a confirmed track.

    Timestamps are in seconds on the track manager's clock.
    """

    def __init__(self, detection: Detection, timestamp: float) -> None:
        self.motion_model = MotionModel(detection.box, timestamp)
        self.last_detection = detection
        self.descriptor = detection.descriptor
        self._first_hit_time = self.last_hit_time = timestamp
        self.miss_count = 0  # consecutive detector outputs without a match
        self.label: str | None = None
        self._label_votes: dict[str, float] = {}
        self.static_box, self._static_seconds = detection.box, 0.0
        self.hit_count = 1
        self._visibility_sum = detection.visibility
        self._detected_seconds = 0.0
        self._false_probability = 1 - detection.score
        self._box_variance = _get_variance(detection)
        self._add_label_vote(detection)

    def is_confirmed(self, period_seconds: float) -> bool:
        """Whether to report the object, if the detector's outputs are `period_seconds` apart."""
        is_slow = period_seconds >= _SLOW_PERIOD_SECONDS
        min_score = _SLOW_CONFIRMATION_SCORE if is_slow else _CONFIRMATION_SCORE
        return self.last_detection.score >= min_score or (
            self._false_probability <= 1 - _CONFIRMATION_PROBABILITY
            and self.last_hit_time - self._first_hit_time >= _CONFIRMATION_SECONDS
        )

    @property
    def is_established(self) -> bool:
        """Whether the object was detected for too long to be a false positive."""
        return (
            self._detected_seconds >= _ESTABLISHED_SECONDS
            and self.hit_count >= _ESTABLISHED_HIT_COUNT
        )

    @property
    def max_missed_seconds(self) -> float:
        """Repeated misses are plausible for as long as the object had been detected."""
        return max(self._detected_seconds, _MIN_MISSED_SECONDS)

    @property
    def is_static(self) -> bool:
        """Whether the object had stopped in `static_box` when it was last detected."""
        return self.is_established and self._static_seconds >= _ESTABLISHED_SECONDS

    @property
    def descriptor_weight(self) -> float:
        """The reliability of `descriptor`, from 0 to 1: low if the object was always occluded."""
        return min(self._visibility_sum, 1.0)

    @property
    def prediction_weight(self) -> float:
        """The reliability of `motion_model`, from 0 to 1: low after an imprecise detection."""
        return min(_PRECISE_VARIANCE / self._box_variance, 1.0)

    def is_static_in(self, box: Box) -> bool:
        """Whether the object is static, and `box` is where it stopped."""
        return self.is_static and compute_iou(box, self.static_box) >= _STATIC_IOU

    def fuse_box(self, tracked_box: Box | None, detection: Detection, timestamp: float) -> Box:
        """Returns the Kalman update of `tracked_box` (None if unreliable) by `detection`."""
        variance = _get_variance(detection)
        if tracked_box is None:
            self._box_variance = variance
            return detection.box
        elapsed = abs(timestamp - self.last_hit_time)
        prior_variance = self._box_variance + (_DRIFT_RATE * elapsed) ** 2
        gain = prior_variance / (prior_variance + variance)
        self._box_variance = (1 - gain) * prior_variance
        return interpolate_boxes(tracked_box, detection.box, gain)

    def add_hit(self, detection: Detection, box: Box, timestamp: float) -> None:
        """Records a matched `detection`, and `box`, the estimate that resulted from it."""
        if self.miss_count <= 1:  # A single miss does not interrupt the detections.
            self._detected_seconds += max(timestamp - self.last_hit_time, 0)
        if compute_iou(box, self.static_box) < _STATIC_IOU:
            self.static_box, self._static_seconds = box, 0.0
        else:
            self._static_seconds += max(timestamp - self.last_hit_time, 0)
        self.hit_count += 1
        self._visibility_sum += detection.visibility
        mean_rate = 1 / max(self._visibility_sum, 1e-3)
        rate = detection.visibility * max(self._compute_descriptor_rate(timestamp), mean_rate)
        self.descriptor = blend_descriptors(self.descriptor, detection.descriptor, rate)
        self._false_probability *= 1 - detection.score
        self.last_detection = detection
        self._add_label_vote(detection)
        self.add_measurement(box, timestamp)

    def add_measurement(self, box: Box, timestamp: float) -> None:
        """Records that the object was in `box` at `timestamp`."""
        self.motion_model.update(box, timestamp)
        self.last_hit_time, self.miss_count = timestamp, 0

    def add_visual_confirmation(self, box: Box, descriptor: FloatArray, timestamp: float) -> None:
        """Records that the detector missed the object, but the visual tracker sees it in `box`."""
        if self.is_static_in(box):
            rate = self._compute_descriptor_rate(timestamp)
            self.descriptor = blend_descriptors(self.descriptor, descriptor, rate)
        self.motion_model.update(box, timestamp)
        self.last_hit_time = timestamp

    def _compute_descriptor_rate(self, timestamp: float) -> float:
        elapsed = abs(timestamp - self.last_hit_time)
        return min(-math.expm1(-elapsed / _DESCRIPTOR_TIME_CONSTANT), _MAX_DESCRIPTOR_RATE)

    def _add_label_vote(self, detection: Detection) -> None:
        if detection.label is None:
            return
        votes = {
            label: weight * _LABEL_VOTE_DECAY
            for label, weight in self._label_votes.items()
            if weight > 0.01
        }
        votes[detection.label] = votes.get(detection.label, 0) + detection.score
        self._label_votes, self.label = votes, max(votes, key=votes.__getitem__)


def _get_variance(detection: Detection) -> float:
    return max((1 - detection.score) ** 2, _MIN_DETECTION_VARIANCE)
