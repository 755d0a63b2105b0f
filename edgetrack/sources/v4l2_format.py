"""The parts of a V4L2 device's format that OpenCV does not report."""

import fcntl
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edgetrack.sources.colour_space import BT601, ColourSpace

# struct v4l2_format is a 32-bit type, and a union of 200 bytes that is aligned like a pointer.
_UNION_OFFSET = struct.calcsize("P")
_FORMAT_BYTES = _UNION_OFFSET + 200
_VIDIOC_G_FMT = 0xC0005604 | _FORMAT_BYTES << 16
# By buffer type: the type and offset of bytesperline, colorspace, ycbcr_enc and quantization, in
# v4l2_pix_format and in v4l2_pix_format_mplane.
_FIELD_POSITIONS = {
    1: (("I", 16), ("I", 24), ("I", 36), ("I", 40)),
    9: (("I", 24), ("I", 16), ("B", 182), ("B", 183)),
}
# ITU-T H.273's matrix codes by v4l2_ycbcr_encoding, and by v4l2_colorspace if that is the default.
_MATRIX_BY_ENCODING = {2: 1, 4: 1, 6: 9, 7: 9, 8: 7}
_MATRIX_BY_COLORSPACE = {2: 7, 3: 1, 10: 9, 12: 1}
_COLORSPACE_JPEG, _QUANTIZATION_FULL_RANGE = 7, 1


class BufferFormat(NamedTuple):
    stride: int = 0  # In bytes, or 0 if it is unknown.
    colour_space: ColourSpace = BT601


def read_buffer_format(device: Path) -> BufferFormat:
    """Returns the current capture format of `device`, or the defaults if it reports none."""
    descriptor = os.open(device, os.O_RDWR | os.O_NONBLOCK)
    try:
        for buffer_type, positions in _FIELD_POSITIONS.items():
            request = struct.pack("I", buffer_type).ljust(_FORMAT_BYTES, b"\0")
            with suppress(OSError):  # A device has only one of the two types.
                union = fcntl.ioctl(descriptor, _VIDIOC_G_FMT, request)[_UNION_OFFSET:]
                stride, colorspace, encoding, quantization = (
                    struct.unpack_from(code, union, offset)[0] for code, offset in positions
                )
                return BufferFormat(stride, _get_colour_space(colorspace, encoding, quantization))
    finally:
        os.close(descriptor)
    return BufferFormat()


def _get_colour_space(colorspace: int, encoding: int, quantization: int) -> ColourSpace:
    """An `encoding` or `quantization` of 0 means the default for `colorspace`."""
    code = _MATRIX_BY_ENCODING.get(encoding) if encoding else _MATRIX_BY_COLORSPACE.get(colorspace)
    is_full_range = (
        quantization == _QUANTIZATION_FULL_RANGE if quantization else colorspace == _COLORSPACE_JPEG
    )
    return ColourSpace(code or BT601.matrix_code, is_full_range)
