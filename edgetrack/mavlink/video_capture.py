"""The recording that a ground station starts and stops."""

import copy
from typing import TYPE_CHECKING

from edgetrack.mavlink.rate_limits import RateLimiter
from edgetrack.sinks.endpoint import SinkContext
from edgetrack.sinks.sink import FrameOutput

if TYPE_CHECKING:
    from edgetrack.sinks.recording import RecordingSink


class VideoCapture:
    """Records to `path`, with the box and state if `overlay` is set."""

    def __init__(self, path: str, context: SinkContext, *, overlay: bool) -> None:
        self._path, self._overlay = path, overlay
        self._context = context._replace(live=True, overwrite=False)
        self._sink: RecordingSink | None = None
        self._start_time = 0.0
        self._start_limiter = RateLimiter(1, burst=3)  # Each start takes a thread and a file.

    def get_duration(self, now: float) -> float | None:
        """Return the seconds since the recording started, or None if none is running."""
        return now - self._start_time if self._sink is not None and self._sink.is_active else None

    def start_recording(self, now: float) -> None:
        """Start a new file, unless one is running. Raises OSError or ValueError."""
        from edgetrack.sinks.recording import RecordingSink, create_recording_file

        if self.get_duration(now) is None:
            if not self._start_limiter.try_acquire(now):
                raise ValueError("at most one start a second")
            self.stop_recording()
            create_recording_file(self._path, self._context).discard_if_unused()
            self._sink = RecordingSink(self._path, self._context, overlay=self._overlay)
            self._start_time = now

    def stop_recording(self) -> None:
        if self._sink is not None:
            self._sink.close()
            self._sink = None

    def handle_output(self, output: FrameOutput) -> None:
        if self._sink is not None:
            message = copy.copy(output.message)  # Its `video_time` belongs to `--record`.
            frame = output.frame
            message.video_time = None if frame is None else self._sink.assign_timestamp(frame)
            self._sink.send(output._replace(message=message))
