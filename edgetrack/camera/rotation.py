"""Rotations as unit quaternions, on the axes that aircraft use: forward, right and down."""

import math
from typing import NamedTuple

Ray = tuple[float, float, float]


class Rotation(NamedTuple):
    w: float = 1.0
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0

    @classmethod
    def from_euler(cls, roll: float = 0.0, pitch: float = 0.0, yaw: float = 0.0) -> "Rotation":
        """In radians. Roll is to the right, pitch is up and yaw is to the right."""
        return (
            cls(math.cos(yaw / 2), z=math.sin(yaw / 2))
            @ cls(math.cos(pitch / 2), y=math.sin(pitch / 2))
            @ cls(math.cos(roll / 2), x=math.sin(roll / 2))
        )

    def __matmul__(self, other: "Rotation") -> "Rotation":
        (a, b, c, d), (w, x, y, z) = self, other
        return Rotation(
            a * w - b * x - c * y - d * z,
            a * x + b * w + c * z - d * y,
            a * y - b * z + c * w + d * x,
            a * z + b * y - c * x + d * w,
        )

    @property
    def inverse(self) -> "Rotation":
        return Rotation(self.w, -self.x, -self.y, -self.z)

    @property
    def angle(self) -> float:
        return 2 * math.atan2(math.hypot(self.x, self.y, self.z), abs(self.w))

    @property
    def pitch(self) -> float:
        forward, right, down = self.rotate_ray((1.0, 0.0, 0.0))
        return math.atan2(-down, math.hypot(forward, right))

    @property
    def yaw(self) -> float:
        forward, right, _ = self.rotate_ray((1.0, 0.0, 0.0))
        return math.atan2(right, forward)

    def rotate_ray(self, ray: Ray) -> Ray:
        """The expansion of `self @ ray @ self.inverse`, which runs many times for each frame."""
        (w, x, y, z), (a, b, c) = self, ray
        scale, projection = w * w - x * x - y * y - z * z, 2 * (x * a + y * b + z * c)
        return (
            scale * a + projection * x + 2 * w * (y * c - z * b),
            scale * b + projection * y + 2 * w * (z * a - x * c),
            scale * c + projection * z + 2 * w * (x * b - y * a),
        )

    def scale_angle(self, fraction: float) -> "Rotation":
        """Returns `fraction` of the rotation along the shortest arc, as a unit quaternion."""
        if not (length := math.hypot(self.x, self.y, self.z)):
            return Rotation()
        half_angle = fraction * self.angle / 2
        gain = math.sin(half_angle) / math.copysign(length, self.w)
        return Rotation(math.cos(half_angle), gain * self.x, gain * self.y, gain * self.z)
