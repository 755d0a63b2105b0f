"""ipycam, an independent ONVIF camera whose picture pans, with a runner that steers it.

It binds every interface and multicasts, so it runs only in a network namespace.
"""

import socket
import threading
import time
from contextlib import contextmanager

import cv2

from support.network_namespace import run_in_network_namespace
from support.preview_client import PreviewProcess
from support.synthetic_video import SIZE, create_texture

PASSWORD = "p@ss/word#7"
INITIAL_ZOOM = 2 / 3  # 3x. Without zoom its picture cannot pan.
_SCENE_SIZE = (960, 720)
_PORT = 8080


def run_with_multicast(function, *arguments):
    return run_in_network_namespace(function, *arguments, setup="ip route add 224.0.0.0/4 dev lo")


class PtzCamera:
    """`target` is the target's centre in the scene, or None. The view starts on (480, 360)."""

    def __init__(self):
        from ipycam import CameraConfig, IPCamera

        assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == []
        self.target, self.target_size = (480, 360), 40
        self.responds = threading.Event()  # While it is clear, ONVIF requests hang.
        self.responds.set()
        config = CameraConfig(
            local_ip="127.0.0.1",
            onvif_port=_PORT,
            username="admin",
            password=PASSWORD,
            main_width=SIZE[0],
            main_height=SIZE[1],
            main_fps=15,
            show_timestamp=False,
        )
        self._camera = IPCamera(config)
        self.ptz = self._camera.ptz
        self.ptz.absolute_move(0, 0, INITIAL_ZOOM)
        self.requests = {}  # The last body of each ONVIF operation.
        self.has_status = True
        self._handle_action = self._camera.onvif.handle_action
        self._camera.onvif.handle_action = self._intercept_request
        self._camera.start()
        threading.Thread(target=self._stream_frames, daemon=True).start()

    def is_moving(self):
        return self.ptz.get_status()["moving"]

    def _intercept_request(self, action, body):
        self.responds.wait()
        operation = action.rpartition("/")[2]
        self.requests[operation] = body
        is_supported = self.has_status or operation != "GetStatus"
        return self._handle_action(action if is_supported else "Unknown", body)

    def _stream_frames(self):
        background = cv2.resize(
            create_texture(0, (320, 240), (70, 50, 10), (170, 140, 90)), _SCENE_SIZE
        )
        texture = create_texture(1, (40, 40), (0, 0, 150), (90, 200, 255))
        while True:
            scene = background.copy()
            if (target := self.target) is not None:
                size = self.target_size
                x, y = (value - size // 2 for value in target)
                scene[y : y + size, x : x + size] = cv2.resize(texture, (size, size))
            self._camera.stream(scene)

    def move_target(self, x, y):
        """Moves the target in a straight line, by 6 pixels in each frame."""
        start, end = complex(*self.target), complex(x, y)
        step_count = round(abs(end - start) / 6)
        for step in range(1, step_count + 1):
            point = start + (end - start) * step / step_count
            self.target = round(point.real), round(point.imag)
            time.sleep(1 / 15)


@contextmanager
def start_runner(*flags, login="admin"):
    source, url = (
        f"http://admin@127.0.0.1:{_PORT}/stream.mjpeg",
        f"onvif://{login}@127.0.0.1:{_PORT}",
    )
    environment = {"EDGETRACK_CAMERA_PASSWORD": PASSWORD}
    with PreviewProcess(source, "--pan-tilt", url, *flags, env=environment) as runner:
        yield runner


def wait_for_head(runner, state=None, where=lambda _: True):
    """Returns the next new result in which the head has `state`, and which satisfies `where`."""
    return runner.results.skip_existing().next(
        lambda result: (
            "pan_tilt" in result and state in (None, result["pan_tilt"]["state"]) and where(result)
        )
    )
