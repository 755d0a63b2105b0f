"""Collects what a runner sends, and lets a test wait for it."""

import itertools
import json
import os
import random
import socket
import threading
import time
from contextlib import suppress

TIMEOUT = 20.0
# Below the ephemeral range, so that no client socket takes a port before its server binds it.
# Even numbers, since RTP also uses the next port.
# Each pytest-xdist worker has its own residue class, so no two choose the same port.
_PORT_STEP = 2 * int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
_PORT_OFFSET = 2 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_FIRST_PORT = random.SystemRandom().randrange(10_000, 24_000, _PORT_STEP) + _PORT_OFFSET
_PORTS = itertools.count(_FIRST_PORT, _PORT_STEP)


def find_free_port(socket_type=socket.SOCK_STREAM):
    while True:
        with socket.socket(type=socket_type) as test_socket, suppress(OSError):
            test_socket.bind(("127.0.0.1", port := next(_PORTS)))
            return port


def find_free_udp_url():
    return f"udp://127.0.0.1:{find_free_port(socket.SOCK_DGRAM)}"


def wait_until(predicate, timeout=TIMEOUT):
    """Polls `predicate` and returns its first true value. `timeout` is in seconds."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return value


def has_frame(result):
    """On a busy machine any camera can be late, and a `no_signal` can come at any time."""
    return result["state"] != "no_signal"


class MessageCollector:
    """JSON objects in order of arrival, each with its Unix time as `received`."""

    def __init__(self):
        self.all = []
        self._cursor = 0

    def add(self, payload):
        self.all.append(json.loads(payload) | {"received": time.time()})

    def next(self, where=lambda _: True, **fields):
        """Waits for the next unread object that has `fields` and satisfies `where`."""

        def find_next_match():
            while self._cursor < len(self.all):
                self._cursor += 1
                item = self.all[self._cursor - 1]
                if fields.items() <= item.items() and where(item):
                    return item
            return None

        try:
            return wait_until(find_next_match)
        except AssertionError:
            raise AssertionError(
                f"no message has {fields}; the last two: {self.all[-2:]}"
            ) from None

    def take(self, count, where=lambda _: True, **fields):
        return [self.next(where, **fields) for _ in range(count)]

    def skip_existing(self):
        self._cursor = len(self.all)
        return self


class UdpCollector(MessageCollector):
    def __init__(self, port=0):
        super().__init__()
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        self._socket.bind(("127.0.0.1", port))
        self.url = f"udp://127.0.0.1:{self._socket.getsockname()[1]}"
        self._thread = threading.Thread(target=self._receive, daemon=True)
        self._thread.start()

    def send(self, payload, url):
        """Replies are received by this collector."""
        datagram = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self._socket.sendto(datagram, ("127.0.0.1", int(url.rpartition(":")[2])))

    def send_command(self, payload, url):
        self.skip_existing().send(payload, url)
        return {key: value for key, value in self.next().items() if key != "received"}

    def _receive(self):
        while datagram := self._socket.recv(65536):
            self.add(datagram)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        while self._thread.is_alive():
            self.send(b"", self.url)
            self._thread.join(0.1)
        self._socket.close()
