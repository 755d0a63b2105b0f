"""Servo pulses from the board's own PWM hardware, through /sys/class/pwm."""

from periphery import PWM

from edgetrack.control.drivers.servo import PERIOD_MICROSECONDS


class KernelPwmOutput:
    """`outputs` are the (chip, channel) of pan and of tilt."""

    def __init__(self, outputs: tuple[tuple[int, int], tuple[int, int]]) -> None:
        self._channels = [PWM(chip, channel) for chip, channel in outputs]
        for channel in self._channels:
            channel.period_ns = PERIOD_MICROSECONDS * 1000
        self._is_enabled = False

    def set_pulse_widths(self, pan: float, tilt: float) -> None:
        """Set the widths, in microseconds."""
        for channel, width in zip(self._channels, (pan, tilt), strict=True):
            channel.duty_cycle_ns = round(width * 1000)
            if not self._is_enabled:
                channel.enable()
        self._is_enabled = True

    def close(self) -> None:
        """Unexport the channels."""
        for channel in self._channels:
            channel.close()
