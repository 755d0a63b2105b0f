"""JSON Lines or CSV to a file, or JSON Lines to standard output."""

import os
import select
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from edgetrack.protocol import csv_format
from edgetrack.sinks.backlog_limiter import BacklogLimiter
from edgetrack.sinks.endpoint import SinkContext
from edgetrack.sinks.fifo_writer import FifoWriter
from edgetrack.sinks.latest_value_sink import LatestValueSink
from edgetrack.sinks.retrying_file import RetryingFile
from edgetrack.sinks.serial_port import check_serial_port, is_serial_port
from edgetrack.sinks.serial_sink import SerialWriter
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.sources.frame import STALE_SECONDS
from edgetrack.utils import standard_output
from edgetrack.utils.log import DeduplicatedErrorLog, format_error
from edgetrack.utils.output_file import sync_periodically
from edgetrack.utils.threads import BoundedQueue

# Covers an SD card's write stall of many seconds.
_MAX_QUEUED_RESULTS = 1024


def open_file(path: str, context: SinkContext) -> Sink:
    """Create the sink for a `--send` value that is not a URL."""
    if path in standard_output.STDOUT_NAMES:
        return FileSink(None, context)
    if is_serial_port(path):
        return LatestValueSink(path, partial(SerialWriter, path, None), context)
    if context.live and Path(path).is_fifo() and not csv_format.is_csv_path(path):
        return LatestValueSink(path, partial(FifoWriter, path), context)
    return FileSink(path, context)


def check_file(path: str, context: SinkContext) -> None:
    """Raise the error that `open_file` would raise for `path` on a file source."""
    if is_serial_port(path):
        check_serial_port(path)
    elif path not in standard_output.STDOUT_NAMES:
        context.create_output_file(path).discard_if_unused()


class FileSink(Sink):
    """Writes to `path`, or to standard output if that is None, on its own thread."""

    def __init__(self, path: str | None, context: SinkContext) -> None:
        self._error_log = DeduplicatedErrorLog(path or "standard output")
        self._is_live = context.live
        self._is_csv = path is not None and csv_format.is_csv_path(path)
        self._pending_header = csv_format.CSV_HEADER + b"\n" if self._is_csv else b""
        self._backlog_limiter: BacklogLimiter | None = None
        self._file = None
        if path is not None:
            self._file = RetryingFile(
                partial(context.create_output_file, path),
                self._error_log,
                retry_on_error=self._is_live,
            )
        # Each item is the monotonic time at which it was queued, and the encoded result.
        self._results: BoundedQueue[tuple[float, bytes]] = BoundedQueue(
            _MAX_QUEUED_RESULTS, lossless=not self._is_live, workers=context.workers
        )
        context.workers.spawn("writer", self._write_results, saves_data=True)

    def send(self, output: FrameOutput) -> None:
        data = csv_format.format_csv_rows(output.message) if self._is_csv else output.json
        self._results.put((time.monotonic(), data))
        if self._results.dropped == 1:
            self._error_log.log_error("too slow for the frame rate; dropping results")

    def close(self) -> None:
        self._results.close()

    def _write_results(self) -> None:
        descriptor = None
        try:
            with ExitStack() as stack:
                while (result := self._results.take()) is not None:
                    # Opened lazily, so a run that fails before its first result truncates nothing.
                    descriptor = self._open_descriptor(stack) if descriptor is None else descriptor
                    queue_time, line = result[0], self._pending_header + result[1] + b"\n"
                    if descriptor is not None and self._admit_line(line, queue_time):
                        self._write_line(descriptor, line)
        except OSError as error:
            is_closed = isinstance(error, BrokenPipeError)
            self._error_log.log_error("closed by its reader" if is_closed else format_error(error))
            self.is_active, self.has_lost_data = False, not is_closed
            self._results.close()
        finally:
            if self._file is not None:
                self._file.discard_if_unused()

    def _open_descriptor(self, stack: ExitStack) -> int | None:
        if self._file is None:
            if (descriptor := standard_output.reserve_standard_output()) is None:
                raise BrokenPipeError
            if self._is_live and BacklogLimiter.supports_descriptor(descriptor):
                self._backlog_limiter = BacklogLimiter(descriptor)
            return descriptor
        if (file := self._file.poll_file()) is None:
            return None
        descriptor = os.open(file.path, os.O_WRONLY | os.O_TRUNC | os.O_NOCTTY)
        stack.callback(os.close, descriptor)
        if self._is_live:
            stack.enter_context(sync_periodically(descriptor))
        return descriptor

    def _admit_line(self, line: bytes, queue_time: float) -> bool:
        if self._backlog_limiter is None:
            return True
        is_stale = len(self._results) > 1 and time.monotonic() - queue_time > STALE_SECONDS
        return not is_stale and self._backlog_limiter.admit_line(line)

    def _write_line(self, descriptor: int, line: bytes) -> None:
        """Write all of `line`, or none of it if the disk is full."""
        written_bytes = 0
        try:
            while written_bytes < len(line):
                try:
                    written_bytes += os.write(descriptor, line[written_bytes:])
                except BlockingIOError:
                    select.select([], [descriptor], [])
        except BrokenPipeError:
            raise
        except OSError as error:
            if written_bytes:
                with suppress(OSError):
                    os.ftruncate(descriptor, os.lseek(descriptor, -written_bytes, os.SEEK_CUR))
            self._error_log.log_error(f"{format_error(error)}; dropping results")
            self.has_lost_data = True
        else:
            self._pending_header = b""
            self._error_log.clear_error()
