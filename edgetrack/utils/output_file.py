"""Creates output files without overwriting by accident, and syncs them to disk."""

import errno
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SYNC_SECONDS = 0.5


class OutputFile:
    """Reserves a path. `{time}` in `name` becomes the start time, giving each run its own file.

    A ValueError is a usage error. An OSError is a disk error, which may be transient.
    """

    def __init__(self, name: str, *, overwrite: bool, source: Path | None = None) -> None:
        timestamp = time.strftime("%Y%m%d-%H%M%S")
        self.path = Path(name.replace("{time}", timestamp))
        # A board without a real-time clock can start at the same time twice.
        attempt = 1
        while "{time}" in name and os.path.lexists(self.path):
            attempt += 1
            self.path = Path(name.replace("{time}", f"{timestamp}-{attempt}"))
        self._created = False
        try:
            self.path.touch(exist_ok=False)
            self._created = True
        except FileExistsError:
            self._check_existing(overwrite, source)

    def discard_if_unused(self) -> None:
        """Deletes the file if this object created it and nothing was written."""
        with suppress(OSError):
            if self._created and self.path.stat().st_size == 0:
                self.path.unlink()

    def _check_existing(self, overwrite: bool, source: Path | None) -> None:
        if self.path.is_dir():
            raise ValueError(f"{self.path} is a directory: name a file")
        # os.path.exists, unlike Path's, takes any text, such as a long pipeline.
        if source is not None and os.path.exists(source) and self.path.samefile(source):  # noqa: PTH110
            raise ValueError(f"{self.path} is the source, so it cannot be written to")
        # Writing to a pipe or a device destroys nothing.
        if not (overwrite or self.path.is_fifo() or self.path.is_char_device()):
            raise ValueError(f"{self.path} exists: name another file, or pass --overwrite")
        if not os.access(self.path, os.W_OK):
            raise OSError(errno.EACCES, "it cannot be written to", str(self.path))


@contextmanager
def sync_periodically(descriptor: int) -> Iterator[None]:
    """Syncs `descriptor` every 0.5 s, since Linux buffers writes for about 30 s.

    It uses a thread, since a sync to an SD card can take seconds.
    """
    stop_event, duplicate_descriptor = threading.Event(), os.dup(descriptor)

    def sync() -> None:
        with suppress(OSError):  # A pipe cannot be synced, and writes report disk errors.
            while not stop_event.wait(_SYNC_SECONDS):
                os.fdatasync(duplicate_descriptor)
            os.fdatasync(duplicate_descriptor)
        os.close(duplicate_descriptor)

    thread = threading.Thread(target=sync, name="sync", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
