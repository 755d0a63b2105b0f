"""Reads and caches the autopilot's parameters and static messages. It sets nothing."""

import math
import struct

from edgetrack.mavlink.dialect import Packet, mavlink
from edgetrack.mavlink.node import Firmware, Node
from edgetrack.mavlink.rate_limits import RateLimiter

_RETRY_SECONDS = 1.0
_REQUEST_BURST = 4  # ArduPilot queues few replies.


class MissingValueError(LookupError):
    """The autopilot has not yet sent the parameter or message that the argument names."""


class ParameterCache:
    """A value is requested from its first lookup on, until it arrives.

    One cached parameter is re-read each second, which detects a change or a quick restart.
    """

    def __init__(self, node: Node) -> None:
        self.revision = 0  # Incremented at each change.
        self._node = node
        self._parameters: dict[str, float] = {}
        self._messages: dict[int, Packet] = {}
        self._request_times: dict[str | int, float] = {}  # By parameter name or message id.
        self._request_limiter = RateLimiter(node.rates.parameters, _REQUEST_BURST)
        self._refresh_limiter = RateLimiter(1, burst=1)
        self._connection_count = 0

    def get_parameters(self, *names: str) -> list[float]:
        """Return the values of `names`. Raises MissingValueError until all have arrived."""
        for name in names:
            self._request_times.setdefault(name, -math.inf)
        try:
            return [self._parameters[name] for name in names]
        except KeyError as error:
            raise MissingValueError(*error.args) from None

    def get_message(self, message_id: int) -> Packet | None:
        """Return the message with this id, or None until it has arrived."""
        self._request_times.setdefault(message_id, -math.inf)
        return self._messages.get(message_id)

    def get_version(self) -> tuple[int, int]:
        """Return the firmware's major and minor version. Raises MissingValueError until known."""
        if (message := self.get_message(mavlink.MAVLINK_MSG_ID_AUTOPILOT_VERSION)) is None:
            raise MissingValueError("AUTOPILOT_VERSION")
        return message.flight_sw_version >> 24, message.flight_sw_version >> 16 & 0xFF

    def handle_packet(self, packet: Packet) -> None:
        """Cache a packet from the autopilot, if it has been looked up."""
        if packet.get_msgId() in self._request_times:
            self._messages[packet.get_msgId()] = packet
            self.revision += 1
        elif packet.get_type() == "PARAM_VALUE" and packet.param_id in self._request_times:
            value = packet.param_value
            is_integer = packet.param_type == mavlink.MAV_PARAM_TYPE_INT32
            if is_integer and self._node.firmware is Firmware.PX4:  # Sent bytewise, not cast.
                [value] = struct.unpack("<i", struct.pack("<f", value))
            if math.isfinite(value) and value != self._parameters.get(packet.param_id):
                self._parameters[packet.param_id] = value
                self.revision += 1

    def send_requests(self, now: float) -> None:
        """Send the requests that are due. Call it at each tick while connected."""
        if self._connection_count != self._node.connection_count:
            self._connection_count = self._node.connection_count
            self._parameters, self._messages = {}, {}
            self.revision += 1
        for key, request_time in self._request_times.items():
            is_cached = key in self._parameters or key in self._messages
            if not is_cached and now - request_time >= _RETRY_SECONDS:
                if not self._request_limiter.try_acquire(now):
                    return
                self._send_request(key, now)
        if self._parameters and self._refresh_limiter.try_acquire(now):
            self._send_request(min(self._parameters, key=self._request_times.__getitem__), now)

    def _send_request(self, key: str | int, now: float) -> None:
        self._request_times[key] = now
        if isinstance(key, int):
            self._node.send_command(mavlink.MAV_CMD_REQUEST_MESSAGE, key)
        elif (target := self._node.autopilot_id) is not None:
            request = mavlink.MAVLink_param_request_read_message(*target, key.encode(), -1)
            self._node.send_packet(request)
