"""Runs the component over a connection, which it keeps open."""

import select
import threading
import time
from contextlib import suppress

from edgetrack.camera.geolocation import GeoPose
from edgetrack.camera.rotation import Rotation
from edgetrack.mavlink.camera import CameraServer
from edgetrack.mavlink.camera_messages import VideoStreamInfo
from edgetrack.mavlink.codec import Codec
from edgetrack.mavlink.component import Component
from edgetrack.mavlink.dialect import Packet
from edgetrack.mavlink.node import Node
from edgetrack.mavlink.options import MavlinkAddress, MavlinkOptions, get_listen_address
from edgetrack.mavlink.rate_limits import MessageRates
from edgetrack.mavlink.transports import Transport, open_transport
from edgetrack.mavlink.video_capture import VideoCapture
from edgetrack.protocol.command_queue import CommandChannel
from edgetrack.sinks.endpoint import SinkContext
from edgetrack.sinks.retrying_file import RETRY_SECONDS
from edgetrack.sinks.serial_sink import SerialEndpoint
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.sources.frame import Frame
from edgetrack.utils.log import DeduplicatedErrorLog, format_error
from edgetrack.video.stream_settings import StreamSettings

_TICK_SECONDS = 0.02
# On a stream, a packet that stays incomplete for this long had a spurious start marker.
_PARTIAL_PACKET_TIMEOUT_SECONDS = 0.3
# Under a flood, the thread's CPU time is limited to this fraction, in slices of this length.
_MAX_CPU_FRACTION, _TIME_SLICE_SECONDS = 0.2, 0.001


class MavlinkSink(Sink):
    """Sends each result from the frame loop's thread, which avoids a wake-up's latency."""

    def __init__(
        self,
        address: MavlinkAddress,
        key: bytes | None,
        options: MavlinkOptions,
        stream: StreamSettings | None,
        context: SinkContext,
    ) -> None:
        self._address = address
        self._options = options
        self._stream = stream
        self._error_log = DeduplicatedErrorLog(str(address))
        self._codec = Codec(str(address), options.component, key)
        baud = address.baud if isinstance(address, SerialEndpoint) else None
        node = Node(options, MessageRates.for_baud_rate(baud), self._write_packet)
        camera = CameraServer(
            node,
            CommandChannel(context.command_queue),
            options.video_delay,
            self._get_stream_info if stream or options.stream_url else None,
            VideoCapture(options.capture_path, context, overlay=options.has_capture_overlay),
            has_overlay=stream is not None and stream.overlay,
        )
        sends_first = not isinstance(address, SerialEndpoint) and address.scheme == "udpout"
        self._component = Component(options, node, camera, sends_first=sends_first)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._write_error: OSError | None = None
        # A listening port that is in use is a fatal error. A peer or a device may appear later.
        must_open_now = get_listen_address(address) or (baud and not context.live)
        self._transport = open_transport(address) if must_open_now else None
        context.workers.spawn("MAVLink", self._run_connection_loop)

    def get_attitude(self, frame: Frame) -> Rotation | None:
        with self._lock:
            return self._component.get_attitude(frame)

    def get_geo_pose(self, frame: Frame) -> GeoPose | None:
        with self._lock:
            return self._component.get_geo_pose(frame)

    def send(self, output: FrameOutput) -> None:
        with self._lock:
            self._component.handle_output(output, time.monotonic())

    def close(self) -> None:
        with self._lock:
            self._component.close(time.monotonic())
            self._closing.set()

    def _get_stream_info(self, frame: Frame) -> VideoStreamInfo:
        fov = 0.0 if frame.pose is None else frame.pose.camera_model.fov
        if (stream := self._stream) is None:
            return VideoStreamInfo(
                self._options.stream_url or "", frame.size, frame.frame_rate, 0, fov
            )
        local_host = None if self._transport is None else self._transport.local_host
        uri = self._options.stream_url or stream.get_uri(
            local_host, self._options.stream_credentials
        )
        return VideoStreamInfo(
            uri, stream.get_output_size(frame.size), frame.frame_rate, stream.bit_rate, fov
        )

    def _write_packet(self, packet: Packet, system: int) -> None:
        if self._transport is None or self._closing.is_set():
            return
        try:
            self._transport.write(self._codec.encode(packet, system))
        except BlockingIOError:
            return
        except OSError as error:
            self._write_error = error

    def _run_connection_loop(self) -> None:
        while not self._closing.is_set():
            try:
                self._write_error = None
                self._transport = self._transport or open_transport(self._address)
                self._serve_connection(self._transport)
            except OSError as error:
                self._error_log.log_error(f"{error.strerror or format_error(error)}; trying again")
            self._close_transport()
            self._closing.wait(RETRY_SECONDS / 2)
        self._close_transport()

    def _close_transport(self) -> None:
        with self._lock:
            if self._transport is not None:
                self._transport.close()
                self._transport = None

    def _serve_connection(self, transport: Transport) -> None:
        poller = select.poll()
        poller.register(transport, select.POLLIN)
        last_read_time, slice_start = time.monotonic(), time.thread_time()
        while not self._closing.is_set():
            if poller.poll(_TICK_SECONDS * 1e3):
                with suppress(BlockingIOError):
                    self._handle_data(
                        transport, transport.read(), is_complete=transport.is_datagram
                    )
                    last_read_time = time.monotonic()
            elif time.monotonic() - last_read_time > _PARTIAL_PACKET_TIMEOUT_SECONDS:
                self._handle_data(transport, b"", is_complete=True)
            with self._lock:
                self._component.handle_tick(time.monotonic())
            if self._write_error is not None:
                raise self._write_error
            if (cpu_seconds := time.thread_time() - slice_start) > _TIME_SLICE_SECONDS:
                time.sleep(min(cpu_seconds / _MAX_CPU_FRACTION - cpu_seconds, _TICK_SECONDS * 2))
                slice_start = time.thread_time()

    def _handle_data(self, transport: Transport, data: bytes, *, is_complete: bool) -> None:
        for packet in self._codec.decode(data, is_complete=is_complete):
            self._error_log.clear_error()
            with self._lock:
                transport.register_sender()
                self._component.handle_packet(packet, time.monotonic())
