"""This component's identity on the MAVLink network, and its vehicle."""

import math
from collections.abc import Callable
from enum import Enum

from edgetrack.mavlink.dialect import Packet, mavlink
from edgetrack.mavlink.options import MavlinkOptions
from edgetrack.mavlink.rate_limits import MessageRates, RateLimiter
from edgetrack.utils.log import DeduplicatedErrorLog, log

NodeId = tuple[int, int]  # A system id and a component id.

_HEARTBEAT_TIMEOUT_SECONDS = 5.0
_WARNING_INTERVAL_SECONDS = 10.0
_MAX_TEXT_BYTES = 50


class Firmware(Enum):
    ARDUPILOT = "ArduPilot"
    PX4 = "PX4"
    UNKNOWN = "an unknown firmware"


_FIRMWARES = {
    mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: Firmware.ARDUPILOT,
    mavlink.MAV_AUTOPILOT_PX4: Firmware.PX4,
}


def get_sender_id(packet: Packet) -> NodeId:
    return packet.get_srcSystem(), packet.get_srcComponent()


class Node:
    """Binds to the first vehicle that it receives, so it never commands another's gimbal.

    `write_packet` sends a packet with the given source system id.
    """

    def __init__(
        self,
        options: MavlinkOptions,
        rates: MessageRates,
        write_packet: Callable[[Packet, int], None],
    ) -> None:
        self.id: NodeId = (options.system or 1, options.component)
        self.rates = rates
        self.autopilot_id: NodeId | None = None
        self.firmware = Firmware.UNKNOWN
        self.connection_count = 0  # After a timeout, the autopilot may have restarted.
        self._is_bound = options.system is not None
        self._write_packet = write_packet
        self._last_heartbeat_time = -math.inf
        self._other_vehicle_log = DeduplicatedErrorLog("MAVLink")
        self._text_limiter = RateLimiter(1, burst=3)
        self._warning_times: dict[str, float] = {}

    def handle_heartbeat(self, heartbeat: Packet, now: float) -> None:
        system, component = sender_id = get_sender_id(heartbeat)
        if (
            heartbeat.autopilot == mavlink.MAV_AUTOPILOT_INVALID
            or heartbeat.type == mavlink.MAV_TYPE_GCS
            or not system
            or component != mavlink.MAV_COMP_ID_AUTOPILOT1  # Some gimbals name a firmware.
        ):
            return
        if self._is_bound and system != self.id[0]:
            self._other_vehicle_log.log_error(
                f"ignoring vehicle {system}: the camera is bound to vehicle {self.id[0]}; "
                "--mavlink-system selects another"
            )
            return
        self.id, self.autopilot_id, self._is_bound = (system, self.id[1]), sender_id, True
        self.firmware = _FIRMWARES.get(heartbeat.autopilot, Firmware.UNKNOWN)
        if not self.is_connected(now):
            self.connection_count += 1
            log.info("MAVLink: found vehicle %d, on %s", system, self.firmware.value)
        self._last_heartbeat_time = now

    def is_connected(self, now: float) -> bool:
        """Return whether the autopilot's last heartbeat is recent."""
        return now - self._last_heartbeat_time < _HEARTBEAT_TIMEOUT_SECONDS

    def send_packet(self, packet: Packet, *, system: int | None = None) -> None:
        """Send `packet`, by default with the vehicle's system id as its source."""
        self._write_packet(packet, system or self.id[0])

    def send_command(self, command: int, *parameters: float) -> None:
        """Send a COMMAND_LONG to the autopilot. Omitted parameters are 0."""
        assert self.autopilot_id is not None
        padded = (*parameters, *[0] * 7)[:7]
        self.send_packet(
            mavlink.MAVLink_command_long_message(*self.autopilot_id, command, 0, *padded)
        )

    def send_status_text(self, text: str, now: float) -> bool:
        """Log `text` and send it to the operator. Returns False if the rate limit dropped it."""
        if not self._text_limiter.try_acquire(now):
            return False
        log.info("MAVLink: %s", text)
        encoded = text.encode("ascii", "replace")[:_MAX_TEXT_BYTES]
        self.send_packet(mavlink.MAVLink_statustext_message(mavlink.MAV_SEVERITY_WARNING, encoded))
        return True

    def send_warning(self, text: str, now: float) -> None:
        """Report a persistent condition, at most once in 10 s. `text` is from a small set."""
        is_due = now - self._warning_times.get(text, -math.inf) >= _WARNING_INTERVAL_SECONDS
        if is_due and self.send_status_text(text, now):
            self._warning_times[text] = now
