"""The multi-object API. It validates arguments, and delegates to a `TrackManager`."""

import operator
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from edgetrack.settings import FusionSettings
from edgetrack.tracking import serialization
from edgetrack.tracking.arguments import (
    check_age,
    check_dimensions,
    check_frame_size,
    check_time,
    validate_motion,
)
from edgetrack.tracking.boxes import validate_box
from edgetrack.tracking.detections import list_rows, parse_detections, validate_label
from edgetrack.tracking.pixel_formats import Image, Planes, get_frame_size, get_planes
from edgetrack.tracking.result import Box, State
from edgetrack.tracking.track_manager import TrackManager

MAX_TARGETS = 256

Detection = tuple[Iterable[float], float, str | int | None]  # box, score, label or class id


class TargetResult(NamedTuple):
    """A `Result`, and the target's label."""

    box: Box
    confidence: float
    state: State
    label: str | None


class MultiTracker:
    """Tracks up to `max_targets` objects with fusion. All its memory is allocated here.

    A call with an invalid argument raises TypeError or ValueError and changes nothing. `frame`,
    `box`, `pixel_format` and `age` are as for `Tracker`.
    """

    def __init__(self, max_targets: int = 16, *, settings: FusionSettings | None = None) -> None:
        if not 1 <= operator.index(max_targets) <= MAX_TARGETS:
            raise ValueError(f"max_targets must be from 1 to {MAX_TARGETS}, not {max_targets}")
        if settings is not None and type(settings) is not FusionSettings:
            raise TypeError(f"MultiTracker takes FusionSettings, not {type(settings).__name__}")
        self.max_targets, self.settings = max_targets, settings or FusionSettings()
        self._manager = TrackManager(max_targets, settings=self.settings)
        self._size: tuple[int, int] | None = None
        self._pixel_format: str | None = None
        self._lock = threading.Lock()

    @property
    def memory_bytes(self) -> int:
        """The size of all buffers and of the weights. It is constant."""
        return self._manager.pool.memory_bytes

    @property
    def results(self) -> dict[int, TargetResult]:
        """Each confirmed target's result after the latest call, by id."""
        tracks = self._manager.tracks.values()
        return {track.id: TargetResult(*track.result, track.label) for track in tracks}

    def update(
        self,
        frame: Image,
        pixel_format: str | None = None,
        *,
        time: float | None = None,
        motion: ArrayLike | None = None,
    ) -> dict[int, TargetResult]:
        """Tracks every target into the next frame. The arguments are those of `Tracker.update`."""
        check_time(time)
        motion_values = validate_motion(motion)
        with self._acquire_frame(frame, pixel_format) as planes:
            self._manager.update(planes, time, motion_values)
            return self.results

    def add(
        self,
        frame: Image,
        box: Iterable[float],
        pixel_format: str | None = None,
        *,
        label: str | None = None,
    ) -> int:
        """Starts a target in `box`, and returns its id. No id is used twice."""
        validate_label(label)
        with self._acquire_frame(frame, pixel_format) as planes:
            validated_box = validate_box(box, *get_frame_size(planes))
            track = self._manager.add(planes, validated_box, label=label)
            track.is_pinned = True
            return track.id

    def remove(self, target_id: int) -> None:
        """Ends the target with this id."""
        self._manager.remove(self._manager.get_track(target_id))

    def correct(
        self,
        target_id: int,
        frame: Image,
        box: Iterable[float],
        pixel_format: str | None = None,
        *,
        age: int = 0,
        force: bool = False,
    ) -> TargetResult:
        """As `Tracker.correct`, for the target with this id."""
        check_age(age)
        track = self._manager.get_track(target_id)
        with self._acquire_frame(frame, pixel_format) as planes:
            validated_box = validate_box(box, *get_frame_size(planes))
            self._manager.correct(track, planes, validated_box, age, force=force)
        return TargetResult(*track.result, track.label)

    def observe(
        self,
        frame: Image,
        detections: Iterable[Detection | Sequence[float]] | NDArray[Any],
        pixel_format: str | None = None,
        *,
        age: int = 0,
    ) -> list[int | None]:
        """Applies a detector's whole output for `frame`, the frame of `age` updates ago.

        Each of `detections` is ((x, y, w, h), score, label) or, as in an (N, 6) array,
        (x1, y1, x2, y2, score, class), in pixels. Returns each one's target id, or None if it is
        invalid, a duplicate, not confirmed yet, or there is no capacity for it.
        """
        check_age(age)
        with self._acquire_frame(frame, pixel_format) as planes:
            rows = list_rows(detections)
            parsed = parse_detections(rows, *get_frame_size(planes))
            assigned = self._manager.apply_detections(planes, parsed, age)
            return [assigned[index].id if index in assigned else None for index in range(len(rows))]

    def resize(self, width: int, height: int) -> None:
        """Declares that later frames show the same view at this size, and rescales the tracks."""
        check_dimensions(width, height)
        if self._size:
            self._manager.resize(self._size, (width, height))
        self._size = width, height

    def save(self, target_id: int) -> bytes:
        """Returns the target with this id in the format of `Tracker.save`."""
        return self._manager.serialize(self._manager.get_track(target_id))

    def load(
        self,
        frame: Image,
        data: bytes,
        pixel_format: str | None = None,
        *,
        label: str | None = None,
    ) -> int:
        """Adds the saved target `data`, `lost` until it is re-detected, and returns its id."""
        validate_label(label)
        snapshot, _ = serialization.deserialize_target(data)
        with self._acquire_frame(frame, pixel_format) as planes:
            track = self._manager.restore(snapshot, get_frame_size(planes), label)
            track.is_pinned = True
            return track.id

    @contextmanager
    def _acquire_frame(self, frame: Image, pixel_format: str | None) -> Iterator[Planes]:
        pixel_format = pixel_format or self._pixel_format
        planes = get_planes(frame, pixel_format)
        size = get_frame_size(planes)
        if self._manager.tracks and self._size:
            check_frame_size(size, self._size, "call resize first")
        if not self._lock.acquire(blocking=False):
            raise RuntimeError("this tracker is in use on another thread")
        try:
            yield planes
            self._size, self._pixel_format = size, pixel_format
        finally:
            self._lock.release()
