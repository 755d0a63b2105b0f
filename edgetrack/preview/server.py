"""The preview's listening socket, and its interface to the frame loop."""

import socket
import threading
from contextlib import suppress

from edgetrack.preview.authentication import Authenticator
from edgetrack.preview.handler import RequestHandler
from edgetrack.preview.service import PreviewService
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.utils.addresses import Address, bind_socket, require_secret_off_loopback
from edgetrack.utils.log import DeduplicatedErrorLog, format_error, log
from edgetrack.utils.threads import ThreadGroup

_MAX_CONNECTIONS = 24


class PreviewSink(Sink):
    """Each client requests the next frame, which is encoded on that connection's thread.

    A slow connection therefore lowers only its own frame rate and builds no backlog, and nothing is
    encoded without a client.
    """

    def __init__(
        self,
        address: Address,
        secret: str | None,
        service: PreviewService,
        workers: ThreadGroup,
    ) -> None:
        require_secret_off_loopback(address, secret)
        self.address = address
        self.authenticator = None if secret is None else Authenticator(secret)
        self.service = service
        self._error_log = DeduplicatedErrorLog("preview")
        # Maps each connection to whether it has authenticated, oldest first.
        self._connections: dict[socket.socket, bool] = {}
        self._is_closing = False
        self._listener = bind_socket(address, socket.SOCK_STREAM)
        self._listener.listen()
        workers.spawn("preview", self._accept_connections)
        log.info("the preview is at %s/", address)

    def send(self, output: FrameOutput) -> None:
        if self.service.results is None:  # Otherwise it is the export of the final results.
            self.service.publish_output(output)

    def show(self, output: FrameOutput) -> None:
        self.service.publish_output(output)

    def close(self) -> None:
        self._is_closing = True
        for connection in (self._listener, *self._connections.copy()):
            _shut_down_socket(connection)

    def mark_authenticated(self, connection: socket.socket) -> None:
        """Exempts `connection` from eviction."""
        self._connections[connection] = True

    def _accept_connections(self) -> None:
        with self._listener:
            while not self._is_closing:
                try:
                    connection, peer = self._listener.accept()
                except OSError as error:
                    if self._is_closing or isinstance(error, ConnectionError):
                        continue
                    raise
                if len(self._connections) < _MAX_CONNECTIONS or self._evict_connection():
                    self._connections[connection] = False
                    threading.Thread(
                        target=self._serve_connection, args=(connection, peer), daemon=True
                    ).start()
                else:
                    connection.close()

    def _evict_connection(self) -> bool:
        """Closes the oldest unauthenticated connection. Returns False if there is none."""
        for connection, is_authenticated in self._connections.copy().items():
            if not is_authenticated:
                self._connections.pop(connection, None)
                _shut_down_socket(connection)
                return True
        return False

    def _serve_connection(self, connection: socket.socket, peer: tuple[str, int]) -> None:
        try:
            with suppress(OSError):
                RequestHandler(connection, peer, self)
        except Exception as error:
            self._error_log.log_error(format_error(error))
        finally:
            self._connections.pop(connection, None)
            connection.close()


def _shut_down_socket(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
