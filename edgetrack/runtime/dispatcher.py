"""Interleaves queued commands with live frames."""

import time
from collections.abc import Iterator

from edgetrack.protocol.command_queue import CommandQueue, Request
from edgetrack.runtime.command_executor import FRAME_COMMANDS, CommandExecutor
from edgetrack.runtime.session import TrackingSession
from edgetrack.sources.frame import Frame
from edgetrack.tracking.track import Track

# More than one replayed frame per live frame, so a replay catches up however slow the tracker is.
_MIN_STEPS_PER_FRAME = 3


class Dispatcher:
    """Executes commands in arrival order, so each waits for the previous one's replay to end."""

    def __init__(self, session: TrackingSession, command_queue: CommandQueue) -> None:
        self.session = session
        self._command_queue = command_queue
        self._executor = CommandExecutor(session)
        self._pending: tuple[Request, Iterator[None]] | None = None

    def process_frame(self, frame: Frame) -> Track | None:
        """Tracks every target into `frame`, and returns the selected one."""
        if (latest := self.session.latest_frame) is not None:
            self.execute_commands(steps=1)
            # A change of frame size clears the history, so a replay must finish first.
            while self._pending is not None and frame.size != latest.size:
                self.execute_commands(steps=1)
        return self.session.process_frame(frame)

    def run_deferred_work(self, seconds: float) -> None:
        """Does the work that follows a frame's result, with up to `seconds` for commands."""
        self.session.run_deferred_work()
        self.execute_commands(steps=_MIN_STEPS_PER_FRAME, seconds=seconds)

    def execute_commands(
        self, *, steps: int, seconds: float = 0.0, has_signal: bool = True
    ) -> None:
        """Executes commands for `steps` steps or for `seconds`, whichever is longer."""
        deadline = time.monotonic() + seconds
        while steps > 0 or time.monotonic() < deadline:
            steps -= 1
            if self._pending is None:
                if (request := self._command_queue.take()) is None:
                    return
                if not has_signal and isinstance(request.command, FRAME_COMMANDS):
                    request.send_reply("there is no signal from the camera")
                    continue
                execution = self._executor.execute_in_steps(request.command, request.frames)
                self._pending = request, execution
            try:
                next(self._pending[1])
            except StopIteration:
                self._finish_pending(None)
            except ValueError as error:
                self._finish_pending(str(error))

    def reject_pending(self, reason: str) -> None:
        """Replies with the error `reason` to every unfinished command."""
        self._finish_pending(reason)
        self._command_queue.reject_all(reason)

    def _finish_pending(self, error: str | None) -> None:
        if self._pending is not None:
            (request, _), self._pending = self._pending, None
            request.send_reply(error)
