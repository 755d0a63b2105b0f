"""UDP, TCP and serial, each as a non-blocking byte transport."""

import os
import socket
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

from edgetrack.mavlink.options import MavlinkAddress
from edgetrack.sinks.serial_port import open_serial_port
from edgetrack.sinks.serial_sink import SerialEndpoint
from edgetrack.utils.addresses import Address, bind_socket, resolve_address

# A datagram holds a few packets. A stream is read in small chunks, so other threads can run.
_DATAGRAM_BYTES, _CHUNK_BYTES = 8192, 1024
_CONNECT_TIMEOUT_SECONDS = 1.0
# A stale setpoint is harmful, so the send buffer is small and a dead peer times out early.
_SEND_BUFFER_BYTES = 8192
_TCP_USER_TIMEOUT_MS = 3000
_MAX_PEERS, _PEER_TIMEOUT_SECONDS = 8, 30.0


class Transport(ABC):
    """Every failure is an OSError; BlockingIOError is transient. Read only after a poll."""

    is_datagram = False

    @abstractmethod
    def fileno(self) -> int: ...

    @abstractmethod
    def close(self) -> None: ...

    def read(self) -> bytes:
        if not (data := os.read(self.fileno(), _CHUNK_BYTES)):
            raise ConnectionError("the peer has closed the connection")
        return data

    def write(self, data: bytes) -> None:
        os.write(self.fileno(), data)

    def register_sender(self) -> None:
        """Record that the last read contained a valid packet."""
        return

    @property
    def local_host(self) -> str | None:
        """The local address of the connection, if it has one."""
        return None


class SerialTransport(Transport):
    def __init__(self, endpoint: SerialEndpoint) -> None:
        self._port = open_serial_port(endpoint.device, endpoint.baud)

    def fileno(self) -> int:
        return self._port.fileno()

    def close(self) -> None:
        self._port.close()


class SocketTransport(Transport):
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        connection.setblocking(False)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    @property
    def local_host(self) -> str:
        return str(self._socket.getsockname()[0])


class TcpTransport(SocketTransport):
    def __init__(self, address: Address) -> None:
        connection = socket.create_connection(
            resolve_address(address)[1][:2], _CONNECT_TIMEOUT_SECONDS
        )
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _TCP_USER_TIMEOUT_MS)
        super().__init__(connection)


class UdpClientTransport(SocketTransport):
    """Connected, so that the kernel accepts datagrams from that peer only."""

    is_datagram = True

    def __init__(self, address: Address) -> None:
        family, socket_address = resolve_address(address)
        super().__init__(socket.socket(family, socket.SOCK_DGRAM))
        try:
            self._socket.connect(socket_address)
        except OSError:
            self.close()
            raise

    def read(self) -> bytes:
        try:
            return self._socket.recv(_DATAGRAM_BYTES)
        except ConnectionRefusedError:  # No listener yet. Reopening would only change the port.
            return b""

    def write(self, data: bytes) -> None:
        try:
            self._socket.send(data)
        except ConnectionRefusedError:  # The error belongs to the previous datagram.
            self._socket.send(data)


class UdpServerTransport(SocketTransport):
    """Sends to each peer that has recently sent a valid packet."""

    is_datagram = True

    def __init__(self, address: Address) -> None:
        super().__init__(bind_socket(address, socket.SOCK_DGRAM))
        self._peers: dict[Any, float] = {}
        self._sender: Any = None

    def read(self) -> bytes:
        data, self._sender = self._socket.recvfrom(_DATAGRAM_BYTES)
        return data

    def write(self, data: bytes) -> None:
        for peer, last_received_time in self._peers.items():
            if time.monotonic() - last_received_time < _PEER_TIMEOUT_SECONDS:
                with suppress(OSError):  # An unreachable peer must not affect the others.
                    self._socket.sendto(data, peer)

    def register_sender(self) -> None:
        self._peers[self._sender] = time.monotonic()
        if len(self._peers) > _MAX_PEERS:
            del self._peers[min(self._peers, key=self._peers.__getitem__)]


def open_transport(address: MavlinkAddress) -> Transport:
    if isinstance(address, SerialEndpoint):
        return SerialTransport(address)
    if address.scheme == "tcp":
        return TcpTransport(address)
    return (
        UdpClientTransport(address) if address.scheme == "udpout" else UdpServerTransport(address)
    )
