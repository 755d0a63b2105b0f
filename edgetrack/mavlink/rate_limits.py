"""Limits each packet type to its part of the link's bandwidth."""

import math
from typing import NamedTuple

_RADIO_BAUD = 57_600


class MessageRates(NamedTuple):
    """The maximum packets a second."""

    setpoints: float = 60.0  # Gimbal angles, and landing targets.
    status: float = 30.0
    attitude: float = 20.0  # Requested from the autopilot.
    replies: float = 100.0
    parameters: float = 50.0  # Read requests.

    @classmethod
    def for_baud_rate(cls, baud: int | None) -> "MessageRates":
        """Return rates that leave room for the autopilot's telemetry. `baud` is None on IP."""
        if baud is None:
            return cls()
        radio_rates = cls(setpoints=10, status=10, attitude=10, replies=8, parameters=15)
        pairs = zip(cls(), radio_rates, strict=True)
        return cls(*(min(max_rate, rate * baud / _RADIO_BAUD) for max_rate, rate in pairs))


class RateLimiter:
    """A token bucket of `rate` tokens a second, which holds at most `burst`."""

    def __init__(self, rate: float, burst: float = 2.0) -> None:
        self._rate, self._burst = rate, burst
        self._next_time = -math.inf

    def try_acquire(self, now: float) -> bool:
        """Take a token at the monotonic time `now`, and return whether there was one."""
        if now < self._next_time:
            return False
        earliest_time = now - (self._burst - 1) / self._rate
        self._next_time = max(self._next_time, earliest_time) + 1 / self._rate
        return True
