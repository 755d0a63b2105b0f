"""Writes lines to a named pipe."""

import math
import os

from edgetrack.sinks.kernel_buffer import count_queued_bytes, remove_unread_lines


class FifoWriter:
    """Keeps at most one line in the pipe at `path`. A new line replaces one that is unread."""

    max_line_bytes = math.inf

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
        self._last_line = b""

    def write_line(self, line: bytes) -> None:
        """Write `line`, or drop it if the reader is in the middle of the previous one."""
        if 0 < count_queued_bytes(self._descriptor, is_pipe=True) == len(self._last_line):
            remove_unread_lines(self._descriptor, [self._last_line])
        if not count_queued_bytes(self._descriptor, is_pipe=True):
            os.write(self._descriptor, line)
            self._last_line = line

    def close(self) -> None:
        os.close(self._descriptor)
