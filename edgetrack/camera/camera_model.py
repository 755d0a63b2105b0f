"""Converts between pixels and rays, using OpenCV's pinhole and fisheye models."""

import math
from dataclasses import dataclass, replace

from edgetrack.camera.rotation import Ray

Point = tuple[float, float]

MIN_FOV, MAX_FOV = 0.1, 170.0
COEFFICIENT_COUNT = 12  # k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4; a fisheye has k1 k2 k3 k4 alone.
_MAX_ITERATIONS = 20
_TOLERANCE, _EPSILON = 1e-9, 1e-6
_MAX_ASPECT_RATIO_ERROR = 0.01


def check_fov(fov: float) -> None:
    if not MIN_FOV <= fov <= MAX_FOV:
        raise ValueError(f"fov is in degrees, from {MIN_FOV:g} to {MAX_FOV:g}, not {fov:g}")


@dataclass(frozen=True, slots=True)
class CameraModel:
    """Camera intrinsics, in pixels from the frame's top left corner, as for a box."""

    size: tuple[int, int]
    focal: Point
    centre: Point
    distortion: tuple[float, ...] = ()  # Empty, or COEFFICIENT_COUNT values.
    fisheye: bool = False

    @classmethod
    def from_fov(cls, fov: float, size: tuple[int, int]) -> "CameraModel":
        """Returns an undistorted model: `fov` degrees wide, for frames of `size` pixels."""
        return cls(size, (1.0, 1.0), (size[0] / 2, size[1] / 2)).with_fov(fov)

    @property
    def fov(self) -> float:
        """The horizontal field of view, in degrees."""
        left, right = (self.pixel_to_angles((x, self.centre[1]))[0] for x in (0, self.size[0]))
        return right - left

    def with_fov(self, fov: float) -> "CameraModel":
        """Returns the model zoomed to a horizontal field of view of `fov` degrees."""
        check_fov(fov)
        half_fov = math.radians(fov) / 2
        left, right = (
            self.ray_to_pixel((math.cos(half_fov), math.sin(angle), 0.0))[0]
            for angle in (-half_fov, half_fov)
        )
        if right <= left:
            raise ValueError(f"{fov:g} degrees is outside the calibration's valid range")
        gain = self.size[0] / (right - left)
        return replace(self, focal=(self.focal[0] * gain, self.focal[1] * gain))

    def resize(self, size: tuple[int, int]) -> "CameraModel":
        """Returns the model for frames scaled to `size` (width, height), in pixels."""
        scale_x, scale_y = size[0] / self.size[0], size[1] / self.size[1]
        if abs(scale_x / scale_y - 1) > _MAX_ASPECT_RATIO_ERROR:
            raise ValueError(
                f"the calibration is for {self.size[0]}x{self.size[1]}, and the frame, "
                f"{size[0]}x{size[1]}, has another aspect ratio: calibrate at this size"
            )
        (fx, fy), (cx, cy) = self.focal, self.centre
        return replace(
            self, size=size, focal=(fx * scale_x, fy * scale_y), centre=(cx * scale_x, cy * scale_y)
        )

    def rotate_clockwise(self) -> "CameraModel":
        """Returns the model for the frame rotated 90 degrees clockwise."""
        distortion = self.distortion
        if distortion and not self.fisheye:
            k1, k2, p1, p2, *radial, s1, s2, s3, s4 = distortion
            distortion = (k1, k2, p2, -p1, *radial, -s3, -s4, s1, s2)
        centre = (self.size[1] - self.centre[1], self.centre[0])
        return CameraModel(self.size[::-1], self.focal[::-1], centre, distortion, self.fisheye)

    def pixel_to_angles(self, pixel: Point) -> Point:
        """Returns the degrees by which `pixel` is right of and below the optical axis."""
        forward, right, down = self.pixel_to_ray(pixel)
        return math.degrees(math.atan2(right, forward)), math.degrees(math.atan2(down, forward))

    def pixel_to_ray(self, pixel: Point) -> Ray:
        """Returns the direction (forward, right, down) of `pixel`. It is not normalised."""
        x, y = self._undistort(
            (pixel[0] - self.centre[0]) / self.focal[0], (pixel[1] - self.centre[1]) / self.focal[1]
        )
        if self.fisheye and (angle := math.hypot(x, y)):
            return math.cos(angle), x * math.sin(angle) / angle, y * math.sin(angle) / angle
        return 1.0, x, y

    def ray_to_pixel(self, ray: Ray) -> Point:
        """Projects a ray (forward, right, down), whose forward component must be positive."""
        forward, right, down = ray
        off_axis = math.hypot(right, down)
        is_angular = self.fisheye and off_axis
        gain = math.atan2(off_axis, forward) / off_axis if is_angular else 1 / forward
        x, y = self._distort(right * gain, down * gain)
        return self.centre[0] + self.focal[0] * x, self.centre[1] + self.focal[1] * y

    def _distort(self, x: float, y: float) -> Point:
        if not self.distortion:
            return x, y
        r2 = x * x + y * y
        if self.fisheye:
            k1, k2, k3, k4 = self.distortion[:4]
            gain = 1 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k4)))
            return x * gain, y * gain
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = self.distortion
        gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)) or 1)
        return (
            x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + r2 * s2),
            y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + r2 * s4),
        )

    def _undistort(self, distorted_x: float, distorted_y: float) -> Point:
        """Uses Newton's method: OpenCV's five iterations do not converge at a wide lens's edge.

        A fitted model is often not invertible near the corners. There the nearest point is
        returned.
        """
        x, y, best, min_error = distorted_x, distorted_y, (distorted_x, distorted_y), math.inf
        for _ in range(_MAX_ITERATIONS):
            u, v = self._distort(x, y)
            if not (error := math.hypot(distorted_x - u, distorted_y - v)) < min_error:
                x, y = (x + best[0]) / 2, (y + best[1]) / 2
                continue
            best, min_error = (x, y), error
            if error < _TOLERANCE:
                break
            (ux, vx), (uy, vy) = self._distort(x + _EPSILON, y), self._distort(x, y + _EPSILON)
            if not (determinant := (ux - u) * (vy - v) - (uy - u) * (vx - v)) > 0:
                break
            x += (
                _EPSILON
                * ((vy - v) * (distorted_x - u) - (uy - u) * (distorted_y - v))
                / determinant
            )
            y += (
                _EPSILON
                * ((ux - u) * (distorted_y - v) - (vx - v) * (distorted_x - u))
                / determinant
            )
        return best
