"""Photometric augmentation: colour, exposure, blur, resolution and noise."""

import math
from random import Random

import cv2
import numpy as np

from edgetrack.training.compositing import PATCH_SIZE, CentreBox, Matrix
from edgetrack.training.dataset import Image, TargetCrop

_GREY = np.tile([0.114, 0.587, 0.299], (3, 1))
_NOISE = np.random.default_rng(0).normal(0, 16, (2 * PATCH_SIZE, 2 * PATCH_SIZE, 3)).astype("i2")


def sample_colour_transform(random: Random) -> Matrix:
    """A 3x4 matrix that changes the hues, saturation and contrast of a whole sample group."""
    mix = np.eye(3)
    if random.random() < 0.35:
        mix = mix[random.sample(range(3), 3)]
    mix = mix + random.uniform(0, 0.5) ** 2 * 2 * (mix[[2, 0, 1]] - mix)  # rotates the hues
    saturation = 0 if random.random() < 0.13 else math.exp(random.gauss(-0.05, 0.35))
    contrast = min(math.exp(random.gauss(-0.12, 0.3)), 1.3) * (-1 if random.random() < 0.05 else 1)
    mix = contrast * (_GREY + saturation * (mix - _GREY))
    return np.column_stack([mix, np.full(3, 120 - 120 * contrast + random.gauss(0, 15))])


def sample_lighting(random: Random, strength: float) -> Matrix:
    """A 3x3 change of exposure and white balance. Rarely a large one, or a switch to grey."""
    is_large = random.random() < strength / 2
    log_gain = random.uniform(-1.2, 0.9) if is_large else random.gauss(0, strength)
    tint = strength if random.random() < strength / 2 else strength / 4
    lighting = np.diag([math.exp(log_gain + random.gauss(0, tint)) for _ in range(3)])
    return lighting @ _GREY if random.random() < strength / 8 else lighting


def sample_haze(background: TargetCrop, random: Random) -> Matrix:
    """A 4x5 matrix that fades a BGRA object into its background, or it would always stand out."""
    haze = random.choice((0, 0, 0.15, 0.3, 0.55))
    matrix = np.eye(4, 5)
    matrix[:3, :3] *= (1 - haze) * random.uniform(0.6, 1)
    matrix[:3, 4] = haze * background.image[int(background.y), int(background.x)]
    return matrix


def transfer_palette(image: Image, reference: Image) -> Image:
    """A BGRA object whose pixels, from dark to light, take the colours of `reference`'s."""
    result, is_opaque = image.copy(), image[..., 3] > 0
    palette = reference[reference[..., 3] > reference[..., 3].max() // 2, :3]
    palette = palette[palette.sum(1).argsort()]
    ranks = image[is_opaque, :3].sum(1).argsort().argsort()
    result[is_opaque, :3] = palette[ranks * len(palette) // len(ranks)]
    return np.asarray(cv2.blur(result, (2, 2)))


def match_colour_statistics(
    patch: Image, box: CentreBox, reference: Image, reference_box: CentreBox
) -> Image:
    """`patch`, with each channel's mean and deviation in `box` set to the reference's."""
    mean, deviation = cv2.meanStdDev(patch[box.to_slices()])
    new_mean, new_deviation = cv2.meanStdDev(reference[reference_box.to_slices()])
    gain = np.clip((new_deviation + 1) / (deviation + 1), 0.3, 2.5)
    return np.asarray(cv2.transform(patch, np.hstack([np.diagflat(gain), new_mean - gain * mean])))


def degrade_patch(patch: Image, resolution: float, random: Random) -> Image:
    """Simulates a camera with this fraction of the patch's resolution, motion blur and noise."""
    result: cv2.typing.MatLike = patch
    if random.random() < 0.12:
        result = cv2.blur(result, random.sample((random.randint(3, 13), random.randint(1, 3)), 2))
    size = round(PATCH_SIZE * resolution)
    if size < PATCH_SIZE:
        result = cv2.resize(cv2.blur(result, (3, 3)) if size < 64 else result, (size, size))
    if random.random() < 0.3:
        x, y = random.randrange(PATCH_SIZE), random.randrange(PATCH_SIZE)
        noise = _NOISE[y : y + size, x : x + size] >> random.choice((1, 2, 2, 3, 3))
        result = cv2.add(result, noise, dtype=cv2.CV_8U)
    return np.asarray(cv2.resize(result, (PATCH_SIZE, PATCH_SIZE)) if size < PATCH_SIZE else result)
