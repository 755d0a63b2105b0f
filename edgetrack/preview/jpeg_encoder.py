"""Clips a client's viewport to the frame, and encodes a JPEG within a pixel budget."""

import math

from edgetrack.sources.frame import Frame
from edgetrack.utils.opencv import cv2
from edgetrack.video.scaling import downscale_to_fit, resize_frame

Region = tuple[int, int, int, int]

MAX_PIXELS = 2560 * 1440
DEFAULT_QUALITY = 75
_DEFAULT_MAX_SIZE = 960


def clip_region(frame: Frame, region: Region | None) -> Region:
    """Clips (x, y, w, h) to the frame. The result is not empty, and is aligned to chroma pixels."""
    width, height = frame.size
    x, y, w, h = region or (0, 0, width, height)
    left, top = min(x, width - 1) & ~1, min(y, height - 1) & ~1
    right, bottom = min((x + max(w, 1) + 1) & ~1, width), min((y + max(h, 1) + 1) & ~1, height)
    return left, top, right - left, bottom - top


def encode_jpeg(
    frame: Frame, pixel_count: int | None = None, quality: int = DEFAULT_QUALITY
) -> bytes:
    """Downscales to about `pixel_count` pixels, or by default to fit 960 pixels. Never upscales."""
    if pixel_count is None:
        image = downscale_to_fit(frame, _DEFAULT_MAX_SIZE)
    else:
        scale = min(math.sqrt(pixel_count / math.prod(frame.size)), 1)
        width, height = (max(round(size * scale), 1) for size in frame.size)
        image = resize_frame(frame, (width, height))
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
