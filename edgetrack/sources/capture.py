"""Reads a source on a thread: every frame of a file, the newest frame of a camera."""

import math
import threading
import time
from collections.abc import Callable

from edgetrack.sources.frame import STALE_SECONDS, Frame, Reader
from edgetrack.utils.log import DeduplicatedErrorLog, format_error
from edgetrack.utils.threads import POLL_SECONDS, BoundedQueue, ThreadGroup

_READ_AHEAD_FRAMES = 4
_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.1, 2.0
_FRAME_TIMEOUT_SECONDS = 2.5
_MAX_FIRST_FRAME_SECONDS = 15.0
_CLOSE_TIMEOUT_SECONDS = 1.0
_MAX_HUNG_READERS = 4


class AdaptiveTimeout:
    """The timeout for a first frame. It increases, for streams with rare key frames."""

    seconds = _FRAME_TIMEOUT_SECONDS

    def increase(self) -> None:
        self.seconds = min(2 * self.seconds, _MAX_FIRST_FRAME_SECONDS)


class Capture:
    def __init__(
        self, open_reader: Callable[[], Reader], name: str, workers: ThreadGroup, *, paced: bool
    ) -> None:
        """Starts the thread. A `paced` file is delivered in real time. `name` is for the log."""
        self.live = False
        self._open_reader = open_reader
        self._workers = workers
        self._paced = paced
        self._error_log = DeduplicatedErrorLog(name)
        self._frames: BoundedQueue[Frame] = BoundedQueue(
            _READ_AHEAD_FRAMES, lossless=True, workers=workers
        )
        self._opened = threading.Event()
        self._closing = threading.Event()
        self._read_error: Exception | None = None
        self._close_threads: list[threading.Thread] = []
        self._next_index = 0
        self._stale_count = 0
        self._last_timestamp, self._timestamp_offset = -math.inf, 0.0
        workers.spawn("capture", self._run)

    @property
    def dropped(self) -> int:
        return self._frames.dropped + self._stale_count

    def wait_until_open(self) -> None:
        while not (self._opened.wait(POLL_SECONDS) or self._workers.interrupted):
            pass
        self._workers.raise_failure()

    def next_frame(self, timeout: float) -> Frame | None:
        """Returns None after `timeout` seconds. Raises EOFError after a file's last frame."""
        was_closed = self._frames.closed
        frame = self._frames.take(timeout)
        if frame is None:
            if was_closed:
                raise self._read_error or EOFError
        elif not self.live:
            frame.arrival_time = frame.capture_time = time.monotonic()
        elif time.monotonic() - frame.arrival_time > STALE_SECONDS:
            self._stale_count += 1
            return None
        return frame

    def wake(self) -> None:
        """Makes `next_frame` return without waiting for its timeout."""
        self._frames.wake()

    def close(self) -> None:
        self._closing.set()
        self._frames.close()

    def _run(self) -> None:
        reader = self._open_reader()
        if reader.live:
            self.live = True
            self._frames = BoundedQueue(1, lossless=False, workers=self._workers)
        self._opened.set()
        if reader.live:
            self._read_camera(reader)
        else:
            self._read_file(reader)

    def _enqueue_frame(self, frame: Frame) -> None:
        frame.index = self._next_index + frame.skipped_frame_count
        self._next_index = frame.index + 1
        if frame.timestamp_seconds + self._timestamp_offset <= self._last_timestamp:
            # The source's timestamps have restarted.
            self._timestamp_offset = (
                self._last_timestamp + 1 / frame.frame_rate - frame.timestamp_seconds
            )
        frame.timestamp_seconds += self._timestamp_offset
        self._last_timestamp = frame.timestamp_seconds
        self._frames.put(frame)

    def _read_file(self, reader: Reader) -> None:
        start_time = None
        try:
            while not (self._closing.is_set() or self._workers.interrupted):
                if (frame := reader.read()) is None:
                    continue
                if self._paced:
                    if start_time is None:
                        start_time = time.monotonic() - frame.timestamp_seconds
                    self._closing.wait(start_time + frame.timestamp_seconds - time.monotonic())
                self._enqueue_frame(frame)
        except (EOFError, OSError, ValueError) as error:
            # Raised by next_frame, once the frames before it are tracked.
            self._read_error = error
            self._frames.close()
        finally:
            reader.close()

    def _read_camera(self, first_reader: Reader) -> None:
        reader: Reader | None = first_reader
        backoff, timeout = _FIRST_BACKOFF_SECONDS, AdaptiveTimeout()
        while not self._closing.is_set():
            first_index = self._next_index
            try:
                reader = reader or self._open_reader()
                self._read_until_error(reader, timeout.seconds)
            except (EOFError, OSError) as error:
                cause = "the stream ended" if isinstance(error, EOFError) else format_error(error)
                self._error_log.log_error(f"{cause}; trying again")
                if isinstance(error, TimeoutError) and self._next_index == first_index:
                    timeout.increase()
            finally:
                if reader is not None:
                    self._close_reader(reader)
                    reader = None
            if self._next_index > first_index:
                backoff = _FIRST_BACKOFF_SECONDS
            self._closing.wait(backoff)
            backoff = min(backoff * 2, _MAX_BACKOFF_SECONDS)
        if reader is not None:
            self._close_reader(reader)

    def _read_until_error(self, reader: Reader, timeout_seconds: float) -> None:
        stale_filter = StaleFrameFilter()
        waiting_since: float | None = None
        while not self._closing.is_set():
            frame = reader.read()
            if frame is None:
                waiting_since = waiting_since or time.monotonic()
                if time.monotonic() - waiting_since > timeout_seconds:
                    raise TimeoutError("no frames are coming")
                continue
            waiting_since, timeout_seconds = None, _FRAME_TIMEOUT_SECONDS
            if stale_filter.is_stale(frame):
                self._next_index += 1
                self._stale_count += 1
            else:
                self._enqueue_frame(frame)
                self._error_log.clear_error()

    def _close_reader(self, reader: Reader) -> None:
        """Closes on a thread, since a driver can hang. Raises OSError if too many have hung."""
        close_thread = threading.Thread(target=reader.close, name="close", daemon=True)
        close_thread.start()
        close_thread.join(_CLOSE_TIMEOUT_SECONDS)
        self._close_threads = [
            thread for thread in (*self._close_threads, close_thread) if thread.is_alive()
        ]
        if len(self._close_threads) > _MAX_HUNG_READERS:
            raise OSError("the source hangs and cannot be closed")


class StaleFrameFilter:
    """Detects the buffered frames that drivers and sockets deliver first after a stall."""

    _ENTER_MARGIN_SECONDS, _EXIT_MARGIN_SECONDS = 0.12, 0.03
    _MAX_DRAIN_SECONDS = 0.4

    def __init__(self) -> None:
        self._baseline_age = math.inf
        self._draining_since: float | None = None

    def is_stale(self, frame: Frame) -> bool:
        age = frame.arrival_time - frame.capture_time
        margin = (
            self._ENTER_MARGIN_SECONDS
            if self._draining_since is None
            else self._EXIT_MARGIN_SECONDS
        )
        if age > self._baseline_age + margin:
            self._draining_since = self._draining_since or frame.arrival_time
            if frame.arrival_time - self._draining_since < self._MAX_DRAIN_SECONDS:
                return True
            self._baseline_age = age  # Not a backlog: the source's latency has risen.
        self._draining_since = None
        self._baseline_age = (
            age if age < self._baseline_age else 0.98 * self._baseline_age + 0.02 * age
        )
        return False
