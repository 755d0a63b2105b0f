"""Parses the URL of a head, and opens its driver."""

import importlib.util
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec import Struct

from edgetrack.control.drivers.driver import FULL_RANGE, Driver, Range
from edgetrack.utils.addresses import (
    Address,
    UrlError,
    parse_address,
    resolve_address,
    validate_url_scheme,
)

_URL_FORMS = {
    "onvif": "onvif://USER@HOST:PORT",
    "pca9685": "pca9685://BUS?address=0x40&pan=0&tilt=1",
    "pwm": "pwm://CHIP?pan=0&tilt=1",
}
# 1000 to 2000 microseconds, which every hobby servo accepts.
_DEFAULT_SERVO_LIMITS = (-0.5, 0.5)


class DriverSettings(Struct, tag=True, kw_only=True):
    """What the driver process needs. Positions are in the head's own units."""

    limits: tuple[Range, Range] = (FULL_RANGE, FULL_RANGE)  # Of pan and tilt.
    home: tuple[float, float] | None = None

    def check_device(self) -> None:
        """Raise OSError if the head's host or device is not found. Sends nothing."""
        raise NotImplementedError

    def check_library(self) -> None:
        """Raise OSError if the driver's library is not installed."""
        raise NotImplementedError

    def open_driver(self) -> Driver:
        """Connect to the head, or raise OSError."""
        raise NotImplementedError


def _require_module(module: str, distribution: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise OSError(f"this pan_tilt URL needs {distribution}: pip install {distribution}")


class OnvifSettings(DriverSettings):
    address: Address
    user: str
    password: str
    profile: str | None  # A media profile's token or name. None selects the first with PTZ.

    def check_device(self) -> None:
        resolve_address(self.address)

    def check_library(self) -> None:
        _require_module("onvif", "onvif-zeep-async")

    def open_driver(self) -> Driver:
        from edgetrack.control.drivers.onvif import OnvifDriver

        return OnvifDriver(self.address, self.user, self.password, self.profile)


class _ServoSettings(DriverSettings, kw_only=True):
    limits: tuple[Range, Range] = (_DEFAULT_SERVO_LIMITS, _DEFAULT_SERVO_LIMITS)

    def check_library(self) -> None:
        _require_module("periphery", "python-periphery")


class Pca9685Settings(_ServoSettings):
    bus: int
    address: int
    channels: tuple[int, int]  # Of pan and tilt.

    def check_device(self) -> None:
        if not Path(path := f"/dev/i2c-{self.bus}").exists():
            raise OSError(f"there is no {path}: enable I2C, or correct the bus number")

    def open_driver(self) -> Driver:
        from edgetrack.control.drivers.pca9685 import Pca9685Output
        from edgetrack.control.drivers.servo import ServoDriver

        self.check_device()
        output = Pca9685Output(self.bus, self.address, self.channels)
        return ServoDriver(output, self.limits, self.home)


class PwmSettings(_ServoSettings):
    outputs: tuple[tuple[int, int], tuple[int, int]]  # The chip and channel of pan and of tilt.

    def check_device(self) -> None:
        for chip, _ in self.outputs:
            if not Path(path := f"/sys/class/pwm/pwmchip{chip}").exists():
                raise OSError(f"there is no {path}: enable PWM, or correct the chip number")

    def open_driver(self) -> Driver:
        from edgetrack.control.drivers.kernel_pwm import KernelPwmOutput
        from edgetrack.control.drivers.servo import ServoDriver

        self.check_device()
        return ServoDriver(KernelPwmOutput(self.outputs), self.limits, self.home)


AnyDriverSettings = OnvifSettings | Pca9685Settings | PwmSettings


def parse_head_url(url: str) -> AnyDriverSettings:
    """Return the settings in `url`, with the default limits. Raises ValueError if it is invalid."""
    with validate_url_scheme(url, _URL_FORMS) as scheme:
        parts = urlsplit(url)
        pairs = parse_qsl(parts.query, keep_blank_values=True)
        query = {key.lower(): value for key, value in pairs}
        if parts.path.strip("/") or parts.fragment:
            raise UrlError("it has a path, or a password with / or # that is not percent-encoded")
        if len(query) < len(pairs):
            raise UrlError("it repeats a parameter")
        settings: AnyDriverSettings
        if scheme == "onvif":
            settings = OnvifSettings(
                parse_address(url, default_port=80),
                unquote(parts.username or ""),
                unquote(parts.password or ""),
                query.pop("profile", None),
            )
        else:
            settings = _parse_servo_url(scheme, parts.netloc, query)
        if query:
            raise UrlError(f"unknown parameter '{next(iter(query))}'")
        return settings


def _parse_servo_url(scheme: str, device: str, query: dict[str, str]) -> AnyDriverSettings:
    """Removes the parameters that it knows from `query`."""
    pan = _parse_integer("pan", query.pop("pan", "0"), 15)
    tilt = _parse_integer("tilt", query.pop("tilt", "1"), 15)
    if scheme == "pca9685":
        address = _parse_integer("address", query.pop("address", "0x40"), 0x7F, minimum=0x40)
        if pan != tilt:
            return Pca9685Settings(_parse_integer("BUS", device or "1", 999), address, (pan, tilt))
    else:
        chip = _parse_integer("CHIP", device or "0", 999)
        tilt_chip = _parse_integer("tilt_chip", query.pop("tilt_chip", str(chip)), 999)
        if (chip, pan) != (tilt_chip, tilt):
            return PwmSettings(((chip, pan), (tilt_chip, tilt)))
    raise UrlError(f"pan and tilt are both on channel {pan}")


def _parse_integer(name: str, text: str, maximum: int, minimum: int = 0) -> int:
    try:
        value = int(text, 16 if text.lower().startswith("0x") else 10)
    except ValueError:
        value = minimum - 1
    if not minimum <= value <= maximum:
        limits = f"{minimum:#x} to {maximum:#x}" if minimum else f"0 to {maximum}"
        raise UrlError(f"{name} must be an integer from {limits}")
    return value
