"""UDP: one datagram for each result, command and reply."""

import re
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from edgetrack.protocol.command_queue import CommandChannel, CommandQueue
from edgetrack.protocol.commands import MAX_COMMAND_BYTES, Command, Reply, decode_reply
from edgetrack.protocol.messages import encode
from edgetrack.protocol.truncation import ResultTruncator
from edgetrack.sinks.endpoint import Credentials, Endpoint, SinkContext
from edgetrack.sinks.json_commands import submit_json
from edgetrack.sinks.kernel_buffer import count_queued_bytes
from edgetrack.sinks.retrying_file import RETRY_SECONDS
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.utils.addresses import (
    Address,
    UrlError,
    bind_socket,
    parse_bare_address,
    require_secret_off_loopback,
    resolve_address,
)
from edgetrack.utils.log import DeduplicatedErrorLog, format_error
from edgetrack.utils.secrets import read_control_secret
from edgetrack.utils.threads import ThreadGroup

_MAX_DATAGRAM_BYTES = 65507
_MIN_SIZE_LIMIT_BYTES = 1024  # The top-level fields fit, with any label.
_RECEIVE_BUFFER_BYTES = 1 << 20
_SEND_BUFFER_BYTES = 1 << 17  # Holds all IP fragments of the largest datagram.
# A result is dropped if this much is queued: about a dozen small ones, with kernel overhead.
_MAX_QUEUED_BYTES = 16384
_SIZE_LIMIT_GROWTH = 1.05  # Per result, while the send queue drains between frames.
_LAST_RESULT_TIMEOUT_SECONDS = 0.2
_FIRST_RESOLVE_TIMEOUT_SECONDS = 0.5


@dataclass(frozen=True)
class UdpEndpoint(Endpoint):
    """A `udp://HOST:PORT[?max_bytes=N]` URL."""

    address: Address
    max_bytes: int = _MAX_DATAGRAM_BYTES

    @classmethod
    def parse(cls, url: str) -> "UdpEndpoint":
        base_url, _, query = url.partition("?")
        match = re.fullmatch(r"(?:max_bytes=(\d{1,9}))?", query)
        max_bytes = int(match[1] or _MAX_DATAGRAM_BYTES) if match else 0
        if not _MIN_SIZE_LIMIT_BYTES <= max_bytes <= _MAX_DATAGRAM_BYTES:
            raise UrlError(
                f"its only option is max_bytes, {_MIN_SIZE_LIMIT_BYTES} to {_MAX_DATAGRAM_BYTES}"
            )
        return cls(parse_bare_address(base_url), max_bytes)

    def __str__(self) -> str:
        return str(self.address)

    def check(self, context: SinkContext) -> None:
        resolve_address(self.address)

    def open(self, context: SinkContext, *, sends: bool, controls: bool) -> Iterator[Sink]:
        if sends:
            yield UdpSink(self.address, self.max_bytes, context)
        if controls:
            secret = read_control_secret(context.credentials.secret_file)
            yield UdpCommandServer(self.address, secret, context.command_queue, context.workers)

    @property
    def listen_address(self) -> Address:
        return self.address

    def receive_results(self, credentials: Credentials) -> Iterator[bytes]:
        with bind_socket(self.address, socket.SOCK_DGRAM) as listener:
            # A file source produces thousands of results per second.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
            while True:
                yield listener.recv(_MAX_DATAGRAM_BYTES)

    def send_command(
        self, command: Command, credentials: Credentials, timeout: float
    ) -> Reply | None:
        from edgetrack.protocol.signing import NO_NONCE, NONCE_REQUIRED, sign_command

        secret, payload = read_control_secret(credentials.secret_file), encode(command)
        family, socket_address = resolve_address(self.address)
        with socket.socket(family, socket.SOCK_DGRAM) as client_socket:
            client_socket.settimeout(timeout)

            def send_request(datagram: bytes) -> Reply | None:
                try:
                    client_socket.connect(socket_address)
                    client_socket.send(datagram)
                    return decode_reply(client_socket.recv(_MAX_DATAGRAM_BYTES))
                except (TimeoutError, ConnectionRefusedError):
                    return None

            if secret is None:
                return send_request(payload)
            if (reply := send_request(sign_command(secret, NO_NONCE, payload))) is None:
                return None
            if reply.ticket is None:  # The runner has no secret, and cannot parse a signature.
                return send_request(payload)
            if reply.error == NONCE_REQUIRED:
                return send_request(sign_command(secret, reply.ticket, payload))
            return reply


class UdpSink(Sink):
    """Sends each result to `address` as one datagram of at most `max_bytes`.

    On a live source it also applies congestion control: the size limit halves whenever the
    previous datagram is still in the send queue, and grows while the queue drains.
    """

    def __init__(self, address: Address, max_bytes: int, context: SinkContext) -> None:
        self._error_log = DeduplicatedErrorLog(str(address))
        self._is_live = context.live
        self._socket: socket.socket | None = None
        self._truncator = ResultTruncator()
        self._max_bytes = max_bytes
        self._size_limit = float(max_bytes)
        self._datagram = b""
        self._is_datagram_sent = True
        self._closing = threading.Event()
        self._destination = None if context.live else resolve_address(address)
        if context.live:
            # At boot there may be no DNS server yet, and a query can take many seconds.
            attempted = threading.Event()
            context.workers.spawn("UDP resolver", partial(self._resolve_host, address, attempted))
            attempted.wait(_FIRST_RESOLVE_TIMEOUT_SECONDS)

    def send(self, output: FrameOutput) -> None:
        if self._destination is None:
            return
        try:
            self._socket = self._socket or self._connect_socket(*self._destination)
            queued_bytes = count_queued_bytes(self._socket.fileno(), is_pipe=False)
            self._update_size_limit(is_congested=self._is_live and queued_bytes > 0)
            self._datagram = self._truncator.truncate_json(
                output.message, output.json, self._size_limit
            )
            self._is_datagram_sent = False
            if queued_bytes >= _MAX_QUEUED_BYTES:
                return
            try:
                self._socket.send(self._datagram)
            except ConnectionRefusedError:
                # The error belongs to the previous datagram, and the receiver may be up by now.
                self._error_log.log_error("nothing is listening; still sending")
                self._socket.send(self._datagram)
        except (BlockingIOError, ConnectionRefusedError):
            return
        except OSError as error:
            self._error_log.log_error(f"{format_error(error)}; still sending")
            self._close_socket()  # The local address may have changed.
        else:
            self._is_datagram_sent = True
            self._error_log.clear_error()

    def close(self) -> None:
        self._closing.set()
        if self._socket is not None and not self._is_datagram_sent:
            with suppress(OSError):
                self._socket.settimeout(_LAST_RESULT_TIMEOUT_SECONDS)
                self._socket.send(self._datagram)
        self._close_socket()

    def _update_size_limit(self, *, is_congested: bool) -> None:
        if is_congested:
            self._size_limit = len(self._datagram) / 2
        else:
            size_limit = max(self._size_limit, len(self._datagram)) * _SIZE_LIMIT_GROWTH
            self._size_limit = min(size_limit, self._max_bytes)

    def _resolve_host(self, address: Address, attempted: threading.Event) -> None:
        while self._destination is None and not self._closing.is_set():
            try:
                self._destination = resolve_address(address)
            except OSError as error:
                cause = format_error(error).removeprefix(f"{address}: ")
                self._error_log.log_error(f"{cause}; trying again")
            attempted.set()
            self._closing.wait(RETRY_SECONDS if self._destination is None else 0)

    def _connect_socket(self, family: socket.AddressFamily, socket_address: Any) -> socket.socket:
        sender = socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        try:
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
            sender.connect(socket_address)
        except OSError:
            sender.close()
            raise
        return sender

    def _close_socket(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None


class UdpCommandServer(Sink):
    """Receives commands on `address`, signed if `secret` is given, and replies to each sender."""

    is_active = False

    def __init__(
        self,
        address: Address,
        secret: str | None,
        command_queue: CommandQueue,
        workers: ThreadGroup,
    ) -> None:
        require_secret_off_loopback(address, secret)
        self._socket = bind_socket(address, socket.SOCK_DGRAM)
        self._verifier = None
        if secret is not None:
            from edgetrack.protocol.signing import Verifier  # It loads OpenSSL, which is large.

            self._verifier = Verifier(secret)
        self._channel = CommandChannel(command_queue)
        self._is_closing = False
        workers.spawn("UDP control", self._receive_commands)

    def send(self, output: FrameOutput) -> None:
        """Do nothing: this socket sends only replies."""

    def close(self) -> None:
        self._is_closing = True
        # Linux wakes the blocked thread, although it returns ENOTCONN for a datagram socket.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)

    def _receive_commands(self) -> None:
        with self._socket:
            while True:
                # A truncated datagram still exceeds the limit, and is rejected.
                datagram, sender = self._socket.recvfrom(2 * MAX_COMMAND_BYTES)
                if self._is_closing:
                    return
                error = None
                if self._verifier is not None:
                    datagram, error = self._verifier.verify_datagram(datagram)
                submit_json(self._channel, datagram, partial(self._send_reply, sender), error)

    def _send_reply(self, sender: Any, reply: Reply) -> None:
        if self._verifier is not None:
            reply.ticket = self._verifier.create_nonce()
        with suppress(OSError):
            self._socket.sendto(encode(reply), socket.MSG_DONTWAIT, sender)
