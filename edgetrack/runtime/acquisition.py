"""Automatic track initiation, from motion or from a detector."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from edgetrack.protocol.commands import MAX_DETECTIONS
from edgetrack.sources.frame import Frame
from edgetrack.tracking.boxes import compute_iou
from edgetrack.tracking.detections import Detection
from edgetrack.tracking.pixel_formats import get_planes
from edgetrack.tracking.result import Box, State
from edgetrack.tracking.track_manager import TrackManager

if TYPE_CHECKING:
    from edgetrack.detection.detector_runner import (
        DetectionCallback,
        DetectorThread,
        SynchronousDetector,
    )
    from edgetrack.detection.motion_detector import MotionDetector

# Long enough for the sender of a `stop` to receive an `idle` result.
_COOLDOWN_SECONDS = 1.0
_OCCUPIED_IOU = 0.05  # with a track, which prevents a new one on a moving blob


class Acquisition:
    """Runs at most one source of boxes, and filters those of any detector.

    Args:
        labels: if not empty, only detections with one of these labels count. Case is ignored.
        min_score: detections with a lower score are dropped.
        is_ignored: whether a box, in a frame of the given (width, height), is in an ignored zone.
    """

    def __init__(
        self,
        labels: Sequence[str] = (),
        min_score: float = 0.0,
        is_ignored: Callable[[Box, tuple[int, int]], bool] = lambda _box, _size: False,
        *,
        motion_detector: "MotionDetector | None" = None,
        detector_thread: "DetectorThread | None" = None,
        synchronous_detector: "SynchronousDetector | None" = None,
    ) -> None:
        self.is_automatic = any((motion_detector, detector_thread, synchronous_detector))
        self._labels = {label.casefold() for label in labels}
        self._min_score, self._is_ignored = min_score, is_ignored
        self._motion_detector = motion_detector
        self._detector_thread, self._synchronous_detector = detector_thread, synchronous_detector
        self._stop_time = -math.inf

    def start_cooldown(self, frame: Frame) -> None:
        """Prevents automatic tracks for a second after `frame`, and from earlier frames."""
        self._stop_time = frame.timestamp_seconds

    def precedes_stop(self, frame: Frame) -> bool:
        """Whether the last cooldown started at or after `frame`."""
        return frame.timestamp_seconds <= self._stop_time

    def filter_detections(
        self, detections: Sequence[Detection], frame_size: tuple[int, int]
    ) -> list[Detection]:
        """Returns the first 256 `detections` that pass the label, score and zone filters."""
        return [
            detection
            for detection in detections
            if detection.score >= self._min_score
            and (not self._labels or (detection.label or "").casefold() in self._labels)
            and not self._is_ignored(detection.box, frame_size)
        ][:MAX_DETECTIONS]

    def run_synchronous_detector(self, frame: Frame, apply: "DetectionCallback") -> None:
        """Passes the detections in `frame` to `apply`, if the detector is synchronous."""
        if self._synchronous_detector is not None and not self._is_in_cooldown(frame):
            self._synchronous_detector.process_frame(frame, apply)

    def poll_detector_thread(self, frame: Frame, apply: "DetectionCallback") -> None:
        """Submits `frame` to the detector's thread, and passes its newest output to `apply`."""
        if self._detector_thread is not None:
            if not self._is_in_cooldown(frame):
                self._detector_thread.submit_frame(frame)
            self._detector_thread.deliver_detections(apply)

    def start_tracks_on_motion(self, frame: Frame, tracks: TrackManager) -> None:
        """Starts a track on each moving object in `frame` that has none, while a slot is free."""
        if self._motion_detector is None or not tracks.has_capacity:
            return
        planes = get_planes(frame.pixels, frame.pixel_format)
        for box in self._motion_detector.detect(planes[0], frame.timestamp_seconds, frame.pose):
            is_occupied = any(
                track.result.state is not State.LOST
                and compute_iou(box, track.result.box) >= _OCCUPIED_IOU
                for track in tracks.tracks.values()
            )
            is_blocked = self._is_in_cooldown(frame) or self._is_ignored(box, frame.size)
            if tracks.has_capacity and not (is_occupied or is_blocked):
                tracks.add(planes, box, frame.timestamp_seconds)

    def _is_in_cooldown(self, frame: Frame) -> bool:
        return 0 <= frame.timestamp_seconds - self._stop_time < _COOLDOWN_SECONDS
