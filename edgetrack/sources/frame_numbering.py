"""Assigns each decoded frame of a file its true index and time, despite earlier lost frames.

A timestamp gap alone proves nothing, since the frame rate may vary. A frame is lost if its packet
was read but not decoded, or if a timestamp gap coincides with container corruption.
"""

from typing import Any

import av
from av.container import InputContainer

from edgetrack.sources.decode_errors import DecodeErrorReport
from edgetrack.sources.ffmpeg import get_container_format, has_timestamps
from edgetrack.sources.integrity import has_ts_discontinuity
from edgetrack.sources.keyframe_index import SeekPoint

# Decoder threads and B-frames delay the effect of a corrupt packet by at most this many frames.
_MAX_ERROR_DELAY_FRAMES = 40
# These demuxers skip corruption silently. It shows as an inter-packet gap larger than a header.
_RESYNCING_FORMATS = ("matroska", "flv")
_MAX_HEADER_BYTES = 100
# These codecs have packets that produce no frame by design, as does field-coded video.
_CODECS_WITH_HIDDEN_FRAMES = ("mpeg4", "vp8")


class FrameIndexer:
    def __init__(
        self,
        container: InputContainer,
        descriptor: int,
        stream: av.VideoStream,
        frame_rate: float,
        error_report: DecodeErrorReport,
        seek_point: SeekPoint | None,
    ) -> None:
        self._seek_point = seek_point
        self.has_started = False
        # The index and time of the last recorded frame.
        self.frame_index = -1 if seek_point is None else seek_point.frame_index - 1
        self.seconds = 0.0
        self._container, self._stream, self._error_report = container, stream, error_report
        self._container_format = get_container_format(container)
        self._frame_period = 1 / frame_rate
        self._time_base = float(stream.time_base or 0)
        self._start_seconds = (container.start_time or 0) / av.time_base
        self._has_timestamps = has_timestamps(container)
        # AVI timestamps are in decode order, not presentation order.
        self._uses_decode_order = (
            self._container_format == "avi" and stream.codec_context.has_b_frames
        )
        self._pending_timestamps: list[float] = []
        self._first_key_timestamp: float | None = None
        self._last_timestamp: float | None = None
        self._frame_interval = self._frame_period
        self._error_count = 0
        self._suspect_frame_count = 0
        self._is_truncated = False
        self._descriptor = descriptor
        self._end_offset = 0
        self._previous_packet: tuple[int, int] | None = None  # Byte offset and DTS.

    def record_packet(self, packet: "av.Packet[Any]") -> None:
        """Called with every packet of every stream, before it is decoded."""
        if packet.pos is not None:
            if (
                self._container_format in _RESYNCING_FORMATS
                and 0 < self._end_offset < packet.pos - _MAX_HEADER_BYTES
            ):
                self._suspect_frame_count = _MAX_ERROR_DELAY_FRAMES
            self._end_offset = max(self._end_offset, packet.pos + packet.size)
        if packet.stream_index != self._stream.index:
            return
        if packet.is_corrupt or (
            self._container_format == "mpegts" and self._follows_ts_discontinuity(packet)
        ):
            self._suspect_frame_count = _MAX_ERROR_DELAY_FRAMES
        if self._container_format == "avi":
            packet.pts = packet.dts  # AVI has no PTS: FFmpeg guesses it from the next packet.
        if packet.pts is None or not self._has_timestamps:
            return
        timestamp = packet.pts * self._time_base
        if self._first_key_timestamp is None and packet.is_keyframe:
            self._first_key_timestamp = timestamp
        # Packets before a trimmed file's first frame are pre-roll, and are not displayed.
        if (
            self._first_key_timestamp is not None
            and timestamp >= self._first_key_timestamp
            and not packet.is_discard
        ):
            self._pending_timestamps.append(timestamp)

    def mark_truncated(self) -> None:
        """The file ended early, so B-frames may be missing among the last frames."""
        self._is_truncated, self._suspect_frame_count = True, _MAX_ERROR_DELAY_FRAMES

    def record_error(self) -> None:
        """A packet could not be read or decoded."""
        self._error_count += 1
        self._suspect_frame_count = _MAX_ERROR_DELAY_FRAMES

    def record_frame(self, av_frame: av.VideoFrame) -> int:
        """Advances to `av_frame`. Returns the number of frames lost just before it."""
        if av_frame.is_corrupt:
            self._suspect_frame_count = _MAX_ERROR_DELAY_FRAMES
        timestamp = self._get_timestamp(av_frame)
        lost_count = (
            self._error_count if timestamp is None else self._count_skipped_packets(timestamp)
        )
        if av_frame.interlaced_frame or self._has_hidden_frames:
            lost_count = lost_count if self._suspect_frame_count else 0
        if not self.has_started and self._seek_point is not None:
            self.seconds = (
                self._seek_point.seconds + (timestamp or 0) - self._seek_point.pts * self._time_base
            )
        elif not self.has_started:
            if timestamp is None:  # A raw stream may start anywhere.
                lost_count = 0
            self.seconds = (
                0.0
                if timestamp is None or self._container_format == "avi"
                else timestamp - self._start_seconds
            )
            self.seconds = max(self.seconds, lost_count * self._frame_period)
        elif timestamp is None or self._last_timestamp is None or timestamp <= self._last_timestamp:
            # Timestamps are absent, or have restarted.
            self.seconds += (1 + lost_count) * self._frame_period
        else:
            interval = timestamp - self._last_timestamp
            self.seconds += interval
            # An MP4's index gives every packet that is in the file.
            if self._suspect_frame_count and (
                self._container_format != "mov" or self._is_truncated
            ):
                lost_count = max(lost_count, round(interval / self._frame_interval) - 1)
            elif not lost_count:
                self._frame_interval = (
                    interval if interval > 1.25 * self._frame_period else self._frame_period
                )
        self._record_lost_frames(lost_count)
        self.frame_index += 1 + lost_count
        self.has_started = True
        if av_frame.is_corrupt:
            self._error_report.record(f"frame {self.frame_index} is decoded only in part")
        self._last_timestamp, self._error_count = timestamp, 0
        self._suspect_frame_count = max(self._suspect_frame_count - 1, 0)
        return lost_count

    def finish(self) -> None:
        """Records the frames that are missing after the last decoded one."""
        lost_count = self._count_skipped_packets(float("inf"))
        if self._is_truncated:
            decoded_end = (self._last_timestamp or 0) + self._frame_interval
            seconds = max(self._get_declared_end() - decoded_end, lost_count * self._frame_interval)
            amount = (
                f", and about {seconds:.2f} s are lost"
                if seconds > self._frame_interval / 2
                else ""
            )
            self._error_report.record(f"it is cut short after frame {self.frame_index}{amount}")
        elif self._suspect_frame_count:  # A clean cut can also leave B-frames without references.
            self._record_lost_frames(max(lost_count, self._error_count))

    @property
    def _has_hidden_frames(self) -> bool:
        return self._stream.codec_context.name in _CODECS_WITH_HIDDEN_FRAMES

    def _follows_ts_discontinuity(self, packet: "av.Packet[Any]") -> bool:
        if packet.pos is None or packet.dts is None:
            return False
        previous, self._previous_packet = self._previous_packet, (packet.pos, packet.dts)
        if (
            previous is None
            or (packet.dts - previous[1]) * self._time_base < 1.5 * self._frame_period
        ):
            return False
        return has_ts_discontinuity(self._descriptor, previous[0], packet.pos, self._stream.id)

    def _get_timestamp(self, av_frame: av.VideoFrame) -> float | None:
        if self._uses_decode_order:
            return (
                self._pending_timestamps[self._error_count]
                if len(self._pending_timestamps) > self._error_count
                else None
            )
        if av_frame.pts is None or not self._has_timestamps:
            return None
        return av_frame.pts * self._time_base

    def _count_skipped_packets(self, timestamp: float) -> int:
        """Removes and counts the pending packets between the last frame and `timestamp`."""
        previous_timestamp = float("-inf") if self._last_timestamp is None else self._last_timestamp
        skipped = {
            pending
            for pending in self._pending_timestamps
            if previous_timestamp < pending < timestamp
        }
        self._pending_timestamps = [
            pending
            for pending in self._pending_timestamps
            if pending != timestamp and pending not in skipped
        ]
        return len(skipped)

    def _get_declared_end(self) -> float:
        """Returns the end time in the file's header, in seconds."""
        stream = self._stream
        if self._container_format == "avi":
            return stream.frames * self._time_base
        if stream.duration:
            return ((stream.start_time or 0) + stream.duration) * self._time_base
        return (self._container.duration or 0) / av.time_base

    def _record_lost_frames(self, count: int) -> None:
        first, last = self.frame_index + 1, self.frame_index + count
        if count:
            self._error_report.record(
                f"frame {first} is lost" if count == 1 else f"frames {first} to {last} are lost"
            )
