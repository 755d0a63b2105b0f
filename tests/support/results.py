"""Builds result messages for the tests of sinks and formats."""

from msgspec import structs

from edgetrack.protocol.messages import Message, TrackResult, encode
from edgetrack.sinks.sink import FrameOutput

LONGEST_LABEL = "\U0001f697" * 64


def create_track(target, box=(60, 100, 40, 40), state="tracking", **fields):
    return TrackResult(target=target, state=state, box=box, confidence=0.75, **fields)


def create_message(frame_index, *tracks):
    """The first of `tracks` is the selected one."""
    fields = structs.asdict(tracks[0]) if tracks else {"state": "idle"}
    return Message(
        frame=frame_index,
        time=1798876800.25 + frame_index,
        video_time=frame_index / 4,
        latency_ms=1.5,
        size=(320, 240),
        targets=list(tracks),
        **fields,
    )


def create_output(message, frame=None):
    return FrameOutput(message, encode(message), frame, 0)


def create_crowd_message(frame_index, target_count=64, label=LONGEST_LABEL):
    """The target with the highest id is the selected one."""
    fields = {
        "offset": (-0.1234, 0.1234),
        "velocity": (0.1234, 0.1234),
        "angles": (12.3456, 1.2345),
    }
    box = (1234.5678, 234.5678, 123.4567, 234.5678)
    tracks = [create_track(n, box, label=label, **fields) for n in range(target_count, 0, -1)]
    return create_message(frame_index, *tracks)
