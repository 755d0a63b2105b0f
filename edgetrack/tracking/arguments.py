"""Validates the arguments that `Tracker` and `MultiTracker` have in common."""

import math
import operator

import numpy as np
from numpy.typing import ArrayLike

from edgetrack.tracking.pixel_formats import MAX_FRAME_DIMENSION
from edgetrack_core.base.base_tracker import MAX_AGE

_MAX_ZOOM = 100


def check_time(time: float | None) -> None:
    """Raises TypeError or ValueError unless `time` is None or a finite number of seconds."""
    try:
        if time is not None and not math.isfinite(time):
            raise ValueError(f"time must be a finite number of seconds, not {time}")
    except TypeError:
        raise TypeError(f"time must be a number of seconds, not {time!r}") from None


def validate_motion(motion: ArrayLike | None) -> list[float] | None:
    """Returns the six values of `motion`, a 2x3 affine matrix, in row order."""
    if motion is None:
        return None
    try:
        matrix = np.asarray(motion, float)
    except (TypeError, ValueError):
        raise TypeError(f"motion must be a 2x3 matrix of numbers, not {motion!r}") from None
    if matrix.shape != (2, 3):
        raise ValueError(f"motion must be a 2x3 matrix, not one of shape {matrix.shape}")
    values: list[float] = matrix.ravel().tolist()
    if not all(abs(value) < 1e9 for value in values):
        raise ValueError(f"motion must contain finite numbers under 1e9, not {values}")
    xx, xy, _, yx, yy, _ = values
    if not 1 / _MAX_ZOOM**2 <= abs(xx * yy - xy * yx) <= _MAX_ZOOM**2:
        raise ValueError(
            f"motion must not be singular, or scale by more than {_MAX_ZOOM} times: {values}"
        )
    return values


def check_age(age: int) -> None:
    """Raises TypeError or ValueError unless `age` is a number of updates within the history."""
    if not 0 <= operator.index(age) <= MAX_AGE:
        raise ValueError(f"age must be from 0 to {MAX_AGE} updates, not {age}")


def check_dimensions(width: int, height: int) -> None:
    """Raises TypeError or ValueError unless `width` and `height` are a valid frame size."""
    if not all(0 < operator.index(value) <= MAX_FRAME_DIMENSION for value in (width, height)):
        raise ValueError(
            f"width and height must be 1 to {MAX_FRAME_DIMENSION} pixels, not {width}x{height}"
        )


def check_frame_size(size: tuple[int, int], expected_size: tuple[int, int], hint: str) -> None:
    """Raises ValueError, ending with `hint`, if the two (width, height) pairs differ."""
    if size != expected_size:
        raise ValueError(
            f"the frame is {size[0]}x{size[1]}, but its size was "
            f"{expected_size[0]}x{expected_size[1]}: {hint}"
        )
