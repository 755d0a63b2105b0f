"""Intersects a camera's ray with flat ground, and converts between metres and WGS 84."""

import math
from typing import NamedTuple

from edgetrack.camera.rotation import Ray, Rotation

Position = tuple[float, float, float]  # Latitude and longitude in degrees; metres above sea level.

# Nearer the horizon, one degree of attitude error changes the range by over a tenth.
MIN_DEPRESSION_DEGREES = 10.0
_MIN_HEIGHT = 1.0
_EQUATORIAL_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999e-3


def _compute_metres_per_degree(latitude: float) -> tuple[float, float]:
    factor = 1 - _ECCENTRICITY_SQUARED * math.sin(math.radians(latitude)) ** 2
    normal_arc = math.radians(_EQUATORIAL_RADIUS) / math.sqrt(factor)
    north = normal_arc * (1 - _ECCENTRICITY_SQUARED) / factor
    return north, normal_arc * math.cos(math.radians(latitude))


def offset_position(origin: Position, north: float, east: float, down: float) -> Position:
    """Return the position that many metres from `origin`. Valid within a few kilometres."""
    north_scale, east_scale = _compute_metres_per_degree(origin[0])
    longitude = math.remainder(origin[1] + east / east_scale, 360)
    return origin[0] + north / north_scale, longitude, origin[2] - down


def compute_offset(origin: Position, position: Position) -> tuple[float, float]:
    """Return the metres north and east from `origin` to a nearby `position`."""
    north_scale, east_scale = _compute_metres_per_degree(origin[0])
    east = math.remainder(position[1] - origin[1], 360) * east_scale
    return (position[0] - origin[0]) * north_scale, east


class GeoPose(NamedTuple):
    """A camera's pose on the Earth."""

    position: Position
    height: float  # Above the ground, in metres.
    attitude: Rotation  # From the camera's axes to north, east and down.

    def locate_ray(self, ray: Ray) -> Position | None:
        """Return where `ray`, in the camera's axes, meets the ground, to about a centimetre.

        Returns None if it is too near the horizon, or the camera too near the ground.
        """
        north, east, down = self.attitude.rotate_ray(ray)
        depression = math.degrees(math.atan2(down, math.hypot(north, east)))
        if depression < MIN_DEPRESSION_DEGREES or self.height < _MIN_HEIGHT:
            return None
        scale = self.height / down
        latitude, longitude, altitude = offset_position(
            self.position, north * scale, east * scale, self.height
        )
        return round(latitude, 7), round(longitude, 7), round(altitude, 2)
