"""Memory over many frames, with commands and faults mixed in. EDGETRACK_SOAK_FRAMES sets them."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import numpy as np
import pytest
from timing import read_memory_bytes

from support.autopilot import STATION, Autopilot, AutopilotThread, PacketEncoder
from support.collectors import TIMEOUT, UdpCollector, find_free_port, find_free_udp_url
from support.process import EdgetrackProcess
from support.servers import Mosquitto, Subscriber
from support.synthetic_video import (
    BOX,
    BOX_FLAG,
    OTHER_BOX,
    build_still_pipeline,
    render_two_target_frame,
)

pytestmark = pytest.mark.timeout(3600)

MAX_GROWTH_MIB = 1
WARM_UP_ROUNDS = 3
MIN_ROUNDS = 2  # after the warm-up
DETECTOR = f"""
import time
def detect(frame):
    time.sleep(0.05)
    return [({BOX}, 0.9, "car"), ({OTHER_BOX}, 0.9, "tree")]
"""


class SingleTargetSoak:
    """A runner with UDP, MQTT and a full disk, and their remote endpoints."""

    NAME, FRAME_RATE = "soak", 4000

    def __init__(self, directory, stack, extra_flags=""):
        self.broker = stack.enter_context(Mosquitto(directory).start())
        self.client, self.control = stack.enter_context(UdpCollector()), find_free_udp_url()
        self.udp_port = find_free_port(socket.SOCK_DGRAM)
        # The stream ends after so many frames, and the runner opens it again.
        source = build_still_pipeline(
            directory, rate=self.FRAME_RATE, render=render_two_target_frame
        )
        source = source.replace("is-live", "num-buffers=4000 is-live")
        flags = f"""
            --control {self.control} --control {self.broker.url} --send {self.broker.url}
            --send udp://127.0.0.1:{self.udp_port} --send /dev/full {extra_flags}
        """
        runner = EdgetrackProcess("run", f"gst:{source}", *BOX_FLAG, *flags.split(), cwd=directory)
        self.runner = stack.enter_context(runner)

    def generate_commands(self, past_frame):
        yield b"{"
        yield {"command": "stop"}
        yield {"command": "track", "point": [80, 120]}
        yield {"command": "track", "box": BOX, "frame": past_frame, "label": f"car {past_frame}"}
        yield {"command": "correct", "box": BOX, "frame": past_frame}

    def exercise_sinks(self):
        with UdpCollector(self.udp_port) as udp:
            for _ in range(5):
                for command in self.generate_commands(
                    past_frame=max(udp.skip_existing().next()["frame"] - 20, 0)
                ):
                    self.client.send_command(command, self.control)

    def run_fault_round(self):
        """One round of commands and faults. Returns the count of frames tracked so far."""
        self.exercise_sinks()
        self.runner.pause(0.2)
        self.broker.pause(0.3)
        self.broker.kill()
        with Subscriber(self.broker.start()) as subscriber:
            frames = subscriber.status.next(status="online")["frames"]
            subscriber.command({"command": "correct", "box": BOX})
            subscriber.reply.next()
        time.sleep(1)
        return frames


class AllSinksSoak(SingleTargetSoak):
    """With a detector and up to four targets as well."""

    NAME, FRAME_RATE = "soak with all sinks", 2000

    def __init__(self, directory, stack):
        (directory / "detector.py").write_text(DETECTOR)
        self.stream, self.preview = f"rtsp://127.0.0.1:{find_free_port()}/live", find_free_port()
        mavlink_socket = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        mavlink_socket.connect(("127.0.0.1", mavlink := find_free_port(socket.SOCK_DGRAM)))
        self.vehicle = stack.enter_context(AutopilotThread(Autopilot(), mavlink_socket.fileno()))
        self.serial, port = (stack.enter_context(os.fdopen(end, "r+b", 0)) for end in os.openpty())
        os.set_blocking(self.serial.fileno(), False)
        flags = f"""
            --max-targets 4 --acquire detector:detect --remember target.state --send log.csv
            --send serial://{os.ttyname(port.fileno())} --preview-address 127.0.0.1:{self.preview}
            --mavlink udpin://127.0.0.1:{mavlink} --gimbal --landing-target --fov 60
            --stream {self.stream}
        """
        super().__init__(directory, stack, flags)

    def generate_commands(self, past_frame):
        yield from super().generate_commands(past_frame)
        yield {"command": "detections", "detections": [{"box": OTHER_BOX}], "frame": past_frame}

    def exercise_sinks(self):
        with UdpCollector(self.udp_port) as udp:
            udp.next(lambda result: len(result["targets"]) > 1)
        self.vehicle.write(PacketEncoder(STATION).encode_command(2004, 0.25, 0.5) + b"\xfd\x20junk")
        super().exercise_sinks()
        self.serial.read(1 << 16)
        with closing(HTTPConnection("127.0.0.1", self.preview, timeout=TIMEOUT)) as connection:
            connection.request("GET", "/frame?region=20,20,200,150&pixels=9000")
            connection.getresponse().read()
        viewer = "ffmpeg -v error -probesize 32 -analyzeduration 0 -rtsp_transport tcp"
        viewer += f" -i {self.stream} -frames 20 -c copy -f null -"
        subprocess.run(viewer.split(), stdin=subprocess.DEVNULL, timeout=TIMEOUT, check=True)


@pytest.fixture
def run_soak(tmp_path, benchmark, report_measurement):
    def run_soak(soak_class, default_frame_count):
        """Returns the growth after each round, in MiB."""
        frame_count = int(os.environ.get("EDGETRACK_SOAK_FRAMES", default_frame_count))
        with ExitStack() as stack:
            harness = soak_class(tmp_path, stack)
            start = [harness.run_fault_round() for _ in range(WARM_UP_ROUNDS)][-1]
            # Excludes file-backed pages: their eviction would mask a leak.
            sizes, frames = [read_memory_bytes(harness.runner, "RssAnon")], 0
            while frames < frame_count or len(sizes) <= MIN_ROUNDS:
                frames = harness.run_fault_round() - start
                sizes.append(read_memory_bytes(harness.runner, "RssAnon"))
        growth = (np.array(sizes) - sizes[0]) / 2**20
        report_measurement(f"{soak_class.NAME}: frames after warm-up", frames)
        report_measurement(f"{soak_class.NAME}: rounds of commands and faults", len(sizes) - 1)
        report_measurement(
            f"{soak_class.NAME}: greatest growth in resident memory, in MiB", growth.max()
        )
        report_measurement(
            f"{soak_class.NAME}: growth in the second half", growth[-1] - growth[len(growth) // 2]
        )
        return growth

    return lambda *arguments: benchmark.pedantic(run_soak, arguments)


def test_memory_is_bounded_under_commands_and_faults(run_soak):
    assert run_soak(SingleTargetSoak, 20_000).max() < MAX_GROWTH_MIB


@pytest.mark.parametrize("frame_count", [pytest.param(2_000, marks=pytest.mark.quick), 8_000])
def test_memory_is_bounded_with_all_sinks_and_multiple_targets(run_soak, frame_count):
    # A sample may include a viewer's encoder before it is freed. A leak raises every sample.
    assert run_soak(AllSinksSoak, frame_count)[-2:].min() < MAX_GROWTH_MIB
