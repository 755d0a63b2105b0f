"""The counters and timings in the status message."""

import os
import time
from collections import deque
from pathlib import Path

from edgetrack.protocol.messages import Status

_WINDOW_FRAME_COUNT = 1000


def get_resident_mb(process: int | str = "self") -> float:
    """Returns the resident set size in megabytes of `process`, a process id or "self"."""
    pages = int(Path(f"/proc/{process}/statm").read_bytes().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


class RuntimeMetrics:
    """Counts frames and overruns, and retains the recent frame times."""

    def __init__(self) -> None:
        self.frame_count = 0
        self._overrun_count = 0
        self._frame_ms: deque[float] = deque(maxlen=_WINDOW_FRAME_COUNT)
        self._last_status = (time.monotonic(), 0)

    def record_frame_time(self, frame_ms: float, budget_ms: float) -> None:
        """Counts a frame that took `frame_ms`, as an overrun if that exceeds `budget_ms`."""
        self.frame_count += 1
        self._overrun_count += frame_ms > budget_ms
        self._frame_ms.append(frame_ms)

    def build_status(self, state: str, dropped_count: int) -> Status:
        """Returns the status, with the frame rate since the previous call."""
        now = time.monotonic()
        previous_time, previous_frame_count = self._last_status
        self._last_status = (now, self.frame_count)
        sorted_ms = sorted(self._frame_ms) or [0.0]
        return Status(
            time=round(time.time(), 3),
            state=state,
            fps=round(
                (self.frame_count - previous_frame_count) / max(now - previous_time, 1e-3), 1
            ),
            frame_ms={
                f"p{p}": round(sorted_ms[len(sorted_ms) * p // 100], 3) for p in (50, 95, 99)
            },
            frames=self.frame_count,
            dropped=dropped_count,
            overruns=self._overrun_count,
            rss_mb=round(get_resident_mb(), 1),
        )
