"""Inspects and edits the data that the kernel has buffered for a reader."""

import fcntl
import os
import sys
import termios
from collections.abc import Collection
from contextlib import suppress

_PIPE_CAPACITY_BYTES = 1 << 20  # The default limit for an unprivileged process.


def count_queued_bytes(descriptor: int, *, is_pipe: bool) -> int:
    """Return the unread bytes in a pipe, or the size of a socket's or terminal's send queue."""
    request = termios.FIONREAD if is_pipe else termios.TIOCOUTQ
    return int.from_bytes(fcntl.ioctl(descriptor, request, bytes(4)), sys.byteorder)


def remove_unread_lines(descriptor: int, lines: Collection[bytes]) -> bool:
    """Remove `lines` from the pipe whose write end is `descriptor`.

    A partly read line and other writers' output stay. Returns False without read permission.
    """
    try:
        read_descriptor = os.open(f"/dev/fd/{descriptor}", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    data = b""
    with suppress(BlockingIOError):
        data = os.read(read_descriptor, _PIPE_CAPACITY_BYTES)
    os.close(read_descriptor)
    os.write(descriptor, b"".join(line for line in data.splitlines(True) if line not in lines))
    return True
