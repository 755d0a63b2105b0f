"""Opens and checks the MAVLink sink and the stream sink of a config."""

import socket

from edgetrack.mavlink.options import (
    MavlinkOptions,
    get_listen_address,
    parse_mavlink_address,
    read_signing_key,
)
from edgetrack.runtime.camera_state import CameraStateProvider
from edgetrack.runtime.config import Config
from edgetrack.sinks.endpoint import SinkContext
from edgetrack.sinks.serial_sink import SerialEndpoint
from edgetrack.sinks.sink import Sink
from edgetrack.utils.addresses import Address, is_loopback, resolve_address
from edgetrack.utils.log import log
from edgetrack.video.stream_settings import StreamSettings


def create_mavlink_options(config: Config) -> MavlinkOptions:
    is_landing_camera = config.landing_target and not config.gimbal
    stream = create_stream_settings(config) if config.announce_stream_password else None
    return MavlinkOptions(
        system=config.mavlink_system,
        component=config.mavlink_component,
        gimbal=config.gimbal,
        gimbal_gain=config.gimbal_gain,
        landing_target=config.landing_target,
        pad_size=config.pad_size,
        follow_system=config.follow_system if config.follow else None,
        rc_track_channel=config.rc_track_channel,
        mount=config.mount or ("down" if is_landing_camera else "gimbal"),
        video_delay=config.video_delay_ms / 1e3,
        camera_delay=config.camera_delay_ms / 1e3,
        stream_url=config.mavlink_stream_url,
        stream_credentials=stream.read_credentials(config.stream_password_file) if stream else None,
        capture_path=config.capture,
        has_capture_overlay=config.overlay,
    )


def create_stream_settings(config: Config) -> StreamSettings | None:
    if config.stream is None:
        return None
    return StreamSettings.parse(config.stream)._replace(
        size=config.stream_size,
        bit_rate=config.stream_kbps * 1000,
        overlay=config.overlay if config.stream_overlay is None else config.stream_overlay,
    )


def open_mavlink(
    url: str, config: Config, camera_state: CameraStateProvider, context: SinkContext
) -> Sink:
    from edgetrack.mavlink.sink import MavlinkSink

    address = parse_mavlink_address(url)
    key = read_signing_key(address, config.mavlink_key_file)
    sink = MavlinkSink(
        address, key, create_mavlink_options(config), create_stream_settings(config), context
    )
    camera_state.get_attitude = sink.get_attitude
    camera_state.get_geo_pose = sink.get_geo_pose
    return sink


def open_stream(settings: StreamSettings, config: Config, context: SinkContext) -> Sink:
    from edgetrack.sinks.stream import StreamSink

    credentials = settings.read_credentials(config.stream_password_file)
    if settings.is_server and credentials is None and not is_loopback(settings.address.host):
        log.warning("the stream has no password: anyone on the network can watch it")
    return StreamSink(settings, credentials, context.workers)


def check_libraries(config: Config) -> None:
    """Raise OSError if a library that `config` needs is not installed."""
    if config.mavlink is not None:
        import edgetrack.mavlink.dialect  # noqa: F401
    if (stream := create_stream_settings(config)) is not None:
        from edgetrack.video.stream_encoders import select_backend
        from edgetrack.video.stream_outputs import load_rtsp_server

        select_backend(stream)
        if stream.is_server:
            load_rtsp_server()


def check_peers(config: Config, context: SinkContext) -> None:
    """Raise OSError if a serial port or a host is unavailable. Opens nothing."""
    if config.mavlink is not None:
        address = parse_mavlink_address(config.mavlink)
        if isinstance(address, SerialEndpoint):
            address.check(context)
        else:
            resolve_address(address)
    if (stream := create_stream_settings(config)) is not None:
        resolve_address(stream.address)


def get_listen_sockets(config: Config) -> dict[Address, socket.SocketKind]:
    """Return the socket type of each address that MAVLink and the stream listen on."""
    socket_types = {}
    if config.mavlink is not None and (
        address := get_listen_address(parse_mavlink_address(config.mavlink))
    ):
        socket_types[address] = socket.SOCK_DGRAM
    if (stream := create_stream_settings(config)) is not None and stream.is_server:
        socket_types[stream.address] = socket.SOCK_STREAM
    return socket_types
