from collections.abc import Sequence
from enum import IntEnum
from typing import Any, TypeAlias

from numpy.typing import NDArray

Arrays: TypeAlias = tuple[NDArray[Any], ...]
_Box: TypeAlias = tuple[float, float, float, float]
_Estimate: TypeAlias = tuple[_Box, float, int]

MAX_AGE: int

def get_vector_path() -> str: ...

class CorrectionMode(IntEnum):
    VALIDATE = 0
    ASSOCIATED = 1
    FORCE = 2

class BaseTracker:
    def __init__(self, settings: object, seed: int) -> None: ...
    @property
    def seed(self) -> int: ...
    @property
    def memory_bytes(self) -> int: ...
    def init(self, arrays: Arrays, box: _Box, time: float | None) -> _Estimate: ...
    def update(
        self, arrays: Arrays, time: float | None, motion: Sequence[float] | None
    ) -> _Estimate: ...
    def correct(
        self, arrays: Arrays, box: _Box, age: int, mode: CorrectionMode
    ) -> tuple[bool, _Estimate]: ...
    def get_past_box(self, age: int) -> _Box: ...
