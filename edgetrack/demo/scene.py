"""A boat seen from a drone: it approaches, is occluded by a cloud, and reappears."""

import math

import numpy as np

from edgetrack.tracking.pixel_formats import Pixels
from edgetrack.tracking.result import Box
from edgetrack.utils.opencv import cv2

# The scene is laid out in these units, and drawn at any size.
_WIDTH, _HEIGHT = 640, 360
_CAMERA_AMPLITUDE = 24
_CLOUD = (400, 118, 165, 105)  # centre and radii
_SPRITE_SIZE = (192, 108)


class Scene:
    """Frame FRAME_COUNT is frame 0 again, so the scene can loop."""

    FRAME_COUNT = 300
    FRAME_RATE = 30.0

    def __init__(
        self,
        size: tuple[int, int] = (_WIDTH, _HEIGHT),
        seed: int = 0,
        *,
        fixed_camera: bool = False,
    ) -> None:
        """`size` is (width, height) in pixels. With `fixed_camera`, the camera does not move."""
        self._is_camera_fixed = fixed_camera
        self.size = size
        self._scale = np.array([size[0] / _WIDTH, size[1] / _HEIGHT])
        self._random = np.random.default_rng(seed)
        self._background = self._draw_background()
        self._cloud = self._draw_cloud()
        self._boat = _draw_boat()

    def render(self, index: int) -> tuple[Pixels, Box | None]:
        """Returns BGR frame `index` and the boat's box, or None if it is over half occluded."""
        phase = 2 * math.pi * index / self.FRAME_COUNT
        camera_phase = 0 if self._is_camera_fixed else phase
        camera_offset = _CAMERA_AMPLITUDE * np.array(
            [1 + 0.9 * math.sin(2 * camera_phase), 1 + 0.6 * math.sin(3 * camera_phase)]
        )
        left, top = camera = np.rint(camera_offset * self._scale).astype(int)
        image = self._background[top : top + self.size[1], left : left + self.size[0]].copy()
        centre = np.array([345 - 215 * math.cos(phase), 205 + 95 * math.sin(phase)])
        boat_size = np.array([64, 36]) * (1 + 0.25 * math.sin(phase))
        w, h = np.maximum(np.rint(boat_size * self._scale).astype(int), 2)
        x, y = np.rint(centre * self._scale - (w / 2, h / 2)).astype(int)
        boat = cv2.resize(self._boat, (w, h), interpolation=cv2.INTER_AREA)
        _blend_sprite(image, np.asarray(boat), x - left, y - top)
        corner = np.rint(np.subtract(_CLOUD[:2], _CLOUD[2:]) * self._scale).astype(int)
        _blend_sprite(image, self._cloud, *(corner - camera))
        occlusion_alpha = self._cloud[:, :, 3][
            max(y - corner[1], 0) : max(y + h - corner[1], 0),
            max(x - corner[0], 0) : max(x + w - corner[0], 0),
        ]
        is_occluded = occlusion_alpha.sum() / 255 > w * h / 2
        return image, None if is_occluded else Box(
            float(x - left), float(y - top), float(w), float(h)
        )

    def _generate_noise(self, size: tuple[int, int], cell_count: int) -> np.ndarray:
        """Returns zero-mean value noise of four octaves; the first is `cell_count` cells wide."""
        total = np.zeros(size[::-1], np.float32)
        for octave in range(4):
            shape = (max(2, cell_count * size[1] // size[0]) << octave, cell_count << octave)
            coarse = self._random.standard_normal(shape, np.float32)
            total += cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC) / 2**octave
        return total

    def _scale_size(self, width: int, height: int) -> tuple[int, int]:
        return math.ceil(width * self._scale[0]) + 1, math.ceil(height * self._scale[1]) + 1

    def _draw_background(self) -> Pixels:
        size = self._scale_size(_WIDTH + 2 * _CAMERA_AMPLITUDE, _HEIGHT + 2 * _CAMERA_AMPLITUDE)
        grid_x, grid_y = np.meshgrid(np.linspace(-1, 1, size[0]), np.linspace(-1, 1, size[1]))
        # A channel of open water runs round an island.
        channel_distance = np.abs(np.hypot(grid_x / 0.63, grid_y / 0.5) - 1)
        elevation = (
            0.2 * self._generate_noise(size, 9) + 1.35 * np.minimum(channel_distance, 0.8) - 0.8
        )
        levels = (-1.2, -0.4, 0.0, 0.04, 0.14, 0.22, 0.8)
        palette = (
            (105, 62, 14),
            (150, 104, 26),
            (196, 186, 96),
            (176, 214, 226),
            (150, 196, 208),
            (84, 150, 104),
            (48, 92, 44),
        )
        channels = [np.interp(elevation, levels, values) for values in zip(*palette, strict=True)]
        texture = 3 * self._generate_noise(size, 60)[..., None]
        return np.asarray(np.clip(np.dstack(channels) + texture, 0, 255), np.uint8)

    def _draw_cloud(self) -> Pixels:
        size = self._scale_size(2 * _CLOUD[2], 2 * _CLOUD[3])
        grid_x, grid_y = np.meshgrid(np.linspace(-1, 1, size[0]), np.linspace(-1, 1, size[1]))
        noise = self._generate_noise(size, 9)
        opacity = np.clip((0.66 - np.hypot(grid_x, grid_y) + 0.05 * noise) * 9, 0, 1)
        brightness = np.clip(236 + 6 * noise - 16 * grid_y, 0, 255)
        return np.dstack([brightness, brightness, 0.98 * brightness, 255 * opacity]).astype(
            np.uint8
        )


def _draw_boat() -> Pixels:
    """Returns the sprite in BGRA."""
    boat = np.zeros((*_SPRITE_SIZE[::-1], 4), np.uint8)
    hull = np.array([(0, 14), (14, 0), (120, 0), (165, 22), (191, 54), (165, 86), (120, 107)])
    hull = np.vstack([hull, [(14, 107), (0, 93)]])
    boat[..., :3] = (30, 70, 225)
    cv2.fillPoly(boat, [hull.astype(np.int32)], (30, 70, 225, 255))
    deck = (hull - (90, 54)) * (0.84, 0.72) + (90, 54)
    cv2.fillPoly(boat, [deck.astype(np.int32)], (110, 175, 235, 255))
    cv2.rectangle(boat, (58, 26), (122, 81), (250, 250, 250, 255), cv2.FILLED)
    cv2.rectangle(boat, (104, 31), (118, 76), (70, 45, 30, 255), cv2.FILLED)
    cv2.circle(boat, (80, 54), 11, (40, 40, 40, 255), cv2.FILLED)
    cv2.rectangle(boat, (22, 24), (44, 50), (60, 120, 40, 255), cv2.FILLED)
    cv2.circle(boat, (34, 72), 9, (30, 70, 225, 255), 5)
    return boat


def _blend_sprite(image: Pixels, sprite: Pixels, x: int, y: int) -> None:
    region = image[max(y, 0) : y + sprite.shape[0], max(x, 0) : x + sprite.shape[1]]
    sprite = sprite[max(-y, 0) :, max(-x, 0) :][: region.shape[0], : region.shape[1]]
    opacity = sprite[..., 3].astype(np.float32)
    colours = cv2.cvtColor(sprite, cv2.COLOR_BGRA2BGR)
    region[...] = cv2.blendLinear(colours, region, opacity, 255 - opacity)
