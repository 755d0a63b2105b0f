"""Crops and resizes frames: to BGR for a JPEG, or to I420 for a video encoder."""

from dataclasses import replace

import numpy as np

from edgetrack.sources.colour_space import BT601, convert_to_bt601
from edgetrack.sources.frame import Frame
from edgetrack.tracking.pixel_formats import Pixels, get_planes
from edgetrack.utils.opencv import cv2


def _halve_plane(plane: Pixels) -> Pixels:
    size = (plane.shape[1] + 1) // 2, (plane.shape[0] + 1) // 2
    # OpenCV averages two channels ten times slower than one, and chroma needs no averaging.
    interpolation = cv2.INTER_NEAREST if plane.shape[2:] == (2,) else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(plane, size, interpolation=interpolation))


def crop_frame(frame: Frame, region: tuple[int, int, int, int]) -> Frame:
    """Return a view of `region` (x, y, w, h in pixels), which is inside `frame`, with even x, y."""
    x, y, width, height = region
    rows, columns = slice(y // 2, (y + height + 1) // 2), slice(x // 2, (x + width + 1) // 2)
    luma, *chroma = frame.planes
    planes = luma[y : y + height, x : x + width], *(plane[rows, columns] for plane in chroma)
    return replace(frame, planes=planes, size=(width, height))


def downscale_to_fit(frame: Frame, max_dimension: int) -> Pixels:
    """Return a new BGR image, halved until neither dimension exceeds `max_dimension` pixels."""
    planes, (width, height) = frame.planes, frame.size
    pixel_format = frame.pixel_format
    if pixel_format == "yuy2":
        # Averaging whole pixel pairs blurs slightly, which the last halving hides.
        while max(width, height) > 2 * max_dimension and width % 4 == 0:
            pairs = _halve_plane(planes[0].reshape(height, -1, 4))
            width, height = width // 2, len(pairs)
            planes = (pairs.reshape(height, width, 2),)
        planes, pixel_format = (replace(frame, planes=planes).convert_to_bgr(),), "bgr"
    # Planes are halved before the colour conversion, which costs more.
    while max(width, height) > max_dimension:
        width, height = (width + 1) // 2, (height + 1) // 2
        planes = tuple(map(_halve_plane, planes))
    return replace(frame, planes=planes, pixel_format=pixel_format).convert_to_bgr()


def resize_frame(frame: Frame, size: tuple[int, int]) -> Pixels:
    """Return a new BGR image of `size` (width, height)."""
    image = downscale_to_fit(frame, 2 * max(size) - 1)
    return image if image.shape[1::-1] == size else np.asarray(cv2.resize(image, size))


def convert_to_i420(image: Pixels) -> Pixels:
    """Convert a BGR `image` of shape (H, W, 3), with even H and W, to shape (H * 3 / 2, W)."""
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420), np.uint8)


def resize_to_i420(frame: Frame, size: tuple[int, int]) -> Pixels:
    """Return a new I420 image of `size` (width, height). YUV planes are not converted to BGR."""
    if len(frame.planes) == 1:
        is_bgr_at_size = (frame.pixel_format, frame.size) == ("bgr", size)
        return convert_to_i420(frame.planes[0] if is_bgr_at_size else resize_frame(frame, size))
    luma, *chroma = frame.planes
    source_planes = [luma, *(map(np.asarray, cv2.split(chroma[0])) if len(chroma) == 1 else chroma)]
    image = np.empty((size[1] * 3 // 2, size[0]), np.uint8)
    for plane, output_plane in zip(source_planes, get_planes(image, "i420"), strict=True):
        while max(plane.shape) >= 2 * max(output_plane.shape) > 2:
            plane = _halve_plane(plane)
        cv2.resize(plane, output_plane.shape[::-1], output_plane)
    if frame.colour_space != BT601:
        planes = get_planes(image, "i420")
        convert_to_bt601(planes, frame.colour_space, planes)
    return image
