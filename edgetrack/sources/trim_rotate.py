"""Trims a source to a time range, and rotates its frames."""

import math
from dataclasses import replace
from typing import NamedTuple

from edgetrack.sources.frame import Frame, Orientation, Reader

# Results round times to four decimal places, and a rounded time must identify its frame.
TIME_TOLERANCE = 1e-4
_ORIENTATION_BY_DEGREES = {
    0: Orientation(),
    90: Orientation(transposed=True, mirrored=True),
    180: Orientation(mirrored=True, flipped=True),
    270: Orientation(transposed=True, flipped=True),
}


class SourceTransform(NamedTuple):
    start: float = 0.0
    end: float = math.inf
    rotate: int = 0

    def check(self, *, live: bool) -> None:
        if live and (self.start > 0 or self.end < math.inf):
            raise ValueError("start and end apply to a file or a directory, not to a live source")

    def is_after_end(self, frame: Frame) -> bool:
        """Whether `frame` is at or after `end`."""
        return frame.timestamp_seconds >= self.end - TIME_TOLERANCE

    def is_before_start(self, frame: Frame) -> bool:
        """Whether `frame` is before `start`."""
        return self.start > 0 and frame.timestamp_seconds < self.start - TIME_TOLERANCE

    def create_empty_range_error(self, last_seconds: float) -> ValueError:
        """Returns the error for an empty range. `last_seconds` is the last read frame's time."""
        if last_seconds < self.start:
            return ValueError(
                f"start is {self.start:g} s, but the last frame is at {last_seconds:.3f} s"
            )
        return ValueError(f"there is no frame from {self.start:g} s to {self.end:g} s")

    def rotate_frame(self, frame: Frame) -> Frame:
        if self.rotate and frame.pixel_format == "yuy2":
            packed = frame.planes[0]
            planes = packed[..., 0], packed[::2, ::2, 1], packed[::2, 1::2, 1]
            frame = replace(frame, planes=planes, pixel_format="i420")
        if (camera_model := frame.camera_model) is not None and self.rotate:
            for _ in range(self.rotate // 90):
                camera_model = camera_model.rotate_clockwise()
            frame = replace(frame, camera_model=camera_model)
        return _ORIENTATION_BY_DEGREES[self.rotate].apply(frame)


class TransformedReader:
    """Applies a `SourceTransform`. Frames keep their indices and times in the full source."""

    def __init__(self, reader: Reader, transform: SourceTransform) -> None:
        self.live = reader.live
        self._reader, self._transform = reader, transform
        self._skipped_count = 0
        self._last_skipped_seconds: float | None = None  # Set until `start` is reached.
        self._has_started = False
        try:
            transform.check(live=reader.live)
        except ValueError:
            reader.close()
            raise

    def read(self) -> Frame | None:
        try:
            frame = self._reader.read()
        except EOFError:
            if self._last_skipped_seconds is None:
                raise
            raise self._transform.create_empty_range_error(self._last_skipped_seconds) from None
        if frame is None:
            return None
        if self._transform.is_after_end(frame):
            raise (
                EOFError
                if self._has_started
                else self._transform.create_empty_range_error(frame.timestamp_seconds)
            )
        if not self._has_started and self._transform.is_before_start(frame):
            self._skipped_count += 1 + frame.skipped_frame_count
            self._last_skipped_seconds = frame.timestamp_seconds
            return None
        frame.skipped_frame_count += self._skipped_count
        self._skipped_count, self._last_skipped_seconds, self._has_started = 0, None, True
        return self._transform.rotate_frame(frame)

    def close(self) -> None:
        self._reader.close()
