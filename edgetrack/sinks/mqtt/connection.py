"""One connection to a broker, for the runner and for its clients."""

import select
import socket
import ssl
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from paho.mqtt.client import MQTT_ERR_SUCCESS, Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from edgetrack.sinks.mqtt.broker import BrokerSettings

_CONNECT_TIMEOUT_SECONDS = 2.0
# Also paho's limit on a TLS handshake. The broker publishes the will after 1.5 times this.
_KEEPALIVE_SECONDS = 4
# An MQTT 5 broker drops larger packets, so an oversized command uses no memory here.
_MAX_PACKET_BYTES = 1 << 17
_PROBE_INTERVAL_SECONDS = 0.04
_ACK_TIMEOUT_SECONDS = 3.0
_FLUSH_TIMEOUT_SECONDS = 1.0
# Malformed packet, protocol error, and unsupported protocol version.
_VERSION_ERROR_CODES = (0x81, 0x82, 0x84)


class _ProtocolVersionError(ConnectionError):
    """The broker rejected the connection, and might accept another protocol version."""


def connect_to_broker(
    broker: BrokerSettings,
    on_message: Callable[[MQTTMessage], None],
    last_will: bytes | None = None,
) -> "Connection":
    """Return an accepted connection, with `last_will` as the will on the status topic.

    MQTT 5 is tried first each time, so a broker restart cannot cause a lasting downgrade.
    """
    try:
        return Connection(broker, on_message, last_will, MQTTv5)
    except _ProtocolVersionError:
        return Connection(broker, on_message, last_will, MQTTv311)


class Connection:
    """A paho client that its caller's thread drives with `poll`. Every failure is an OSError."""

    def __init__(
        self,
        broker: BrokerSettings,
        on_message: Callable[[MQTTMessage], None],
        last_will: bytes | None,
        version: MQTTProtocolVersion,
    ) -> None:
        self._is_accepted = False
        self._is_v5 = version == MQTTv5
        self._broker = broker
        self._error: ConnectionError | None = None
        self._request_time = time.monotonic()
        self._is_awaiting_ack = True
        self._round_trip_seconds = 0.0
        self._probe_message_id: int | None = None
        self._subscribed_subtopic = ""
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            broker.client_id,
            protocol=version,
            reconnect_on_failure=False,
        )
        client.connect_timeout = _CONNECT_TIMEOUT_SECONDS
        if broker.user is not None:
            client.username_pw_set(broker.user, broker.password)
        if broker.tls_context is not None:
            client.tls_set_context(broker.tls_context)
        if last_will is not None:
            client.will_set(broker.get_topic("status"), last_will, qos=1, retain=True)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_unsubscribe = self._on_unsubscribe
        client.on_message = lambda _client, _data, message: on_message(message)
        self._socket = self._open_socket()
        try:
            while not self._is_accepted:
                self.poll()
        except OSError:
            self.abort()
            raise

    def subscribe(self, subtopic: str) -> None:
        """Subscribe to PREFIX/`subtopic`."""
        self._subscribed_subtopic = subtopic
        # Without this option the broker clears the retain flag of messages that it forwards live.
        options = SubscribeOptions(qos=1, retainAsPublished=True) if self._is_v5 else None
        self._client.subscribe(self._broker.get_topic(subtopic), 0 if options else 1, options)

    def publish(self, subtopic: str, payload: bytes, *, qos: int = 0, retain: bool = False) -> None:
        """Publish `payload` to PREFIX/`subtopic`."""
        self._client.publish(self._broker.get_topic(subtopic), payload, qos, retain)

    def publish_to_topic(self, topic: str, payload: bytes, *, retain: bool) -> None:
        """Publish `payload` to the absolute `topic`, at QoS 0."""
        self._client.publish(topic, payload, 0, retain)

    def request_ack_if_due(self) -> None:
        """Send the next round-trip probe, if the previous one has been acknowledged."""
        if (
            not self._is_awaiting_ack
            and time.monotonic() - self._request_time > _PROBE_INTERVAL_SECONDS
        ):
            self._request_ack()

    def is_congested(self) -> bool:
        """Return whether the acknowledgement of the last probe is overdue."""
        timeout = _PROBE_INTERVAL_SECONDS + 2 * self._round_trip_seconds
        return self._is_awaiting_ack and time.monotonic() - self._request_time >= timeout

    def keep_alive(self) -> None:
        """Send a ping if one is due. Needed by a client that sends no probes."""
        self._raise_on_error(self._client.loop_misc())

    def poll(self, wakeup_socket: socket.socket | None = None, timeout: float = 0.25) -> bool:
        """Do network I/O for up to `timeout` seconds. True if `wakeup_socket` is readable."""
        client, stream = self._client, self._socket
        self._raise_on_error(MQTT_ERR_SUCCESS)
        has_buffered_data = isinstance(stream, ssl.SSLSocket) and stream.pending() > 0
        readable, writable, _ = select.select(
            [stream] if wakeup_socket is None else [stream, wakeup_socket],
            [stream] if client.want_write() else [],
            [],
            0 if has_buffered_data else timeout,
        )
        if has_buffered_data or stream in readable:
            try:
                self._raise_on_error(client.loop_read())
            except (IndexError, KeyError, ValueError, struct.error):
                raise _ProtocolVersionError("its response is not MQTT") from None
        elif self._is_awaiting_ack and time.monotonic() - self._request_time > _ACK_TIMEOUT_SECONDS:
            raise TimeoutError("the broker has stopped responding")
        if writable:
            self._raise_on_error(client.loop_write())
        return wakeup_socket in readable

    def flush(self) -> None:
        """Wait, with a timeout, until the broker has received everything that was published."""
        deadline = time.monotonic() + _FLUSH_TIMEOUT_SECONDS
        self._request_ack()
        with suppress(OSError):
            while self._is_awaiting_ack and time.monotonic() < deadline:
                self.poll()

    def close(self) -> None:
        """Disconnect cleanly, so the broker discards the will."""
        self._client.disconnect()

    def abort(self) -> None:
        """Close with a TCP reset, so the kernel discards its send buffer."""
        with suppress(OSError):
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._socket.close()
        # paho's callbacks form a reference cycle, which only a full collection would free.
        self._client.on_connect = self._client.on_subscribe = self._client.on_unsubscribe = None

    def _open_socket(self) -> socket.socket:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.MaximumPacketSize = _MAX_PACKET_BYTES
        _, host, port = self._broker.address
        v5_arguments: dict[str, Any] = {"clean_start": True, "properties": properties}
        self._client.connect(
            host, port, _KEEPALIVE_SECONDS, **(v5_arguments if self._is_v5 else {})
        )
        stream = self._client.socket()
        if not isinstance(stream, socket.socket):
            raise self._create_closed_error()
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return stream

    def _create_closed_error(self) -> ConnectionError:
        hint = (
            "" if self._broker.tls_context is None else " (does it require a client certificate?)"
        )
        return _ProtocolVersionError(f"the broker closed the connection{hint}")

    def _request_ack(self) -> None:
        # Unsubscribing from an unused topic has no effect, and is acknowledged in order.
        self._is_awaiting_ack, self._request_time = True, time.monotonic()
        self._probe_message_id = self._client.unsubscribe(self._broker.get_topic("probe"))[1]

    def _raise_on_error(self, return_code: int) -> None:
        if self._error is not None:
            raise self._error
        if return_code != MQTT_ERR_SUCCESS or self._client.socket() is None:
            if self._is_accepted:
                raise ConnectionError("the connection was lost")
            raise self._create_closed_error()

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, code: ReasonCode, _: Any) -> None:
        self._is_accepted, self._is_awaiting_ack = not code.is_failure, False
        if code.is_failure:
            error_class = (
                _ProtocolVersionError if code.value in _VERSION_ERROR_CODES else ConnectionError
            )
            self._error = error_class(f"the broker refuses the connection: {code}")

    def _on_subscribe(
        self, _client: Any, _data: Any, _message_id: int, codes: list[ReasonCode], _: Any
    ) -> None:
        if codes[0].is_failure:
            message = f"the broker refuses the {self._subscribed_subtopic} topic: {codes[0]}"
            self._error = ConnectionError(message)

    def _on_unsubscribe(self, _client: Any, _data: Any, message_id: int, *_: Any) -> None:
        if message_id == self._probe_message_id:
            self._is_awaiting_ack = False
            # Capped, so that one stall does not inflate the estimate and hide the next.
            sample_seconds = min(
                time.monotonic() - self._request_time, 2 * self._round_trip_seconds + 0.05
            )
            self._round_trip_seconds += (sample_seconds - self._round_trip_seconds) / 4
