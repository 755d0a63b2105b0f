"""The camera's pose for one frame, and the image motion between two poses."""

import math
from typing import NamedTuple

from edgetrack.camera.camera_model import CameraModel, Point
from edgetrack.camera.geolocation import GeoPose
from edgetrack.camera.rotation import Rotation

Motion = tuple[tuple[float, float, float], tuple[float, float, float]]

# A ray more than about 84 degrees off the optical axis has no useful projection.
_MIN_FORWARD = 0.1
# No track survives a zoom by a factor of 30 in one frame.
_MIN_AREA_RATIO = 1e-3


class CameraPose(NamedTuple):
    camera_model: CameraModel
    attitude: Rotation | None = None  # From the camera's axes to a fixed reference frame.
    geo_pose: GeoPose | None = None  # If the vehicle reports its position.

    def compute_motion_since(self, before: "CameraPose", near: Point) -> Motion | None:
        """Returns the 2x3 affine transform that is exact at pixel `near`, or None if unknown."""
        if self.attitude is not None and before.attitude is not None:
            rotation = self.attitude.inverse @ before.attitude
        elif self.camera_model != before.camera_model:
            rotation = Rotation()
        else:
            return None
        width, height = before.camera_model.size
        x, y = min(max(near[0], 0), width), min(max(near[1], 0), height)
        rays = [
            rotation.rotate_ray(before.camera_model.pixel_to_ray(pixel))
            for pixel in ((x, y), (x + 1, y), (x, y + 1))
        ]
        if any(ray[0] < _MIN_FORWARD * math.hypot(*ray) for ray in rays):
            return None
        (u, v), (ux, vx), (uy, vy) = map(self.camera_model.ray_to_pixel, rays)
        a, b, c, d = ux - u, uy - u, vx - v, vy - v
        if (
            not _MIN_AREA_RATIO < a * d - b * c < 1 / _MIN_AREA_RATIO
        ):  # Or outside the calibrated range.
            return None
        return (a, b, u - a * x - b * y), (c, d, v - c * x - d * y)
