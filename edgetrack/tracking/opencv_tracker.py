"""An adapter with the interface of OpenCV's `cv2.Tracker`."""

from collections.abc import Iterable

from edgetrack.settings import Settings
from edgetrack.tracking.pixel_formats import Image, get_frame_size, get_planes
from edgetrack.tracking.result import Result, State
from edgetrack.tracking.tracker import Tracker


class OpenCVTracker:
    """Replaces `cv2.TrackerCSRT_create()` and OpenCV's other trackers. It does not import OpenCV.

    `method`, `seed` and `settings` are those of `Tracker`. `pixel_format` names the format of every
    frame; None is OpenCV's grey, BGR or BGRA.
    """

    def __init__(
        self,
        method: str = "fusion",
        seed: int = 0,
        *,
        settings: Settings | None = None,
        pixel_format: str | None = None,
    ) -> None:
        self._tracker = Tracker(method, seed, settings=settings)
        self._pixel_format = pixel_format
        self._result: Result | None = None
        self._frame_size = (0, 0)

    def init(self, image: Image, boundingBox: Iterable[float]) -> bool:
        """Starts tracking `boundingBox`, (x, y, w, h) in pixels. Parameter names are OpenCV's.

        Returns True, as `cv2.legacy` trackers do. Invalid arguments raise TypeError or ValueError.
        """
        self._result = self._tracker.init(image, boundingBox, self._pixel_format)
        self._frame_size = get_frame_size(get_planes(image, self._pixel_format))
        return True

    def update(self, image: Image) -> tuple[bool, tuple[int, int, int, int]]:
        """Returns whether the state is `tracking`, and the box (x, y, w, h) in integer pixels.

        The box is clipped to the frame, so that it is a valid non-empty slice. While the flag is
        False it is the predicted or last known box, and later calls re-detect the target.
        """
        self._result = self._tracker.update(image)
        x, y, w, h = self._result.box
        left, width = _round_interval(x, w, self._frame_size[0])
        top, height = _round_interval(y, h, self._frame_size[1])
        return self._result.state is State.TRACKING, (left, top, width, height)

    def getTrackingScore(self) -> float:
        """Returns the last result's confidence, 0 to 1, like `cv2.TrackerNano`; 0 before init."""
        return self._result.confidence if self._result else 0.0


def _round_interval(start: float, length: float, limit: int) -> tuple[int, int]:
    """Returns an integer start and a length of at least 1, within 0 to `limit`."""
    first = min(max(round(start), 0), limit - 1)
    return first, min(max(round(start + length), first + 1), limit) - first
