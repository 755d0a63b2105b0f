"""Sends results and the status to every sink, and notifies systemd."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from edgetrack.runtime.metrics import RuntimeMetrics
from edgetrack.runtime.systemd import Notifier
from edgetrack.sinks.sink import FrameOutput, Sink

_STATUS_INTERVAL_SECONDS = 1.0


class Publisher:
    """`budget_ms` is the overrun threshold. None means the frame period."""

    def __init__(self, sinks: Sequence[Sink], budget_ms: float | None) -> None:
        self._sinks = sinks
        self._budget_ms = budget_ms
        self._metrics = RuntimeMetrics()
        self._notifier = Notifier()
        self._state = "idle"
        self._next_status_time = 0.0

    @contextmanager
    def report_readiness(self) -> Iterator[None]:
        """Notifies systemd of readiness on entry, and of stopping on exit."""
        self._notifier.notify("READY=1")
        try:
            yield
        finally:
            self._notifier.notify("STOPPING=1")

    def send(self, output: FrameOutput) -> None:
        """Sends a new result to every sink."""
        self._state = output.message.state
        for sink in self._sinks:
            sink.send(output)

    def show(self, output: FrameOutput) -> None:
        """Sends a recorded video's displayed result, which is not final, to the preview."""
        self._state = output.message.state
        for sink in self._sinks:
            sink.show(output)

    def record_frame_time(self, frame_ms: float, frame_rate: float) -> None:
        """Counts a frame that took `frame_ms` milliseconds, at `frame_rate` frames a second."""
        self._metrics.record_frame_time(frame_ms, self._budget_ms or 1e3 / frame_rate)

    def poll_status(self, dropped_count: int) -> bool:
        """Pings the watchdog, and sends the status if due. Returns False if no sink is active."""
        now = time.monotonic()
        self._notifier.ping_watchdog(now)
        if now < self._next_status_time:
            return True
        self._next_status_time = now + _STATUS_INTERVAL_SECONDS
        status = self._metrics.build_status(self._state, dropped_count)
        self._notifier.notify(f"STATUS={status.state}, {status.fps} fps")
        for sink in self._sinks:
            sink.send_status(status)
        return any(sink.is_active for sink in self._sinks)
