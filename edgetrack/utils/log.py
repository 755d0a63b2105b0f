"""Logging to standard error: one line for each event or persistent error, without secrets."""

import logging
import os
import time

from edgetrack.utils.secrets import redact_secrets

log = logging.getLogger("edgetrack")


class _SingleLineFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # A progress bar may be on the line.
        erase = "\r\x1b[K" if os.isatty(2) else ""
        return f"{erase}edgetrack: " + " ".join(redact_secrets(record.getMessage()).splitlines())


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_SingleLineFormatter())
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False


def format_error(error: BaseException) -> str:
    """Returns the error's message, without the errno prefix."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or type(error).__name__


class DeduplicatedErrorLog:
    """Logs a component's failure and its recovery once each, however often the error repeats."""

    _RECOVERY_SECONDS = 5.0
    _MAX_CAUSES = 4

    def __init__(self, component: str) -> None:
        self._component = component
        self._causes: set[str] = set()
        self._last_failure_time = 0.0

    def log_error(self, cause: str) -> None:
        self._last_failure_time = time.monotonic()
        if cause not in self._causes and len(self._causes) < self._MAX_CAUSES:
            self._causes.add(cause)
            log.warning("%s: %s", self._component, cause)

    def clear_error(self) -> None:
        if self._causes and time.monotonic() - self._last_failure_time > self._RECOVERY_SECONDS:
            self._causes.clear()
            log.info("%s: working again", self._component)
