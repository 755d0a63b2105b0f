"""ArduCopter SITL, advanced in lockstep, with its own flight dynamics and sensor models.

With `--slave`, SITL waits for one packet before each physics step, and replies with its true state.
"""

import json
import socket
import struct
import subprocess
from contextlib import suppress

import numpy as np

from edgetrack.camera.rotation import Rotation
from support.autopilot import HOME
from support.collectors import wait_until

TICK_RATE = 120
_STEPS_PER_TICK = 10
_LOCKSTEP_ADDRESS, _RC_ADDRESS = ("127.0.0.1", 9012), ("127.0.0.1", 5501)
_STEP_PACKET = struct.pack("<HHI32x", 18458, 0, 0)
_STEP_TIMEOUT_SECONDS = 60
# A calibrated quadcopter that matches SITL's default model.
_PARAMETERS = {
    "FRAME_CLASS": 1,
    "FRAME_TYPE": 0,
    "SIM_RATE_HZ": TICK_RATE * _STEPS_PER_TICK,
    "LOG_BACKEND_TYPE": 0,
    "FLTMODE_CH": 0,
    "EK3_IMU_MASK": 1,
    "MOT_THST_HOVER": 0.39,
    "ATC_RAT_YAW_P": 0.3,
    **{f"RC{n}_{end}": pulse for n in range(1, 9) for end, pulse in (("MIN", 1e3), ("MAX", 2e3))},
    **{f"INS_ACC{n}OFFS_{axis}": 0.001 for n in ("", 2) for axis in "XYZ"},
    **{f"INS_ACC{n}SCAL_{axis}": 1.001 for n in ("", 2) for axis in "XYZ"},
    **{
        f"COMPASS_OFS{n}_{axis}": offset
        for n in ("", 2, 3)
        for axis, offset in zip("XYZ", (5, 13, -18), strict=True)
    },
}


class UdpPort:
    """A non-blocking socket on loopback that replies to its last sender."""

    def __init__(self, stack, peer=None):
        self.peer = peer
        self._socket = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._socket.bind(("127.0.0.1", 0))
        self._socket.setblocking(False)
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"

    def read_datagrams(self):
        datagrams = []
        with suppress(BlockingIOError):
            while True:
                datagram, self.peer = self._socket.recvfrom(65536)
                datagrams.append(datagram)
        return datagrams

    def write(self, data):
        if self.peer is not None:
            self._socket.sendto(data, self.peer)


class Firmware:
    """`position` and `velocity` are north, east and down from home, and `attitude` is true too.

    `ports` are SERIAL0 to SERIAL2. `pulses` are the RC receiver's, in microseconds by channel.
    """

    def __init__(self, executable, directory, stack, parameters):
        self.ports = [UdpPort(stack) for _ in range(3)]
        self.pulses = dict.fromkeys(range(1, 17), 1500)
        self._receiver = UdpPort(stack, _RC_ADDRESS)
        lines = [f"{name} {value}\n" for name, value in (_PARAMETERS | parameters).items()]
        (directory / "defaults.parm").write_text("".join(lines))
        command = ["setpriv", "--pdeathsig", "KILL", executable]
        command += ["--model", "+", "--speedup", "100", "--slave", "1", "--wipe"]
        command += ["--defaults", "defaults.parm", "--home", ",".join(map(str, (*HOME, 0)))]
        command += [f"--serial{n}=udpclient:{port.address}" for n, port in enumerate(self.ports)]
        log_path = directory / "firmware.log"
        log = stack.enter_context(log_path.open("w"))
        process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
        stack.enter_context(process)
        stack.callback(process.kill)
        wait_until(lambda: "listening on" in log_path.read_text(), _STEP_TIMEOUT_SECONDS)
        self._lockstep = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._lockstep.settimeout(_STEP_TIMEOUT_SECONDS)
        self.advance_ticks(1)

    def advance_ticks(self, tick_count):
        self._receiver.write(struct.pack("<16H", *self.pulses.values()))
        for _ in range(tick_count * _STEPS_PER_TICK):
            self._lockstep.sendto(_STEP_PACKET, _LOCKSTEP_ADDRESS)
        replies = [self._lockstep.recv(1024) for _ in range(tick_count * _STEPS_PER_TICK)]
        state = json.loads(replies[-1])
        self.position, self.velocity = np.array(state["position"]), np.array(state["velocity"])
        self.attitude = Rotation(*state["quaternion"])
        self.yaw_rate = np.degrees(state["imu"]["gyro"][2])
