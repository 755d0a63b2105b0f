"""A JPEG of one target and its surroundings."""

from edgetrack.protocol.messages import Rectangle
from edgetrack.sources.frame import Frame
from edgetrack.utils.opencv import cv2
from edgetrack.video.scaling import crop_frame, downscale_to_fit

_MIN_CROP_SIZE = 160
_MAX_IMAGE_SIZE = 720
_CONTEXT_FACTOR = 1.5
_JPEG_QUALITY = 85


def encode_snapshot(frame: Frame, box: Rectangle) -> bytes:
    """Return a JPEG of a square around `box` (x, y, w, h in pixels), shifted into `frame`."""
    x, y, box_width, box_height = box
    crop_size = max(round(_CONTEXT_FACTOR * max(box_width, box_height)), _MIN_CROP_SIZE) & ~1
    width, height = min(crop_size, frame.size[0]), min(crop_size, frame.size[1])
    left = min(max(round(x + (box_width - width) / 2), 0), frame.size[0] - width) & ~1
    top = min(max(round(y + (box_height - height) / 2), 0), frame.size[1] - height) & ~1
    image = downscale_to_fit(crop_frame(frame, (left, top, width, height)), _MAX_IMAGE_SIZE)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
