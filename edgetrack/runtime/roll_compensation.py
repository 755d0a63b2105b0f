"""Keeps a track through a fast rotation of the image, as when a gimbal turns over the nadir."""

import math
from collections.abc import Sequence

from edgetrack.tracking.boxes import get_centre
from edgetrack.tracking.pixel_formats import Planes
from edgetrack.tracking.result import Box, State
from edgetrack.tracking.track import Track
from edgetrack.tracking.track_manager import TrackManager

# In radians a second. The tracker's own model update follows a slower rotation.
_MIN_RATE = math.radians(45)
_CORRECTION_INTERVAL, _FINAL_CORRECTION_INTERVAL = math.radians(10), math.radians(2)
# A gimbal that reports slowly appears to turn in steps.
_MAX_PAUSE_SECONDS = 0.25
# A correction holds back the size estimate, so a round target that still matches gets none.
_MAX_ROUND_ASPECT_RATIO, _MIN_ROUND_CONFIDENCE = 1.3, 0.8


class RollCompensator:
    """The tracker's templates are upright, so they are refreshed as the camera's attitude rolls.

    Only a `tracking` box is ever confirmed, so a prediction cannot become a lock.
    """

    def __init__(self, tracks: TrackManager) -> None:
        self._tracks = tracks
        self._track: Track | None = None  # While the image rotates.
        self._aspect_ratio = 1.0  # At the start of the rotation.
        self._angle = self._corrected_angle = 0.0
        self._previous_time = self._last_rotation_time = -math.inf

    def correct_track(self, planes: Planes, time: float, motion: Sequence[float] | None) -> None:
        """Call it after each update, with that update's arguments."""
        track, elapsed = self._tracks.selected, time - self._previous_time
        self._previous_time = time
        step = 0.0 if motion is None else math.atan2(motion[3] - motion[1], motion[0] + motion[4])
        if abs(step) > _MIN_RATE * elapsed:
            self._last_rotation_time = time
        if track is None or time - self._last_rotation_time > _MAX_PAUSE_SECONDS:
            self._track = None
            return
        box = track.result.box
        if track is not self._track:
            self._track, self._aspect_ratio = track, box.w / box.h
            self._angle = self._corrected_angle = 0.0
        self._angle += step
        is_ending = time - self._last_rotation_time > _MAX_PAUSE_SECONDS / 2
        interval = _FINAL_CORRECTION_INTERVAL if is_ending else _CORRECTION_INTERVAL
        is_due = abs(self._angle - self._corrected_angle) >= interval
        is_round = max(self._aspect_ratio, 1 / self._aspect_ratio) < _MAX_ROUND_ASPECT_RATIO
        if is_round and track.result.confidence > _MIN_ROUND_CONFIDENCE:
            return
        if is_due and track.result.state is State.TRACKING:
            self._corrected_angle = self._angle
            self._tracks.correct(track, planes, self._rotate_box(box), 0, force=True)

    def _rotate_box(self, box: Box) -> Box:
        """Return the geometric mean of `box` and the bounds of the rotated target, as an ellipse.

        The bounds' diagonal is invariant. Slow reports can understate the angle by a quarter, so
        the tracker's own estimate keeps half of the weight.
        """
        scale = math.hypot(box.w, box.h) / math.hypot(self._aspect_ratio, 1)
        cosine, sine = math.cos(self._angle), math.sin(self._angle)
        width = math.sqrt(box.w * scale * math.hypot(self._aspect_ratio * cosine, sine))
        height = math.sqrt(box.h * scale * math.hypot(self._aspect_ratio * sine, cosine))
        x, y = get_centre(box)
        return Box(x - width / 2, y - height / 2, width, height)
