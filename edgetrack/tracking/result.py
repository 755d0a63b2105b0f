"""The types of a tracker's result."""

from enum import Enum
from typing import NamedTuple

MAX_LABEL_LENGTH = 64  # characters


class Box(NamedTuple):
    """A rectangle in pixels, from the frame's top left corner."""

    x: float
    y: float
    w: float
    h: float

    @property
    def corners(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The top left and bottom right corners as integers, as `cv2.rectangle` takes them."""
        return (round(self.x), round(self.y)), (round(self.x + self.w), round(self.y + self.h))


class State(str, Enum):
    TRACKING = "tracking"  # the target is visible in this frame
    COASTING = "coasting"  # it is not visible, and the box is a prediction
    LOST = "lost"  # coasting has timed out; do not use the box for control

    def __str__(self) -> str:
        return self.value


STATES = tuple(State)  # indexed by the core's state values


class Result(NamedTuple):
    """One frame's estimate: a box in pixels, a confidence from 0 to 1, and a state."""

    box: Box
    confidence: float
    state: State
