"""Converts sensor_msgs/Image and sensor_msgs/CompressedImage to frames."""

from typing import Any

import numpy as np

from edgetrack.sources.frame import Frame, create_frame, create_frame_from_image
from edgetrack.sources.raw_frames import BAYER_CONVERSIONS, view_planes

_LAYOUTS = {
    **dict.fromkeys(("bgr8", "8uc3"), "bgr"),
    **dict.fromkeys(("bgra8", "8uc4"), "bgrx"),
    "rgb8": "rgb",
    "rgba8": "rgbx",
    **dict.fromkeys(("mono8", "8uc1"), "grey"),
    **dict.fromkeys(("mono16", "16uc1"), "grey16le"),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), "yuy2"),
    **dict.fromkeys(("yuv422", "uyvy"), "uyvy"),
    "nv12": "nv12",
    "nv21": "nv21",
    **{f"bayer_{pattern}8": pattern for pattern in BAYER_CONVERSIONS},
}


def convert_image(message: Any, frame_rate: float) -> Frame:
    """Returns a view of an Image's `data`. Only Bayer and big-endian images are copied.

    Raises ValueError if the encoding is not supported or the dimensions do not match the data.
    """
    encoding = message.encoding.lower()
    if (layout := _LAYOUTS.get(encoding)) is None:
        raise ValueError(f"the encoding '{encoding[:40]}' is not one of {', '.join(_LAYOUTS)}")
    if layout == "grey16le" and message.is_bigendian:
        layout = "grey16be"
    size = message.width, message.height
    try:
        planes, pixel_format = view_planes(message.data, layout, size, message.step)
    except ValueError as error:
        raise ValueError(f"a {size[0]}x{size[1]} {encoding} image: {error}") from None
    return create_frame(planes, pixel_format, frame_rate)


def decode_compressed_image(message: Any, frame_rate: float) -> Frame:
    """Returns the frame in a CompressedImage. Raises ValueError if it cannot be decoded."""
    from edgetrack.sources.image_sequence import decode_image

    try:
        image = decode_image(np.frombuffer(message.data, np.uint8))
    except ValueError as error:
        raise ValueError(f"an image with the format '{message.format[:40]}': {error}") from None
    return create_frame_from_image(image, frame_rate)
