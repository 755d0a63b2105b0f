"""Servo pulses from an NXP PCA9685 on an I2C bus."""

import struct
import time

from periphery import I2C

from edgetrack.control.drivers.servo import PERIOD_MICROSECONDS

_MODE1, _LED0_ON_L, _PRE_SCALE = 0x00, 0x06, 0xFE
_RESTART, _AUTO_INCREMENT, _SLEEP = 0x80, 0x20, 0x10
_OSCILLATOR_MHZ, _TICKS_PER_PERIOD = 25, 4096
_DIVISOR = round(_OSCILLATOR_MHZ * PERIOD_MICROSECONDS / _TICKS_PER_PERIOD)
_OSCILLATOR_START_SECONDS = 0.001


class Pca9685Output:
    """Sets the whole chip to 50 Hz. `channels` are those of pan and tilt."""

    def __init__(self, bus: int, address: int, channels: tuple[int, int]) -> None:
        self._bus, self._address, self._channels = I2C(f"/dev/i2c-{bus}"), address, channels
        self._write_registers(_MODE1, bytes([_SLEEP]))  # The prescaler is writable only in sleep.
        self._write_registers(_PRE_SCALE, bytes([_DIVISOR - 1]))
        self._write_registers(_MODE1, bytes([_AUTO_INCREMENT]))
        time.sleep(_OSCILLATOR_START_SECONDS)
        self._write_registers(_MODE1, bytes([_RESTART | _AUTO_INCREMENT]))

    def set_pulse_widths(self, pan: float, tilt: float) -> None:
        """Set the widths, in microseconds."""
        for channel, width in zip(self._channels, (pan, tilt), strict=True):
            off_tick = round(width * _OSCILLATOR_MHZ / _DIVISOR)
            self._write_registers(_LED0_ON_L + 4 * channel, struct.pack("<HH", 0, off_tick))

    def close(self) -> None:
        """Release the bus. The pulses continue, so the head holds its position."""
        self._bus.close()

    def _write_registers(self, first_register: int, values: bytes) -> None:
        self._bus.transfer(self._address, [I2C.Message(bytes([first_register]) + values)])
