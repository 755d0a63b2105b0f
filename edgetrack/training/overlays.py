"""Random on-screen display graphics, such as FPV and gimbal cameras burn into their video."""

import string
from random import Random

import cv2
import numpy as np

from edgetrack.training.dataset import Image

_CANVAS_SIZE = 72
_COLOURS = ((255, 255, 255),) * 5 + ((0, 255, 0), (0, 0, 255), (0, 255, 255), (0, 0, 0))


def _draw_mask(random: Random) -> Image:
    mask = np.zeros((_CANVAS_SIZE, _CANVAS_SIZE), np.uint8)
    centre, radius = _CANVAS_SIZE // 2, _CANVAS_SIZE // 2 - 5
    thickness = random.choice((1, 2, 2, 3, 3, 4))
    shape = random.choice(("cross",) * 4 + ("diagonal", "circle", "brackets", "horizon", "text"))
    if shape == "text":
        text = "".join(random.choices(string.digits + string.ascii_uppercase, k=5))
        cv2.putText(mask, text, (2, centre + 6), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 1)
    elif shape == "circle":
        cv2.circle(mask, (centre, centre), radius, 255, thickness)
        cv2.circle(mask, (centre, centre), 2, 255, -1)
    elif shape == "brackets":
        cv2.rectangle(mask, (5, 5), (centre + radius, centre + radius), 255, thickness)
        mask[centre - 16 : centre + 16] = mask[:, centre - 16 : centre + 16] = 0
    elif shape == "horizon":
        cv2.line(mask, (5, centre), (centre + radius, centre), 255, thickness)
    else:
        marker = cv2.MARKER_CROSS if shape == "cross" else cv2.MARKER_TILTED_CROSS
        cv2.drawMarker(mask, (centre, centre), 255, marker, 2 * radius, thickness)
        if random.random() < 0.25:
            cv2.circle(mask, (centre, centre), random.randint(5, 14), 0, -1)
    return mask


def draw_overlay(random: Random) -> Image:
    """A BGRA reticle or line of text, usually with a black outline."""
    mask = _draw_mask(random)
    outline_size = random.choice((1, 3, 5, 7, 9))
    overlay = np.zeros((_CANVAS_SIZE, _CANVAS_SIZE, 4), np.uint8)
    overlay[mask > 127, :3] = random.choice(_COLOURS)
    overlay[..., 3] = cv2.dilate(mask, np.ones((outline_size, outline_size), np.uint8))
    return overlay
