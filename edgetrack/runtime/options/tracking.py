"""Options for the initial target, the tracking method and detection."""

import math
from functools import cached_property
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from edgetrack.protocol.messages import Pair, Rectangle
from edgetrack.runtime.options.option import Option, PathResolver, Seconds, Text
from edgetrack.runtime.options.source import SourceOptions
from edgetrack.settings import SETTINGS, Settings
from edgetrack.settings.parsing import parse_settings
from edgetrack.settings.seed import check_seed
from edgetrack.tracking.boxes import reject_normalised_box

_DEFAULT_TRACK_TIMEOUT_SECONDS = 5.0


def _convert_acquire(value: Any, resolve_path: PathResolver) -> Any:
    if isinstance(value, str) and (".py:" in value or value.lower().endswith(".onnx")):
        return resolve_path(value if value[0] in "/~" else f"./{value}")
    return value


class TrackingOptions(SourceOptions, frozen=True, kw_only=True):
    section: ClassVar[str] = "Tracking and detection"

    box: Annotated[
        Rectangle | None, Option("The target in the first frame.", "X,Y,W,H", overrides="point")
    ] = None
    point: Annotated[
        Pair | None, Option("A point on the target in the first frame.", "X,Y", overrides="box")
    ] = None
    method: Annotated[str, Option("The tracking method.", choices=tuple(SETTINGS))] = "fusion"
    seed: Annotated[int, Option("The random seed.", "N")] = 0
    tracker: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it). A TOML table, with no flag.
    acquire: Annotated[
        Text | None,
        Option(
            "Start tracks automatically, from motion or from a detector.",
            "motion|MODEL.onnx|MODULE:FUNCTION",
            convert=_convert_acquire,
        ),
    ] = None
    labels: Annotated[
        tuple[Text, ...], Option("Track only detections with these labels.", "A,B", separator=",")
    ] = ()
    min_score: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Option(
            "Drop detections with a lower score.",
            "S",
            default_text="0.25 for YOLO, 0.65 for FastestDet, or none",
        ),
    ] = None
    max_targets: Annotated[int, Meta(ge=1, le=64), Option("The most tracks at once.", "N")] = 1
    give_up: Annotated[
        Seconds | None,
        Option(
            "Delete a track that is not seen for this long.",
            "SECONDS",
            default_text=f"{_DEFAULT_TRACK_TIMEOUT_SECONDS:g} with --acquire, or never",
        ),
    ] = None
    remember: Annotated[
        Text | None, Option("Persist the selected target across restarts.", "FILE", is_path=True)
    ] = None
    history_mb: Annotated[
        Annotated[float, Meta(ge=0, le=2000)] | None,
        Option("Memory for recent frames, for late commands.", "MB", default_text="by frame size"),
    ] = None
    budget_ms: Annotated[
        Annotated[float, Meta(gt=0, le=60000)] | None,
        Option("Count slower frames as overruns.", "MS", default_text="the frame period"),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._validate_prompt()
        check_seed(self.seed)
        _ = self.tracker_settings
        module, _, function = (self.detector or "a:b").rpartition(":")
        if not ((module and function.isidentifier()) or function.lower().endswith(".onnx")):
            raise ValueError(
                f"acquire is MODEL.onnx, motion or MODULE:FUNCTION, not '{self.acquire}'"
            )
        if self.min_score is not None and self.acquire == "motion":
            raise ValueError("min_score filters a detector's scores, and motion has none")
        if self.labels and self.acquire == "motion":
            raise ValueError("labels filter a detector's classes, and motion has none")
        if self.method != "fusion" and (self.detector or self.max_targets > 1 or self.remember):
            raise ValueError("a detector, max_targets and remember need the method fusion")

    def _validate_prompt(self) -> None:
        if self.box is not None:
            if not all(map(math.isfinite, self.box)):
                raise ValueError(f"box must be finite, not {self.box}")
            if min(self.box[2:]) <= 0:
                raise ValueError(f"box is empty: its width and height must be over 0: {self.box}")
            reject_normalised_box(self.box)
        if self.point is not None:
            if self.box is not None:
                raise ValueError("give the target as a box or as a point, not as both")
            if not all(map(math.isfinite, self.point)):
                raise ValueError(f"point must be finite, not {self.point}")
            reject_normalised_box(self.point)

    @property
    def prompt(self) -> Rectangle | Pair | None:
        """The box or point that selects the target in the first frame."""
        return self.box or self.point

    @property
    def detector(self) -> str | None:
        """The value of `acquire`, unless that is `motion`."""
        return None if self.acquire == "motion" else self.acquire

    @property
    def track_timeout_seconds(self) -> float | None:
        """How long a track may go unseen. Automatically started tracks expire by default."""
        if self.give_up is None and self.acquire:
            return _DEFAULT_TRACK_TIMEOUT_SECONDS
        return self.give_up

    @cached_property
    def tracker_settings(self) -> Settings:
        return parse_settings(self.method, self.tracker)

    @property
    def output_paths(self) -> list[str]:
        return [*super().output_paths, self.remember] if self.remember else super().output_paths
