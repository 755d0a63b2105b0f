"""Closes the loop: firmware, gimbal, rendered camera, `edgetrack run`, and firmware again."""

import json
import math
import os
import socket
import sys
from collections import deque
from contextlib import ExitStack
from copy import copy
from typing import NamedTuple

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from sitl.firmware import TICK_RATE, Firmware, UdpPort
from sitl.ground_station import AUTOPILOT, CAMERA, GroundStation
from sitl.launcher import FRAME_RATE, SHARED_LAYOUT
from sitl.mounts import MOUNTS
from support.collectors import find_free_port
from support.ground_scene import FOV, SIZE, View
from support.process import EdgetrackProcess

GUIDED, LOITER, LAND, FOLLOW = 4, 5, 9, 23
THROTTLE_CHANNEL, YAW_CHANNEL, STICK_CHANNEL, RETRACT_CHANNEL, TRACK_CHANNEL = 3, 4, 6, 7, 8
FOLLOW_OFFSET = (-20, 0, -20)
_CAMERA_LATENCY_SECONDS = 0.05  # From the exposure to the result.
_PARAMETERS = {
    f"RC{STICK_CHANNEL}_OPTION": 213,
    f"RC{RETRACT_CHANNEL}_OPTION": 27,
    "MNT1_RC_RATE": 30,
    "SERIAL2_BAUD": 921,
    "SERIAL1_BAUD": 921,
    "PILOT_Y_RATE": 125,
    "PLND_ENABLED": 1,
    "PLND_TYPE": 1,
    "PLND_LAG": _CAMERA_LATENCY_SECONDS,
    "FOLL_ENABLE": 1,
    "FOLL_SYSID": 200,
    **{f"FOLL_OFS_{axis}": value for axis, value in zip("XYZ", FOLLOW_OFFSET, strict=True)},
}
_LANDED_HEIGHT = 0.15
_RUNNER_TIMEOUT_SECONDS = 60
_SETUP_TICKS = 8  # Until there is a target, larger steps save time.
_VELOCITY_AND_YAW_RATE, _POSITION_AND_YAW = 0b010111000111, 0b100111111000


class Sample(NamedTuple):
    """One frame: the runner's result, and the truth at its exposure."""

    time: float
    result: dict
    error: float  # Degrees from the optical axis to the target.
    target_position: np.ndarray
    vehicle_position: np.ndarray


class Flight:
    """Simulated time advances only in this object's methods. `parameters` are the firmware's."""

    def __init__(self, executable, directory, stack, mount, parameters):
        self.mount = MOUNTS[mount]()
        self.mount.parameters |= parameters
        self.firmware = Firmware(executable, directory, stack, _PARAMETERS | self.mount.parameters)
        self.station = GroundStation(self.firmware.ports[0])
        self._directory, self._runner_stack = directory, stack.enter_context(ExitStack())
        self._tick_count = 0
        self.reset()
        self.wait_until(lambda: self.station.mode is not None)
        if mount != "mavlink":
            self.set_message_rate(mavlink.MAVLINK_MSG_ID_SERVO_OUTPUT_RAW, 100)
        self.run_for(15)  # The firmware looks for a MAVLink gimbal after 10 s.

    @property
    def now(self):
        return self._tick_count / TICK_RATE

    @property
    def view(self):
        return View(self.firmware.position, self.mount.attitude)

    @property
    def is_landed(self):
        return -self.firmware.position[2] < _LANDED_HEIGHT

    def reset(self):
        """Remove the runner, the target and the records, and centre the RC transmitter."""
        self.kill_runner()
        self.target, self.samples, self._exposures = None, [], deque()
        self.is_cable_connected, self.is_firmware_stalled = True, False
        self.firmware.pulses |= dict.fromkeys((THROTTLE_CHANNEL, YAW_CHANNEL, STICK_CHANNEL), 1500)
        self.firmware.pulses |= dict.fromkeys((RETRACT_CHANNEL, TRACK_CHANNEL), 1000)
        self.station.packets.clear()

    def run_for(self, seconds):
        """Return the samples of that time."""
        first_index, end = len(self.samples), self._tick_count + round(seconds * TICK_RATE)
        while self._tick_count < end:
            self._advance_time()
        return self.samples[first_index:]

    def wait_until(self, predicate, timeout=60):
        deadline = self.now + timeout
        while not (value := predicate()):
            assert self.now < deadline, self.station.get_status_texts(AUTOPILOT)[-5:]
            self._advance_time()
        return value

    def execute_command(self, command, *parameters, to=AUTOPILOT):
        """Return whether the command is accepted."""
        start_time = self.now
        self.station.send_command(command, *parameters, to=to)

        def find_replies():
            packets = self.station.get_packets("COMMAND_ACK", start_time)
            return [packet for packet in packets if packet.command == command]

        return self.wait_until(find_replies, 10)[0].result == mavlink.MAV_RESULT_ACCEPTED

    def set_message_rate(self, message_id, rate):
        assert self.execute_command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, message_id, 1e6 / rate)

    def set_mode(self, mode):
        assert self.execute_command(mavlink.MAV_CMD_DO_SET_MODE, 1, mode)

    def hover_over_home(self, height, heading=0):
        """Take off if landed, and hover `height` metres up, facing `heading` degrees."""
        if self.is_landed:
            self._take_off()
        self.firmware.pulses[THROTTLE_CHANNEL] = 1500
        self.set_mode(GUIDED)
        position, yaw = (0, 0, -height), math.radians(heading)
        self.station.mavlink.set_position_target_local_ned_send(
            0, *AUTOPILOT, 1, _POSITION_AND_YAW, *position, *[0] * 6, yaw, 0
        )
        self.wait_until(
            lambda: (
                math.dist(self.firmware.position, position) < 2
                and math.hypot(*self.firmware.velocity) < 0.4
                and abs(self.firmware.attitude.yaw - yaw) < 0.05
            )
        )
        self.run_for(1)

    def fly_at(self, north, east):
        """Request a velocity in metres a second, which holds for 3 s, with no turn."""
        self.station.mavlink.set_position_target_local_ned_send(
            0, *AUTOPILOT, 1, _VELOCITY_AND_YAW_RATE, 0, 0, 0, north, east, *[0] * 6
        )

    def point_gimbal(self, target, yaw_offset=0.0):
        """Put `target` in the scene, and turn the gimbal to it, plus `yaw_offset` degrees."""
        self.target = target
        north, east, down = target.position - self.firmware.position
        pitch = -math.degrees(math.atan2(down, math.hypot(north, east)))
        yaw = math.degrees(math.atan2(east, north) - self.firmware.attitude.yaw) + yaw_offset
        command = mavlink.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW
        assert self.execute_command(command, pitch, yaw, math.nan, math.nan)
        self.run_for(1.5)

    def start_runner(self, *flags):
        """Start `edgetrack run` on SERIAL2, and wait until it has read the parameters."""
        stack, path = self._runner_stack, self._directory / "shared"
        self._shared = np.memmap(path, SHARED_LAYOUT, "w+", shape=1)
        self._shared["now"] = self.now
        self._barrier, child_socket = map(stack.enter_context, socket.socketpair())
        self._barrier.settimeout(_RUNNER_TIMEOUT_SECONDS)
        link_port, control_port = (find_free_port(socket.SOCK_DGRAM) for _ in range(2))
        self._link = UdpPort(stack, ("127.0.0.1", link_port))
        self._control, self._results = UdpPort(stack, ("127.0.0.1", control_port)), UdpPort(stack)
        runner = EdgetrackProcess(
            *(path, child_socket.fileno(), "run", "0", "--fov", FOV, *flags),
            *("--mavlink", f"udpin://127.0.0.1:{link_port}", "--video-delay-ms", 0),
            *("--control", f"udp://127.0.0.1:{control_port}"),
            *("--send", f"udp://{self._results.address}"),
            program=[sys.executable, "-m", "sitl.launcher"],
            env={"PYTHONPATH": os.pathsep.join(sys.path)},
            pass_fds=[child_socket.fileno()],
            cwd=self._directory,
        )
        self.runner = stack.enter_context(runner)
        child_socket.close()
        self._process_frame(self.now, self.view, None)
        self.run_for(3.5)

    def kill_runner(self):
        self._runner_stack.close()  # With SIGKILL.
        self.runner = None

    def select_target(self, label=None):
        """Drag a box in the ground station or, with a `label`, send it to the control port."""
        left, top, right, bottom = box = self.view.project_box(self.target)
        if label is None:
            command = mavlink.MAV_CMD_CAMERA_TRACK_RECTANGLE
            assert self.execute_command(command, *box / (SIZE * 2), to=CAMERA)
        else:
            command = {"command": "track", "box": [left, top, right - left, bottom - top]}
            self._control.write(json.dumps(command | {"label": label}).encode())
        self.wait_until(lambda: self.samples[-1].result["state"] == "tracking", 5)

    def start_tracking(self, target, *flags, height, label=None):
        """Hover `height` metres up, and track `target` with the gimbal until it is centred."""
        self.hover_over_home(height)
        self.point_gimbal(target, yaw_offset=4)
        self.start_runner("--gimbal", *flags)
        self.select_target(label)
        self.run_for(2)

    def _take_off(self):
        self.firmware.pulses[THROTTLE_CHANNEL] = 1000
        self.wait_until(lambda: not self.station.is_armed)
        self.set_mode(GUIDED)
        self.wait_until(
            lambda: self.run_for(1) or self.execute_command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
        )
        assert self.execute_command(mavlink.MAV_CMD_NAV_TAKEOFF, *[0] * 6, 10)
        self.wait_until(lambda: self.firmware.position[2] < -3)

    def _advance_time(self):
        tick_count = _SETUP_TICKS if self.target is None and self.runner is None else 1
        self._tick_count += tick_count
        if not self.is_firmware_stalled:
            self.firmware.advance_ticks(tick_count)
        self.station.exchange_packets(self.now)
        self.mount.advance_ticks(tick_count, self.firmware, self.station)
        if self.target is not None:
            self.target.position = self.target.position + self.target.velocity / TICK_RATE
        downlink = b"".join(self.firmware.ports[2].read_datagrams())
        if self.runner is not None:
            self._advance_runner(downlink)

    def _advance_runner(self, downlink):
        self._shared["now"] = self.now
        self._link.write(downlink if self.is_cable_connected else b"")
        self._wait_for_runner()
        if self._tick_count % (TICK_RATE // FRAME_RATE) == 0:
            self._exposures.append((self.now, self.view, copy(self.target)))
        if self._exposures and self.now - self._exposures[0][0] > _CAMERA_LATENCY_SECONDS - 1e-6:
            self._process_frame(*self._exposures.popleft())
        if (uplink := b"".join(self._link.read_datagrams())) and self.is_cable_connected:
            self.firmware.ports[2].write(uplink)

    def _process_frame(self, exposure_time, view, target):
        self._shared["exposure"], self._shared["image"] = exposure_time, view.render_image(target)
        self._barrier.send(b"\0")
        self._wait_for_runner()
        results = [json.loads(datagram) for datagram in self._results.read_datagrams()]
        if target is not None:
            result = [result for result in results if "state" in result][-1]
            truth = view.measure_error(target), target.position, view.position
            self.samples.append(Sample(exposure_time, result, *truth))

    def _wait_for_runner(self):
        assert self._barrier.recv(1), "the runner has exited"
