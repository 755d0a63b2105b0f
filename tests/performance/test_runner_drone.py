"""The gimbal and the stream, in real time."""

import json
import socket
import struct
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from support import synthetic_video
from support.autopilot import Autopilot
from support.collectors import MessageCollector, find_free_port, wait_until
from support.process import EdgetrackProcess

FRAME_RATE = 30
SO_TIMESTAMP = 29
LOW_LATENCY_OPTIONS = "-probesize 32 -analyzeduration 0 -flags low_delay -threads 1"
HD_BOX = ",".join(str(3 * number) for number in synthetic_video.BOX)
# This camera encodes the capture time in each frame, as 32 black and white bars.
TIMESTAMP_CAMERA_SCRIPT = """
import sys, time
import numpy as np
from edgetrack.runtime import config, factory
from edgetrack.sources.frame import create_frame_from_image
from edgetrack.utils.threads import ThreadGroup

class Camera:
    live = True
    background = np.random.default_rng(0).integers(0, 255, (90, 160), np.uint8)
    background = background.repeat(8, 0).repeat(8, 1)

    def read(self):
        time.sleep(-time.monotonic() % (1 / 30))
        stamp = int(time.monotonic() * 1e3)
        image = np.roll(self.background, round(100 * np.sin(stamp / 1e3)), 1)
        image[-40:] = np.repeat([255 * (stamp >> bit & 1) for bit in range(32)], 40)
        return create_frame_from_image(image, 30)

    def close(self):
        pass

settings = config.load_config(None, source="clock", box=(600, 300, 80, 80), stream=sys.argv[1])
factory.run_pipeline(settings, ThreadGroup(), open_reader=Camera)
"""


class TimestampedSocket:
    """A socket whose datagrams carry kernel timestamps, which exclude the reader's wake-up."""

    def __init__(self):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        self.socket.bind(("127.0.0.1", 0))
        self.address, self.peer = f"127.0.0.1:{self.socket.getsockname()[1]}", None

    def drain(self):
        while True:
            try:
                data, [(*_, timestamp)], _, self.peer = self.socket.recvmsg(
                    4096, 64, socket.MSG_DONTWAIT
                )
            except BlockingIOError:
                return
            seconds, microseconds = struct.unpack("ll", timestamp)
            yield data, seconds + microseconds / 1e6


@contextmanager
def start_gimbal_runner(source, *flags):
    """Yields a function that returns the results and setpoints so far, with their send times."""
    mavlink, udp, autopilot, results = (
        TimestampedSocket(),
        TimestampedSocket(),
        Autopilot(),
        MessageCollector(),
    )

    def poll():
        time.sleep(0.02)
        for data, send_time in mavlink.drain():
            autopilot.handle_packet(data, send_time)
        for data, send_time in udp.drain():
            results.add(data)
            results.all[-1]["at"] = send_time
        if mavlink.peer and (data := autopilot.step(time.time())):
            mavlink.socket.sendto(data, mavlink.peer)
        return results.all, autopilot.get_setpoints()

    flags += ("--mavlink", f"udpout://{mavlink.address}", "--send", f"udp://{udp.address}")
    with (
        mavlink.socket,
        udp.socket,
        EdgetrackProcess("run", source, *flags, "--gimbal", "--fov", 60),
    ):
        yield poll


def test_gimbal_command_latency_matches_udp(
    tmp_path, benchmark, report_measurement, budget_multiplier
):
    camera = synthetic_video.create_camera_source(tmp_path, zoom=3, pixel_format="NV12")
    with start_gimbal_runner(camera, "--box", HD_BOX) as poll:
        benchmark.pedantic(wait_until, (lambda: len(poll()[1]) > 3 * FRAME_RATE,))
        results, setpoints = poll()
    captured = np.array([result["time"] for result in results])
    sent = np.array([setpoint["at"] for setpoint in setpoints[FRAME_RATE:]])
    gimbal_latency = np.median(sent - captured[np.searchsorted(captured, sent) - 1])
    # MAVLink goes first, and delays the UDP beside it. The baseline is a run without it.
    udp = TimestampedSocket()
    with (
        udp.socket,
        EdgetrackProcess("run", camera, "--box", HD_BOX, "--send", f"udp://{udp.address}"),
    ):
        baseline = []
        wait_until(
            lambda: (
                time.sleep(0.02) or baseline.extend(udp.drain()) or len(baseline) > 3 * FRAME_RATE
            )
        )
    udp_latency = np.median(
        [send_time - json.loads(data)["time"] for data, send_time in baseline[FRAME_RATE:]]
    )
    report_measurement("capture to UDP, with no MAVLink: median ms", udp_latency * 1e3)
    assert (
        report_measurement(
            "capture to gimbal command: ms more than that", (gimbal_latency - udp_latency) * 1e3
        )
        <= budget_multiplier
    )


def test_gimbal_stops_within_two_frames_of_loss(
    tmp_path, benchmark, report_measurement, budget_multiplier
):
    def render_frame(index):
        return (
            synthetic_video.render_frame(0)
            if index < 4 * FRAME_RATE
            else np.full((240, 320, 3), 90, np.uint8)
        )

    clip = synthetic_video.encode_video(
        tmp_path / "vanishes.mp4", frames=7 * FRAME_RATE, render=render_frame
    )
    with start_gimbal_runner(clip, *synthetic_video.BOX_FLAG) as poll:

        def get_lost_results():
            return [result for result in poll()[0] if result["state"] == "lost"][5:]

        benchmark.pedantic(wait_until, (get_lost_results,))
        results, setpoints = poll()
    lost = next(result["time"] for result in results if result["state"] == "lost")
    # The gimbal holds its last angle, so it stops when the setpoints do.
    delay_seconds = max(setpoint["at"] for setpoint in setpoints) - lost
    name = "from a lost frame's capture to the last setpoint: frames"
    assert report_measurement(name, delay_seconds * FRAME_RATE) <= 2


@contextmanager
def start_viewer(url, *output):
    command = f"ffmpeg -v error {LOW_LATENCY_OPTIONS}".split()
    command += ["-rtsp_transport", "tcp", "-i", url, "-fps_mode", "passthrough", *output]
    command += ["-flush_packets", "1", "-"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as viewer:
        try:
            yield viewer.stdout
        finally:
            viewer.kill()


@pytest.fixture
def streaming_runner():
    url = f"rtsp://127.0.0.1:{find_free_port()}/live"
    with EdgetrackProcess(url, program=[sys.executable, "-c", TIMESTAMP_CAMERA_SCRIPT]) as runner:
        runner.results.take(FRAME_RATE // 2)
        yield runner, url


def test_stream_capture_to_decode_latency_is_within_budget(
    streaming_runner, benchmark, report_measurement, budget_multiplier
):
    output_options = [
        "-vf",
        "crop=1280:2:0:700",
        "-f",
        "rawvideo",
        "-pix_fmt",
        "gray",
        "-threads",
        "1",
    ]

    def read_frame_age(frames):
        row = np.frombuffer(frames.read(2 * 1280), np.uint8)[20:1280:40]
        timestamp = sum(1 << bit for bit in range(32) if row[bit] > 127)
        return (time.monotonic() * 1e3 - timestamp) % 2**32

    with start_viewer(streaming_runner[1], *output_options) as frames:
        ages = benchmark.pedantic(lambda: [read_frame_age(frames) for _ in range(3 * FRAME_RATE)])[
            FRAME_RATE:
        ]
    assert (
        report_measurement("720p RTSP: p95 ms from capture to decoded", np.percentile(ages, 95))
        <= 150 * budget_multiplier
    )


def test_stream_viewer_does_not_delay_results(
    streaming_runner, benchmark, report_measurement, budget_multiplier
):
    runner, url = streaming_runner

    def measure_latency_p95():
        results = runner.results.skip_existing().take(2 * FRAME_RATE + 10)[10:]
        return np.percentile([result["latency_ms"] for result in results], 95)

    def measure_pair():
        baseline = measure_latency_p95()
        with start_viewer(url, "-c", "copy", "-f", "framecrc") as packets:
            packets.readline()
            return baseline, measure_latency_p95()

    baseline, with_viewer = np.min(
        benchmark.pedantic(lambda: [measure_pair(), measure_pair()]), axis=0
    )
    assert (
        report_measurement("720p: p95 latency with a viewer, over none", with_viewer / baseline)
        <= 1.3 * budget_multiplier
    )
