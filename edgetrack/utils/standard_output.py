"""Reserves standard output for results."""

import functools
import os
import sys

STDOUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


@functools.cache
def reserve_standard_output() -> int | None:
    """Returns a duplicate of standard output, if open, and redirects the original to stderr."""
    if sys.stdout is None:
        return None
    results_descriptor = os.dup(sys.stdout.fileno())
    replacement = os.open(os.devnull, os.O_WRONLY) if sys.stderr is None else sys.stderr.fileno()
    os.dup2(replacement, sys.stdout.fileno())
    return results_descriptor
