"""The sink that queues each frame and its result for the recorder."""

import threading
import time
from collections.abc import Iterator
from functools import partial

from edgetrack.sinks.endpoint import SinkContext
from edgetrack.sinks.retrying_file import RETRY_SECONDS, RetryingFile
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.sources.frame import Frame
from edgetrack.utils.log import DeduplicatedErrorLog, format_error, log
from edgetrack.utils.output_file import OutputFile
from edgetrack.utils.threads import BoundedQueue
from edgetrack.video.recorder import (
    RecordingFrame,
    check_disk_space,
    check_recording_name,
    record_video,
)

_MAX_QUEUED_FRAMES = 3
_LARGE_FRAME_PIXELS = 4_000_000  # Three such frames approach the service's memory limit.
# In `no_signal` the last frame is repeated, which also flushes the earlier ones to disk.
_REPEAT_INTERVAL_SECONDS = 0.5


def create_recording_file(path: str, context: SinkContext) -> OutputFile:
    """Create the file for a recording, after checking `path`'s suffix and the free space."""
    check_recording_name(path)
    file = context.create_output_file(path)
    try:
        check_disk_space(file.path, 0)
    except OSError:
        file.discard_if_unused()
        raise
    return file


class RecordingSink(Sink):
    """Records to `path`, with the overlay if `overlay` is set. Encodes on its own thread."""

    def __init__(
        self, path: str, context: SinkContext, *, overlay: bool = True, start: float = 0.0
    ) -> None:
        """`start` is the source file's time, in seconds, at which the recording begins."""
        self._overlay, self._start_seconds = overlay, start
        self._error_log = DeduplicatedErrorLog(path)
        self._is_live = context.live
        self._file = RetryingFile(
            partial(create_recording_file, path, context),
            self._error_log,
            retry_on_error=self._is_live,
        )
        self._frames: BoundedQueue[RecordingFrame] = BoundedQueue(
            _MAX_QUEUED_FRAMES, lossless=not self._is_live, workers=context.workers
        )
        self._closing = threading.Event()
        self._first_capture_time: float | None = None
        self._last_frame: Frame | None = None
        self._last_timestamp_ms = -1
        self._dropped_count = 0
        context.workers.spawn("recorder", self._record_frames, saves_data=True)

    def assign_timestamp(self, frame: Frame) -> float | None:
        """Return a live frame's time in the recording, in seconds, or None. Call once per frame."""
        if self._file.file is None or not self.is_active:
            return None
        self._first_capture_time = (
            frame.capture_time if self._first_capture_time is None else self._first_capture_time
        )
        return self._advance_timestamp(frame.capture_time - self._first_capture_time)

    def send(self, output: FrameOutput) -> None:
        frame, seconds = output.frame, output.message.video_time
        if frame is None and self._first_capture_time is not None:
            now = time.monotonic() - self._first_capture_time
            if now >= self._last_timestamp_ms / 1e3 + _REPEAT_INTERVAL_SECONDS:
                frame, seconds = self._last_frame, self._advance_timestamp(now)
        if frame is None or seconds is None:
            return
        self._last_frame = frame
        capacity = 1 if frame.size[0] * frame.size[1] > _LARGE_FRAME_PIXELS else _MAX_QUEUED_FRAMES
        if self._is_live and len(self._frames) >= capacity:
            self._dropped_count += 1  # Drop the newest: the first frame sets the time origin.
        else:
            self._frames.put(
                RecordingFrame(frame, output.message, max(seconds - self._start_seconds, 0))
            )

    def close(self) -> None:
        self._closing.set()
        self._frames.close()

    def _advance_timestamp(self, seconds: float) -> float:
        self._last_timestamp_ms = max(round(seconds * 1e3), self._last_timestamp_ms + 1)
        return self._last_timestamp_ms / 1e3

    def _record_frames(self) -> None:
        while (file := self._file.poll_file()) is None:
            if self._closing.wait(RETRY_SECONDS):
                return
        try:
            frames: Iterator[RecordingFrame] = iter(self._frames.take, None)
            record_video(file.path, frames, live=self._is_live, overlay=self._overlay)
        except OSError as error:
            self._error_log.log_error(f"{format_error(error)}; the recording has stopped")
            self.is_active, self.has_lost_data = False, True
            self._frames.close()
        finally:
            file.discard_if_unused()
        if self._dropped_count:
            log.warning(
                "%s: %d frames were dropped, since encoding was too slow",
                file.path,
                self._dropped_count,
            )
