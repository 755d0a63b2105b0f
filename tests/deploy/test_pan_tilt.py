"""Closes the loop: the example controller steers a virtual camera, by the runner's UDP results."""

import json
import math
import socket
import subprocess
import sys
from collections import deque

import numpy as np

from deploy import pan_tilt
from edgetrack.runtime import config
from edgetrack.runtime.factory import run_pipeline
from edgetrack.sources.frame import create_frame_from_image
from edgetrack.utils.threads import ThreadGroup
from support import synthetic_video
from support.collectors import TIMEOUT, UdpCollector, find_free_port
from support.synthetic_video import SIZE, TARGET_SIZE

FRAME_RATE = 30
FOV = 39
DELAY_FRAMES = 3  # 100 ms
SCENE_SIZE = (1500, 700)
OCCLUDER_COLUMNS = slice(640, 710)
DISAPPEARANCE_FRAME, FRAME_COUNT = 240, 340


class PanTiltSimulator:
    """A viewport on a larger scene. Its time is simulated, so a busy machine changes nothing."""

    live = False

    def __init__(self, udp_socket):
        self.errors, self.rates, self.occluded = [], [], []
        self._socket = udp_socket
        self._background = synthetic_video.create_texture(
            0, SCENE_SIZE, (90, 70, 30), (150, 120, 70)
        )
        self._occluder = synthetic_video.create_texture(
            5, (OCCLUDER_COLUMNS.stop - OCCLUDER_COLUMNS.start, SCENE_SIZE[1]), (20,) * 3, (70,) * 3
        )
        self._view_centre = self._get_target_centre(0)
        self._delayed_rates = deque([(0.0, 0.0)] * DELAY_FRAMES)

    @staticmethod
    def _get_target_centre(index):
        return np.array([300 + 3.0 * index, 350 + 90 * math.sin(index / 45)])

    def read(self):
        index = len(self.errors)
        if index:
            self._socket.settimeout(TIMEOUT)
            self._socket.recv(1, socket.MSG_PEEK)
            self.rates.append(pan_tilt.receive_rates(self._socket))
            self._delayed_rates.append(self.rates[-1])
        if index == FRAME_COUNT:
            raise EOFError
        pixels_per_degree = math.radians(SIZE[0] / 2 / math.tan(math.radians(FOV / 2)))
        self._view_centre = (
            self._view_centre
            + pixels_per_degree * np.array(self._delayed_rates.popleft()) / FRAME_RATE
        )
        self.errors.append((self._get_target_centre(index) - self._view_centre) / SIZE * 2)
        return create_frame_from_image(self._render_view(index), FRAME_RATE, index / FRAME_RATE)

    def _render_view(self, index):
        scene = self._background.copy()
        x, y = np.rint(self._get_target_centre(index) - TARGET_SIZE / 2).astype(int)
        if index < DISAPPEARANCE_FRAME:
            scene[y : y + TARGET_SIZE, x : x + TARGET_SIZE] = (
                synthetic_video.create_target_texture()
            )
        scene[:, OCCLUDER_COLUMNS] = self._occluder
        self.occluded.append(OCCLUDER_COLUMNS.start <= x <= OCCLUDER_COLUMNS.stop - TARGET_SIZE)
        corner = np.clip(self._view_centre - np.divide(SIZE, 2), 0, np.subtract(SCENE_SIZE, SIZE))
        left, top = np.rint(corner).astype(int)
        return scene[top : top + SIZE[1], left : left + SIZE[0]]

    def close(self):
        pass


def test_controller_centres_target_and_stops_when_it_is_lost():
    with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        udp_socket.bind(("127.0.0.1", 0))
        head = PanTiltSimulator(udp_socket)
        box = ((SIZE[0] - TARGET_SIZE) / 2, (SIZE[1] - TARGET_SIZE) / 2, TARGET_SIZE, TARGET_SIZE)
        send = [f"udp://127.0.0.1:{udp_socket.getsockname()[1]}"]
        run_pipeline(
            config.load_config(None, source="head", box=box, send=send, fov=FOV),
            ThreadGroup(),
            open_reader=lambda: head,
        )
    errors = np.abs(head.errors[:DISAPPEARANCE_FRAME]).max(axis=1)
    assert sum(head.occluded) >= 10
    assert np.median(errors) < 0.2 and errors.max() < 0.6 and errors[-60:].max() < 0.25
    assert set(head.rates[-50:]) == {(0.0, 0.0)}


def test_controller_with_64_targets_steers_by_selected_one():
    result = {"state": "tracking", "angles": [1, -2], "targets": [{"label": "x" * 500}] * 64}
    sender, receiver = socket.socketpair(type=socket.SOCK_DGRAM)
    with sender, receiver:
        sender.send(json.dumps(result).encode())
        assert pan_tilt.receive_rates(receiver) == (4, -8)


def test_controller_script_stops_head_on_timeout():
    port = find_free_port(socket.SOCK_DGRAM)
    command = [sys.executable, pan_tilt.__file__, str(port)]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script,
        UdpCollector() as udp_socket,
    ):
        try:
            lines = (line.split() for line in script.stdout)
            zero_rates = next(lines)
            udp_socket.send({"state": "tracking", "angles": [15.5, -1.85]}, f":{port}")
            assert next(line for line in lines if line != zero_rates) == [
                "pan",
                "+62.0",
                "tilt",
                "-7.4",
            ]
            assert next(lines) == zero_rates == ["pan", "+0.0", "tilt", "+0.0"]
        finally:
            script.terminate()
