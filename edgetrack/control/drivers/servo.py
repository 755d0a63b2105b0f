"""Drives two hobby servos. It sends only positions, so the head stops if this process dies."""

import time
from collections.abc import Callable
from typing import Protocol

from edgetrack.control.drivers.driver import (
    STOPPED,
    Axes,
    Driver,
    PositionSample,
    Range,
    clip_value,
)

PERIOD_MICROSECONDS = 20_000
_CENTRE_MICROSECONDS, _MICROSECONDS_PER_UNIT = 1500, 1000
# At velocity 1. It is about 180 degrees a second, which a loaded servo can still follow.
_UNITS_PER_SECOND = 2.0
_MAX_STEP_SECONDS = 0.1


class PulseOutput(Protocol):
    """Two pulse trains with a period of `PERIOD_MICROSECONDS`."""

    def set_pulse_widths(self, pan: float, tilt: float) -> None:
        """Set the widths, in microseconds."""

    def close(self) -> None:
        """Release the device."""


class ServoDriver(Driver):
    """Integrates velocities into pulse widths within `limits`.

    A servo cannot report its position, so the head first moves to `home`, by default the centre of
    the limits. `get_time` returns seconds.
    """

    has_zoom = False
    refresh_seconds = PERIOD_MICROSECONDS / 1e6
    min_interval_seconds = 0.0

    def __init__(
        self,
        output: PulseOutput,
        limits: tuple[Range, Range],
        home: tuple[float, float] | None,
        get_time: Callable[[], float] = time.monotonic,
    ) -> None:
        self._output, self._limits, self._get_time = output, limits, get_time
        self._velocity = STOPPED
        self._set_position(*(home or (sum(limits[0]) / 2, sum(limits[1]) / 2)), get_time())

    def move(self, velocity: Axes) -> None:
        assert self.position is not None
        now, (previous_time, (pan, tilt, _)) = self._get_time(), self.position
        step = _UNITS_PER_SECOND * min(now - previous_time, _MAX_STEP_SECONDS)
        self._set_position(pan + step * self._velocity[0], tilt + step * self._velocity[1], now)
        self._velocity = velocity

    def close(self) -> None:
        self._output.close()

    def _set_position(self, pan: float, tilt: float, now: float) -> None:
        pan, tilt = clip_value(pan, self._limits[0]), clip_value(tilt, self._limits[1])
        self._output.set_pulse_widths(
            *(_CENTRE_MICROSECONDS + _MICROSECONDS_PER_UNIT * value for value in (pan, tilt))
        )
        self.position = PositionSample(now, (pan, tilt, 0.0))
