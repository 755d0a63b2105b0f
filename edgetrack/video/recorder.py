"""Records the video, with or without the overlay, in containers that survive a power failure."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av

from edgetrack.protocol.messages import Message
from edgetrack.sources.frame import Frame
from edgetrack.utils.output_file import sync_periodically
from edgetrack.video.encoding import Encoder, select_codec
from edgetrack.video.overlay import draw_overlay
from edgetrack.video.scaling import resize_to_i420
from edgetrack.video.sizes import compute_encodable_size

# Each is written in fragments of half a second. An MP4 is defragmented when it is closed.
_MP4_OPTIONS = {"movflags": "hybrid_fragmented+empty_moov", "frag_duration": "500000"}
_CONTAINERS = {
    ".mp4": ("mp4", _MP4_OPTIONS),
    ".mkv": ("matroska", {"cluster_time_limit": "500"}),
    ".avi": ("avi", {}),
    ".mov": ("mp4", _MP4_OPTIONS),  # QuickTime reads it, and FFmpeg's own MOV cannot hold VP9.
}
SUFFIXES = tuple(_CONTAINERS)
_MAX_DIMENSION = 4096
# Recording stops while there is still space for the trailing index and the result log.
_RESERVE_BYTES = 8_000_000
_INDEX_BYTES_PER_FRAME = 32
_FRAMES_BETWEEN_CHECKS = 10


class RecordingFrame(NamedTuple):
    """A frame that is queued for recording, with its result."""

    frame: Frame
    message: Message
    seconds: float  # The timestamp in the recording.


def check_recording_name(name: str) -> None:
    """Raise ValueError if `name` has an unsupported suffix, or no encoder is available."""
    if Path(name).suffix.lower() not in SUFFIXES:
        raise ValueError(f"{name}: a recording's name ends in {', '.join(SUFFIXES)}")
    select_codec()


def check_disk_space(path: Path, frame_count: int) -> None:
    """Raise OSError if the disk of `path` lacks space for the index of `frame_count` frames."""
    if shutil.disk_usage(path).free < _RESERVE_BYTES + frame_count * _INDEX_BYTES_PER_FRAME:
        raise OSError("the disk is full")


def record_video(
    path: Path, frames: Iterator[RecordingFrame], *, live: bool, overlay: bool = True
) -> None:
    """Encode `frames` to `path`, all at the first one's size. Every failure is an OSError.

    With `live`, the file is synced periodically. With `overlay`, the results are drawn.
    """
    if (first_frame := next(frames, None)) is None:
        return
    size, frame_rate = (
        compute_encodable_size(first_frame.frame.size, _MAX_DIMENSION),
        first_frame.frame.frame_rate,
    )
    frames = chain(iter([first_frame]), frames)
    del first_frame
    container_format, options = _CONTAINERS[path.suffix.lower()]
    try:
        with ExitStack() as stack:
            descriptor = stack.enter_context(path.open("wb")).fileno()
            if live:
                stack.enter_context(sync_periodically(descriptor))
            # By descriptor: FFmpeg parses some file names as protocols.
            options = options | {"flush_packets": "1"}
            container = av.open(
                f"/dev/fd/{descriptor}", "w", container_format, container_options=options
            )
            encoder = Encoder(stack.enter_context(container), select_codec(), size, frame_rate)
            for frame_count, (frame, message, seconds) in enumerate(frames, 1):
                image = (
                    draw_overlay(frame, message, size) if overlay else resize_to_i420(frame, size)
                )
                encoder.write(image, seconds)
                if frame_count % _FRAMES_BETWEEN_CHECKS == 0:
                    check_disk_space(path, frame_count)
            encoder.finish()
    except av.FFmpegError as error:
        raise OSError(error.strerror) from None
