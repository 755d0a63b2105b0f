"""A stand-in autopilot, written from the source of ArduCopter 4.5 to 4.7 and PX4 1.14 to 1.18.

It has no clock of its own. `AutopilotThread` runs it in real time, on a socket or a terminal.
"""

import math
import os
import select
import struct
import threading
import time
from collections import deque
from contextlib import suppress

from pymavlink.dialects.v20 import common as mavlink

from edgetrack.camera.rotation import Rotation
from support.collectors import MessageCollector

FIRMWARES = ("ArduPilot", "PX4")
SYSTEM = 7
CAMERA = (SYSTEM, 100)
AUTOPILOT = (SYSTEM, 1)
STATION = (255, 190)
STICK_CHANNEL, RETRACT_CHANNEL = 6, 7
HOME = (45.0, 8.0, 400.0)
RETRACT, MAVLINK_TARGETING, RC_TARGETING = 0, 2, 3
SERVO, MAVLINK_GIMBAL, BRUSHLESS = 1, 6, 7  # MNT1_TYPE

_ROLL_LOCK, _PITCH_LOCK, _YAW_LOCK, _YAW_IN_VEHICLE_FRAME = 4, 8, 16, 32
_DEVICE_REPORT_SECONDS = 0.1
_DEFAULT_VERSIONS = {"ArduPilot": (4, 7), "PX4": (1, 16)}
_DEFAULT_PARAMETERS = {
    "ArduPilot": {
        **{f"RC{channel}_{name}": 0 for channel in range(1, 17) for name in ("OPTION", "DZ")},
        f"RC{STICK_CHANNEL}_OPTION": 213,
        f"RC{RETRACT_CHANNEL}_OPTION": 27,
        f"RC{RETRACT_CHANNEL}_REVERSED": 0,
        "RC_OPTIONS": 32,
        "MNT1_TYPE": BRUSHLESS,
        "MNT1_RC_RATE": 30,
        "MNT1_YAW_MIN": -180,
        "MNT1_YAW_MAX": 180,
        "MNT1_PITCH_MIN": -90,
        "MNT1_PITCH_MAX": 20,
    },
    "PX4": {"MNT_MODE_IN": 0, "MNT_MODE_OUT": 2, "MNT_DO_STAB": 0, "MNT_RANGE_YAW": 360.0},
}


def wrap_degrees(angle):
    return math.remainder(angle, 360)


def create_rotation(roll, pitch, yaw):
    return Rotation.from_euler(*map(math.radians, (roll, pitch, yaw)))


def get_setpoint_angles(setpoint):
    """Return a GIMBAL_MANAGER_SET_ATTITUDE's yaw and pitch, in degrees."""
    attitude = Rotation(*setpoint["q"])
    return math.degrees(attitude.yaw), math.degrees(attitude.pitch)


def get_coordinates(offset):
    """Return the latitude and longitude, in 1e-7 degrees, at a complex `offset` from HOME."""
    return round((HOME[0] + offset.real / 111_132) * 1e7), round(
        (HOME[1] + offset.imag / 78_847) * 1e7
    )


def _clip(value, limits):
    return min(max(value, limits[0]), limits[1])


class PacketEncoder:
    """Encodes one sender's packets."""

    def __init__(self, sender_id, key=None):
        self._buffer = bytearray()
        self.mavlink = mavlink.MAVLink(self, *sender_id)
        self.mavlink.robust_parsing = True
        if key is not None:
            signing = self.mavlink.signing
            signing.secret_key, signing.sign_outgoing = key, True
            signing.timestamp = int((time.time() - 1_420_070_400) * 1e5)

    def write(self, data):
        self._buffer += data

    def take_bytes(self):
        data, self._buffer = bytes(self._buffer), bytearray()
        return data

    def encode_command(self, command, *parameters, to=CAMERA, confirmation=0):
        self.mavlink.command_long_send(*to, command, confirmation, *[*parameters, *[0] * 7][:7])
        return self.take_bytes()


class Autopilot(PacketEncoder):
    """Angles are in degrees. `yaw` and `pitch` are the gimbal's, with yaw from the heading.

    `delay` is the uplink's, and `motor_seconds` is the gimbal's time constant. Keywords in upper
    case set parameters. With `reports_heading_frame`, a MAVLink gimbal reports its yaw from the
    heading even while it is locked.
    """

    def __init__(
        self,
        firmware="ArduPilot",
        version=None,
        *,
        delay=0.0,
        motor_seconds=0.03,
        reports_heading_frame=False,
        key=None,
        system=SYSTEM,
        **parameters,
    ):
        super().__init__((system, 1), key)
        self.firmware, self.version = firmware, version or _DEFAULT_VERSIONS[firmware]
        self.is_px4 = firmware == "PX4"
        self.parameters = dict(_DEFAULT_PARAMETERS[firmware])
        if self.is_px4 and self.version >= (1, 18):
            self.parameters |= {"MNT_MIN_PITCH": -90.0, "MNT_MAX_PITCH": 90.0, "MNT_TAU": 0.3}
        elif self.is_px4:
            self.parameters["MNT_RANGE_PITCH"] = 180.0
        self.parameters |= parameters
        self.received_packets = MessageCollector()
        self.heading = self.vehicle_roll = self.vehicle_pitch = 0.0
        self.yaw = self.pitch = self._roll = 0.0
        self.owner, self.mount_mode = (0, 0), RC_TARGETING
        self.pulses = dict.fromkeys(range(1, 19), 1500) | {RETRACT_CHANNEL: 1000}
        self.fix_type, self.height = 0, 50.0
        self.offset = self.velocity = 0j  # From HOME in metres: north, and east as imaginary.
        self.boot_time = -1234.5
        self.intervals = {0: 1.0, 30: 0.25, 285: 0.2, 281: 0.5, 65: 0.5}
        self.muted_ids = set()
        self.is_roll_first = False  # Whether a servo mount's roll joint precedes its pitch joint.
        self._delay, self._motor_seconds = delay, motor_seconds
        self._reports_heading_frame = reports_heading_frame
        self._uplink = deque()
        self._target_yaw = self._target_pitch = self._previous_heading = 0.0
        self._flags = 0 if self.is_px4 else _ROLL_LOCK | _PITCH_LOCK
        self._rates, self._rate_time = (0.0, 0.0), 0.0
        self._filtered_angles = [0.0, 0.0, 0.0]
        self._reference_pulse, self._was_retracted = 1500, False
        self._now, self._due_times = None, {}
        self._device_report = -math.inf, None

    def handle_packet(self, data, now):
        for packet in self.mavlink.parse_buffer(data) or ():
            sender_id = packet.get_srcSystem(), packet.get_srcComponent()
            self.received_packets.all.append(
                packet.to_dict()
                | {"type_": packet.get_type(), "from": sender_id, "at": now}
                | {"bytes": len(packet.get_msgbuf())}
            )
            if getattr(packet, "target_system", None) == self.mavlink.srcSystem:
                self._uplink.append((now + self._delay, sender_id, packet))

    def step(self, now):
        """Advance to `now`, and return the bytes that were sent."""
        elapsed, self._now = now - (now if self._now is None else self._now), now
        while self._uplink and self._uplink[0][0] <= now:
            self._execute_packet(*self._uplink.popleft()[1:])
        self.offset += self.velocity * elapsed
        self._read_rc_input()
        self._move_gimbal(elapsed)
        for message_id, interval in self.intervals.items():
            if now >= self._due_times.get(message_id, -math.inf):
                self._due_times[message_id] = now + interval - 1e-6
                self._send_message(message_id)
        return self.take_bytes()

    def point_gimbal(self, yaw, pitch):
        self.yaw, self.pitch, self._flags = yaw, pitch, self._flags & ~_YAW_LOCK
        self._target_yaw, self._target_pitch, self._filtered_angles = yaw, pitch, [0, pitch, yaw]

    def get_camera_attitude(self):
        """Return the true rotation from the camera's axes to north, east and down."""
        if not self._is_servo:
            return create_rotation(0, self.pitch, self.yaw + self.heading)
        vehicle = create_rotation(self.vehicle_roll, self.vehicle_pitch, self.heading)
        if self.is_roll_first:
            vehicle @= create_rotation(self._roll, 0, self.yaw)
            return vehicle @ create_rotation(0, self.pitch, 0)
        return vehicle @ create_rotation(self._roll, self.pitch, self.yaw)

    def get_packets(self, packet_type, since=-math.inf):
        return [
            packet
            for packet in self.received_packets.all
            if packet["type_"] == packet_type and packet["at"] >= since
        ]

    def get_setpoints(self, since=-math.inf):
        return self.get_packets("GIMBAL_MANAGER_SET_ATTITUDE", since)

    def get_status_texts(self):
        return [packet["text"] for packet in self.get_packets("STATUSTEXT")]

    @property
    def _is_aux(self):
        return self.parameters.get("MNT_MODE_OUT") == 0

    @property
    def _is_servo(self):
        """Whether the firmware levels the camera. Any other gimbal levels itself."""
        is_stabilised = self._is_aux and self.parameters["MNT_DO_STAB"] == 1
        return is_stabilised or self.parameters.get("MNT1_TYPE") == SERVO

    def _get_limits(self):
        values = self.parameters
        if not self.is_px4:
            return [
                (values[f"MNT1_{axis}_MIN"], values[f"MNT1_{axis}_MAX"])
                for axis in ("YAW", "PITCH")
            ]
        if not self._is_aux:
            return (-180, 180), (-90, 20)
        yaw_limits = -values["MNT_RANGE_YAW"] / 2, values["MNT_RANGE_YAW"] / 2
        if self.version >= (1, 18):
            return yaw_limits, (values["MNT_MIN_PITCH"], values["MNT_MAX_PITCH"])
        return yaw_limits, (-values["MNT_RANGE_PITCH"] / 2, values["MNT_RANGE_PITCH"] / 2)

    def _read_rc_input(self):
        pulse = self.pulses[STICK_CHANNEL]
        if self.is_px4:  # A quarter of the range takes over, and setpoints are then ignored.
            if abs(pulse - self._reference_pulse) > 125:
                self._reference_pulse, self.owner = pulse, AUTOPILOT
                self._set_mount_mode(RC_TARGETING)
            return
        switch = self.pulses[RETRACT_CHANNEL]
        is_reversed = self.parameters[f"RC{RETRACT_CHANNEL}_REVERSED"]
        is_retracted = (switch > 1800) != bool(is_reversed and self.parameters["RC_OPTIONS"] & 128)
        if not 1200 <= switch <= 1800 and is_retracted != self._was_retracted:  # Edges only.
            self._was_retracted = is_retracted
            self._set_mount_mode(RETRACT if is_retracted else RC_TARGETING)
        dead_zone = max(self.parameters[f"RC{STICK_CHANNEL}_DZ"], 10)
        if self.mount_mode == MAVLINK_TARGETING and abs(pulse - self._reference_pulse) > dead_zone:
            self._set_mount_mode(RC_TARGETING)
        if self.mount_mode != MAVLINK_TARGETING:
            self._reference_pulse = pulse

    def _set_mount_mode(self, mode):
        self.mount_mode, self._rates = mode, (0.0, 0.0)
        self._flags &= ~_YAW_LOCK
        self._target_yaw, self._target_pitch = (0, 0) if mode == RETRACT else (self.yaw, self.pitch)

    def _get_rate_timeout(self):
        if not self.is_px4:
            return 3.0 if self.version >= (4, 7) else math.inf
        # With MNT_MODE_IN 0, every RC sample restarts the timer.
        return 2.0 if self.version >= (1, 16) and self.parameters["MNT_MODE_IN"] else math.inf

    def _move_gimbal(self, elapsed):
        if self._now - self._rate_time < self._get_rate_timeout():
            self._target_yaw += self._rates[0] * elapsed
            self._target_pitch += self._rates[1] * elapsed
        roll, pitch, yaw = 0.0, self._target_pitch, self._target_yaw
        is_locked = self._flags & _YAW_LOCK
        stabilisation = self.parameters.get("MNT_DO_STAB")
        if is_locked and (not self._is_aux or stabilisation in (1, 2)):
            yaw = wrap_degrees(yaw - self.heading)
        yaw_limits, pitch_limits = self._get_limits()
        yaw = _clip(yaw, yaw_limits)
        if self._is_servo and self._flags & _PITCH_LOCK:
            tilt = complex(self.vehicle_roll, self.vehicle_pitch)
            if not self.is_px4:  # PX4 does not rotate the tilt into the gimbal's yaw.
                tilt *= complex(math.cos(math.radians(yaw)), -math.sin(math.radians(yaw)))
            roll, pitch = -tilt.real, pitch - tilt.imag
        if self._is_aux and self.version >= (1, 18):
            if self._flags & _PITCH_LOCK and stabilisation not in (1, 3):
                pitch = self._filtered_angles[1]  # A lock with no stabilisation is ignored.
            weight = elapsed / (elapsed + self.parameters["MNT_TAU"]) if elapsed else 0
            pairs = zip(self._filtered_angles, (roll, pitch, yaw), strict=True)
            roll, pitch, yaw = self._filtered_angles = [a + weight * (b - a) for a, b in pairs]
        self._outputs = roll, _clip(pitch, pitch_limits), yaw
        is_device = self.parameters.get("MNT1_TYPE", self.parameters.get("MNT_MODE_OUT"))
        if is_locked and is_device == (2 if self.is_px4 else MAVLINK_GIMBAL):  # It has a gyro.
            self.yaw -= wrap_degrees(self.heading - self._previous_heading)
        self._previous_heading = self.heading
        weight = 1 - math.exp(-elapsed / self._motor_seconds)
        self._roll += weight * (roll - self._roll)
        self.pitch += weight * (self._outputs[1] - self.pitch)
        self.yaw += weight * (yaw - self.yaw)

    def _execute_packet(self, sender_id, packet):
        packet_type = packet.get_type()
        if packet_type == "GIMBAL_MANAGER_SET_ATTITUDE":
            if not self.is_px4 or sender_id == self.owner:  # ArduPilot obeys any sender.
                self._set_target(packet)
        elif packet_type == "PARAM_REQUEST_READ" and packet.param_id in self.parameters:
            value, value_type = self.parameters[packet.param_id], mavlink.MAV_PARAM_TYPE_REAL32
            if isinstance(value, int):
                value_type = mavlink.MAV_PARAM_TYPE_INT32
                value = struct.unpack("<f", struct.pack("<i", value))[0] if self.is_px4 else value
            self.mavlink.param_value_send(packet.param_id.encode(), value, value_type, 1000, 65535)
        elif packet_type == "COMMAND_LONG":
            self._execute_command(sender_id, packet)
            self.mavlink.command_ack_send(packet.command, 0, 0, 0, *sender_id)

    def _set_target(self, packet):
        rates = math.degrees(packet.angular_velocity_z), math.degrees(packet.angular_velocity_y)
        has_angles, has_rates = not math.isnan(packet.q[0]), not math.isnan(sum(rates))
        if has_angles == has_rates:
            return
        self.mount_mode, self._rate_time = MAVLINK_TARGETING, self._now
        self._rates = rates if has_rates else (0.0, 0.0)
        if has_angles:
            self._target_yaw, self._target_pitch = get_setpoint_angles(packet.to_dict())
            self._flags = packet.flags | (0 if self.is_px4 else _ROLL_LOCK | _PITCH_LOCK)

    def _execute_command(self, sender_id, packet):
        command = packet.command
        if command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            self.intervals[int(packet.param1)] = packet.param2 / 1e6
        elif command == mavlink.MAV_CMD_REQUEST_MESSAGE:
            self._send_message(int(packet.param1))
        elif command == mavlink.MAV_CMD_DO_MOUNT_CONFIGURE and not self.is_px4:
            self._set_mount_mode(int(packet.param1))
        elif command == mavlink.MAV_CMD_DO_MOUNT_CONTROL and not self.is_px4:
            self._set_mount_mode(int(packet.param7))
            min_yaw, max_yaw = self._get_limits()[0]
            if self.version < (4, 6) and min_yaw >= max_yaw:
                self.heading = packet.param3
        elif command == mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE:
            previous_owner = self.owner
            if packet.param1 >= 0:
                self.owner = (int(packet.param1), int(packet.param2))
            elif packet.param1 == -3 and (self.is_px4 or self.owner == sender_id):
                pairs = zip(self.owner, sender_id, strict=True)  # PX4 compares each id alone.
                self.owner = tuple(0 if owner == sender else owner for owner, sender in pairs)
            if self.owner != previous_owner:
                self._send_message(281)

    def _get_gimbal_report(self):
        """Return the flags and the roll, pitch and yaw of GIMBAL_DEVICE_ATTITUDE_STATUS."""
        flags = self._flags | (self.mount_mode == RETRACT)
        is_earth_frame = flags & _YAW_LOCK and not self._reports_heading_frame
        device_angles = 0, self.pitch, self.yaw + (self.heading if is_earth_frame else 0)
        if self._is_aux:
            if self.version >= (1, 18):
                frame_flag = 0 if flags & _YAW_LOCK else _YAW_IN_VEHICLE_FRAME
                return flags | frame_flag, (0, self._target_pitch, self._target_yaw)
            return (flags if self.version >= (1, 16) else 30), self._outputs
        if self.is_px4:
            return flags | (0 if is_earth_frame else _YAW_IN_VEHICLE_FRAME), device_angles
        flags |= _YAW_IN_VEHICLE_FRAME  # Whatever the frame is.
        if self.parameters["MNT1_TYPE"] == MAVLINK_GIMBAL:
            # The firmware relays the device's last report, with its own, newer timestamp.
            if self._now - self._device_report[0] > _DEVICE_REPORT_SECONDS - 1e-6:
                self._device_report = self._now, device_angles
            return flags, self._device_report[1]
        if self.version >= (4, 6):
            return flags, self._outputs
        return flags, (0, self._target_pitch, self._outputs[2])

    def _send_message(self, message_id):
        if message_id in self.muted_ids:
            return
        encoder, time_ms = self.mavlink, round((self._now - self.boot_time) * 1e3) % 2**32
        if message_id == 0:
            encoder.heartbeat_send(mavlink.MAV_TYPE_QUADROTOR, 12 if self.is_px4 else 3, 0, 0, 4)
        elif message_id == 30:
            angles = self.vehicle_roll, self.vehicle_pitch, wrap_degrees(self.heading)
            encoder.attitude_send(time_ms, *map(math.radians, angles), 0, 0, 0)
        elif message_id == 24:
            encoder.gps_raw_int_send(0, self.fix_type, 0, 0, 0, 0, 0, 0, 0, 0)
        elif message_id == 33:
            altitudes = round((HOME[2] + self.height) * 1e3), round(self.height * 1e3)
            speeds = round(self.velocity.real * 100), round(self.velocity.imag * 100), 0
            coordinates = get_coordinates(self.offset)
            encoder.global_position_int_send(time_ms, *coordinates, *altitudes, *speeds, 0)
        elif message_id == 65:
            # The pilot is always flying, on channel 1.
            pulses = self.pulses | {1: 1500 + time_ms % 400}
            encoder.rc_channels_send(time_ms, 16, *pulses.values(), 255)
        elif message_id == 148:
            version = self.version[0] << 24 | self.version[1] << 16 | 255
            encoder.autopilot_version_send(0, version, 0, 0, 0, *[[0] * 8] * 3, 0, 0, 0)
        elif message_id == 280:
            yaw_limits, pitch_limits = (map(math.radians, axis) for axis in self._get_limits())
            encoder.gimbal_manager_information_send(time_ms, 0, 1, 0, 0, *pitch_limits, *yaw_limits)
        elif message_id == 281:
            encoder.gimbal_manager_status_send(time_ms, 12, 1, *self.owner, 0, 0)
        elif message_id == 285:
            flags, angles = self._get_gimbal_report()
            encoder.gimbal_device_attitude_status_send(
                0, 0, time_ms, flags, create_rotation(*angles), *[math.nan] * 3, 0
            )


class AutopilotThread:
    """Runs an autopilot in real time on a file descriptor."""

    def __init__(self, autopilot, descriptor):
        self.autopilot, self._descriptor = autopilot, descriptor
        self._is_closing = False
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._thread.start()

    def write(self, data):
        os.write(self._descriptor, data)

    def send_command(self, data):
        """Return the result in the next acknowledgement."""
        self.autopilot.received_packets.skip_existing()
        self.write(data)
        return self.autopilot.received_packets.next(type_="COMMAND_ACK")["result"]

    def _run_loop(self):
        while not self._is_closing:
            with suppress(OSError):  # The runner has not started, or has exited.
                if select.select([self._descriptor], [], [], 0.005)[0]:
                    self.autopilot.handle_packet(os.read(self._descriptor, 4096), time.monotonic())
                if data := self.autopilot.step(time.monotonic()):
                    self.write(data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._is_closing = True
        self._thread.join()
