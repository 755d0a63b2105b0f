"""Ring buffers of recent frames, from which a late command is replayed."""

from collections import deque
from dataclasses import replace

import numpy as np

from edgetrack.sources.frame import Frame
from edgetrack.tracking.pixel_formats import Pixels

_MAX_FRAMES = 300
# By default, as many frames as fit in 32 MB at full resolution, or more to span the video delay.
_DEFAULT_BYTES, _MAX_DEFAULT_BYTES = 32_000_000, 100_000_000
_DEFAULT_MIN_FRAMES = 15
_MARGIN_FRAMES = 5
_FULL_RESOLUTION_FRACTION = 0.25
_CLOCK_TOLERANCE = 0.5  # seconds


class _RingBuffer:
    """Copies of every `row_step`th row of some frames, oldest first, in one block of memory."""

    def __init__(self, template: Frame, count: int, row_step: int) -> None:
        self.frames: deque[Frame] = deque()
        self._free_slots: list[Frame] = []
        self._row_step = row_step
        rows = [plane[::row_step] for plane in template.planes]
        ends = np.cumsum([plane.nbytes for plane in rows])
        for block in np.empty((count, ends[-1]), np.uint8):
            segments = zip(np.split(block, ends[:-1]), rows, strict=True)
            planes = tuple(
                segment.view(plane.dtype).reshape(plane.shape) for segment, plane in segments
            )
            self._free_slots.append(replace(template, planes=planes))

    @property
    def next_evicted(self) -> Frame | None:
        return self.frames[0] if self.frames and not self._free_slots else None

    def add(self, frame: Frame) -> None:
        if not (self._free_slots or self.frames):
            return
        slot = self._free_slots.pop() if self._free_slots else self.frames.popleft()
        for stored, source in zip(slot.planes, frame.planes, strict=True):
            stored[...] = source[:: self._row_step]
        self.frames.append(replace(frame, planes=slot.planes))


class FrameHistory:
    """Allocates its memory when the first frame is added.

    Given `megabytes`, it stores frames at full resolution. By default it does so only for the
    newest, and stores every other row of the older ones, which few commands refer to.
    """

    def __init__(self, megabytes: float | None, seconds: float = 0.0) -> None:
        """By default it spans at least `seconds` at full resolution, within its memory limit."""
        self._seconds = seconds
        self._megabytes = megabytes
        self._rings: list[_RingBuffer] = []  # older frames, newer frames
        self._layout: tuple[str, tuple[int, int], int] | None = None
        self._heights: list[int] = []  # of the planes at full resolution

    def add(self, frame: Frame) -> None:
        """Stores a copy of `frame`, and discards any frames of another size or format."""
        layout = frame.pixel_format, frame.size, frame.planes[0].itemsize
        if self._layout != layout:
            self._layout = layout
            self._allocate_rings(frame)
        older, newer = self._rings
        if (evicted := newer.next_evicted) is not None:
            older.add(evicted)
        newer.add(frame)

    def find_frame(self, index: int) -> Frame:
        """Returns frame `index`, or its predecessor if it was dropped. Valid until `add`."""
        frames = self._list_frames()
        for frame in reversed(frames):
            if frame.index <= index:
                return self._restore_resolution(frame)
        detail = f"the oldest kept is {frames[0].index}" if frames else "none is kept"
        raise ValueError(f"frame {index} is too old: {detail} (history_mb sets how many are)")

    def find_index_at(self, capture_time: float, latest: Frame) -> int:
        """Returns the index of the frame nearest to `capture_time`, a `time.monotonic` value."""
        frames = [*self._list_frames(), latest]
        if capture_time > latest.capture_time + _CLOCK_TOLERANCE:
            raise ValueError("that time has not come yet: give Unix seconds by the runner's clock")
        if capture_time < frames[0].capture_time - 1 / latest.frame_rate:
            age = latest.capture_time - frames[0].capture_time
            raise ValueError(f"that time is too old: {age:.1f} s are kept (history_mb sets it)")
        return min(frames, key=lambda frame: abs(frame.capture_time - capture_time)).index

    def get_next_frame(self, index: int) -> Frame | None:
        """Returns the first stored frame after frame `index`, if any."""
        return next(
            (
                self._restore_resolution(frame)
                for frame in self._list_frames()
                if frame.index > index
            ),
            None,
        )

    def _list_frames(self) -> list[Frame]:
        return [frame for ring in self._rings for frame in ring.frames]

    def _restore_resolution(self, frame: Frame) -> Frame:
        return replace(frame, planes=tuple(map(_interpolate_rows, frame.planes, self._heights)))

    def _allocate_rings(self, template: Frame) -> None:
        frame_bytes = template.nbytes
        delay_frame_count = round(self._seconds * template.frame_rate) + _MARGIN_FRAMES
        default = min(
            max(_DEFAULT_BYTES, max(_DEFAULT_MIN_FRAMES, delay_frame_count) * frame_bytes),
            _MAX_DEFAULT_BYTES,
        )
        budget = default if self._megabytes is None else int(self._megabytes * 1e6)
        full_count = count = min(budget // frame_bytes, _MAX_FRAMES)
        if self._megabytes is None:
            full_count = min(max(int(count * _FULL_RESOLUTION_FRACTION), delay_frame_count), count)
        self._heights = [len(plane) for plane in template.planes]
        self._rings = [
            _RingBuffer(template, count - full_count, row_step=2),
            _RingBuffer(template, full_count, row_step=1),
        ]


def _interpolate_rows(plane: Pixels, height: int) -> Pixels:
    """Interpolates each missing row from its neighbours, which avoids a shift."""
    if len(plane) == height:
        return plane
    restored = np.empty((height, *plane.shape[1:]), plane.dtype)
    restored[-1], restored[::2] = plane[-1], plane
    halves = plane >> 1
    np.add(halves[:-1], halves[1:], out=restored[1:-1:2])
    return restored
