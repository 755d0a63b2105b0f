"""The servo drivers, through python-periphery's real code, on a fake I2C bus and sysfs tree."""

import ctypes
import errno
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from edgetrack.control.drivers.driver import STOPPED, DriverRequest
from edgetrack.control.drivers.pca9685 import Pca9685Output
from edgetrack.control.drivers.servo import ServoDriver
from support.collectors import wait_until

I2C_FUNCS, I2C_RDWR = 0x705, 0x707


class FakePca9685:
    """The chip's registers, behind the ioctl interface of /dev/i2c-1, at address 0x41."""

    def __init__(self, monkeypatch):
        self.registers = bytearray(256)
        self.registers[0], self.registers[0xFE] = 0x11, 0x1E
        open_file = os.open
        monkeypatch.setattr(
            os,
            "open",
            lambda path, *rest: open_file(os.devnull if path == "/dev/i2c-1" else path, *rest),
        )
        monkeypatch.setattr("fcntl.ioctl", self._handle_ioctl)

    def get_pulse_microseconds(self, channel):
        assert not self.registers[0] & 0x10, "the oscillator is off"
        on, off = (
            int.from_bytes(self.registers[offset + 4 * channel :][:2], "little")
            for offset in (6, 8)
        )
        return (off - on) * self.get_period_microseconds() / 4096

    def get_period_microseconds(self):
        return (self.registers[0xFE] + 1) * 4096 / 25

    def _handle_ioctl(self, _descriptor, request, argument, _mutate):
        if request == I2C_FUNCS:
            argument[0] = 1
            return
        assert request == I2C_RDWR
        for message in argument.msgs[: argument.nmsgs]:
            if message.addr != 0x41:
                raise OSError(errno.EREMOTEIO, os.strerror(errno.EREMOTEIO))
            register, *values = ctypes.string_at(message.buf, message.len)
            for value in values:
                if register != 0xFE or self.registers[0] & 0x10:  # Writable only in sleep.
                    self.registers[register] = value
                register += bool(self.registers[0] & 0x20)  # Auto-increment.


def test_pca9685_starts_at_home_and_moves_within_limits(monkeypatch):
    chip, clock = FakePca9685(monkeypatch), iter(range(1000))
    output = Pca9685Output(1, 0x41, (4, 15))
    driver = ServoDriver(output, ((-0.5, 0.5), (-0.2, 0.9)), (0.1, 0.0), lambda: next(clock) / 50)

    def get_pulses():
        return [chip.get_pulse_microseconds(channel) for channel in (4, 15, 0)]

    assert chip.get_period_microseconds() == pytest.approx(20_000, rel=0.005)
    assert get_pulses() == pytest.approx([1600, 1500, 0], abs=3)
    for _ in range(25):
        driver.move((-0.25, -1.0, 0.0))
    driver.move(STOPPED)
    driver.move(STOPPED)
    driver.close()
    assert get_pulses() == pytest.approx([1350, 1300, 0], abs=3)


def test_pca9685_at_another_address_raises_os_error(monkeypatch):
    FakePca9685(monkeypatch)
    with pytest.raises(OSError, match="Remote I/O error"):
        Pca9685Output(1, 0x40, (0, 1))


def check_kernel_pwm():
    from edgetrack.control.drivers.client import DriverClient
    from edgetrack.control.drivers.settings import parse_head_url

    channels = [Path(f"/sys/class/pwm/{name}") for name in ("pwmchip0/pwm1", "pwmchip2/pwm0")]
    for channel in channels:
        channel.mkdir(parents=True)
        (channel.parent / "unexport").touch()
        (channel / "period").write_text("0\n")

    def read_values(name):
        return [int((channel / name).read_text() or 0) for channel in channels]

    def send_request(sequence, velocity):
        client.send_request(DriverRequest(sequence, velocity))
        wait_until(lambda: client.poll_report().sequence == sequence)
        return client.poll_report()

    client = DriverClient(parse_head_url("pwm://0?pan=1&tilt_chip=2&tilt=0"))
    assert send_request(1, STOPPED).is_connected
    assert read_values("period") == [20_000_000] * 2 and read_values("enable") == [1, 1]
    assert read_values("duty_cycle") == [1_500_000] * 2
    # With no further request, as when frames stop, the move ends by itself, short of its limit.
    send_request(2, (0.2, -0.1, 0.0))
    wait_until(lambda: read_values("duty_cycle")[0] > 1_500_000)
    modified_path = channels[0] / "duty_cycle"
    wait_until(lambda: time.time() - modified_path.stat().st_mtime > 0.3)
    pan, tilt, _ = send_request(3, STOPPED).position.position
    assert 0 < pan < 0.3 and tilt == pytest.approx(-pan / 2)
    assert read_values("duty_cycle") == pytest.approx([1.5e6 + 1e6 * pan, 1.5e6 + 1e6 * tilt])
    client.close()
    wait_until(lambda: (channels[0].parent / "unexport").read_text() == "1\n")


def test_kernel_pwm_through_driver_process_stops_without_requests():
    script = f"import runpy; runpy.run_path({__file__!r})['check_kernel_pwm']()"
    shell = ["sh", "-c", 'mount -t tmpfs tmpfs /sys/class && exec "$@"', "sh"]
    process = subprocess.run(
        ["unshare", "--map-root-user", "--mount", *shell, sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (0, "")
