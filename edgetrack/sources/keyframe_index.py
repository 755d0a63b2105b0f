"""A video file's key frames, at which decoding can start with a known index and time."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import dropwhile, islice, pairwise
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from edgetrack.sources.ffmpeg import get_container_format, has_timestamps

_MAX_REORDERED_FRAMES = 16


class SeekPoint(NamedTuple):
    frame_index: int
    seconds: float
    pts: int  # In the stream's time base, as is `seek_pts`.
    seek_pts: int  # The previous key frame's, since some demuxers overshoot a seek.
    # A byte offset. If set, `frame_index` and `pts` are approximate until resolved.
    position: int | None = None


def list_seek_points(container: InputContainer, stream: av.VideoStream) -> list[SeekPoint]:
    """Decodes nothing. Returns no points unless packets map one to one to frames."""
    decoder, is_avi = stream.codec_context, get_container_format(container) == "avi"
    has_hidden_frames = decoder.name == "vp8" or (is_avi and decoder.name == "mpeg4")
    if not has_timestamps(container) or has_hidden_frames or (is_avi and decoder.has_b_frames):
        return []
    index_entries = getattr(stream, "index_entries", ())  # Older PyAV lacks it.
    if get_container_format(container) == "mov" and 0 < len(index_entries) == stream.frames:
        return _read_container_index(container, stream, index_entries)
    return _scan_packets(container, stream)


def resolve_seek_point(
    seek_point: SeekPoint, container: InputContainer, stream: av.VideoStream
) -> SeekPoint | None:
    """Corrects a point from the container's index, in decode order, to presentation order."""
    try:
        container.seek(seek_point.seek_pts, stream=stream)
        packets = dropwhile(
            lambda packet: packet.pos != seek_point.position, container.demux(stream)
        )
        if (key_packet := next(packets, None)) is None or key_packet.pts is None:
            return None
        index = seek_point.frame_index + _count_leading_frames(key_packet.pts, packets)
    except av.FFmpegError:
        return None
    seconds = seek_point.seconds + (key_packet.pts - seek_point.pts) * float(stream.time_base or 0)
    return SeekPoint(index, seconds, key_packet.pts, seek_point.seek_pts)


def _count_leading_frames(pts: int, following: Iterator["av.Packet[Any]"]) -> int:
    displayed = (
        packet for packet in islice(following, _MAX_REORDERED_FRAMES) if not packet.is_discard
    )
    return sum(packet.pts is not None and packet.pts < pts for packet in displayed)


def _read_container_index(
    container: InputContainer, stream: av.VideoStream, index_entries: Any
) -> list[SeekPoint]:
    """Reads only the first packets, however large the file."""
    try:
        packets = dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream))
        if (first := next(packets, None)) is None or first.pts is None:
            return []
        index = -_count_leading_frames(first.pts, packets)  # They lack references.
    except av.FFmpegError:
        return []
    time_base, origin = float(stream.time_base or 0), (container.start_time or 0) / av.time_base
    seek_points, seek_pts = [], None
    for sample in dropwhile(lambda sample: not sample.is_keyframe, index_entries):
        if sample.is_keyframe:
            if sample.pos + sample.size > container.size:
                break
            pts = sample.timestamp
            if seek_pts is not None and index > 0:
                seek_points.append(
                    SeekPoint(index, pts * time_base - origin, pts, seek_pts, sample.pos)
                )
            seek_pts = pts
        index += sample.size > 0 and not sample.is_discard
    return seek_points


def _scan_packets(container: InputContainer, stream: av.VideoStream) -> list[SeekPoint]:
    is_avi = get_container_format(container) == "avi"
    timestamps: list[int] = []
    key_timestamps: list[tuple[int, int]] = []
    try:
        for packet in container.demux(stream):
            if not packet.size:
                continue
            if (pts := packet.dts if is_avi else packet.pts) is None:
                return []
            if packet.is_keyframe:
                key_timestamps.append((pts, pts if packet.dts is None else packet.dts))
            if key_timestamps and pts >= key_timestamps[0][0] and not packet.is_discard:
                timestamps.append(pts)
    except av.FFmpegError:
        pass  # Frames after the corruption are reached by decoding.
    timestamps.sort()
    if not timestamps or any(
        following[0] <= preceding[0] for preceding, following in pairwise(key_timestamps)
    ):
        return []
    time_base = float(stream.time_base or 0)
    origin = timestamps[0] * time_base if is_avi else (container.start_time or 0) / av.time_base
    return [
        SeekPoint(bisect_left(timestamps, pts), pts * time_base - origin, pts, seek_pts)
        for (_, seek_pts), (pts, _) in pairwise(key_timestamps)
        if pts > timestamps[0]
    ]
