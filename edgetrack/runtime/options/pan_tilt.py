"""Options for a pan-tilt head."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from msgspec import Meta

from edgetrack.runtime.options.drone import DroneOptions
from edgetrack.runtime.options.option import Option, PathResolver, Seconds, Text
from edgetrack.utils.secrets import register_url_passwords

if TYPE_CHECKING:
    from edgetrack.control.drivers.settings import AnyDriverSettings

_HeadPosition = Annotated[float, Meta(ge=-1, le=1)]
_HeadPair = tuple[_HeadPosition, _HeadPosition] | None
_DEFAULT_LIMITS_TEXT = "-1,1; for servos -0.5,0.5"


def _register_password(value: Any, _: PathResolver) -> Any:
    if isinstance(value, str):
        register_url_passwords(value)
    return value


class PanTiltOptions(DroneOptions, frozen=True, kw_only=True):
    section: ClassVar[str] = "Pan-tilt head"

    pan_tilt: Annotated[
        Text | None,
        Option(
            "Point a head at the target: onvif://USER@HOST:PORT, pca9685://BUS or pwm://CHIP.",
            "URL",
            convert=_register_password,
        ),
    ] = None
    pan_limits: Annotated[
        _HeadPair,
        Option("The range of pan, within -1 to 1.", "MIN,MAX", default_text=_DEFAULT_LIMITS_TEXT),
    ] = None
    tilt_limits: Annotated[
        _HeadPair,
        Option("The range of tilt, within -1 to 1.", "MIN,MAX", default_text=_DEFAULT_LIMITS_TEXT),
    ] = None
    home_position: Annotated[
        _HeadPair,
        Option("Where the head returns after a loss.", "PAN,TILT", default_text="where it starts"),
    ] = None
    home_timeout: Annotated[
        Seconds, Option("Return home this long after a loss. 0 never returns.", "SECONDS")
    ] = 5.0
    dead_band: Annotated[
        float,
        Meta(ge=0, le=0.5),
        Option("The head rests while the target is this near the centre.", "FRAME_WIDTHS"),
    ] = 0.03
    auto_zoom: Annotated[bool, Option("Zoom an ONVIF camera to keep the target's size.")] = True

    def __post_init__(self) -> None:
        register_url_passwords(self.pan_tilt or "")
        super().__post_init__()
        if self.pan_tilt is None:
            for key in ("pan_limits", "tilt_limits", "home_position"):
                if getattr(self, key) is not None:
                    raise ValueError(f"{key} needs --pan-tilt")
            return
        if self.gimbal:
            raise ValueError("give gimbal or pan_tilt, not both")
        if self.mavlink is not None and self.mount != "none":
            raise ValueError("pan_tilt with mavlink needs --mount none: the attitude is unknown")
        for index, (minimum, maximum) in enumerate(self.create_driver_settings().limits):
            key = ("pan_limits", "tilt_limits")[index]
            if minimum >= maximum:
                raise ValueError(f"{key}: MIN ({minimum:g}) must be less than MAX ({maximum:g})")
            if self.home_position and not minimum <= self.home_position[index] <= maximum:
                raise ValueError(f"home_position is outside {key}, {minimum:g} to {maximum:g}")

    def create_driver_settings(self) -> "AnyDriverSettings":
        """Returns the settings of `pan_tilt`, which must be set. Raises ValueError if invalid."""
        from edgetrack.control.drivers.settings import parse_head_url

        assert self.pan_tilt is not None
        settings = parse_head_url(self.pan_tilt)
        default_pan_limits, default_tilt_limits = settings.limits
        settings.limits = (
            self.pan_limits or default_pan_limits,
            self.tilt_limits or default_tilt_limits,
        )
        settings.home = self.home_position
        return settings
