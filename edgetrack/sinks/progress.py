"""A progress bar on standard error, for a long run on a file source."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

import click

from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.utils import standard_output

_INITIAL_DELAY_SECONDS = 0.5
_REDRAW_INTERVAL_SECONDS = 0.1
_STEP_COUNT = 1000


def has_free_terminal(paths: list[str]) -> bool:
    """Return whether standard error is a terminal that results sent to `paths` do not share."""
    if not os.isatty(2) or not any(path in standard_output.STDOUT_NAMES for path in paths):
        return os.isatty(2)
    descriptor = standard_output.reserve_standard_output()
    return descriptor is None or not os.isatty(descriptor)


class ProgressSink(Sink):
    """Shows the progress from `start_seconds` to `get_end_seconds()`, in video time."""

    is_active = False

    def __init__(self, start_seconds: float, get_end_seconds: Callable[[], float]) -> None:
        self._start_seconds, self._get_end_seconds = start_seconds, get_end_seconds
        self._next_draw_time = time.monotonic() + _INITIAL_DELAY_SECONDS
        self._position_seconds = start_seconds
        self._stack = ExitStack()
        self._draw_bar: Callable[[], None] | None = None

    def send(self, output: FrameOutput) -> None:
        if output.frame is not None:
            self._position_seconds = output.frame.timestamp_seconds + 1 / output.frame.frame_rate
        if (now := time.monotonic()) >= self._next_draw_time:
            self._next_draw_time = now + _REDRAW_INTERVAL_SECONDS
            with suppress(OSError, ValueError):  # The terminal or the file is unavailable.
                self._draw_bar = self._draw_bar or self._open_bar()
                self._draw_bar()

    def close(self) -> None:
        with suppress(OSError), self._stack:
            if self._draw_bar is not None:
                self._draw_bar()

    def _open_bar(self) -> Callable[[], None]:
        duration_seconds = max(self._get_end_seconds() - self._start_seconds, 1e-3)
        bar = click.progressbar(length=_STEP_COUNT, label="tracking", file=sys.stderr, width=0)
        self._stack.enter_context(bar)

        def draw_bar() -> None:
            fraction = (self._position_seconds - self._start_seconds) / duration_seconds
            bar.update(round(min(fraction, 1) * _STEP_COUNT) - bar.pos)

        return draw_bar
