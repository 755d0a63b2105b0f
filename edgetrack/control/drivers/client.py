"""The runner's side of the driver process."""

import socket
import subprocess
import sys
from contextlib import suppress

from msgspec import msgpack

from edgetrack.control.drivers.driver import DriverReport, DriverRequest
from edgetrack.control.drivers.server import MAX_MESSAGE_BYTES
from edgetrack.control.drivers.settings import DriverSettings

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from edgetrack.control.drivers.server import run_server; run_server()"
)
_EXIT_TIMEOUT_SECONDS = 0.6


class DriverClient:
    """Starts the process. `settings` go through a socket, so no password is in its title."""

    def __init__(self, settings: DriverSettings) -> None:
        self._report = DriverReport()
        self._connection, child_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with child_end:
            # In a session of its own, a signal to our process group does not reach it.
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *sys.path],
                stdin=child_end.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._connection.send(msgpack.encode(settings))
        self._connection.setblocking(False)

    def send_request(self, request: DriverRequest) -> None:
        """Send `request` without blocking. If the process has died, `poll_report` raises."""
        with suppress(ConnectionError):
            self._connection.send(msgpack.encode(request))

    def poll_report(self) -> DriverReport:
        """Return the latest report without blocking. Raises OSError if the process has died."""
        try:
            with suppress(ConnectionError):
                while payload := self._connection.recv(MAX_MESSAGE_BYTES):
                    self._report = msgpack.decode(payload, type=DriverReport)
        except BlockingIOError:
            return self._report
        raise OSError("the pan-tilt driver's process has died")

    def close(self) -> None:
        """Have the process stop the head and exit. With a slow camera, it finishes after us."""
        self._connection.close()
        if self._report.sequence == 0:  # It has not replied yet, so it has not been asked to move.
            self._process.kill()
        try:
            self._process.wait(_EXIT_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            if not self._report.is_connected:
                self._process.kill()
