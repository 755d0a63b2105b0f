"""The driver process: applies the runner's requests, and stops the head when they end.

Many cameras ignore a move's timeout, so only a second process can stop one after a SIGKILL. It
also keeps a slow device, and the cost of SOAP, out of the frame loop.
"""

import logging
import math
import select
import signal
import socket
import time
from contextlib import suppress
from urllib.parse import quote

from msgspec import msgpack

from edgetrack.control.drivers.driver import (
    REQUEST_TIMEOUT_SECONDS,
    STOPPED,
    Driver,
    DriverReport,
    DriverRequest,
    Motion,
)
from edgetrack.control.drivers.settings import AnyDriverSettings, OnvifSettings
from edgetrack.utils.log import DeduplicatedErrorLog, format_error, log, log_to_stderr
from edgetrack.utils.secrets import register_url_passwords

MAX_MESSAGE_BYTES = 1 << 16
# Cameras lock an account after frequent failed logins, so the interval grows.
_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 30.0
_MAX_CONSECUTIVE_FAILURES = 3
_RETRY_SECONDS = 0.1


class DriverServer:
    """Serves the requests on `connection`, a SOCK_SEQPACKET socket, until the runner closes it."""

    def __init__(self, connection: socket.socket, settings: AnyDriverSettings) -> None:
        self._connection, self._settings = connection, settings
        self._error_log = DeduplicatedErrorLog("pan-tilt")
        self._driver: Driver | None = None
        self._applied_motion: Motion | None = STOPPED  # None after a failure, when it is unknown.
        self._failure_count = 0
        self._refresh_time = math.inf
        self._connect_time, self._backoff = 0.0, _FIRST_BACKOFF_SECONDS

    def serve_requests(self) -> None:
        """Return once the runner has exited, and the head has been stopped."""
        motion: Motion = STOPPED
        expiry_time = math.inf
        try:
            while True:
                if self._driver is None and time.monotonic() >= self._connect_time:
                    self._open_driver()
                wake_time = self._connect_time if self._driver is None else self._refresh_time
                request = self._receive_latest_request(min(wake_time, expiry_time))
                if request is not None:
                    motion = request.motion
                elif time.monotonic() >= expiry_time:
                    motion, expiry_time = STOPPED, math.inf
                self._apply_motion(motion)
                if request is not None:
                    self._send_report(request.sequence)
                    expiry_time = time.monotonic() + REQUEST_TIMEOUT_SECONDS
        except (EOFError, ConnectionError):
            pass
        finally:
            for _ in range(_MAX_CONSECUTIVE_FAILURES):
                self._apply_motion(STOPPED)
            self._close_driver()

    def _receive_latest_request(self, deadline: float) -> DriverRequest | None:
        timeout = None if deadline == math.inf else max(deadline - time.monotonic(), 0)
        request = None
        while select.select([self._connection], [], [], timeout)[0]:
            if not (payload := self._connection.recv(MAX_MESSAGE_BYTES)):
                raise EOFError
            request, timeout = msgpack.decode(payload, type=DriverRequest), 0
        return request

    def _open_driver(self) -> None:
        try:
            self._driver = self._settings.open_driver()
        except OSError as error:
            self._error_log.log_error(f"{format_error(error)}; trying again")
        self._failure_count = 0
        self._connect_time = time.monotonic() + self._backoff
        self._backoff = min(2 * self._backoff, _MAX_BACKOFF_SECONDS)

    def _close_driver(self) -> None:
        if self._driver is not None:
            with suppress(OSError):
                self._driver.close()
            self._driver = None

    def _apply_motion(self, motion: Motion) -> None:
        now = time.monotonic()
        if self._driver is None or (motion == self._applied_motion and now < self._refresh_time):
            return
        try:
            if motion == "home":
                self._driver.move_to_stored_home()
            else:
                self._driver.move(motion)
        except OSError as error:
            self._error_log.log_error(f"{format_error(error)}; trying again")
            self._applied_motion, self._refresh_time = None, now + _RETRY_SECONDS
            self._failure_count += 1
            if self._failure_count >= _MAX_CONSECUTIVE_FAILURES:
                self._close_driver()
        else:
            self._error_log.clear_error()
            self._applied_motion, self._failure_count = motion, 0
            self._backoff = _FIRST_BACKOFF_SECONDS
            is_velocity = motion not in (STOPPED, "home")
            self._refresh_time = now + self._driver.refresh_seconds if is_velocity else math.inf

    def _send_report(self, sequence: int) -> None:
        report = DriverReport(sequence)
        if (driver := self._driver) is not None and self._applied_motion is not None:
            report = DriverReport(
                sequence, True, driver.has_zoom, driver.min_interval_seconds, driver.position
            )
        self._connection.send(msgpack.encode(report))


def run_server() -> None:
    """The entry point. Standard input is the socket, and its first message is the settings."""
    # A service manager signals every process. This one must outlive the runner, to stop the head.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_IGN)
    log_to_stderr()
    log.propagate = False
    logging.root.addHandler(logging.NullHandler())  # Libraries must not log requests.
    with socket.socket(fileno=0) as connection:
        if payload := connection.recv(MAX_MESSAGE_BYTES):
            settings: AnyDriverSettings = msgpack.decode(payload, type=AnyDriverSettings)
            if isinstance(settings, OnvifSettings):
                register_url_passwords(f"onvif://user:{quote(settings.password, safe='')}@host")
            DriverServer(connection, settings).serve_requests()
