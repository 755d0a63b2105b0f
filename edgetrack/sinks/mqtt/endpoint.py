"""An MQTT URL: opens the runner's sink, and serves `listen` and `command`."""

import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from edgetrack.protocol.commands import Command, Reply, decode_reply
from edgetrack.protocol.messages import encode
from edgetrack.sinks.endpoint import Credentials, Endpoint, SinkContext
from edgetrack.sinks.mqtt.broker import BrokerSettings
from edgetrack.sinks.mqtt.connection import connect_to_broker
from edgetrack.sinks.mqtt.sink import MqttSink
from edgetrack.sinks.sink import Sink
from edgetrack.utils.addresses import Address, UrlError, parse_address
from edgetrack.utils.log import DeduplicatedErrorLog, format_error

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_DEFAULT_PREFIX = "edgetrack"
_POLL_TIMEOUT_SECONDS = 0.1
_RETRY_SECONDS = 1.0


@dataclass(frozen=True)
class MqttEndpoint(Endpoint):
    """An `mqtt[s]://[USER@]HOST[:PORT][/PREFIX]` URL."""

    address: Address
    prefix: str
    user: str | None

    @classmethod
    def parse(cls, url: str) -> "MqttEndpoint":
        parts = urlsplit(url)
        address = parse_address(url, _DEFAULT_PORTS[parts.scheme])
        if parts.password is not None:
            raise ValueError(
                f"bad URL {url}: other users can read a password there; "
                "set EDGETRACK_MQTT_PASSWORD or --mqtt-password-file"
            )
        prefix = unquote(parts.path).strip("/")
        if re.search(r"[#?]", url) or re.search(r"[+#\0]", prefix):
            raise UrlError("a topic prefix cannot contain +, # or ?")
        user = unquote(parts.username) if parts.username else None
        return cls(address, prefix or _DEFAULT_PREFIX, user)

    def __str__(self) -> str:
        return f"{self.address}/{self.prefix}"

    def load_settings(self, credentials: Credentials) -> BrokerSettings:
        """Return the connection settings, with the files in `credentials` loaded."""
        return BrokerSettings(self.address, self.prefix, self.user, credentials)

    def check_credentials(self, credentials: Credentials) -> None:
        self.load_settings(credentials)

    def open(self, context: SinkContext, *, sends: bool, controls: bool) -> Iterator[Sink]:
        broker = self.load_settings(context.credentials)
        sink = MqttSink(broker, context, sends_results=sends, accepts_commands=controls)
        if not context.live:
            sink.wait_for_first_attempt()
        yield sink

    def receive_results(self, credentials: Credentials) -> Iterator[bytes]:
        """Raises OSError if the first connection fails, and reconnects after later failures."""
        broker, error_log = self.load_settings(credentials), DeduplicatedErrorLog(str(self))
        with self._prefix_errors_with_url():
            subscription: _Subscription | None = _Subscription(broker, "result")
        while True:
            try:
                subscription = subscription or _Subscription(broker, "result")
                yield from subscription.receive_payloads()
                error_log.clear_error()
            except OSError:
                error_log.log_error("the connection was lost; trying again")
                if subscription is not None:
                    subscription.connection.abort()
                subscription = None
                time.sleep(_RETRY_SECONDS)

    def send_command(
        self, command: Command, credentials: Credentials, timeout: float
    ) -> Reply | None:
        broker = self.load_settings(credentials)
        with self._prefix_errors_with_url():
            replies = _Subscription(broker, "reply")
            with closing(replies.connection) as connection:
                connection.publish("command", encode(command), qos=1)
                deadline = time.monotonic() + timeout
                while time.monotonic() < deadline:
                    for reply in map(decode_reply, replies.receive_payloads()):
                        if reply is not None and reply.id == command.id:
                            return reply
        return None

    @contextmanager
    def _prefix_errors_with_url(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(f"{self}: {format_error(error)}") from None


class _Subscription:
    def __init__(self, broker: BrokerSettings, subtopic: str) -> None:
        payloads: deque[bytes] = deque()
        self._payloads = payloads
        self.connection = connect_to_broker(
            broker, lambda message: payloads.append(bytes(message.payload))
        )
        self.connection.subscribe(subtopic)

    def receive_payloads(self) -> Iterator[bytes]:
        """Yield the payloads that arrive within one poll."""
        self.connection.poll(timeout=_POLL_TIMEOUT_SECONDS)
        while self._payloads:
            yield self._payloads.popleft()
        self.connection.keep_alive()
