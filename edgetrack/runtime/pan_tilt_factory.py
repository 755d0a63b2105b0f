"""Opens and checks the pan-tilt head of a config."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from edgetrack.runtime.config import Config
from edgetrack.utils.secrets import read_secret

if TYPE_CHECKING:
    from edgetrack.control.drivers.settings import DriverSettings
    from edgetrack.control.pan_tilt_head import PanTiltHead


def check_live_source(config: Config, *, is_live: bool) -> None:
    """Raises ValueError if a head would be steered by a recording, which it cannot move."""
    if config.pan_tilt is not None and not is_live:
        raise ValueError("pan_tilt needs the head's own camera as the source, not a recording")


def load_driver_settings(config: Config) -> "DriverSettings | None":
    """Returns the settings with their password. Raises OSError if a library is missing."""
    if config.pan_tilt is None:
        return None
    from edgetrack.control.drivers.settings import OnvifSettings

    settings = config.create_driver_settings()
    settings.check_library()
    if isinstance(settings, OnvifSettings) and settings.user and not settings.password:
        password = read_secret("EDGETRACK_CAMERA_PASSWORD", config.camera_password_file)
        settings.password = password or ""
    return settings


def open_head(config: Config, stack: ExitStack) -> "PanTiltHead | None":
    """Starts the driver's process, which `stack` ends. It connects in the background."""
    if (settings := load_driver_settings(config)) is None:
        return None
    from edgetrack.control.drivers.client import DriverClient
    from edgetrack.control.pan_tilt_head import HeadOptions, PanTiltHead

    client = DriverClient(settings)
    stack.callback(client.close)
    options = HeadOptions(
        settings.limits, settings.home, config.home_timeout, config.dead_band, config.auto_zoom
    )
    return PanTiltHead(client, options)
