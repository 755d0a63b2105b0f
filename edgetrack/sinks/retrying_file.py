"""An output file on a disk that may not be mounted yet."""

import time
from collections.abc import Callable

from edgetrack.utils.log import DeduplicatedErrorLog, format_error
from edgetrack.utils.output_file import OutputFile

RETRY_SECONDS = 1.0


class RetryingFile:
    """Calls `create_file`. With `retry_on_error`, an OSError is logged and the call is retried."""

    def __init__(
        self,
        create_file: Callable[[], OutputFile],
        error_log: DeduplicatedErrorLog,
        *,
        retry_on_error: bool,
    ) -> None:
        self.file: OutputFile | None = None
        self._create_file = create_file
        self._error_log = error_log
        self._next_retry_time = 0.0
        self._try_create((OSError,) if retry_on_error else ())

    def poll_file(self) -> OutputFile | None:
        """Retry if RETRY_SECONDS have passed. Return the file, or None if it does not exist yet."""
        if self.file is None and time.monotonic() >= self._next_retry_time:
            self._try_create((OSError, ValueError))
        return self.file

    def discard_if_unused(self) -> None:
        """Delete the file if it was created and is still empty."""
        if self.file is not None:
            self.file.discard_if_unused()

    def _try_create(self, retried_errors: tuple[type[Exception], ...]) -> None:
        try:
            self.file = self._create_file()
        except retried_errors as error:
            self._next_retry_time = time.monotonic() + RETRY_SECONDS
            cause = error.strerror if isinstance(error, OSError) else None
            self._error_log.log_error(f"{cause or format_error(error)}; trying again")
