"""One confirmed track: a core tracker, and the state that the track manager keeps about it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from edgetrack.tracking.pixel_formats import Planes
from edgetrack.tracking.result import STATES, Box, Result
from edgetrack_core.base.base_tracker import BaseTracker
from edgetrack_core.fusion.tracker import Fusion

if TYPE_CHECKING:
    from edgetrack.tracking.detection_history import DetectionHistory


def create_result(estimate: tuple[Iterable[float], float, int]) -> Result:
    """Converts a core tracker's (box, confidence, state index)."""
    box, confidence, state = estimate
    # The named tuples' own constructors are Python functions, which take several times as long.
    return tuple.__new__(Result, (tuple.__new__(Box, box), confidence, STATES[state]))


@dataclass(eq=False, slots=True)
class Track:
    """Only the track manager changes it. Times are in seconds on the manager's clock."""

    core: BaseTracker
    result: Result
    user_label: str | None = None  # overrides the detector's votes
    id: int = 0  # 0 for a candidate
    slot_index: int = -1  # in the exclusion table
    start_time: float = 0.0
    last_tracked_time: float = 0.0
    detection_history: "DetectionHistory | None" = None  # None until a detection matches
    is_from_detector: bool = False
    is_user_selected: bool = False
    is_pinned: bool = False  # never evicted, unless a detector has matched it
    is_awaited: bool = False  # restored and not seen yet: the timeout makes it evictable only
    is_suspended: bool = False  # `lost` and not updated, until a detection matches
    corrected_box: Box | None = None  # from a correction since the last update
    previous_corrected_box: Box | None = None  # from one between the last two updates

    @property
    def label(self) -> str | None:
        """The user's label, or else the one with the most votes from the detector."""
        if self.user_label is not None or self.detection_history is None:
            return self.user_label
        return self.detection_history.label

    @property
    def score(self) -> float | None:
        """The score of the latest matched detection, or None if there was none."""
        history = self.detection_history
        return None if history is None else history.last_detection.score

    @property
    def fusion_core(self) -> Fusion:
        """The core, for the operations that only the method fusion has."""
        assert isinstance(self.core, Fusion)
        return self.core

    def update(self, planes: Planes, time: float | None, motion: Sequence[float] | None) -> None:
        """Runs the core on the next frame. The arguments are those of `TrackManager.update`."""
        if not self.is_suspended:
            self.result = create_result(self.core.update(planes, time, motion))
        self.previous_corrected_box, self.corrected_box = self.corrected_box, None
