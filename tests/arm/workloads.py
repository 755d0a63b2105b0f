"""Runs inside qemu, with a marker system call around each operation whose instructions count.

Usage: python -m tests.arm.workloads DIRECTORY, which holds the inputs that
test_instruction_budgets.py writes. It prints the name of each counted span, in order.
"""

import os
import socket
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from edgetrack import METHODS, MultiTracker, Tracker
from edgetrack.protocol.commands import Track
from edgetrack.runtime.command_executor import CommandExecutor
from edgetrack.runtime.frame_history import FrameHistory
from edgetrack.runtime.live_loop import create_frame_output
from edgetrack.runtime.session import TrackingSession
from edgetrack.settings import FusionSettings
from edgetrack.sinks.udp import UdpEndpoint
from edgetrack.sources.frame import create_frame
from edgetrack.tracking.track_manager import TrackManager
from tools.instructions.guest import MARKER

COMPRESSIVE_UPDATE_COUNT = 12  # their cost hardly depends on the frame
REPLAYED_FRAME_COUNT = 20


def count_call(name, function, *arguments):
    os.umask(MARKER)
    result = function(*arguments)
    os.umask(MARKER)
    print(name)
    return result


def run_methods(frames, box):
    for method in METHODS:
        tracker = Tracker(method)
        tracker.init(frames[0], box)
        for frame in frames[1 : None if method == "fusion" else 1 + COMPRESSIVE_UPDATE_COUNT]:
            count_call(method, tracker.update, frame)


def run_crowd(frames, boxes):
    """The targets move one pixel to the right in each frame.

    Each has five duplicate detections, which are far enough from its box to need a correction.
    """
    count = len(boxes)
    tracker = MultiTracker(count, settings=FusionSettings(keyframes=False))
    tracker.observe(frames[0], [(box, 0.9, "person") for box in boxes])
    for frame in frames[1:]:
        count_call(f"update of {count}", tracker.update, frame)
    shift = len(frames) - 1
    rows = [
        ((x + shift + i / 4, y + 5, w, h), 0.9, "person") for i in range(5) for x, y, w, h in boxes
    ]
    ids = count_call(f"observe of {count}", tracker.observe, frame, rows)
    assert ids[:count] == [*range(1, count + 1)]


def run_frame_loop(planes, box, url):
    """Tracks one still NV12 frame, sends its results, and then replays the frames."""
    session = TrackingSession(
        TrackManager(has_spare=True, auto_select=True), prompt=box, history=FrameHistory(None)
    )
    [sink] = UdpEndpoint.parse(url).open(SimpleNamespace(live=False), sends=True, controls=False)

    def send_result(frame):
        selected = session.process_frame(frame)
        sink.send(create_frame_output(session.build_message(None), frame, 0.0, selected))

    tracker = Tracker()
    for index in range(1 + REPLAYED_FRAME_COUNT):
        frame = replace(create_frame(planes, "nv12", 30, index / 30), index=index)
        if index:
            count_call("library update", tracker.update, planes)
            count_call("runner update", send_result, frame)
        else:
            count_call("library init", tracker.init, planes, box, "nv12")
            send_result(frame)
        session.run_deferred_work()
    count_call("replay", CommandExecutor(session).execute, Track(box=box, frame=0))


def main(directory):
    inputs = {path.stem: np.asarray(np.load(path, "r")) for path in directory.glob("*.npy")}
    run_methods(inputs["scene"], inputs["scene_box"].tolist())
    for boxes in (inputs["crowd_boxes"][:1], inputs["crowd_boxes"]):
        run_crowd(inputs["crowd"], boxes.tolist())
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        url = f"udp://127.0.0.1:{receiver.getsockname()[1]}"
        run_frame_loop((inputs["luma"], inputs["chroma"]), tuple(inputs["hd_box"].tolist()), url)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
