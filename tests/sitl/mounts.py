"""The gimbal hardware that the firmware's mount drivers move. Angles are in degrees."""

import math

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from edgetrack.camera.rotation import Rotation
from sitl.firmware import TICK_RATE
from support.autopilot import BRUSHLESS, MAVLINK_GIMBAL, SERVO, create_rotation, wrap_degrees

_LIMITS = {"ROLL": (-45, 45), "PITCH": (-90, 20), "YAW": (-180, 180)}
_LIMIT_PARAMETERS = {
    f"MNT1_{axis}_{end}": limit
    for axis, limits in _LIMITS.items()
    for end, limit in zip(("MIN", "MAX"), limits, strict=True)
}
_SERVO_FUNCTIONS = {9: 8, 10: 7, 11: 6}  # Roll, pitch and yaw, by output channel.
_MIN_PULSE, _MAX_PULSE = 1000, 2000
_GIMBAL_ID = (1, mavlink.MAV_COMP_ID_GIMBAL)


def _move_motors(mount, angles, targets, tick_count):
    """Return `angles` after `tick_count` ticks of a rate-limited first-order response."""
    seconds = tick_count / TICK_RATE
    steps = np.subtract(targets, angles) * (1 - math.exp(-seconds / mount.TIME_CONSTANT))
    return angles + steps.clip(-mount.MAX_RATE * seconds, mount.MAX_RATE * seconds)


class FixedMount:
    """No gimbal: the camera looks down."""

    def __init__(self):
        self.parameters = {}

    def advance_ticks(self, tick_count, firmware, station):
        self.attitude = firmware.attitude @ create_rotation(0, -90, 0)


class ServoMount:
    """Three servos, which the firmware stabilises. From the vehicle outward: yaw, pitch, roll."""

    MOUNT_TYPE, TIME_CONSTANT, MAX_RATE = SERVO, 0.02, 400

    def __init__(self):
        self.parameters = {"MNT1_TYPE": self.MOUNT_TYPE} | _LIMIT_PARAMETERS
        for channel, function in _SERVO_FUNCTIONS.items():
            values = {"FUNCTION": function, "MIN": _MIN_PULSE, "MAX": _MAX_PULSE}
            self.parameters |= {f"SERVO{channel}_{name}": value for name, value in values.items()}
        self._angles = np.zeros(3)

    def advance_ticks(self, tick_count, firmware, station):
        if outputs := station.packets["SERVO_OUTPUT_RAW"]:
            targets = [
                np.interp(getattr(outputs[-1], f"servo{n}_raw"), (_MIN_PULSE, _MAX_PULSE), limits)
                for n, limits in zip(_SERVO_FUNCTIONS, self._get_limits(), strict=True)
            ]
            self._angles = _move_motors(self, self._angles, targets, tick_count)
        self.attitude = self._compute_attitude(firmware.attitude, *self._angles)

    def _get_limits(self):
        return [
            [self.parameters[f"MNT1_{axis}_{end}"] for end in ("MIN", "MAX")] for axis in _LIMITS
        ]

    def _compute_attitude(self, vehicle, roll, pitch, yaw):
        return vehicle @ create_rotation(roll, pitch, yaw)


class RollFirstServoMount(ServoMount):
    """From the vehicle outward: yaw, roll, pitch."""

    def _compute_attitude(self, vehicle, roll, pitch, yaw):
        return vehicle @ create_rotation(roll, 0, yaw) @ create_rotation(0, pitch, 0)


class SlowServoMount(RollFirstServoMount):
    TIME_CONSTANT = 0.07


class BrushlessMount(ServoMount):
    """It levels itself, and takes its angles from PWM."""

    MOUNT_TYPE, MAX_RATE = BRUSHLESS, 300

    def _compute_attitude(self, vehicle, roll, pitch, yaw):
        return create_rotation(roll, pitch, yaw + math.degrees(vehicle.yaw))


class MavlinkMount:
    """A gimbal device on SERIAL1. It reports 10 times a second, to the autopilot alone.

    While its yaw is locked, its gyro holds it, and its reports are in the earth frame.
    """

    TIME_CONSTANT, MAX_RATE, REPORT_RATE = 0.15, 180, 10

    def __init__(self):
        self.parameters = {"MNT1_TYPE": MAVLINK_GIMBAL} | _LIMIT_PARAMETERS
        self._mavlink = None
        self._angles, self._targets = np.zeros(2), (0.0, 0.0)  # Pitch, and yaw from the heading.
        self._flags = self._tick_count = self._heading = 0

    def advance_ticks(self, tick_count, firmware, station):
        port, heading = firmware.ports[1], math.degrees(firmware.attitude.yaw)
        self._mavlink = self._mavlink or mavlink.MAVLink(port, *_GIMBAL_ID)
        self._mavlink.robust_parsing = True
        for packet in self._mavlink.parse_buffer(b"".join(port.read_datagrams())) or ():
            self._handle_packet(packet)
        pitch, yaw = self._targets
        is_locked = self._flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK
        if is_locked:
            self._angles[1] -= wrap_degrees(heading - self._heading)
            yaw = wrap_degrees(yaw - heading)
        self._heading = heading
        self._angles = _move_motors(self, self._angles, (pitch, yaw), tick_count)
        pitch, yaw = self._angles = np.clip(self._angles, *np.transpose([*_LIMITS.values()][1:]))
        self.attitude = create_rotation(0, pitch, yaw + heading)
        self._tick_count += tick_count
        if self._tick_count % TICK_RATE < tick_count:
            self._mavlink.heartbeat_send(
                mavlink.MAV_TYPE_GIMBAL, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, 4
            )
        if self._tick_count % (TICK_RATE // self.REPORT_RATE) < tick_count:
            attitude = self.attitude if is_locked else create_rotation(0, pitch, yaw)
            time_ms = self._tick_count * 1000 // TICK_RATE
            self._mavlink.gimbal_device_attitude_status_send(
                1, 1, time_ms, self._flags, attitude, *[math.nan] * 3, 0
            )

    def _handle_packet(self, packet):
        if packet.get_type() == "GIMBAL_DEVICE_SET_ATTITUDE":
            if packet.flags & mavlink.GIMBAL_DEVICE_FLAGS_RETRACT:
                self._targets = (0.0, 0.0)
            elif not math.isnan(packet.q[0]):
                attitude = Rotation(*packet.q)
                self._targets = math.degrees(attitude.pitch), math.degrees(attitude.yaw)
            else:  # The firmware sends rates 50 times a second.
                is_locked = packet.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK
                pitch, yaw = self._targets
                if is_locked != self._flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK:
                    yaw = self._angles[1] + (self._heading if is_locked else 0)
                steps = np.degrees([packet.angular_velocity_y, packet.angular_velocity_z]) / 50
                self._targets = pitch + steps[0], yaw + steps[1]
            self._flags = packet.flags
        elif packet.get_type() == "COMMAND_LONG" and packet.target_component == _GIMBAL_ID[1]:
            limits = np.radians([*_LIMITS.values()]).ravel()
            self._mavlink.gimbal_device_information_send(0, b"test", b"", b"", *[0] * 5, *limits)


MOUNTS = {
    "fixed": FixedMount,
    "servo": ServoMount,
    "roll_first_servo": RollFirstServoMount,
    "slow_servo": SlowServoMount,
    "brushless": BrushlessMount,
    "mavlink": MavlinkMount,
}
GIMBALS = ("servo", "brushless", "mavlink")
