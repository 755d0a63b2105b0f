"""The single-object API. It validates arguments, and delegates to a `TrackManager`."""

import functools
import threading
from collections.abc import Callable, Iterable

from numpy.typing import ArrayLike

from edgetrack.settings import SETTINGS, FusionSettings, Settings
from edgetrack.settings.seed import check_seed
from edgetrack.tracking import serialization
from edgetrack.tracking.arguments import (
    check_age,
    check_dimensions,
    check_frame_size,
    check_time,
    validate_motion,
)
from edgetrack.tracking.boxes import validate_box
from edgetrack.tracking.pixel_formats import Image, Planes, get_frame_size, get_planes
from edgetrack.tracking.result import Result
from edgetrack.tracking.track import Track
from edgetrack.tracking.track_manager import TrackManager
from edgetrack_core.base.base_tracker import BaseTracker


class Tracker:
    """Tracks one target. All its memory is allocated here, and trackers share no state.

    A call with an invalid argument raises TypeError or ValueError and changes nothing.
    """

    def __init__(
        self, method: str = "fusion", seed: int = 0, *, settings: Settings | None = None
    ) -> None:
        if method not in SETTINGS:
            raise ValueError(f"method {method!r} is not one of {', '.join(SETTINGS)}")
        check_seed(seed)
        expected = SETTINGS[method]
        if settings is not None and type(settings) is not expected:
            raise TypeError(f"{method} takes {expected.__name__}, not {type(settings).__name__}")
        self.method = method
        self.settings = settings or expected()
        self._manager = TrackManager(1, method, seed, self.settings)
        self._track: Track | None = None
        self._size: tuple[int, int] | None = None
        self._pixel_format: str | None = None
        self._snapshot: serialization.TargetSnapshot | None = None  # until the first frame
        self._lock = threading.Lock()

    @property
    def memory_bytes(self) -> int:
        """The size of all buffers and of the weights. It is constant."""
        return self._manager.pool.memory_bytes

    @property
    def _core(self) -> BaseTracker:
        return self._manager.pool.cores[0]

    def init(
        self,
        frame: Image,
        box: Iterable[float],
        pixel_format: str | None = None,
        *,
        time: float | None = None,
    ) -> Result:
        """Starts a new track on `box`, which is (x, y, w, h) in pixels.

        `pixel_format` is required for "rgb", "rgbx", "rgba", "nv12", "i420", "yuy2" and "uyvy",
        and applies to later frames unless they specify another. `time` is as for `update`.
        """
        planes = get_planes(frame, pixel_format)
        size = get_frame_size(planes)
        validated_box = validate_box(box, *size)
        check_time(time)
        self._acquire_lock()
        try:
            self._track = self._manager.add(planes, validated_box, time, replaces=self._track)
            self._size, self._pixel_format, self._snapshot = size, pixel_format, None
            return self._track.result
        finally:
            self._lock.release()

    def update(
        self,
        frame: Image,
        pixel_format: str | None = None,
        *,
        time: float | None = None,
        motion: ArrayLike | None = None,
    ) -> Result:
        """Tracks the target into the next frame. Releases the GIL meanwhile.

        `time` is the frame's timestamp in seconds. `motion` is the camera's since the previous
        frame: a 2x3 affine matrix that maps that frame's pixel coordinates to this one's.
        """
        check_time(time)
        motion_values = validate_motion(motion)
        self._acquire_lock()
        try:
            track, planes = self._prepare_frame(frame, pixel_format)
            self._manager.update(planes, time, motion_values)
            return track.result
        finally:
            self._lock.release()

    def correct(
        self,
        frame: Image,
        box: Iterable[float],
        pixel_format: str | None = None,
        *,
        age: int = 0,
        force: bool = False,
    ) -> Result:
        """Moves the track to an external `box` for the same target, and retains the model.

        `frame` and `box` are those of `age` updates ago. The result is for the latest frame.
        Without `force`, fusion rejects a box that does not resemble a target which it is tracking
        elsewhere, and accepts the next such box.
        """
        check_age(age)
        self._acquire_lock()
        try:
            track, planes = self._prepare_frame(frame, pixel_format)
            validated_box = validate_box(box, *get_frame_size(planes))
            self._manager.correct(track, planes, validated_box, age, force=force)
            return track.result
        finally:
            self._lock.release()

    def resize(self, width: int, height: int) -> None:
        """Declares that later frames show the same view at this size, and rescales the track."""
        if self._snapshot is None:
            self._get_track()
        check_dimensions(width, height)
        self._size = width, height

    def save(self) -> bytes:
        """Returns the target and the settings, for `load`. Only fusion can re-detect a target."""
        if not isinstance(self.settings, FusionSettings):
            raise ValueError(f"{self.method} has no search, so it cannot save a target: use fusion")
        if self._snapshot is not None:
            return serialization.serialize_target(self._snapshot, self.settings)
        return self._manager.serialize(self._get_track())

    @classmethod
    def load(cls, data: bytes, *, settings: FusionSettings | None = None) -> "Tracker":
        """Returns a `lost` tracker that re-detects the saved target `data`, at any frame size."""
        snapshot, saved_settings = serialization.deserialize_target(data)
        tracker = cls(settings=settings or saved_settings)
        tracker._snapshot = snapshot
        return tracker

    def __reduce__(self) -> tuple[Callable[..., "Tracker"], tuple[object, ...]]:
        if self._track is None and self._snapshot is None:
            arguments = self.method, self._core.seed
            return functools.partial(Tracker, settings=self.settings), arguments
        return functools.partial(Tracker.load, settings=self.settings), (self.save(),)  # type: ignore[arg-type]

    def _acquire_lock(self) -> None:
        if not self._lock.acquire(False):
            raise RuntimeError("this tracker is in use on another thread")

    def _get_track(self) -> Track:
        if self._track is None:
            raise ValueError("there is no target yet: call init first")
        return self._track

    def _prepare_frame(self, frame: Image, pixel_format: str | None) -> tuple[Track, Planes]:
        planes = get_planes(frame, pixel_format or self._pixel_format)
        size = get_frame_size(planes)
        if self._snapshot is not None:
            self._track = self._manager.restore(self._snapshot, size, None)
            self._size, self._pixel_format, self._snapshot = size, pixel_format, None
        track = self._get_track()
        if size != self._size:
            check_frame_size(size, self._size or size, "call resize or init first")
        return track, planes
