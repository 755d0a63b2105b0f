"""The results that edits are applied to: none, a log's, or those of automatic acquisition."""

import math
import time
from collections.abc import Callable, Collection

from msgspec import structs

from edgetrack.protocol.messages import Message, decode_message, get_track_results
from edgetrack.protocol.result_store import ResultStore
from edgetrack.runtime.editor.jobs import FrameInfo, TrackingJob
from edgetrack.runtime.session import TrackingSession
from edgetrack.sources.frame import Frame

_MAX_LOG_GAP_FRAMES = 3.5  # A longer gap between two results of a log is shown as idle.


class BaseResults:
    """Every frame is idle."""

    def __init__(self) -> None:
        self.job: TrackingJob | None = None  # The job that computes the results, if any.
        self.max_target_id = 0
        self.state_changes: list[FrameInfo] = []
        # By target id: the time in seconds of the first frame after its track.
        self._end_times: dict[int, float] = {}
        self._start_time = time.time()

    def get_result(self, frame: FrameInfo) -> Message:
        """Returns a new message, which is idle if `job` has not reached the frame."""
        return Message(
            frame=frame.frame_index,
            time=round(self._start_time + frame.timestamp_seconds, 4),
            latency_ms=0.0,
            size=frame.size,
            state="idle",
            video_time=round(frame.timestamp_seconds, 4),
        )

    def has_track_ended(self, target_id: int, frame: FrameInfo) -> bool:
        """Returns True if the frame is after the last one of that target's track."""
        end_time = self._end_times.get(target_id, math.inf)
        return frame.timestamp_seconds > end_time - 0.25 / frame.frame_rate

    def _update_end_times(self, present_ids: Collection[int], seconds: float) -> None:
        end_times = {key: min(end_time, seconds) for key, end_time in self._end_times.items()}
        self._end_times = end_times | dict.fromkeys(present_ids, math.inf)


class LogResults(BaseResults):
    """A log's results, converted to the video's frame indices, times and size."""

    def __init__(self, log: ResultStore, first_frame: Frame, video_duration: float) -> None:
        """`video_duration` is in seconds, and is that of the whole file."""
        super().__init__()
        self._log = log
        self._time_offset = _estimate_time_offset(log, video_duration)
        previous_frame, previous_states = None, None
        for message in map(decode_message, log):
            frame = self._estimate_frame(message, FrameInfo.from_frame(first_frame))
            states = {track.target: track.state for track in get_track_results(message)}
            follows_gap = previous_frame is not None and (
                frame.frame_index - previous_frame.frame_index > _MAX_LOG_GAP_FRAMES
            )
            if previous_frame is not None and follows_gap:
                self.state_changes.append(previous_frame.estimate_next())
            if follows_gap or states != previous_states:
                self.state_changes.append(frame)
                if message.state != "no_signal":
                    self._update_end_times(states, frame.timestamp_seconds)
            previous_frame, previous_states = frame, states
        if previous_frame is not None:
            self.state_changes.append(previous_frame.estimate_next())
        self.max_target_id = max(self._end_times, default=0)

    def get_result(self, frame: FrameInfo) -> Message:
        log_seconds = frame.timestamp_seconds + self._time_offset
        message = self._log.find_result(frame.frame_index, log_seconds, frame.frame_rate)
        if message is None:
            return super().get_result(frame)
        for result in (message, *(message.targets or ())):
            if result.box is not None and message.size != frame.size:
                scale_x, scale_y = frame.size[0] / message.size[0], frame.size[1] / message.size[1]
                x, y, w, h = result.box
                result.box = x * scale_x, y * scale_y, w * scale_x, h * scale_y
        video_time = round(frame.timestamp_seconds, 4)
        return structs.replace(
            message, frame=frame.frame_index, size=frame.size, video_time=video_time
        )

    def _estimate_frame(self, message: Message, template: FrameInfo) -> FrameInfo:
        if message.video_time is None:
            seconds = message.frame / template.frame_rate
        else:
            seconds = message.video_time - self._time_offset
        frame_index = round(seconds * template.frame_rate)
        return template._replace(frame_index=frame_index, timestamp_seconds=seconds)


def _estimate_time_offset(log: ResultStore, video_duration: float) -> float:
    """Returns the log's time, in seconds, at the video's first frame.

    A run with `--start` logs the source's times, and records a video that begins at 0. Such a log
    overruns its recording by its first time, and does not overrun the source.
    """
    if log.is_indexed_by_frame:
        return 0.0
    first_time, last_time = log.get_key_range()
    return first_time if last_time - video_duration > first_time / 2 else 0.0


class AutomaticResults(BaseResults):
    """The results of one pass over the video with `--acquire` or `--remember`."""

    def __init__(
        self,
        session: TrackingSession,
        first_frame: Frame,
        get_reserved_ids: Callable[[], Collection[int]],
    ) -> None:
        """`get_reserved_ids` returns the ids of the user's targets, which this pass skips."""
        super().__init__()
        self.job = self._job = _AutomaticJob(session, first_frame, self._register_targets)
        self.state_changes = self._job.state_changes
        self._get_reserved_ids = get_reserved_ids
        self._target_ids: dict[int, int] = {}  # By the session's id.
        self._active_ids: set[int] = set()

    def get_result(self, frame: FrameInfo) -> Message:
        return self._job.get_result(frame.frame_index) or super().get_result(frame)

    def _register_targets(self, message: Message) -> None:
        """Replaces the session's ids in `message`, and records the tracks that have ended."""
        session_ids = {track.target for track in get_track_results(message)}
        for session_id in sorted(session_ids - self._target_ids.keys()):
            self.max_target_id += 1
            while self.max_target_id in self._get_reserved_ids():
                self.max_target_id += 1
            self._target_ids[session_id] = self.max_target_id
        if session_ids != self._active_ids:
            self._active_ids = session_ids
            present_ids = [self._target_ids[session_id] for session_id in session_ids]
            self._update_end_times(present_ids, message.video_time or 0.0)
        for result in (message, *(message.targets or ())):
            if result.target is not None:
                result.target = self._target_ids[result.target]


class _AutomaticJob(TrackingJob):
    def __init__(
        self, session: TrackingSession, first_frame: Frame, on_result: Callable[[Message], None]
    ) -> None:
        super().__init__(first_frame.index, first_frame.timestamp_seconds, lambda: session)
        self._on_result = on_result

    def _store_result(self, frame: Frame, message: Message) -> None:
        self._on_result(message)
        super()._store_result(frame, message)
