"""Detects the pilot's gimbal sticks and retract switch, which ArduPilot does not report."""

import math

from edgetrack.mavlink.dialect import Packet
from edgetrack.mavlink.parameters import ParameterCache

_CHANNELS = range(1, 17)
_STICK_OPTIONS = (212, 213, 214)  # RCn_OPTION: the first mount's roll, pitch and yaw.
_RETRACT_OPTION = 27
_ALLOW_SWITCH_REVERSAL = 1 << 7  # RC_OPTIONS
# The firmware's thresholds, in microseconds.
_MIN_DEAD_ZONE = 10
_SWITCH_LOW, _SWITCH_HIGH = 1200, 1800
_VALID_PULSES = range(801, 2200)
_TIMEOUT_SECONDS = 1.0


def _get_pulse(channels: Packet, channel: int) -> int | None:
    pulse: int = getattr(channels, f"chan{channel}_raw")
    return pulse if pulse in _VALID_PULSES else None


def read_switch(channels: Packet, channel: int) -> bool | None:
    """Return whether `channel` of an RC_CHANNELS is high, or None if it is centred or absent."""
    pulse = _get_pulse(channels, channel)
    return None if pulse is None or _SWITCH_LOW <= pulse <= _SWITCH_HIGH else pulse > _SWITCH_HIGH


class RcOverrideDetector:
    """Applies the firmware's own rules to RC_CHANNELS."""

    def __init__(self) -> None:
        self.is_retracted = False
        # In this mode the firmware measures a movement from the last sample, and otherwise from
        # the sticks' position when it left the mode.
        self.is_rc_targeting = True
        self._dead_zones: dict[int, float] = {}  # By stick channel.
        self._reference_pulses: dict[int, int] = {}
        self._retract_channel: int | None = None
        self._is_retract_reversed = False
        self._last_arrival_time = -math.inf

    @property
    def has_sticks(self) -> bool:
        return bool(self._dead_zones)

    @property
    def has_channels(self) -> bool:
        return self.has_sticks or self._retract_channel is not None

    def is_stale(self, now: float) -> bool:
        """Return whether the pilot could be overriding the gimbal undetected."""
        return self.has_channels and now - self._last_arrival_time > _TIMEOUT_SECONDS

    def read_configuration(self, cache: ParameterCache) -> None:
        """Find the gimbal's channels. Raises MissingValueError until `cache` has them."""
        values = cache.get_parameters(*(f"RC{channel}_OPTION" for channel in _CHANNELS))
        options = dict(zip(_CHANNELS, values, strict=True))
        sticks = [channel for channel in _CHANNELS if options[channel] in _STICK_OPTIONS]
        switch = next((number for number in _CHANNELS if options[number] == _RETRACT_OPTION), None)
        dead_zones = cache.get_parameters(*(f"RC{channel}_DZ" for channel in sticks))
        if switch is None:
            self.is_retracted = False
        else:
            is_reversed, flags = cache.get_parameters(f"RC{switch}_REVERSED", "RC_OPTIONS")
            self._is_retract_reversed = bool(is_reversed and int(flags) & _ALLOW_SWITCH_REVERSAL)
        dead_zone_by_channel = dict(zip(sticks, dead_zones, strict=True))
        if (switch, dead_zone_by_channel) != (self._retract_channel, self._dead_zones):
            self._last_arrival_time = -math.inf
        self._retract_channel, self._dead_zones = switch, dead_zone_by_channel

    def handle_channels(self, channels: Packet, now: float) -> bool:
        """Update `is_retracted` from an RC_CHANNELS, and return whether a stick has moved."""
        self._last_arrival_time = now
        if self._retract_channel is not None:
            is_high = read_switch(channels, self._retract_channel)
            if is_high is not None:
                self.is_retracted = is_high != self._is_retract_reversed
        pulses = {
            channel: pulse
            for channel in self._dead_zones
            if (pulse := _get_pulse(channels, channel)) is not None
        }
        has_moved = any(
            abs(pulse - self._reference_pulses.setdefault(channel, pulse))
            > max(self._dead_zones[channel], _MIN_DEAD_ZONE)
            for channel, pulse in pulses.items()
        )
        self.is_rc_targeting |= has_moved
        if self.is_rc_targeting or self.is_retracted:
            self._reference_pulses |= pulses
        return has_moved
