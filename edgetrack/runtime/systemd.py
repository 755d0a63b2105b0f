"""systemd's readiness and watchdog protocol: datagrams to NOTIFY_SOCKET."""

import os
import socket
from contextlib import suppress


def is_supervised() -> bool:
    """Whether systemd started this process and expects notifications."""
    return bool(os.environ.get("NOTIFY_SOCKET"))


class Notifier:
    """Does nothing outside systemd."""

    def __init__(self) -> None:
        path = os.environ.get("NOTIFY_SOCKET", "")
        self._path = "\0" + path[1:] if path.startswith("@") else path
        is_watched = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        # A third of the timeout, since the loop checks the clock only between frames.
        self._interval_seconds = (
            int(os.environ.get("WATCHDOG_USEC", 0)) / 3e6 if is_watched else 0.0
        )
        self._next_ping_time = 0.0

    def notify(self, state: str) -> None:
        """Sends `state`, such as "READY=1", without blocking."""
        if self._path:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
                sender.sendto(state.encode(), socket.MSG_DONTWAIT, self._path)

    def ping_watchdog(self, now: float) -> None:
        """Sends a keep-alive if one is due at `now`, a `time.monotonic` value."""
        if self._interval_seconds and now >= self._next_ping_time:
            self._next_ping_time = now + self._interval_seconds
            self.notify("WATCHDOG=1")
