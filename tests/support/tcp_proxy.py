"""A TCP proxy on loopback that can throttle, delay, or drop traffic without closing sockets."""

import socket
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

_PACKET_BYTES = 1400


class ThrottlingProxy:
    """All connections share the bit rate. One that has dropped a byte forwards no more."""

    def __init__(self, port):
        self.bits_per_second = None
        self.round_trip_seconds = 0.0
        self.drops_packets = False
        self.client_bytes = bytearray()  # Everything that clients have sent.
        self._port = port
        self._throttle_lock = threading.Lock()
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.address = f"127.0.0.1:{self._sockets[0].getsockname()[1]}"
        _start_thread(self._accept_connections)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client = self._sockets[0].accept()[0]
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += client, server
                for source, destination in ((client, server), (server, client)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    packets = SimpleQueue()
                    _start_thread(self._receive_packets, source, packets, source is client)
                    _start_thread(_deliver_packets, packets, destination)

    def _receive_packets(self, source, packets, is_client):
        has_dropped = False
        with suppress(OSError):
            while packet := source.recv(_PACKET_BYTES if self.bits_per_second else 1 << 16):
                if is_client:
                    self.client_bytes += packet
                if bit_rate := self.bits_per_second:
                    with self._throttle_lock:
                        time.sleep(8 * len(packet) / bit_rate)
                if not (has_dropped := has_dropped or self.drops_packets):
                    packets.put((time.monotonic() + self.round_trip_seconds / 2, packet))
        if not has_dropped:
            packets.put((0, b""))
        packets.put(None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for open_socket in self._sockets:
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
            open_socket.close()


def _deliver_packets(packets, destination):
    """An empty packet closes the connection."""
    with suppress(OSError):
        for delivery_time, packet in iter(packets.get, None):
            time.sleep(max(0, delivery_time - time.monotonic()))
            if packet:
                destination.sendall(packet)
            else:
                destination.shutdown(socket.SHUT_RDWR)


def _start_thread(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()
