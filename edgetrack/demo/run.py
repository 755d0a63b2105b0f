"""Runs the scene through the runner, and scores what a controller would have received."""

import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import numpy as np

from edgetrack.demo.scene import Scene
from edgetrack.evaluation.sot_metrics import compute_ious
from edgetrack.protocol.messages import Message, decode_message
from edgetrack.runtime.config import Config
from edgetrack.runtime.factory import run_pipeline
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.sources.frame import Frame, create_frame_from_image
from edgetrack.tracking.result import Box
from edgetrack.utils.threads import ThreadGroup

_EMPTY_BOX = (0.0, 0.0, 0.0, 0.0)


class SceneReader:
    live = False

    def __init__(self, scene: Scene, *, loops: bool = False) -> None:
        self.ground_truth: list[Box | None] = []
        self._scene = scene
        self._loops = loops
        self._frame_index = 0

    def read(self) -> Frame:
        if self._frame_index == Scene.FRAME_COUNT and not self._loops:
            raise EOFError
        image, box = self._scene.render(self._frame_index)
        if not self._loops:
            self.ground_truth.append(box)
        frame = create_frame_from_image(
            image, Scene.FRAME_RATE, self._frame_index / Scene.FRAME_RATE
        )
        self._frame_index += 1
        return frame

    def close(self) -> None:
        """A scene has no resources to release."""


class _UdpReceiver(Sink):
    """Drains its UDP socket after each frame, so that the receive buffer cannot overflow."""

    def __init__(self, listener: socket.socket) -> None:
        self.messages: list[Message] = []
        self.frame_ms: list[float] = []
        self._listener = listener

    def send(self, output: FrameOutput) -> None:
        self.frame_ms.append(output.frame_ms)
        self.receive_pending()

    def receive_pending(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self.messages.append(decode_message(self._listener.recv(4096, socket.MSG_DONTWAIT)))


def run_demo(config: Config, scene: Scene, sinks: list[Sink], workers: ThreadGroup) -> list[str]:
    """Runs `scene` with the extra `sinks`. Returns the summary's lines, or none if interrupted."""
    reader = SceneReader(scene)
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"udp://127.0.0.1:{listener.getsockname()[1]}"
        receiver = _UdpReceiver(listener)
        config = msgspec.structs.replace(config, send=(url,))
        if not run_pipeline(
            config, workers, open_reader=lambda: reader, extra_sinks=[receiver, *sinks]
        ):
            raise OSError("the video could not be written")
        receiver.receive_pending()
    return (
        []
        if workers.interrupted
        else [*_format_summary(config.method, url, receiver, reader.ground_truth)]
    )


def _format_summary(
    method: str, url: str, receiver: _UdpReceiver, ground_truth: list[Box | None]
) -> Iterator[str]:
    messages = receiver.messages
    pairs = np.array(
        [
            (message.box or _EMPTY_BOX, box)
            for message in messages
            if (box := ground_truth[message.frame])
        ]
    )
    ious = compute_ious(pairs[:, 0], pairs[:, 1])
    occluded_states = Counter(
        message.state for message in messages if ground_truth[message.frame] is None
    )
    median, p99 = np.percentile(receiver.frame_ms[1:], (50, 99))
    yield f"{method} followed a boat through {len(ground_truth)} frames and under a cloud."
    if start_frame := next((message.frame for message in messages if message.state != "idle"), 0):
        yield f"  started      by itself, in frame {start_frame}"
    yield f"  received     {len(messages)} of {len(ground_truth)} results on {url}"
    yield (
        f"  accuracy     mean IoU {ious.mean():.2f}; "
        f"over 0.5 in {(ious > 0.5).mean():.0%} of the {len(ious)} frames that show the boat"
    )
    yield "  when hidden  " + ", ".join(
        f"{state} in {count}" for state, count in occluded_states.items()
    )
    yield f"  frame time   median {median:.2f} ms, p99 {p99:.2f} ms"
    yield f"  last result  {msgspec.json.encode(messages[-1]).decode()}"
