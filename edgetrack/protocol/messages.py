"""The runner's JSON messages: the per-frame result and the status.

Field names are the wire format. docs/messages.md defines them.
"""

import msgspec
from msgspec import UNSET, Struct, UnsetType

Pair = tuple[float, float]
Rectangle = tuple[float, float, float, float]  # x, y, width and height in pixels.
# Latitude and longitude in degrees, and altitude in metres above sea level.
Position = tuple[float, float, float]

STATES = ("tracking", "coasting", "lost", "idle", "no_signal")

encode = msgspec.json.Encoder().encode


class TrackResult(Struct, kw_only=True, gc=False):
    """One target's part of a result."""

    target: int
    label: str | None = None
    state: str
    confidence: float = 0.0
    box: Rectangle | None = None
    offset: Pair | None = None
    velocity: Pair | None = None
    angles: Pair | None = None
    score: float | None = None
    position: Position | None = None


class PanTiltStatus(Struct, gc=False):
    """The pan-tilt head's part of a result. `position` is pan, tilt and zoom, in its own units."""

    state: str
    position: tuple[float, float, float] | None
    has_zoom: bool


class Message(Struct, kw_only=True, gc=False):
    """One frame's result."""

    v: int = 1
    frame: int
    time: float
    latency_ms: float
    size: tuple[int, int]
    state: str
    confidence: float = 0.0
    box: Rectangle | None = None
    offset: Pair | None = None
    velocity: Pair | None = None
    video_time: float | None = None
    angles: Pair | None = None
    target: int | None = None
    label: str | None = None
    score: float | None = None
    position: Position | None = None
    targets: list[TrackResult] | UnsetType = UNSET  # Set if max_targets exceeds 1.
    omitted_targets: int | UnsetType = UNSET  # Set if a transport truncated `targets`.
    pan_tilt: PanTiltStatus | UnsetType = UNSET  # Set for a frame, if the runner steers a head.


def get_track_results(message: Message) -> list[TrackResult]:
    """Return the results of all targets in `message`, including the selected one."""
    if message.targets is not UNSET:
        return message.targets
    return [] if message.target is None else [get_selected_result(message)]


def get_selected_result(message: Message) -> TrackResult:
    """Return the top-level fields of `message`, which must have a selected target."""
    return TrackResult(
        **{field: getattr(message, field) for field in TrackResult.__struct_fields__}
    )


def get_unselected_results(message: Message) -> list[TrackResult]:
    """Return the results of all targets in `message` except the selected one."""
    return [track for track in message.targets or () if track.target != message.target]


class Status(Struct, kw_only=True):
    """The runner's metrics, sent once per second."""

    v: int = 1
    status: str = "online"
    time: float
    state: str
    fps: float
    frame_ms: dict[str, float]
    frames: int
    dropped: int
    overruns: int
    rss_mb: float


class Playback(Struct, kw_only=True):
    """The playback state of a recorded video, for the preview. Times are in seconds."""

    start: float
    end: float
    playing: bool
    ended: bool
    speed: float
    error: str | None
    catching_up: bool = False  # True while tracking has not reached the displayed frame.
    can_undo: bool = False
    can_redo: bool = False
    keyframe_targets: list[int] = []  # The targets that have a keyframe on the displayed frame.


OFFLINE = encode({"v": 1, "status": "offline"})


def decode_message(payload: bytes) -> Message:
    """Decode the JSON result `payload`. Raises msgspec.DecodeError if it is invalid."""
    return msgspec.json.decode(payload, type=Message)
