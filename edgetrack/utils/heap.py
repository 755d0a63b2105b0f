"""Makes glibc return freed memory to the system. Other C libraries do so by default."""

import ctypes
import functools
import os

_M_ARENA_MAX = -8


def limit_malloc_arenas() -> None:
    """Uses one arena. Otherwise each short-lived thread leaves freed memory in its own."""
    if "MALLOC_ARENA_MAX" not in os.environ:
        _call_libc("mallopt", _M_ARENA_MAX, 1)


def trim_heap() -> None:
    _call_libc("malloc_trim", 0)


@functools.cache
def _load_libc() -> ctypes.CDLL:
    """Each instance is a reference cycle of about 15 kB, so there is only one."""
    return ctypes.CDLL(None)


def _call_libc(name: str, *arguments: int) -> None:
    if function := getattr(_load_libc(), name, None):
        function(*arguments)
