from collections.abc import Sequence

from ..base.base_tracker import Arrays, BaseTracker
from .track_exclusion import TrackExclusion
from .workspace import Workspace

SNAPSHOT_SIZE: int

class Fusion(BaseTracker):
    def __init__(
        self,
        settings: object,
        seed: int,
        workspace: Workspace,
        exclusion: TrackExclusion | None = None,
        slot_index: int = 0,
    ) -> None: ...
    def set_exclusion(self, exclusion: TrackExclusion, slot_index: int) -> None: ...
    def set_predicted_box(self, box: Sequence[float]) -> None: ...
    def compute_presence_logit(self, arrays: Arrays, box: Sequence[float]) -> float: ...
    @property
    def workspace(self) -> Workspace: ...
    @property
    def logit(self) -> float: ...
    @property
    def surprisal(self) -> float: ...
    def get_classifier_samples(self) -> bytes: ...
    def get_snapshot(
        self,
    ) -> tuple[bytes, float, tuple[float, float, float, float], tuple[float, float]]: ...
    def restore_snapshot(
        self,
        initial_planes: Arrays,
        recent_planes: Arrays,
        aspect_ratio: float,
        patch_box: Sequence[float],
        relative_size: Sequence[float],
        width: int,
        height: int,
    ) -> None: ...
