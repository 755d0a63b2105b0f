"""JSON Lines to a device or a FIFO whose reader needs the newest result."""

import errno
import math
from collections.abc import Callable
from typing import Protocol

from edgetrack.protocol.messages import Message
from edgetrack.protocol.truncation import ResultTruncator
from edgetrack.sinks.endpoint import SinkContext
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.utils.log import DeduplicatedErrorLog, format_error
from edgetrack.utils.threads import BoundedQueue


class LineWriter(Protocol):
    """Every failure is an OSError."""

    max_line_bytes: float  # The longest line that it delivers in time.

    def write_line(self, line: bytes) -> None:
        """Write `line`, and return once the next line would not be queued behind it."""

    def close(self) -> None: ...


class LatestValueSink(Sink):
    """On a live source, it queues only the newest result, and reopens the writer after an error.

    On a file source it blocks, and writes every result in full. `name` is for the log.
    """

    def __init__(
        self, name: str, open_writer: Callable[[], LineWriter], context: SinkContext
    ) -> None:
        self._error_log = DeduplicatedErrorLog(name)
        self._open_writer = open_writer
        self._is_live = context.live
        self._writer = None if self._is_live else open_writer()
        self._results: BoundedQueue[tuple[Message, bytes]] = BoundedQueue(
            1, lossless=not self._is_live, workers=context.workers
        )
        context.workers.spawn("line writer", self._write_results, saves_data=not self._is_live)

    def send(self, output: FrameOutput) -> None:
        self._results.put((output.message, output.json))

    def close(self) -> None:
        self._results.close()

    def _write_results(self) -> None:
        truncator = ResultTruncator()
        while (result := self._results.take()) is not None:
            try:
                self._writer = self._writer or self._open_writer()
                max_bytes = self._writer.max_line_bytes - 1 if self._is_live else math.inf
                self._writer.write_line(truncator.truncate_json(*result, max_bytes) + b"\n")
                self._error_log.clear_error()
            except OSError as error:
                cause = error.strerror or format_error(error)
                if error.errno in (errno.EPIPE, errno.ENXIO):
                    cause = "it has no reader"
                self._error_log.log_error(f"{cause}; trying again")
                self.has_lost_data = True
                self._close_writer()
        self._close_writer()

    def _close_writer(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None
