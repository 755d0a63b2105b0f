"""Renders a target on flat ground. Positions are metres north, east and down from home."""

import math

import cv2
import numpy as np

from support.synthetic_video import create_texture

SIZE, FOV = (640, 360), 60
_FOCAL_LENGTH = SIZE[0] / 2 / math.tan(math.radians(FOV / 2))
# From the camera's forward, right and down axes to homogeneous pixel coordinates.
_INTRINSICS = np.array(
    [[SIZE[0] / 2, _FOCAL_LENGTH, 0], [SIZE[1] / 2, 0, _FOCAL_LENGTH], [1, 0, 0]]
)
_GROUND_METRES_PER_PIXEL = 0.15
_GROUND = create_texture(3, (1000, 1000), (50, 90, 60), (100, 150, 120))
_SPRITE_PIXELS = 96


def _create_car_sprite():
    """Its front is at the right."""
    sprite = np.full((_SPRITE_PIXELS, _SPRITE_PIXELS, 4), (40, 40, 200, 255), np.uint8)
    sprite[10:86, 56:70, :3] = sprite[14:82, 12:20, :3] = (60, 40, 30)
    sprite[6:26, 90:, :3] = sprite[70:90, 90:, :3] = 240
    shading = cv2.resize(create_texture(1, (40, 40), (0,) * 3, (255,) * 3), sprite.shape[:2])
    sprite[..., :3] = 0.7 * sprite[..., :3] + 0.3 * shading
    return sprite


def _create_pad_sprite():
    sprite, centre = np.zeros((_SPRITE_PIXELS, _SPRITE_PIXELS, 4), np.uint8), (48, 48)
    sprite[..., :3] = (0, 120, 250)
    cv2.circle(sprite, centre, 47, (0, 120, 250, 255), -1)
    cv2.circle(sprite, centre, 36, (250, 250, 250, 255), 4)
    cv2.putText(sprite, "H", (28, 68), cv2.FONT_HERSHEY_SIMPLEX, 1.9, (30, 30, 30, 255), 6)
    return sprite


class Target:
    """A flat object of `size` metres north by east. It moves at `velocity` metres a second."""

    def __init__(self, sprite, size, north, east):
        self.sprite, self.size = sprite, size
        self.position, self.velocity = np.array([north, east, 0.0]), np.zeros(3)


def create_car(north, east=0.0, length=4.5):
    return Target(_create_car_sprite(), (length, 0.42 * length), north, east)


def create_pad(north, east, diameter):
    return Target(_create_pad_sprite(), (diameter, diameter), north, east)


class View:
    """A camera at `position`, with `attitude` from its axes to north, east and down."""

    def __init__(self, position, attitude):
        self.position = position
        self._world_to_camera = np.array([attitude.rotate_ray(axis) for axis in np.eye(3)])

    def measure_error(self, target):
        """Return the degrees between the optical axis and `target`."""
        forward, right, down = self._world_to_camera @ (target.position - self.position)
        return math.degrees(math.atan2(math.hypot(right, down), forward))

    def project_box(self, target):
        """Return the left, top, right and bottom of `target`, in pixels."""
        rows, columns = np.nonzero(target.sprite[..., 3])
        points = self._compute_sprite_homography(target) @ [columns, rows, np.ones_like(rows)]
        pixels = points[:2] / points[2]
        return np.array([*pixels.min(axis=1), *pixels.max(axis=1)])

    def render_image(self, target):
        """The ground is rendered at half the resolution, which is cheaper."""
        homography = np.diag([0.5, 0.5, 1]) @ self._compute_homography(
            (0, 0, 0), [_GROUND_METRES_PER_PIXEL] * 2
        )
        half_size = SIZE[0] // 2, SIZE[1] // 2
        ground = cv2.warpPerspective(_GROUND, homography, half_size, borderMode=cv2.BORDER_WRAP)
        image = cv2.resize(ground, SIZE)
        if target is not None:
            self._draw_target(image, target)
        return image

    def _draw_target(self, image, target):
        homography = self._compute_sprite_homography(target)
        edge = _SPRITE_PIXELS
        corners = homography @ [[0, 0, edge, edge], [0, edge, 0, edge], [1] * 4]
        if corners[2].min() <= 0:
            return
        pixels = corners[:2] / corners[2]
        left, top = np.clip(pixels.min(axis=1) - 2, 0, SIZE).astype(int)
        right, bottom = np.clip(pixels.max(axis=1) + 2, 0, SIZE).astype(int)
        if (region := image[top:bottom, left:right]).size:
            shift = np.array([[1, 0, -0.5 - left], [0, 1, -0.5 - top], [0, 0, 1]])
            layer = cv2.warpPerspective(target.sprite, shift @ homography, region.shape[1::-1])
            alpha = layer[..., 3].astype(np.float32) / 255
            region[...] = cv2.blendLinear(layer[..., :3], region, alpha, 1 - alpha)

    def _compute_sprite_homography(self, target):
        scale = np.divide(target.size, _SPRITE_PIXELS)
        origin = target.position - [*(scale * (_SPRITE_PIXELS - 1) / 2), 0]
        return self._compute_homography(origin, scale)

    def _compute_homography(self, origin, scale):
        """Map a texture, whose columns run north and rows east from `origin`, to the image."""
        plane = np.column_stack([(scale[0], 0, 0), (0, scale[1], 0), origin - self.position])
        return _INTRINSICS @ self._world_to_camera @ plane
