"""Requests the messages that the autopilot streams at too low a rate."""

from collections import Counter

from edgetrack.mavlink.dialect import Packet, mavlink
from edgetrack.mavlink.node import Node

_MAX_ATTEMPTS = 4
_MIN_RATE_FRACTION = 0.7


class StreamRequester:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._packet_counts: Counter[int] = Counter()
        self._attempt_counts: Counter[int] = Counter()
        self._connection_count = 0

    def count_packet(self, packet: Packet) -> None:
        self._packet_counts[packet.get_msgId()] += 1

    def request_rates(self, rates: dict[int, float]) -> None:
        """Request `rates`, in Hz by message id, where they are not met. Call it each second."""
        if self._connection_count != self._node.connection_count:
            self._connection_count = self._node.connection_count
            self._attempt_counts.clear()
        for message_id, rate in rates.items():
            if self._packet_counts[message_id] >= _MIN_RATE_FRACTION * rate:
                self._attempt_counts[message_id] = 0
            elif self._attempt_counts[message_id] < _MAX_ATTEMPTS:
                self._attempt_counts[message_id] += 1
                command = mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
                self._node.send_command(command, message_id, 1e6 / rate)
        self._packet_counts.clear()
