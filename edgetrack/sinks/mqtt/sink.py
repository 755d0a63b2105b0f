"""The sink for one MQTT broker: results, events and status out, commands in.

One thread drives paho, with a new client for each connection, so nothing queued for one
connection is sent on the next. Results go at QoS 0, which has no flow control. So the sink
probes the round trip continually, and sends no results while an acknowledgement is overdue.
"""

import socket
import threading
import time
from collections import deque
from contextlib import suppress

from paho.mqtt.client import MQTTMessage

from edgetrack.protocol.command_queue import CommandChannel
from edgetrack.protocol.commands import Reply
from edgetrack.protocol.events import Event, EventGenerator
from edgetrack.protocol.messages import OFFLINE, Status, encode
from edgetrack.sinks.endpoint import SinkContext
from edgetrack.sinks.json_commands import submit_json
from edgetrack.sinks.mqtt.broker import BrokerSettings
from edgetrack.sinks.mqtt.connection import Connection, connect_to_broker
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.utils.log import DeduplicatedErrorLog, format_error

_MAX_RESULT_AGE_SECONDS = 0.1
_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.1, 1.0
_MAX_QUEUE_LENGTH = 256
_MAX_QUEUED_EVENTS = 1024


class MqttSink(Sink):
    """Publishes results if `sends_results`, and subscribes to commands if `accepts_commands`."""

    def __init__(
        self,
        broker: BrokerSettings,
        context: SinkContext,
        *,
        sends_results: bool,
        accepts_commands: bool,
    ) -> None:
        self._broker = broker
        self._sends_results = sends_results
        self._channel = CommandChannel(context.command_queue) if accepts_commands else None
        self._error_log = DeduplicatedErrorLog(str(broker))
        self._results: deque[tuple[float, bytes]] = deque(maxlen=_MAX_QUEUE_LENGTH)
        self._replies: deque[Reply] = deque(maxlen=_MAX_QUEUE_LENGTH)
        self._event_generator = EventGenerator(context.zones)
        self._home_assistant = None
        if context.home_assistant and sends_results:
            from edgetrack.sinks.mqtt.home_assistant import HomeAssistantPublisher

            self._home_assistant = HomeAssistantPublisher(
                broker.prefix, context.labels, context.zones
            )
        # Unlike results, events are still useful late, so they are kept across reconnects.
        self._events: deque[Event] = deque(maxlen=_MAX_QUEUED_EVENTS)
        self._skipped_result: bytes | None = None
        self._status: Status | None = None
        self._wakeup_reader, self._wakeup_writer = socket.socketpair(type=socket.SOCK_DGRAM)
        self._is_wakeup_pending = False
        self._attempted = threading.Event()
        self._closing = threading.Event()
        context.workers.spawn("mqtt", self._run_connections)

    def wait_for_first_attempt(self) -> None:
        """Block briefly, so that a short file does not end before the connection is up."""
        self._attempted.wait(0.5)

    def send(self, output: FrameOutput) -> None:
        if self._sends_results:
            self._results.append((time.monotonic(), output.json))
            self._queue_events(self._event_generator.generate_events(output.message), output)
            self._wake_thread()

    def send_status(self, status: Status) -> None:
        self._status = status
        self._wake_thread()

    def close(self) -> None:
        self._queue_events(self._event_generator.generate_exit_events(), None)
        self._closing.set()
        self._wake_thread()

    def _queue_events(self, events: list[Event], output: FrameOutput | None) -> None:
        if self._home_assistant is not None:
            tracks = self._event_generator.tracks.values()
            self._home_assistant.update_state(tracks, events, output.frame if output else None)
        self._events.extend(events)

    def _wake_thread(self) -> None:
        if not self._is_wakeup_pending:
            self._is_wakeup_pending = True
            with suppress(OSError):
                self._wakeup_writer.send(b"!", socket.MSG_DONTWAIT)

    def _queue_reply(self, reply: Reply) -> None:
        self._replies.append(reply)
        self._wake_thread()

    def _run_connections(self) -> None:
        backoff_seconds = _FIRST_BACKOFF_SECONDS
        with self._wakeup_reader, self._wakeup_writer:
            while True:
                is_last_attempt = self._closing.is_set()
                connection = None
                try:
                    connection = connect_to_broker(self._broker, self._on_command, OFFLINE)
                    self._serve_connection(connection)
                    return
                except OSError as error:
                    self._error_log.log_error(f"{format_error(error)}; trying again")
                    if connection is not None:
                        connection.abort()
                        backoff_seconds = _FIRST_BACKOFF_SECONDS
                self._attempted.set()
                if is_last_attempt:
                    return
                self._closing.wait(backoff_seconds)
                backoff_seconds = min(backoff_seconds * 2, _MAX_BACKOFF_SECONDS)

    def _serve_connection(self, connection: Connection) -> None:
        if self._channel is not None:
            connection.subscribe("command")
        if self._home_assistant is not None:
            self._home_assistant.publish_device(connection)
        self._replies.clear()
        self._attempted.set()
        published_status = None
        while not self._closing.is_set():
            connection.request_ack_if_due()
            if not connection.is_congested():
                self._publish_queued(connection)
                if (status := self._status) is not published_status:
                    published_status = status
                    connection.publish("status", encode(status), retain=True)
                    self._error_log.clear_error()
            if connection.poll(self._wakeup_reader):
                self._wakeup_reader.recv(1)
                self._is_wakeup_pending = False
        self._publish_queued(connection)
        if self._skipped_result is not None:
            connection.publish("result", self._skipped_result)  # The last result, even if stale.
        connection.publish("status", OFFLINE, retain=True)
        connection.flush()
        connection.close()

    def _publish_queued(self, connection: Connection) -> None:
        min_queue_time = time.monotonic() - _MAX_RESULT_AGE_SECONDS
        while self._replies:
            connection.publish("reply", encode(self._replies.popleft()))
        # Counted first, so that each event's snapshot and counts are published before it.
        event_count = len(self._events)
        if self._home_assistant is not None:
            self._home_assistant.publish_changes(connection)
        for _ in range(event_count):
            connection.publish("event", encode(self._events.popleft()))
        for _ in range(len(self._results)):
            queue_time, payload = self._results.popleft()
            self._skipped_result = payload if queue_time < min_queue_time else None
            if self._skipped_result is None:
                connection.publish("result", payload)

    def _on_command(self, message: MQTTMessage) -> None:
        if self._channel is not None:
            error = "a retained command is not executed" if message.retain else None
            submit_json(self._channel, bytes(message.payload), self._queue_reply, error)
