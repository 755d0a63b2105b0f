"""A ground station on the firmware's SERIAL0. It reaches the camera only through the firmware."""

from collections import defaultdict

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from support.autopilot import STATION

AUTOPILOT, CAMERA = (1, 1), (1, 100)


class GroundStation:
    """`packets` lists what has arrived by type, each with the simulated time as `time`."""

    def __init__(self, port):
        self.packets = defaultdict(list)
        self.is_armed, self.mode = False, None
        self._port, self._heartbeat_time = port, 0.0
        self.mavlink = mavlink.MAVLink(port, *STATION)
        self.mavlink.robust_parsing = True

    def exchange_packets(self, now):
        for packet in self.mavlink.parse_buffer(b"".join(self._port.read_datagrams())) or ():
            packet.time = now
            self.packets[packet.get_type()].append(packet)
            if packet.get_type() == "HEARTBEAT" and packet.get_srcComponent() == AUTOPILOT[1]:
                self.is_armed = bool(packet.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
                self.mode = packet.custom_mode
        if now - self._heartbeat_time >= 1:
            self._heartbeat_time = now
            self.mavlink.heartbeat_send(
                mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, 0
            )

    def send_command(self, command, *parameters, to=AUTOPILOT):
        self.mavlink.command_long_send(*to, command, 0, *[*parameters, *[0] * 7][:7])

    def get_packets(self, packet_type, since=0.0):
        return [packet for packet in self.packets[packet_type] if packet.time > since]

    def get_status_texts(self, sender_id=CAMERA):
        packets = self.packets["STATUSTEXT"]
        return [packet.text for packet in packets if packet.get_srcComponent() == sender_id[1]]
