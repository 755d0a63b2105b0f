"""Views of an uncompressed image buffer, from V4L2 or ROS, as the planes of a frame."""

from typing import Any, cast

import numpy as np

from edgetrack.sources.frame import check_size
from edgetrack.tracking.pixel_formats import Pixels, Planes

# V4L2 and ROS name a Bayer pattern from its first row, and OpenCV from its second.
BAYER_CONVERSIONS = {
    "rggb": "COLOR_BayerBG2BGR",
    "bggr": "COLOR_BayerRG2BGR",
    "gbrg": "COLOR_BayerGR2BGR",
    "grbg": "COLOR_BayerGB2BGR",
}
# By layout: the bytes per pixel in the first plane.
_PIXEL_BYTES = {
    **dict.fromkeys(("grey", "nv12", "nv21", "i420", "yv12", *BAYER_CONVERSIONS), 1),
    **dict.fromkeys(("grey16le", "grey16be", "yuy2", "uyvy"), 2),
    **dict.fromkeys(("bgr", "rgb"), 3),
    **dict.fromkeys(("bgrx", "rgbx"), 4),
}
_PLANAR_LAYOUTS = ("nv12", "nv21", "i420", "yv12")


def get_buffer_shape(layout: str, size: tuple[int, int]) -> tuple[int, int]:
    """Returns the row count and the unpadded row length, in bytes, of an image of `size`."""
    width, height = size
    return height * 3 // 2 if layout in _PLANAR_LAYOUTS else height, width * _PIXEL_BYTES[layout]


def view_planes(data: Any, layout: str, size: tuple[int, int], stride: int) -> tuple[Planes, str]:
    """Returns the planes and pixel format of the buffer `data`, with rows of `stride` bytes.

    It copies only a Bayer mosaic, and 16-bit samples that are misaligned or byte-swapped.
    Raises ValueError if `size` (width, height) or `stride` is invalid for `data`.
    """
    width, height = size
    check_size(width, height)
    row_count, row_bytes = get_buffer_shape(layout, size)
    is_planar = layout in _PLANAR_LAYOUTS
    if min(size) < 2:
        raise ValueError("it is too small")
    if (is_planar and height % 2) or (width % 2 and (is_planar or layout in ("yuy2", "uyvy"))):
        raise ValueError("it has an odd dimension")
    buffer = np.frombuffer(data, np.uint8)
    if stride < row_bytes or len(buffer) < row_count * stride:
        raise ValueError(f"it does not fit {len(buffer)} bytes in rows of {stride}")
    padded_rows = buffer[: row_count * stride].reshape(row_count, stride)
    rows, chroma = padded_rows[:height, :row_bytes], padded_rows[height:]
    packed = rows.reshape(height, width, -1)
    if layout in BAYER_CONVERSIONS:
        from edgetrack.utils.opencv import cv2

        return (cast(Pixels, cv2.cvtColor(rows, getattr(cv2, BAYER_CONVERSIONS[layout]))),), "bgr"
    match layout:
        case "grey":
            return (rows,), layout
        case "grey16le" | "grey16be":
            samples = rows.view("<u2" if layout == "grey16le" else ">u2")
            return (cast(Pixels, np.require(samples, np.uint16, ["ALIGNED"])),), "grey"
        case "uyvy":
            return (packed[..., 1], packed[::2, ::2, 0], packed[::2, 1::2, 0]), "i420"
        case "nv12":
            return (rows, chroma[:, :width].reshape(height // 2, -1, 2)), layout
        case "nv21":
            return (rows, chroma[:, 1:width:2], chroma[:, :width:2]), "i420"
        case "i420" | "yv12":
            first, second = chroma.reshape(2, height // 2, -1)[..., : width // 2]
            return (rows, first, second) if layout == "i420" else (rows, second, first), "i420"
    return (packed,), layout
