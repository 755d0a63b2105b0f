"""The frame loop for a source that is processed in arrival order."""

import math
import time
from collections.abc import Callable

from edgetrack.protocol.messages import Message, encode
from edgetrack.runtime.dispatcher import Dispatcher
from edgetrack.runtime.publisher import Publisher
from edgetrack.sinks.sink import FrameOutput
from edgetrack.sources.capture import Capture
from edgetrack.sources.frame import STALE_SECONDS, Frame
from edgetrack.tracking.track import Track
from edgetrack.utils.threads import POLL_SECONDS, ThreadGroup

_NO_SIGNAL_TIMEOUT_SECONDS = 0.6
_NO_SIGNAL_INTERVAL_SECONDS = 0.1
# A replay may use this much of a frame period. The rest is a margin for its last step.
_MAX_BUSY_FRACTION = 0.9
_MAX_COMMAND_SECONDS = 0.03  # per frame

# Returns a frame's offset in seconds in its source file, or in the recording that it is written to.
VideoTime = Callable[[Frame], float | None]


def create_frame_output(
    message: Message, frame: Frame | None, frame_ms: float, selected: Track | None
) -> FrameOutput:
    """Returns what the sinks receive for `frame`, which took `frame_ms` milliseconds to track."""
    selection = (None, False) if selected is None else (selected.id, selected.is_user_selected)
    return FrameOutput(message, encode(message), frame, frame_ms, None, *selection)


class LiveLoop:
    """Moves frames from `capture` through `dispatcher` to `publisher`."""

    def __init__(
        self,
        capture: Capture,
        dispatcher: Dispatcher,
        publisher: Publisher,
        workers: ThreadGroup,
        video_time: VideoTime,
    ) -> None:
        self._capture = capture
        self._dispatcher, self._session = dispatcher, dispatcher.session
        self._publisher = publisher
        self._workers = workers
        self._get_video_time = video_time
        self._was_result_dropped = False
        self._idle_end_time = -math.inf

    def run(self, *, frame_timeout_seconds: float) -> None:
        """Returns at the end of the source, on an interrupt, or when no sink is active.

        Raises OSError after `frame_timeout_seconds` without a frame.
        """
        with self._publisher.report_readiness():
            try:
                self._process_frames(frame_timeout_seconds)
            except EOFError:
                return
            finally:
                self._dispatcher.reject_pending("the runner is stopping")

    def _process_frames(self, frame_timeout_seconds: float) -> None:
        last_frame_time = time.monotonic()
        no_signal_time = last_frame_time + _NO_SIGNAL_TIMEOUT_SECONDS
        while not self._workers.interrupted:
            timeout = min(max(no_signal_time - time.monotonic(), 1e-3), POLL_SECONDS)
            frame = self._capture.next_frame(timeout)
            if frame is not None:
                self._process_frame(frame)
            else:  # A command ends the wait, so that it can use the rest of the frame period.
                self._dispatcher.execute_commands(steps=0, seconds=self._get_idle_seconds())
            now = time.monotonic()
            if frame is not None:
                last_frame_time, no_signal_time = now, now + _NO_SIGNAL_TIMEOUT_SECONDS
            elif now - last_frame_time > frame_timeout_seconds:
                raise OSError(
                    f"no frames for {frame_timeout_seconds:g} s: exiting, to be restarted"
                )
            elif now >= no_signal_time:
                no_signal_time = now + _NO_SIGNAL_INTERVAL_SECONDS
                self._handle_signal_loss()
            if not self._publisher.poll_status(self._capture.dropped):
                return

    def _process_frame(self, frame: Frame) -> None:
        start_time = time.monotonic()
        self._dispatcher.process_frame(frame)
        end_time = time.monotonic()
        frame_ms = (end_time - start_time) * 1e3
        # A result is stale if the process stalled during the frame. Two in a row are never
        # dropped: that indicates a slow tracker, which has no fresher results.
        is_stale = self._capture.live and end_time - frame.arrival_time > STALE_SECONDS
        self._was_result_dropped = is_stale and not self._was_result_dropped
        if not self._was_result_dropped:
            message = self._session.build_message(self._get_video_time(frame))
            self._send_message(message, frame, frame_ms)
        self._publisher.record_frame_time(frame_ms, frame.frame_rate)
        self._idle_end_time = start_time + _MAX_BUSY_FRACTION / frame.frame_rate
        self._dispatcher.run_deferred_work(seconds=self._get_idle_seconds())

    def _get_idle_seconds(self) -> float:
        return min(self._idle_end_time - time.monotonic(), _MAX_COMMAND_SECONDS)

    def _handle_signal_loss(self) -> None:
        if self._capture.live:
            self._send_message(self._session.message_builder.build_no_signal_message(), None, 0.0)
        self._dispatcher.execute_commands(
            steps=1, seconds=POLL_SECONDS, has_signal=not self._capture.live
        )

    def _send_message(self, message: Message, frame: Frame | None, frame_ms: float) -> None:
        selected = self._session.tracks.selected
        self._publisher.send(create_frame_output(message, frame, frame_ms, selected))
