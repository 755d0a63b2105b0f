"""Commands and replies, and their JSON decoding. docs/control.md defines the fields."""

import json
import math
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from edgetrack.camera.camera_model import check_fov
from edgetrack.protocol.messages import Pair, Rectangle, encode
from edgetrack.tracking.result import MAX_LABEL_LENGTH

MAX_COMMAND_BYTES = 60_000  # For `detections`. With a signature, it fits in one datagram.
MAX_DETECTIONS = 256
_MAX_SHORT_COMMAND_BYTES = 1024

CommandId = int | float | str | None
FrameIndex = Annotated[int, Meta(ge=0)]
Speed = Annotated[float, Meta(ge=-1, le=1)]

_DECODING_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)


class _Command(
    Struct, tag_field="command", forbid_unknown_fields=True, kw_only=True, omit_defaults=True
):
    id: CommandId = None


class FrameCommand(_Command, kw_only=True):
    """A command whose coordinates refer to `frame` (an index), `time` (Unix) or the newest."""

    frame: FrameIndex | None = None
    time: float | None = None

    def __post_init__(self) -> None:
        if self.frame is not None and self.time is not None:
            raise ValueError("give frame or time, not both")


def check_label(label: str | None) -> None:
    """Raise ValueError if `label` is too long or not printable."""
    if label is not None and not (len(label) <= MAX_LABEL_LENGTH and str.isprintable(label)):
        raise ValueError(f"a label is at most {MAX_LABEL_LENGTH} printable characters")


class Track(FrameCommand, tag="track"):
    """Start tracking a new target, which replaces `target` if that is given."""

    box: Rectangle | None = None
    point: Pair | None = None
    label: str | None = None
    target: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_label(self.label)
        if (self.box is None) == (self.point is None):
            raise ValueError("track takes either a box or a point")


class Correct(FrameCommand, tag="correct"):
    """Correct the box of `target`, by default the selected one."""

    box: Rectangle
    target: int | None = None
    force: bool = False  # Apply it even if it is inconsistent with the track.


class Detection(Struct, forbid_unknown_fields=True):
    """One detection: a box in pixels, its score and its class label."""

    box: Rectangle
    score: float = 1.0
    label: str | None = None

    def __post_init__(self) -> None:
        check_label(self.label)
        if not all(map(math.isfinite, (*self.box, self.score))):
            raise ValueError("its box and score must be finite")


def _parse_detection(item: object) -> Detection:
    """Convert an object, [box, score, label] or [x1, y1, x2, y2, score, class id]."""
    try:
        if isinstance(item, list | tuple) and len(item) == 6:
            x1, y1, x2, y2, score = msgspec.convert(item[:5], list[float])
            item = {"box": (x1, y1, x2 - x1, y2 - y1), "score": score, "label": item[5]}
        elif isinstance(item, list | tuple) and len(item) == 3:
            item = dict(zip(("box", "score", "label"), item, strict=True))
        if isinstance(item, dict) and type(label := item.get("label")) in (int, float):
            item = item | {"label": str(label).removesuffix(".0")}
        return msgspec.convert(item, Detection)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


class Detections(FrameCommand, tag="detections"):
    """All of an external detector's detections for one frame.

    An invalid detection is skipped. If every one is invalid, the command is rejected.
    """

    detections: Annotated[list[Any], Meta(max_length=MAX_DETECTIONS)]

    def __post_init__(self) -> None:
        super().__post_init__()
        detections, errors = [], []
        for index, item in enumerate(self.detections):
            try:
                detections.append(_parse_detection(item))
            except ValueError as error:
                errors.append(f"detections[{index}]: {error}")
        if errors and not detections:
            raise ValueError(errors[0])
        self.detections = detections

    @property
    def parsed_detections(self) -> list[Detection]:
        """`detections`, with the type that `__post_init__` gives it."""
        return self.detections


class Select(_Command, tag="select"):
    """Make `target` the selected target."""

    target: int


class Stop(_Command, tag="stop"):
    """End `target`, or all targets if it is None."""

    target: int | None = None


class Zoom(_Command, tag="zoom"):
    """Set the horizontal field of view to `fov` degrees, from the next frame."""

    fov: float

    def __post_init__(self) -> None:
        check_fov(self.fov)


class Move(_Command, tag="move"):
    """Move the pan-tilt head's view right, up and in, for 0.5 s."""

    pan: Speed = 0.0
    tilt: Speed = 0.0
    zoom: Speed = 0.0


class Home(_Command, tag="home"):
    """End all targets, and return the pan-tilt head to its home position."""


class Play(_Command, tag="play"):
    """Play a recorded video at `speed` times real time."""

    speed: Annotated[float, Meta(ge=0.05, le=100)] = 1.0


class Pause(_Command, tag="pause"):
    """Pause a recorded video on the current frame."""


class Seek(_Command, tag="seek"):
    """Seek to the frame at `video_time` seconds."""

    video_time: Annotated[float, Meta(ge=0)]


class Step(_Command, tag="step"):
    """Move by `frames` frames, and pause."""

    frames: Annotated[int, Meta(ge=-1000, le=1000)] = 1


class Undo(_Command, tag="undo"):
    """Revert the last edit of a recorded video."""


class Redo(_Command, tag="redo"):
    """Reapply the last reverted edit of a recorded video."""


class Remove(_Command, tag="remove"):
    """Remove `target` from every frame of a recorded video, or only its keyframe at `frame`."""

    target: int
    frame: FrameIndex | None = None


class _CommandHeader(Struct):
    id: CommandId = None


PlaybackCommand = Play | Pause | Seek | Step
EditCommand = Track | Correct | Select | Stop | Remove | Undo | Redo
HeadCommand = Move | Home
Command = EditCommand | Detections | Zoom | HeadCommand | PlaybackCommand
_COMMAND_DECODER: "msgspec.json.Decoder[Command]" = msgspec.json.Decoder(Command)


class Reply(Struct, omit_defaults=True):
    """The reply to a command. `ticket` is the nonce for the next signed command."""

    ok: bool
    error: str | None = None
    id: CommandId = None
    ticket: str | None = None


def decode_reply(payload: bytes) -> Reply | None:
    """Decode the JSON reply `payload`, or return None if it is invalid."""
    try:
        return msgspec.json.decode(payload, type=Reply)
    except _DECODING_ERRORS:
        return None


def decode_command(payload: bytes) -> Command | Reply:
    """Decode the JSON command `payload`, or return an error reply if it is invalid."""
    if len(payload) > _MAX_SHORT_COMMAND_BYTES and (
        len(payload) > MAX_COMMAND_BYTES or b'"detections"' not in payload
    ):
        limits = f"{_MAX_SHORT_COMMAND_BYTES} bytes, or {MAX_COMMAND_BYTES} for detections"
        return Reply(False, f"a command is at most {limits}")
    try:
        if b'"detections"' in payload and (b"NaN" in payload or b"Infinity" in payload):
            # Python's json module writes these, and one such box must not invalidate the rest.
            payload = encode(json.loads(payload))  # They become null.
        return _COMMAND_DECODER.decode(payload)
    except _DECODING_ERRORS as error:
        return Reply(False, f"invalid command: {error}", _decode_command_id(payload))


def _decode_command_id(payload: bytes) -> CommandId:
    try:
        return msgspec.json.decode(payload, type=_CommandHeader).id
    except _DECODING_ERRORS:
        return None
