"""The interface that every driver implements, and the messages to and from its process.

Values are in the head's own units, as (pan, tilt, zoom). A velocity is from -1 to 1. A position is
from -1 to 1, or 0 to 1 for zoom, and increases under a positive velocity.
"""

from typing import Literal, NamedTuple, Protocol

Axes = tuple[float, float, float]
Motion = Axes | Literal["home"]  # A velocity, or a move to the home that the head stores.
Range = tuple[float, float]

STOPPED: Axes = (0.0, 0.0, 0.0)
FULL_RANGE: Range = (-1.0, 1.0)
# The driver process stops the head after this long with no request.
REQUEST_TIMEOUT_SECONDS = 0.4


def clip_value(value: float, limits: Range) -> float:
    """Return the nearest value within `limits`, which are (minimum, maximum)."""
    return min(max(value, limits[0]), limits[1])


class PositionSample(NamedTuple):
    """A head's position at `time`, in seconds on time.monotonic's clock."""

    time: float
    position: Axes


class Driver(Protocol):
    """A connected head. The constructor and the methods may block, and raise OSError."""

    has_zoom: bool
    refresh_seconds: float  # `move` must be repeated at this interval while the head moves.
    min_interval_seconds: float  # Between two different velocities.
    position: PositionSample | None  # The latest, or None if the head does not report it.

    def move(self, velocity: Axes) -> None:
        """Move at `velocity`, or stop if that is `STOPPED`."""

    def move_to_stored_home(self) -> None:
        """Move to the home position that the head itself stores, if it has one."""
        return

    def close(self) -> None:
        """Release the connection."""


class DriverRequest(NamedTuple):
    sequence: int
    motion: Motion


class DriverReport(NamedTuple):
    """The reply to the request `sequence`, once the head has accepted it or has failed."""

    sequence: int = 0
    is_connected: bool = False
    has_zoom: bool = False
    min_interval_seconds: float = 0.0
    position: PositionSample | None = None
