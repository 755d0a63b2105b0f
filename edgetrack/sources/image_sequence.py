"""Reads a directory of images."""

import os
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import cast

import numpy as np

from edgetrack.sources.decode_errors import DecodeErrorReport
from edgetrack.sources.frame import (
    DEFAULT_FRAME_RATE,
    SIZE_LIMIT_MESSAGE,
    Frame,
    check_size,
    create_frame_from_image,
)
from edgetrack.tracking.pixel_formats import Pixels
from edgetrack.utils.log import format_error
from edgetrack.utils.opencv import cv2

_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_INTEGER = re.compile(r"(\d+)")
# A number with one decimal point is a fraction. With more, it is a date or a version.
_DECIMAL = re.compile(r"((?<!\d\.)\d+\.\d+(?!\.?\d)|\d+)")


def list_image_paths(directory: Path) -> list[Path]:
    """Returns the non-hidden images in natural order: 2 before 10, and 0.25 before 0.3."""
    stems = {}
    for entry in os.scandir(directory):
        stem, dot, suffix = entry.name.rpartition(".")
        if dot + suffix.lower() in _SUFFIXES and not entry.name.startswith("."):
            stems[entry.name] = stem.casefold()
    sort_keys = _compute_sort_keys(stems, _INTEGER)
    if any("." in stem for stem in stems.values()):
        decimal_keys = _compute_sort_keys(stems, _DECIMAL)
        # take1.1 and take1.10 are equal as decimals, so such names are read as frame counters.
        are_counters = len(set(decimal_keys.values())) < len(set(sort_keys.values())) and all(
            stem.rpartition(".")[2][:1] != "0" or stem.endswith(".0") for stem in stems.values()
        )
        sort_keys = sort_keys if are_counters else decimal_keys
    return [directory / name for name in sorted(stems, key=lambda name: (sort_keys[name], name))]


def _compute_sort_keys(
    stems: dict[str, str], number_pattern: re.Pattern[str]
) -> dict[str, tuple[str | Decimal, ...]]:
    """Splits each stem into text and numbers, which alternate. Returns them by file name."""
    return {
        name: tuple(
            Decimal(token) if index % 2 else token
            for index, token in enumerate(number_pattern.split(stem))
        )
        for name, stem in stems.items()
    }


def read_image(path: Path) -> Pixels:
    """As `decode_image`, for the file at `path`."""
    try:
        return decode_image(np.fromfile(path, np.uint8))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def decode_image(content: Pixels) -> Pixels:
    """Returns (height, width, 3) 8-bit BGR, or (height, width) if the image is 16-bit grey."""
    try:
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        image = cv2.imdecode(content, flags) if content.size else None
        if image is None:
            raise ValueError("not an image that OpenCV can read")
        check_size(image.shape[1], image.shape[0])
        if image.dtype == np.int16:
            image = image.view(np.uint16) ^ np.uint16(0x8000)
        if image.dtype == np.uint16:
            grey = image.reshape(*image.shape[:2], -1)[..., :1]
            is_grey = image.ndim == 2 or (image == grey).all()
            image = grey[..., 0].copy() if is_grey else (image // 256).astype(np.uint8)
        elif image.dtype != np.uint8:
            raise ValueError(f"its samples are {image.dtype}: save it with 8 or 16 bits")
    except cv2.error as error:
        cause = SIZE_LIMIT_MESSAGE if "CV_IO_MAX_IMAGE" in str(error) else "OpenCV cannot decode it"
        raise ValueError(cause) from None
    return cast(Pixels, image)


class ImageSequenceReader:
    """Skips unreadable images after the first, and then ends with a ValueError that lists them."""

    live = False

    def __init__(
        self, directory: Path, paths: Sequence[Path], fps: float | None, first_index: int = 0
    ) -> None:
        """`paths` is the result of `list_image_paths(directory)`."""
        if not paths:
            raise ValueError(f"{directory}: no images here ({', '.join(sorted(_SUFFIXES))})")
        self._paths = enumerate(paths[first_index:], first_index)
        self._last_index = -1
        self._frame_rate = fps or DEFAULT_FRAME_RATE
        self._error_report = DecodeErrorReport(str(directory))

    def read(self) -> Frame:
        for index, path in self._paths:
            try:
                frame = create_frame_from_image(
                    read_image(path), self._frame_rate, index / self._frame_rate
                )
            except (OSError, ValueError) as error:
                if index == 0:
                    raise  # The initial box refers to this frame.
                self._error_report.record(f"frame {index} is lost ({format_error(error)})")
            else:
                frame.skipped_frame_count, self._last_index = index - self._last_index - 1, index
                return frame
        raise self._error_report.create_end_exception()

    def close(self) -> None:
        """Nothing stays open between frames."""
