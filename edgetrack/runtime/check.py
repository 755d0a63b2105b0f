"""`--check`: raises what a run would, but starts no camera, sends nothing and changes no file."""

import errno
import socket
from functools import partial

from edgetrack.protocol.command_queue import CommandQueue
from edgetrack.runtime import mavlink_factory, pan_tilt_factory
from edgetrack.runtime.config import Config
from edgetrack.runtime.preview_factory import check_playback
from edgetrack.runtime.session_factory import check_tracking
from edgetrack.runtime.sink_factory import create_sink_checks, create_sink_context
from edgetrack.runtime.source_factory import create_camera_state, create_source
from edgetrack.utils.addresses import bind_socket
from edgetrack.utils.log import format_error, log
from edgetrack.utils.threads import ThreadGroup


def check_config(config: Config) -> None:
    """Raises OSError or ValueError if a run with `config` would fail to start."""
    first_frame, live = create_source(config).check()
    camera_state = create_camera_state(config)
    if first_frame is not None:
        camera_state.attach_pose(first_frame)
    mavlink_factory.check_libraries(config)
    check_tracking(config, first_frame)
    check_playback(config)
    context = create_sink_context(config, live, CommandQueue(), ThreadGroup())
    sink_checks = create_sink_checks(config, context)
    sink_checks.append(partial(mavlink_factory.check_peers, config, context))
    pan_tilt_factory.check_live_source(config, is_live=live)
    if (head_settings := pan_tilt_factory.load_driver_settings(config)) is not None:
        sink_checks.append(head_settings.check_device)
    for check_sink in sink_checks:
        try:
            check_sink()
        except OSError as error:
            if not live:
                raise
            log.warning("%s; a run would go on without it, and keep trying", format_error(error))
    _check_listen_addresses(config)


def _check_listen_addresses(config: Config) -> None:
    socket_types = {
        address: socket.SOCK_STREAM if address.scheme == "http" else socket.SOCK_DGRAM
        for address in config.listen_addresses
    }
    for address, socket_type in (socket_types | mavlink_factory.get_listen_sockets(config)).items():
        try:
            bind_socket(address, socket_type).close()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            # The port is probably held by the running service that this config is for.
            log.warning("%s; a run needs it to be free", format_error(error))
