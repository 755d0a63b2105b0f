"""Encodes each frame for the stream, while it has a client."""

import os
import threading
import time

from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.sources.frame import Frame
from edgetrack.utils import heap
from edgetrack.utils.log import log
from edgetrack.utils.threads import BoundedQueue, ThreadGroup
from edgetrack.video.overlay import draw_overlay
from edgetrack.video.scaling import resize_to_i420
from edgetrack.video.stream_encoders import AppSrcWriter, select_backend
from edgetrack.video.stream_outputs import RtpOutput, RtspOutput, StreamOutput
from edgetrack.video.stream_settings import StreamSettings

# Tracking has priority over encoding.
_NICENESS = 5


class StreamSink(Sink):
    """Encodes on its own thread, and drops all but the newest frame."""

    def __init__(
        self, settings: StreamSettings, credentials: tuple[str, str] | None, workers: ThreadGroup
    ) -> None:
        self._settings = settings
        self._backend = select_backend(settings)
        pipeline = self._backend.describe_pipeline(settings.bit_rate)
        self._stream_output: StreamOutput = (
            RtspOutput(settings.address, settings.path, credentials, pipeline, workers)
            if settings.is_server
            else RtpOutput(settings.address, pipeline)
        )
        self._frame_outputs: BoundedQueue[FrameOutput] = BoundedQueue(
            1, lossless=False, workers=workers
        )
        self._last_frame: Frame | None = None
        self._writer: AppSrcWriter | None = None
        log.info("streaming at %s%s, by %s", settings.address, settings.path, self._backend.name)
        workers.spawn("stream", self._run_encoder)

    def send(self, output: FrameOutput) -> None:
        self._last_frame = output.frame or self._last_frame
        if self._stream_output.has_clients or self._writer is not None:
            self._frame_outputs.put(output)

    def close(self) -> None:
        self._frame_outputs.close()

    def _run_encoder(self) -> None:
        thread_id = threading.get_native_id()
        os.setpriority(
            os.PRIO_PROCESS, thread_id, os.getpriority(os.PRIO_PROCESS, thread_id) + _NICENESS
        )
        try:
            while (output := self._frame_outputs.take()) is not None:
                if self._stream_output.has_clients:
                    self._encode_frame(output)
                else:
                    self._writer = None
                    heap.trim_heap()
        finally:
            self._stream_output.close()

    def _encode_frame(self, output: FrameOutput) -> None:
        settings, frame, writer = self._settings, output.frame or self._last_frame, self._writer
        if frame is None or (source := self._stream_output.get_source()) is None:
            return
        if writer is None or writer.source is not source:
            size = settings.get_output_size(frame.size)
            writer = self._writer = AppSrcWriter(
                source, self._backend, size, frame.frame_rate, settings.bit_rate
            )
        if not writer.is_ready:
            return
        # With no signal the last frame is repeated, always with the overlay that marks it.
        if settings.overlay or output.frame is None:
            image = draw_overlay(frame, output.message, writer.size)
        else:
            image = resize_to_i420(frame, writer.size)
        key_frame, self._stream_output.has_new_client = self._stream_output.has_new_client, False
        writer.write(image, time.monotonic(), key_frame=key_frame)
