"""The runner on a live 1080p camera with a known ground truth for each frame index.

Arguments: the port, the target's size in pixels, and its speed in pixels per frame.
"""

import math
import sys
import time

import cv2
import numpy as np

from edgetrack.runtime import config
from edgetrack.runtime.factory import run_pipeline
from edgetrack.sources.frame import create_frame_from_image
from edgetrack.utils.threads import ThreadGroup

SIZE = (1920, 1080)
FRAME_RATE = 15
_RADIUS = 300


def get_box(frame_index, target_size, speed):
    angle = frame_index * speed / _RADIUS
    return (
        round(960 + _RADIUS * math.cos(angle)),
        round(500 + _RADIUS * math.sin(angle)),
        target_size,
        target_size,
    )


def _create_texture(size, cell_size, low, high):
    coarse = np.random.default_rng(0).integers(
        low, high, (size[1] // cell_size, size[0] // cell_size, 3)
    )
    return cv2.resize(coarse.astype(np.uint8), size, interpolation=cv2.INTER_CUBIC)


class FakeCamera:
    live = True

    def __init__(self, target_size, speed):
        self._target_size, self._speed, self._frame_index = target_size, speed, 0
        self._background = _create_texture(SIZE, 8, (70, 70, 20), (160, 140, 80))
        self._target = _create_texture(
            (target_size, target_size), target_size // 4, (0, 0, 200), (60, 160, 255)
        )

    def read(self):
        time.sleep(1 / FRAME_RATE)
        image = self._background.copy()
        x, y, w, h = get_box(self._frame_index, self._target_size, self._speed)
        image[y : y + h, x : x + w] = self._target
        self._frame_index += 1
        return create_frame_from_image(image, FRAME_RATE)

    def close(self):
        pass


if __name__ == "__main__":
    port, target_size, speed = map(int, sys.argv[1:])
    # With no history, every selection depends on the preview's frame cache.
    flags = {"preview": True, "preview_address": f"127.0.0.1:{port}", "history_mb": 0}
    run_pipeline(
        config.load_config(None, source="0", **flags),
        ThreadGroup(),
        open_reader=lambda: FakeCamera(target_size, speed),
    )
