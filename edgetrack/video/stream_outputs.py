"""The stream's outputs: an RTSP server, and an RTP sender."""

import ipaddress
import socket
import time
from abc import ABC, abstractmethod
from typing import Any

from edgetrack.sources.gstreamer import load_gstreamer
from edgetrack.utils.addresses import Address, bind_socket, is_loopback, resolve_address
from edgetrack.utils.log import DeduplicatedErrorLog, format_error
from edgetrack.utils.threads import ThreadGroup

INSTALL_RTSP_SERVER = "sudo apt install gir1.2-gst-rtsp-server-1.0"
MAX_SESSIONS = 8
_MAX_CONNECTIONS = 4 * MAX_SESSIONS
_MAX_REQUEST_BYTES = 4096
# A TCP client that reads nothing blocks the shared pipeline, until this timeout closes it.
_TCP_USER_TIMEOUT_MS = 3000
# Keepalive probes detect a client that has gone without closing its connection.
_KEEPALIVE_SECONDS = 2
_RTP_PORTS = (32768, 60999)
_CLEANUP_INTERVAL_SECONDS = 2
_RETRY_SECONDS = 1.0


def load_rtsp_server() -> tuple[Any, Any]:
    """Return the modules GstRtsp and GstRtspServer."""
    load_gstreamer()
    import gi

    try:
        gi.require_version("GstRtsp", "1.0")
        gi.require_version("GstRtspServer", "1.0")
        from gi.repository import GstRtsp, GstRtspServer
    except (ImportError, ValueError):
        raise OSError(f"an RTSP stream needs GStreamer's server: {INSTALL_RTSP_SERVER}") from None
    return GstRtsp, GstRtspServer


class StreamOutput(ABC):
    has_clients = True  # Whether frames should be encoded.
    has_new_client = False

    @abstractmethod
    def get_source(self) -> Any:
        """Return the appsrc that currently accepts frames, or None."""

    @abstractmethod
    def close(self) -> None: ...


class RtspOutput(StreamOutput):
    """All clients share one pipeline, which exists only while there are any."""

    has_clients = False

    def __init__(
        self,
        address: Address,
        path: str,
        credentials: tuple[str, str] | None,
        pipeline: str,
        workers: ThreadGroup,
    ) -> None:
        gst, _, glib = load_gstreamer()
        rtsp, rtsp_server = load_rtsp_server()
        self._source: Any = None
        # GStreamer's own error would not name the cause of a failed bind.
        with bind_socket(address, socket.SOCK_STREAM) as probe:
            host = probe.getsockname()[0]
        self._server = server = rtsp_server.RTSPServer(address=host, service=str(address.port))
        server.set_content_length_limit(_MAX_REQUEST_BYTES)
        server.get_session_pool().set_max_sessions(MAX_SESSIONS)
        server.connect("client-connected", self._handle_client_connected)
        factory = rtsp_server.RTSPMediaFactory(launch=f"( {pipeline} )", shared=True)
        factory.set_protocols(rtsp.RTSPLowerTrans.UDP | rtsp.RTSPLowerTrans.TCP)
        if not ipaddress.ip_address(host).is_unspecified:
            # By default the RTP and RTCP sockets of a UDP client bind every interface.
            pool = rtsp_server.RTSPAddressPool()
            pool.add_range(host, host, *_RTP_PORTS, 0)
            factory.set_address_pool(pool)
        factory.connect("media-configure", self._handle_media_configured)
        if credentials is not None:
            role, authentication = rtsp_server.RTSPToken(), rtsp_server.RTSPAuth()
            role.set_string("media.factory.role", "viewer")
            authentication.set_supported_methods(rtsp.RTSPAuthMethod.DIGEST)
            authentication.add_digest(*credentials, role)
            server.set_auth(authentication)
            permissions = "viewer, media.factory.access=true, media.factory.construct=true"
            factory.add_role_from_structure(gst.Structure.new_from_string(permissions))
        server.get_mount_points().add_factory(path, factory)
        # The default context may be a source pipeline's.
        self._context, self._is_closing = glib.MainContext(), False
        self._listener = server.create_source(None)
        self._listener.attach(self._context)
        cleanup_timer = glib.timeout_source_new_seconds(_CLEANUP_INTERVAL_SECONDS)
        cleanup_timer.set_callback(self._remove_expired_sessions)
        cleanup_timer.attach(self._context)
        workers.spawn("RTSP server", self._run_main_loop)

    def get_source(self) -> Any:
        return self._source

    def close(self) -> None:
        self._is_closing = True
        self._context.wakeup()

    def _run_main_loop(self) -> None:
        while not self._is_closing:
            self._context.iteration(True)
        self._listener.destroy()
        for client in self._server.client_filter(None):
            client.close()

    def _remove_expired_sessions(self, *_: object) -> bool:
        """Remove the sessions that have timed out."""
        self._server.get_session_pool().cleanup()
        return True

    def _handle_client_connected(self, server: Any, client: Any) -> None:
        client.connect("play-request", self._handle_play_request)
        client.connect("new-session", self._handle_new_session)
        client_socket = client.get_connection().get_write_socket()
        client_socket.set_option(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _TCP_USER_TIMEOUT_MS)
        client_socket.set_keepalive(True)
        for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):
            client_socket.set_option(socket.IPPROTO_TCP, option, _KEEPALIVE_SECONDS)
        # Close the oldest client with no session, so that idle connections cannot fill the limit.
        clients = server.client_filter(None)
        if len(clients) >= _MAX_CONNECTIONS:
            idle_clients = [other for other in clients if not other.session_filter(None)]
            if idle_clients:
                idle_clients[0].close()

    def _handle_new_session(self, client: Any, session: Any) -> None:
        """Without a TEARDOWN, a session would outlive its connection by a minute."""
        client.connect("closed", self._remove_session, session.get_sessionid())

    def _remove_session(self, _client: Any, session_id: str) -> None:
        pool = self._server.get_session_pool()
        if (session := pool.find(session_id)) is not None:
            pool.remove(session)

    def _handle_play_request(self, *_: object) -> None:
        self.has_new_client = True

    def _handle_media_configured(self, _factory: Any, media: Any) -> None:
        self._source, self.has_clients = media.get_element().get_by_name("frames"), True
        media.connect("unprepared", self._handle_media_unprepared)

    def _handle_media_unprepared(self, media: Any) -> None:
        if media.get_element().get_by_name("frames") is self._source:
            self._source, self.has_clients = None, False


class RtpOutput(StreamOutput):
    """Always encodes, since RTP has no feedback. Restarts its pipeline after any error."""

    def __init__(self, address: Address, pipeline: str) -> None:
        self._gst = load_gstreamer()[0]
        self._address = address
        self._description = f"{pipeline} ! udpsink name=sender sync=false async=false"
        self._error_log = DeduplicatedErrorLog(str(address))
        self._pipeline: Any = None
        self._source: Any = None
        self._next_attempt_time = 0.0

    def get_source(self) -> Any:
        try:
            if self._pipeline is None and time.monotonic() >= self._next_attempt_time:
                self._start_pipeline()
            if self._pipeline is not None:
                self._check_bus()
        except OSError as error:
            self._error_log.log_error(f"{format_error(error)}; trying again")
            self._next_attempt_time = time.monotonic() + _RETRY_SECONDS
            self.close()
        return self._source

    def close(self) -> None:
        if self._pipeline is not None:
            self._pipeline.set_state(self._gst.State.NULL)
        self._pipeline = self._source = None

    def _start_pipeline(self) -> None:
        host, port, *_ = resolve_address(self._address)[1]
        self._pipeline = self._gst.parse_launch(self._description)
        sender = self._pipeline.get_by_name("sender")
        sender.set_properties(host=host, port=port)
        if is_loopback(host):  # By default the sending sockets bind every interface.
            sender.set_property("bind-address", host)
        self._source = self._pipeline.get_by_name("frames")
        self._pipeline.set_state(self._gst.State.PLAYING)

    def _check_bus(self) -> None:
        if message := self._pipeline.get_bus().pop_filtered(self._gst.MessageType.ERROR):
            raise OSError(message.parse_error()[0].message)
        self._error_log.clear_error()
