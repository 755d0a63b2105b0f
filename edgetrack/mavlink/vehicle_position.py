"""The vehicle's position, from the autopilot's reports."""

import math

from edgetrack.camera.geolocation import GeoPose, offset_position
from edgetrack.camera.rotation import Rotation
from edgetrack.mavlink.dialect import Packet, mavlink

_POSITION_TIMEOUT_SECONDS, _FIX_TIMEOUT_SECONDS = 1.0, 3.0
_MAX_LATITUDE = 89.0  # The local approximation fails at the poles.


class VehiclePosition:
    """The ground is taken to be level with the home position."""

    def __init__(self) -> None:
        self._report: Packet = None
        self._report_time = self._fix_time = -math.inf

    def handle_packet(self, packet: Packet, now: float) -> None:
        if packet.get_type() == "GLOBAL_POSITION_INT":
            self._report, self._report_time = packet, now
        elif packet.get_type() == "GPS_RAW_INT":  # Positions keep coming without a fix.
            has_fix = packet.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX
            self._fix_time = now if has_fix else -math.inf

    def get_geo_pose(self, time: float, attitude: Rotation) -> GeoPose | None:
        """Return the pose of a camera with `attitude` at `time`, or None without a recent fix."""
        report, age = self._report, time - self._report_time
        if age > _POSITION_TIMEOUT_SECONDS or time - self._fix_time > _FIX_TIMEOUT_SECONDS:
            return None
        origin = report.lat / 1e7, report.lon / 1e7, report.alt / 1e3
        if origin[:2] == (0, 0) or abs(origin[0]) > _MAX_LATITUDE:
            return None
        north, east, down = (speed / 100 * age for speed in (report.vx, report.vy, report.vz))
        position = offset_position(origin, north, east, down)
        return GeoPose(position, report.relative_alt / 1e3 - down, attitude)
