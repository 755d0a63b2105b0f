"""Converts track results to messages."""

import math
import time
from collections.abc import Collection
from typing import NamedTuple

from msgspec import UNSET

from edgetrack import Box, Result, State
from edgetrack.protocol.messages import Message, Pair, get_selected_result
from edgetrack.sources.frame import Frame
from edgetrack.tracking.track import Track

# Differentiation amplifies noise. This time constant is about two frames, which adds little lag.
_SMOOTHING_SECONDS = 0.05


def _round_value(value: float) -> float:
    """Rounds to four decimals. `round(value, 4)` uses a string, and is several times slower."""
    return (value * 1e4 + 0.5) // 1 / 1e4


def _compute_offset(box: Box, size: tuple[int, int]) -> Pair:
    x, y, w, h = box
    x_value, y_value = (2 * x + w) / size[0] - 1, (2 * y + h) / size[1] - 1
    return min(max(x_value, -1.0), 1.0), min(max(y_value, -1.0), 1.0)


class _PreviousPosition(NamedTuple):
    offset: Pair
    timestamp_seconds: float
    target_id: int | None
    state: State
    is_corrected: bool


class MessageBuilder:
    """Keeps each track's velocity filter. With `lists_targets`, messages have `targets`."""

    def __init__(self, *, lists_targets: bool = False) -> None:
        self._lists_targets = lists_targets
        self._track_builders: dict[int, MessageBuilder] = {}
        self._frame_index = -1
        self._size = (0, 0)
        self._previous: _PreviousPosition | None = None
        self._velocity = (0.0, 0.0)

    def build_no_signal_message(self) -> Message:
        """Returns a `no_signal` message, and resets the velocities."""
        self._previous, self._track_builders = None, {}
        return Message(
            frame=self._frame_index,
            time=_round_value(time.time()),
            latency_ms=0.0,
            size=self._size,
            state="no_signal",
            targets=[] if self._lists_targets else UNSET,
        )

    def build_frame_message(
        self,
        frame: Frame,
        selected: Track | None,
        video_time: float | None,
        tracks: Collection[Track] = (),
    ) -> Message:
        """Returns the result of `frame`, which is `video_time` seconds into its file."""
        if not self._lists_targets:
            return self._build_track_message(frame, selected, video_time)
        self._track_builders = {
            track.id: self._track_builders.get(track.id) or MessageBuilder() for track in tracks
        }
        messages = {
            track: self._track_builders[track.id].build_frame_message(frame, track, video_time)
            for track in tracks
        }
        idle = self._build_track_message(frame, None, video_time)
        message = idle if selected is None else messages[selected]
        message.targets = [*map(get_selected_result, messages.values())]
        return message

    def _build_track_message(
        self, frame: Frame, track: Track | None, video_time: float | None
    ) -> Message:
        if track is None:
            return self.build_result_message(frame, None, None, None, video_time)
        message = self.build_result_message(
            frame, track.result, track.id, track.previous_corrected_box, video_time
        )
        message.label = track.label
        message.score = None if track.score is None else _round_value(track.score)
        return message

    def build_result_message(
        self,
        frame: Frame,
        result: Result | None,
        target_id: int | None,
        corrected_box: Box | None = None,
        video_time: float | None = None,
    ) -> Message:
        """Returns the message for one `result`, or an `idle` one for None.

        `corrected_box` is where a correction has moved the box since the previous frame.
        """
        self._frame_index, self._size = frame.index, frame.size
        age = time.monotonic() - frame.capture_time
        message = Message(
            frame=frame.index,
            time=_round_value(time.time() - age),
            latency_ms=_round_value(age * 1e3),
            size=frame.size,
            state="idle" if result is None else result.state.value,
            confidence=0.0 if result is None else _round_value(result.confidence),
            video_time=None if video_time is None else _round_value(video_time),
            target=None if result is None else target_id,
        )
        if result is None or result.state is State.LOST:
            self._previous = None
            return message
        x, y, w, h = result.box
        x_value, y_value = offset = _compute_offset(result.box, frame.size)
        current = _PreviousPosition(
            offset, frame.timestamp_seconds, target_id, result.state, corrected_box is not None
        )
        self._update_velocity(
            current, None if corrected_box is None else _compute_offset(corrected_box, frame.size)
        )
        message.box = (_round_value(x), _round_value(y), _round_value(w), _round_value(h))
        message.offset = (_round_value(x_value), _round_value(y_value))
        message.velocity = (_round_value(self._velocity[0]), _round_value(self._velocity[1]))
        if frame.pose is not None:
            x_value, y_value = frame.pose.camera_model.pixel_to_angles((x + w / 2, y + h / 2))
            message.angles = (_round_value(x_value), _round_value(y_value))
            if frame.pose.geo_pose is not None:
                ray = frame.pose.camera_model.pixel_to_ray((x + w / 2, y + h / 2))
                message.position = frame.pose.geo_pose.locate_ray(ray)
        return message

    def _update_velocity(self, current: _PreviousPosition, corrected_offset: Pair | None) -> None:
        """A jump to a new target, from a prediction or by a correction does not count as motion."""
        previous, self._previous = self._previous, current
        if (
            previous is None
            or previous.target_id != current.target_id
            or (previous.state is State.COASTING and current.state is State.TRACKING)
        ):
            self._velocity = (0.0, 0.0)
            return
        # The box converges for one step after a correction: skip it, unless every step is one.
        if (elapsed := current.timestamp_seconds - previous.timestamp_seconds) > 0 and (
            previous.is_corrected or not current.is_corrected
        ):
            start = corrected_offset or previous.offset
            decay = math.exp(-elapsed / _SMOOTHING_SECONDS)
            gain = (1 - decay) / elapsed
            self._velocity = (
                decay * self._velocity[0] + gain * (current.offset[0] - start[0]),
                decay * self._velocity[1] + gain * (current.offset[1] - start[1]),
            )
