"""Maps a closure over indices on every core. Forked workers share the memory-mapped clips."""

import multiprocessing
from collections.abc import Callable
from typing import Any, TypeVar

from edgetrack.training.optimisation import prepare_to_fork

T = TypeVar("T")

_functions: list[Callable[[int], Any]] = []  # In a worker: its one function, never pickled.


def _call_function(index: int) -> Any:
    return _functions[0](index)


def map_indices(function: Callable[[int], T], count: int) -> list[T]:
    """Returns `function(index)` for each index under `count`, in order."""
    prepare_to_fork()
    with multiprocessing.get_context("fork").Pool(None, _functions.append, (function,)) as pool:
        return pool.map(_call_function, range(count), 1)
