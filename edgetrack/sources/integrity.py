"""Detects corruption that FFmpeg skips silently, from a video file's bytes.

Byte counts, unlike durations, are exact: trimming, a variable frame rate and padded audio cause no
false positives.
"""

import os
from collections.abc import Callable
from functools import partial

import numpy as np

_TS_PACKET_BYTES = (188, 192, 204)
_TS_SYNC = 0x47
_MAX_CHECKED_BYTES = 1 << 24
_UNKNOWN_RIFF_SIZE = 0xFFFFFFFF

_ReadFunction = Callable[[int, int], bytes]  # Takes a byte count and an offset.


def is_truncated(descriptor: int, container_format: str) -> bool:
    """Whether the file is shorter than it declares. `container_format` is FFmpeg's name."""
    size = os.fstat(descriptor).st_size
    get_declared_size = {
        "mov": _get_mp4_size,
        "matroska": _get_matroska_size,
        "avi": _get_avi_size,
        "mpegts": _get_mpeg_ts_size,
    }.get(container_format)
    return (
        size > 0
        and get_declared_size is not None
        and get_declared_size(partial(os.pread, descriptor), size) > size
    )


def has_ts_discontinuity(descriptor: int, start: int, end: int, pid: int) -> bool:
    """Whether stream `pid`'s continuity counter skips between byte offsets `start` and `end`."""
    if not 0 < end - start < _MAX_CHECKED_BYTES or not os.fstat(descriptor).st_size:
        return False
    for length in _TS_PACKET_BYTES:
        content = np.frombuffer(os.pread(descriptor, end - start + length, start), np.uint8)
        if len(content) % length:
            continue
        # Blu-ray's packets have four bytes before the header.
        sync, high, low, control = content.reshape(-1, length)[:, 4 * (length == 192) :][:, :4].T
        if (sync == _TS_SYNC).all():
            is_stream_payload = (
                (high & 0x1F == pid >> 8) & (low == pid & 0xFF) & (control & 0x10 > 0)
            )
            return bool((np.diff(control[is_stream_payload]) & 0x0F > 1).any())
    return True


def _get_mp4_size(read: _ReadFunction, size: int) -> int:
    end = 0
    while len(header := read(16, end)) == 16:
        length = int.from_bytes(header[:4], "big")
        length = int.from_bytes(header[8:], "big") if length == 1 else length
        if length < 8:
            break  # The box extends to the end of the file.
        if (end := end + length) > size:
            # Some cameras append proprietary data, which is not a box.
            return end if header[4:8] in (b"mdat", b"moof", b"moov") else size
    return size


def _get_matroska_size(read: _ReadFunction, size: int) -> int:
    end = 0
    for _ in ("header", "segment"):  # Each has a 4-byte id, a length and content.
        field = read(8, end + 4).ljust(8, b"\0")
        width = 9 - field[0].bit_length()
        unknown = (1 << 7 * width) - 1
        if (length := int.from_bytes(field[:width], "big") & unknown) == unknown:
            return size
        end += 4 + width + length
    return end


def _get_avi_size(read: _ReadFunction, size: int) -> int:
    end = 0
    while (header := read(8, end)).startswith(b"RIFF"):
        if (length := int.from_bytes(header[4:], "little")) == _UNKNOWN_RIFF_SIZE:
            return size
        end += 8 + length
    return end


def _get_mpeg_ts_size(read: _ReadFunction, size: int) -> int:
    for length in _TS_PACKET_BYTES:
        if read(1, 0) == read(1, length) == bytes([_TS_SYNC]):
            return size + -size % length
    return size
