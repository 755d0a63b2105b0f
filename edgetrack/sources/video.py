"""Reads a video file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import av

from edgetrack.sources.decode_errors import DecodeErrorReport
from edgetrack.sources.ffmpeg import (
    FrameConverter,
    get_container_format,
    get_video_stream,
    has_timestamps,
    open_input,
)
from edgetrack.sources.frame import SIZE_LIMIT_MESSAGE, Frame, sanitise_frame_rate
from edgetrack.sources.frame_numbering import FrameIndexer
from edgetrack.sources.integrity import is_truncated
from edgetrack.sources.keyframe_index import SeekPoint, list_seek_points, resolve_seek_point

_MAX_THREADS = 16
_MAX_FAILED_READS = 100
# Makes FFmpeg read AVI by its index, so that corruption does not shift later frames.
_OPTIONS = {"fflags": "+sortdts"}
# An MP4's index has all that FFmpeg would learn by decoding the first frames when it opens.
_MP4_OPTIONS = _OPTIONS | {"skip_frame": "all"}


class VideoReader:
    """Returns every decodable frame. If any was lost, it ends with a ValueError, not EOFError."""

    live = False

    def __init__(
        self,
        path: Path,
        fps: float | None = None,
        *,
        bgr: bool = False,
        threads: int | None = None,
        seek_point: SeekPoint | None = None,
        name: str | None = None,
    ) -> None:
        """`fps` overrides the file's timestamps. `name` replaces `path` in error messages."""
        self._path, self._fps, self._seek_point = path, fps, seek_point
        self._name = name or str(path)
        with ExitStack() as stack:
            self._descriptor = stack.enter_context(path.open("rb")).fileno()
            try:
                is_mp4 = path.is_file() and os.pread(self._descriptor, 4, 4) == b"ftyp"
                options = _MP4_OPTIONS if is_mp4 else _OPTIONS
                # Opened by descriptor, since FFmpeg treats some names as patterns or protocols.
                container = open_input(f"/dev/fd/{self._descriptor}", options)
                self._container = stack.enter_context(container)
                threads = threads or min((os.cpu_count() or 1) + 1, _MAX_THREADS)
                self._stream = get_video_stream(self._container, threads)
                if seek_point is not None:
                    self._container.seek(seek_point.seek_pts, stream=self._stream)
            except av.FFmpegError:
                raise ValueError(f"{self._name}: not a video that FFmpeg can read") from None
            except ValueError as error:
                raise ValueError(f"{self._name}: {error}") from None
            self._resources = stack.pop_all()
        self._file_size = os.fstat(self._descriptor).st_size
        self.declared_frame_count = self._stream.frames
        self._frame_rate = sanitise_frame_rate(float(self._stream.guessed_rate or 0))
        self._error_report = DecodeErrorReport(self._name)
        self._indexer = FrameIndexer(
            self._container,
            self._descriptor,
            self._stream,
            self._frame_rate,
            self._error_report,
            seek_point,
        )
        self._converter = FrameConverter(bgr=bgr)
        self._has_reached_seek_point = False
        self._decoded_frames = self._decode_frames()

    def read(self) -> Frame:
        indexer = self._indexer
        if (av_frame := next(self._decoded_frames, None)) is None:
            if not indexer.has_started:
                # FFmpeg resets the size of a frame that is over the limit.
                hint = "" if self._stream.codec_context.width else f"; {SIZE_LIMIT_MESSAGE}"
                raise ValueError(f"{self._name}: no frame of it can be decoded{hint}")
            indexer.finish()
            raise self._error_report.create_end_exception()
        seek_skipped_count = 0 if indexer.has_started else indexer.frame_index + 1
        skipped_count = seek_skipped_count + indexer.record_frame(av_frame)
        timestamp_seconds = indexer.frame_index / self._fps if self._fps else indexer.seconds
        frame = self._converter.convert(av_frame, self._fps or self._frame_rate, timestamp_seconds)
        frame.skipped_frame_count = skipped_count
        return frame

    def get_duration(self) -> float:
        """Returns the approximate duration in seconds. Like the next two, it consumes packets."""
        if has_timestamps(self._container) and self._container.duration:
            seconds = self._container.duration / av.time_base
            if not self._fps:
                return seconds
            frame_count = self.declared_frame_count or seconds * self._frame_rate
        else:
            frame_count = sum(packet is not None for packet in self._read_packets())
        return frame_count / (self._fps or self._frame_rate)

    def list_seek_points(self) -> list[SeekPoint]:
        first_frame = next(self._decoded_frames, None)
        if first_frame is None or first_frame.interlaced_frame:  # Each field may be a packet.
            return []
        with closing(VideoReader(self._path, threads=1)) as fresh_reader:
            return list_seek_points(fresh_reader._container, fresh_reader._stream)

    def resolve_seek_point(self, seek_point: SeekPoint) -> SeekPoint | None:
        return resolve_seek_point(seek_point, self._container, self._stream)

    def close(self) -> None:
        self._resources.close()

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        for packet in self._read_packets():
            try:
                yield from self._stream.codec_context.decode(packet)
            except av.FFmpegError:
                self._indexer.record_error()

    def _precedes_seek_point(self, packet: "av.Packet[Any]") -> bool:
        if self._seek_point is None:
            return False
        if packet.stream_index != self._stream.index:
            return not self._has_reached_seek_point
        pts = packet.dts if get_container_format(self._container) == "avi" else packet.pts
        is_early = pts is not None and pts < self._seek_point.pts
        self._has_reached_seek_point = self._has_reached_seek_point or (
            packet.is_keyframe and not is_early
        )
        return is_early or not self._has_reached_seek_point

    def _read_packets(self) -> Iterator["av.Packet[Any] | None"]:
        """Yields the video's packets, and then None, which flushes the decoder."""
        failure_count = 0
        while failure_count < _MAX_FAILED_READS:
            try:
                for packet in self._container.demux():
                    if not packet.size or self._precedes_seek_point(packet):
                        continue
                    failure_count = 0
                    self._indexer.record_packet(packet)
                    if packet.stream_index != self._stream.index:
                        continue
                    if packet.is_corrupt and (packet.pos or 0) + packet.size >= self._file_size:
                        # A partial packet, whose error would discard the last good frames.
                        self._indexer.record_error()
                    else:
                        yield packet
                break
            except av.FFmpegError as error:
                if not failure_count:
                    self._indexer.record_error()
                    self._error_report.record(f"a part cannot be read ({error.strerror})")
                failure_count += 1
        if is_truncated(self._descriptor, get_container_format(self._container)):
            self._indexer.mark_truncated()
        yield None
