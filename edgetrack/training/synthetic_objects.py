"""Procedural objects, whose outlines change with pose as no deformed still image's does."""

import math
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from edgetrack.training.dataset import Image

_CANVAS_SIZE = 96
Pose = NDArray[np.float64]
_Point = tuple[float, float]


def _sample_texture(backgrounds: list[Image], random: Random) -> Image:
    image = random.choice(backgrounds)
    size = min(random.randint(16, 80), *image.shape[:2])
    y, x = (random.randint(0, length - size) for length in image.shape[:2])
    return np.asarray(cv2.resize(image[y : y + size, x : x + size], (_CANVAS_SIZE, _CANVAS_SIZE)))


def _sample_colour(random: Random) -> tuple[float, ...]:
    grey, saturation = random.uniform(10, 235), random.choice((8, 25, 70))
    return (*(min(max(random.gauss(grey, saturation), 0), 255) for _ in "bgr"), 255)


class SyntheticObject:
    """An object made `like` another shares its shape, and differs in appearance."""

    POSE_SIZE = 0

    def __init__(
        self, backgrounds: list[Image], random: Random, like: "SyntheticObject | None" = None
    ) -> None:
        raise NotImplementedError

    def draw(self, pose: Pose) -> Image:
        """A BGRA image. `pose` has `POSE_SIZE` values of about unit variance."""
        raise NotImplementedError


class ArticulatedFigure(SyntheticObject):
    """A biped or a quadruped: a torso, a head and four limbs of two segments."""

    POSE_SIZE = 11
    is_quadruped: bool

    def __init__(
        self, backgrounds: list[Image], random: Random, like: SyntheticObject | None = None
    ) -> None:
        self.is_quadruped = random.random() < 0.25
        if isinstance(like, ArticulatedFigure):
            self.is_quadruped = like.is_quadruped
        self.joint_range = random.choice((0.12, 0.25, 0.5, 0.8))
        self.thickness = random.uniform(0.8, 1.5)
        self.torso_colour = _sample_colour(random)
        self.skin_colour, self.leg_colour = (
            self.torso_colour if self.is_quadruped else _sample_colour(random) for _ in range(2)
        )
        self.forearm_colour = random.choice((self.torso_colour, self.skin_colour))
        self.hair_colour = _sample_colour(random)
        image = _sample_texture(backgrounds, random)
        texture = (image - np.array(cv2.mean(image)[:3])) * random.uniform(0.3, 1)
        self.texture = np.pad(texture, ((0, 0), (0, 0), (0, 1))).astype(np.int16)

    def draw(self, pose: Pose) -> Image:
        yaw, lean, head_tilt, *joints = (pose * (1, *[self.joint_range] * 10)).tolist()
        image = np.zeros((_CANVAS_SIZE, _CANVAS_SIZE, 4), np.uint8)
        scale_x, is_quadruped = 0.35 + 0.65 * abs(math.cos(yaw)), self.is_quadruped

        def draw_segment(
            start: _Point, angle: float, length: float, width: float, colour: tuple[float, ...]
        ) -> _Point:
            end = start[0] + length * math.sin(angle) * scale_x, start[1] + length * math.cos(angle)
            points = [(round(x), round(y)) for x, y in (start, end)]
            cv2.line(image, points[0], points[1], colour, max(round(width * self.thickness), 2))
            return end

        hip = (_CANVAS_SIZE / 2 + 12 * is_quadruped, _CANVAS_SIZE / 2 + 2.0)
        spine = math.pi + 0.7 * lean + is_quadruped * math.pi / 2
        neck = draw_segment(hip, spine, 30 if is_quadruped else 20, 11, self.torso_colour)
        for sign, (leg, knee, arm, elbow) in (-1, joints[:4]), (1, joints[4:]):
            joint = draw_segment(hip, leg + 0.15 * sign, 17, 6, self.leg_colour)
            draw_segment(joint, leg - abs(knee), 17, 4, self.leg_colour)
            length = 13 + 4 * is_quadruped
            joint = draw_segment(neck, 1.3 * arm + 0.35 * sign, length, 4, self.torso_colour)
            draw_segment(joint, 1.3 * arm + abs(elbow), length - 1, 3, self.forearm_colour)
        angle = spine + head_tilt - 0.7 * is_quadruped
        head = draw_segment(neck, angle, 8, 6, self.skin_colour)
        draw_segment(head, angle, 2, 6, self.hair_colour)
        return np.asarray(cv2.add(image, self.texture, dtype=cv2.CV_8U))


class TexturedCuboid(SyntheticObject):
    """A rigid body that rotates out of the image plane, as a car or a book does."""

    POSE_SIZE = 2
    geometry: list[float]  # yaw, pitch and three edge lengths

    def __init__(
        self, backgrounds: list[Image], random: Random, like: SyntheticObject | None = None
    ) -> None:
        ranges = (0, math.pi), (0.05, 1.2), (1, 1), (0.3, 0.8), (0.3, 0.7)
        self.geometry = [random.uniform(*bounds) for bounds in ranges]
        if isinstance(like, TexturedCuboid):
            self.geometry = like.geometry
        colour, opacity = np.array(_sample_colour(random)), random.uniform(0.2, 0.7)
        textures = (_sample_texture(backgrounds, random)[::3, ::3] for _ in range(3))
        self.faces = [
            (cv2.cvtColor(face, cv2.COLOR_BGR2BGRA) * (1 - opacity) + colour * opacity).astype("u1")
            for face in textures
        ]

    def draw(self, pose: Pose) -> Image:
        yaw, pitch = self.geometry[0] + 0.6 * pose[0], self.geometry[1] + 0.15 * pose[1]
        cos, sin, tilt = math.cos(yaw), math.sin(yaw), math.sin(pitch)
        # Each edge's projection, and the sign of its end that is nearer to the camera.
        edges = np.array([[cos, 0, sin], [sin * tilt, -math.cos(pitch), -cos * tilt]])
        edges *= 0.7 * _CANVAS_SIZE * np.array(self.geometry[2:])
        near_signs = np.sign([sin, tilt, -cos])
        image = np.zeros((_CANVAS_SIZE, _CANVAS_SIZE, 4), np.uint8)
        for axis, face in enumerate(self.faces):
            spans = np.delete(edges, axis, 1)
            corner = _CANVAS_SIZE / 2 + (near_signs[axis] * edges[:, axis] - spans.sum(1)) / 2
            matrix = np.column_stack([spans / (len(face) - 1), corner])
            cv2.warpAffine(face, matrix, image.shape[:2], image, borderMode=cv2.BORDER_TRANSPARENT)
        return image


class NoisePattern(SyntheticObject):
    """A flat patch of smooth noise. Patterns of one palette differ only in their layout."""

    POSE_SIZE = 1
    palette: tuple[int, NDArray[np.float64], float]  # cells a side, BGR gains, colour noise

    def __init__(
        self, backgrounds: list[Image], random: Random, like: SyntheticObject | None = None
    ) -> None:
        rng = np.random.default_rng(random.getrandbits(32))
        self.palette = random.randint(3, 12), rng.uniform(0.4, 1.2, 3), random.uniform(0, 60)
        if isinstance(like, NoisePattern):
            self.palette = like.palette
        cell_count, gains, colour_noise = self.palette
        cells = rng.uniform(20, 235, (cell_count, cell_count, 1))
        cells = (cells + rng.uniform(-1, 1, (cell_count, cell_count, 3)) * colour_noise) * gains
        pattern = cv2.resize(cells, (64, 64), interpolation=cv2.INTER_CUBIC).clip(0, 255)
        self.image = cv2.cvtColor(pattern.astype(np.uint8), cv2.COLOR_BGR2BGRA)

    def draw(self, pose: Pose) -> Image:
        matrix = cv2.getRotationMatrix2D((32, 32), 6 * pose[0], 1) + np.array([0, 0, 16])
        return np.asarray(cv2.warpAffine(self.image, matrix, (_CANVAS_SIZE, _CANVAS_SIZE)))
