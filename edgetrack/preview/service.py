"""The preview's operations, independent of HTTP."""

import os
import threading
import time
from queue import Empty, SimpleQueue
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, structs

from edgetrack.preview.frame_cache import FrameCache
from edgetrack.preview.jpeg_encoder import (
    DEFAULT_QUALITY,
    MAX_PIXELS,
    Region,
    clip_region,
    encode_jpeg,
)
from edgetrack.protocol.command_queue import CommandChannel, CommandQueue
from edgetrack.protocol.commands import FrameCommand, Reply, Track, decode_command
from edgetrack.protocol.messages import Playback
from edgetrack.protocol.video_results import VideoResults
from edgetrack.sinks.sink import FrameOutput
from edgetrack.sources.frame import Frame
from edgetrack.tracking.pixel_formats import get_planes
from edgetrack.video.scaling import crop_frame

# The longest wait for a new output, so a page can distinguish a paused video from an outage.
_HEARTBEAT_SECONDS = 0.3
_OUTPUT_TIMEOUT_SECONDS = 2.0
_REPLY_TIMEOUT_SECONDS = 5.0
_MAX_SEQUENCED_CLIENTS = 64

NonNegativeInt = Annotated[int, Meta(ge=0, lt=1 << 53)]


class Query(Struct):
    """A request's query parameters."""

    viewer: Annotated[str, Meta(max_length=32)] = ""  # The client id.
    command_sequence: NonNegativeInt | None = None  # Increases with each of the client's commands.
    after_sequence: NonNegativeInt | None = None  # Of the last output that the client received.
    displayed_frame: NonNegativeInt | None = None
    refetch: bool = False  # Requests `displayed_frame` instead of the latest frame.
    # (x, y, w, h) to encode, or for a point prompt to search for the target.
    region: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt] | None = None
    pixels: Annotated[int, Meta(ge=0, le=MAX_PIXELS)] | None = None  # 0 requests no image.
    quality: Annotated[int, Meta(ge=10, le=95)] = DEFAULT_QUALITY


class FrameMetadata(Struct):
    """Accompanies a result. The offsets are in seconds from the arrival of the request."""

    run_id: str
    sequence: int
    capture_offset: float
    response_offset: float
    frame_index: int | None  # Of the image, as is `region`.
    region: Region | None
    playback: Playback | None
    timeline_revision: int | None


class FrameResponse(NamedTuple):
    output: FrameOutput
    metadata: FrameMetadata
    jpeg: bytes
    encoding_seconds: float


class PreviewService:
    """`results` is None for a live source. `video_name` is the file name for downloads."""

    def __init__(
        self, command_queue: CommandQueue, results: VideoResults | None, video_name: str
    ) -> None:
        self.results, self.video_name = results, video_name
        self._channel = CommandChannel(command_queue)
        self._frame_cache = FrameCache()
        self._run_id = os.urandom(4).hex()
        self._output_condition = threading.Condition()
        self._latest_output: FrameOutput | None = None
        self._output_sequence = 0
        self._command_sequences: dict[str, int] = {}
        self._command_lock = threading.Lock()

    def publish_output(self, output: FrameOutput) -> None:
        """Makes `output` the latest, and wakes the waiting requests."""
        if output.frame is not None and output.playback is None:
            self._frame_cache.extend_history(output.frame)
        with self._output_condition:
            self._latest_output, self._output_sequence = output, self._output_sequence + 1
            self._output_condition.notify_all()

    def get_frame(self, query: Query, request_time: float) -> FrameResponse | None:
        """Returns the next output, or the latest after a timeout, or None before the first.

        `request_time` is on the clock of time.monotonic.
        """
        output, sequence = self._wait_for_output(query)
        if output is None:
            return None
        frame = output.frame if sequence != query.after_sequence else None
        if query.refetch:
            frame = self._find_frame(query.displayed_frame)
        frame = None if query.pixels == 0 else frame
        if output.playback is None:
            self._frame_cache.retain_frames(query.viewer, frame, query.displayed_frame)
        start_time, region, jpeg = time.monotonic(), None, b""
        if frame is not None:
            region = clip_region(frame, query.region)
            jpeg = encode_jpeg(crop_frame(frame, region), query.pixels, query.quality)
        now = time.monotonic()
        capture_time = now if output.frame is None or output.playback else output.frame.capture_time
        metadata = FrameMetadata(
            self._run_id,
            sequence,
            round(capture_time - request_time, 3),
            round(now - request_time, 3),
            None if frame is None else frame.index,
            region,
            output.playback,
            None if self.results is None else self.results.revision,
        )
        return FrameResponse(output, metadata, jpeg, now - start_time)

    def execute_command(self, payload: bytes, query: Query) -> Reply | None:
        """Queues the JSON command in `payload`. Returns its reply, or None after a timeout."""
        command = decode_command(payload)
        if isinstance(command, Reply):
            return command
        if isinstance(command, Track) and query.region is not None:
            command = self._resolve_point_in_region(command, query.region)
        frame_index = command.frame if isinstance(command, FrameCommand) else None
        replies: SimpleQueue[Reply] = SimpleQueue()
        with self._command_lock:
            if not self._accept_command_sequence(query):
                return Reply(False, "out of order: a later command has arrived first", command.id)
            frames = self._frame_cache.get_frames_from(frame_index)
            self._channel.submit(command, replies.put, frames)
        try:
            return replies.get(timeout=_REPLY_TIMEOUT_SECONDS)
        except Empty:
            return None

    def _wait_for_output(self, query: Query) -> tuple[FrameOutput | None, int]:
        with self._output_condition:
            sequence, latest = query.after_sequence, self._latest_output
            timeout = 0 if query.refetch else _HEARTBEAT_SECONDS
            if sequence is None:
                sequence, playback = self._output_sequence, latest.playback if latest else None
                if playback is None or playback.playing or playback.catching_up:
                    timeout = _OUTPUT_TIMEOUT_SECONDS
            self._output_condition.wait_for(lambda: self._output_sequence != sequence, timeout)
            return self._latest_output, self._output_sequence

    def _find_frame(self, frame_index: int | None) -> Frame | None:
        latest = self._latest_output
        if latest is not None and latest.frame is not None and latest.frame.index == frame_index:
            return latest.frame
        return next(iter(self._frame_cache.get_frames_from(frame_index)), None)

    def _resolve_point_in_region(self, command: Track, region: Region) -> Track:
        """Replaces a point by the box estimated within `region`, if its frame is available."""
        from edgetrack.detection.point_prompt import estimate_box_from_point

        if command.point is None or (frame := self._find_frame(command.frame)) is None:
            return command
        left, top, width, height = region = clip_region(frame, region)
        point = command.point[0] - left, command.point[1] - top
        if not (0 <= point[0] <= width and 0 <= point[1] <= height):
            return command
        crop = crop_frame(frame, region)
        x, y, w, h = estimate_box_from_point(get_planes(crop.pixels, crop.pixel_format), point)
        return structs.replace(command, point=None, box=(x + left, y + top, w, h))

    def _accept_command_sequence(self, query: Query) -> bool:
        """After an outage, a selection can arrive later than the Stop that was sent to end it."""
        if query.command_sequence is None:
            return True
        latest_sequence = self._command_sequences.pop(query.viewer, -1)
        self._command_sequences[query.viewer] = max(latest_sequence, query.command_sequence)
        if len(self._command_sequences) > _MAX_SEQUENCED_CLIENTS:
            del self._command_sequences[next(iter(self._command_sequences))]
        return query.command_sequence > latest_sequence
