"""Keeps stale results from accumulating in a pipe, socket or terminal with a slow reader."""

import math
import os
import select
import stat
import time

from edgetrack.sinks.kernel_buffer import count_queued_bytes, remove_unread_lines
from edgetrack.sources.frame import STALE_SECONDS

# Half of a pipe's default capacity, so that a write never blocks on stale lines.
_MAX_BACKLOG_BYTES = 1 << 15
# A slow reader may buffer lines again after it has kept up for this long.
_RECOVERY_SECONDS = 2.0


class BacklogLimiter:
    """Lets lines queue in `descriptor` for up to STALE_SECONDS, so a brief stall loses none.

    A reader that lags for longer is slow, and is then offered only one line at a time: it would
    otherwise copy the backlog into its own buffer, where the lines become stale.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
        self._unread_lines: list[bytes] = []
        self._backlog_start_time = time.monotonic()
        self._last_slow_time = -math.inf

    @staticmethod
    def supports_descriptor(descriptor: int) -> bool:
        """Return whether `descriptor` is a pipe, a socket or a terminal."""
        mode = os.fstat(descriptor).st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor)

    def admit_line(self, line: bytes) -> bool:
        """Discard the stale backlog where possible, and return whether to write `line` now."""
        now = time.monotonic()
        queued_bytes = count_queued_bytes(self._descriptor, is_pipe=self._is_pipe)
        if not queued_bytes:
            self._unread_lines, self._backlog_start_time = [], now
        elif (
            now - self._last_slow_time < _RECOVERY_SECONDS
            or now - self._backlog_start_time > STALE_SECONDS
            or queued_bytes + len(line) > _MAX_BACKLOG_BYTES
        ):
            self._last_slow_time = now
            if not (self._is_pipe and remove_unread_lines(self._descriptor, self._unread_lines)):
                return self._is_reader_closed()  # The write then raises BrokenPipeError.
            self._unread_lines = []
        self._unread_lines.append(line)
        return True

    def _is_reader_closed(self) -> bool:
        poller = select.poll()
        poller.register(self._descriptor, select.POLLERR | select.POLLHUP)
        return bool(poller.poll(0))
