"""Validates a frame, and returns the planes that the core reads as views, without copying."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[np.uint8]
# A frame as the caller passes it: one array, or one for each plane. Any array passes a type
# check, since OpenCV's types do not specify a dtype.
Image: TypeAlias = NDArray[Any] | Sequence[Pixels]
# One array (grey, or blue, green and red on the last axis), or the three of Y, U and V.
Planes: TypeAlias = tuple[Pixels, ...]

MAX_FRAME_DIMENSION = 16384
_DEAD_PIXEL_FRACTION = 0.0005
_SHAPES = {
    None: "(h, w) for grey, (h, w, 3) for BGR or (h, w, 4) for BGRx, unless pixel_format is named",
    "grey": "(h, w)",
    "gray": "(h, w)",
    "bgr": "(h, w, 3)",
    "bgrx": "(h, w, 4)",
    "bgra": "(h, w, 4)",
    "rgb": "(h, w, 3)",
    "rgbx": "(h, w, 4)",
    "rgba": "(h, w, 4)",
    "nv12": "(h * 3 / 2, w) with h and w even, or the planes (h, w) and (h / 2, w / 2, 2)",
    "i420": "(h * 3 / 2, w) with h and w even, or the planes (h, w) and twice (h / 2, w / 2)",
    "yuy2": "(h, w, 2) with w even",
    "uyvy": "(h, w, 2) with w even",
}
_UINT8 = (np.dtype(np.uint8),)
_UINT8_OR_UINT16 = (*_UINT8, np.dtype(np.uint16))
# One name for each memory layout that is benchmarked.
PIXEL_FORMATS = ("grey", "bgr", "bgrx", "rgb", "nv12", "i420", "yuy2")


def get_planes(frame: Image, pixel_format: str | None) -> Planes:
    """Returns views of `frame`, or raises TypeError or ValueError if not in `pixel_format`."""
    if pixel_format not in _SHAPES:
        names = ", ".join(filter(None, _SHAPES))
        raise ValueError(f"pixel_format {pixel_format!r} is not one of {names}")
    if isinstance(frame, (tuple, list)) and pixel_format in ("nv12", "i420"):
        arrays = [_validate_array(plane, _UINT8) for plane in frame]
        planes = _split_planar_arrays(arrays, pixel_format)
    else:
        arrays = [_validate_array(frame, _UINT8_OR_UINT16)]
        planes = _split_array(arrays[0], pixel_format)
        if arrays[0].itemsize > 1 and planes and (len(planes) > 1 or planes[0].ndim > 2):
            raise TypeError("only a grey frame may have dtype uint16: any other must have uint8")
    if planes is None:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise ValueError(f"the frame has shape {shapes}; expected {_SHAPES[pixel_format]}")
    width, height = get_frame_size(planes)
    if not (0 < width <= MAX_FRAME_DIMENSION and 0 < height <= MAX_FRAME_DIMENSION):
        raise ValueError(
            f"the frame is {width}x{height}; "
            f"width and height must be 1 to {MAX_FRAME_DIMENSION} pixels"
        )
    return planes


def get_frame_size(planes: Planes) -> tuple[int, int]:
    """Returns (width, height) in pixels."""
    height, width = planes[0].shape[:2]
    return width, height


def to_bgr(frame: Image, pixel_format: str | None = None) -> Pixels:
    """Returns a copy of `frame` as a BGR array of shape (h, w, 3)."""
    import cv2

    planes = get_planes(frame, pixel_format)
    if planes[0].ndim == 3:
        code = cv2.COLOR_RGB2BGR if pixel_format in ("rgb", "rgbx", "rgba") else cv2.COLOR_BGRA2BGR
        return np.asarray(cv2.cvtColor(np.asarray(frame), code))
    if len(planes) == 1:
        grey = planes[0] if planes[0].itemsize == 1 else _stretch_contrast(planes[0])
        return np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))
    if pixel_format in ("yuy2", "uyvy"):
        code = cv2.COLOR_YUV2BGR_YUY2 if pixel_format == "yuy2" else cv2.COLOR_YUV2BGR_UYVY
        return np.asarray(cv2.cvtColor(np.asarray(frame), code))
    if isinstance(frame, np.ndarray):
        code = cv2.COLOR_YUV2BGR_NV12 if pixel_format == "nv12" else cv2.COLOR_YUV2BGR_I420
        return np.asarray(cv2.cvtColor(frame, code))
    luma, u, v = planes
    height, width = luma.shape
    if pixel_format == "nv12" and height % 2 == width % 2 == 0:
        return np.asarray(cv2.cvtColorTwoPlane(luma, frame[1], cv2.COLOR_YUV2BGR_NV12))
    padded = cv2.copyMakeBorder(luma, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    stacked = np.concatenate((padded, u, v), axis=None).reshape(-1, padded.shape[1])
    bgr = cv2.cvtColor(stacked, cv2.COLOR_YUV2BGR_I420)
    return np.ascontiguousarray(bgr[:height, :width])


def _stretch_contrast(image: NDArray[Any]) -> Pixels:
    """Maps the occupied range of a 16-bit image to 8 bits, ignoring a few dead pixels."""
    import cv2

    step = max(4, max(image.shape) // 240)
    sample = image[::step, ::step].ravel()
    outlier_count = round(len(sample) * _DEAD_PIXEL_FRACTION)
    low, high = np.sort(sample, kind="stable")[[outlier_count, -1 - outlier_count]].tolist()
    gain = 255 / max(high - low, 64)
    return np.asarray(cv2.addWeighted(image, gain, image, 0, -low * gain, dtype=cv2.CV_8U))


def _validate_array(array: object, dtypes: tuple[np.dtype[Any], ...]) -> Pixels:
    if not isinstance(array, np.ndarray):
        raise TypeError(f"a frame must be a NumPy array, not {type(array).__name__}")
    if array.dtype not in dtypes:
        raise TypeError(f"a frame must have dtype uint8, not {array.dtype} (or uint16, if grey)")
    return array


def _split_array(array: Pixels, pixel_format: str | None) -> Planes | None:
    if array.ndim == 3:
        match pixel_format, array.shape[2]:
            case (None | "bgr", 3) | (None | "bgrx" | "bgra", 4):
                return (array,)
            case None | "grey" | "gray", 1:
                return (array[..., 0],)
            case ("rgb", 3) | ("rgbx" | "rgba", 4):
                return (array[..., 2::-1],)
            case "yuy2", 2 if array.shape[1] % 2 == 0:
                return array[..., 0], array[:, ::2, 1], array[:, 1::2, 1]
            case "uyvy", 2 if array.shape[1] % 2 == 0:
                return array[..., 1], array[:, ::2, 0], array[:, 1::2, 0]
    elif array.ndim == 2:
        if pixel_format in (None, "grey", "gray"):
            return (array,)
        if pixel_format in ("nv12", "i420") and array.shape[0] % 3 == array.shape[1] % 2 == 0:
            return _split_stacked_yuv(array, pixel_format)
    return None


def _split_stacked_yuv(array: Pixels, pixel_format: str) -> Planes:
    height, width = array.shape[0] // 3 * 2, array.shape[1]
    luma, chroma = array[:height], array[height:]
    if pixel_format == "nv12":
        return luma, chroma[:, ::2], chroma[:, 1::2]
    # OpenCV's layout: two chroma rows share each row of the array. With padded rows no strided view
    # covers them all, so every other row is used.
    if chroma.flags.c_contiguous:
        u, v = chroma.reshape(2, height // 2, width // 2)
        return luma, u, v
    u_rows = (height // 2 + 1) // 2
    v_start = width // 2 * (height // 2 % 2)
    return luma, chroma[:u_rows, : width // 2], chroma[-u_rows:, v_start : v_start + width // 2]


def _split_planar_arrays(arrays: list[Pixels], pixel_format: str) -> Planes | None:
    if not arrays or arrays[0].ndim != 2:
        return None
    luma, *chroma = arrays
    chroma_shape = tuple((length + 1) // 2 for length in luma.shape)
    shapes = [plane.shape for plane in chroma]
    if pixel_format == "nv12":
        return (
            (luma, chroma[0][..., 0], chroma[0][..., 1]) if shapes == [(*chroma_shape, 2)] else None
        )
    return tuple(arrays) if shapes == [chroma_shape, chroma_shape] else None
