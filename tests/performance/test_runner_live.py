"""The runner on a live pipeline: latency, memory, catch-up and the preview."""

import socket
import sys
import time
from contextlib import closing

import cv2
import numpy as np
import pytest
from timing import (
    FULL_UPDATES,
    measure_cpu_seconds_per_frame,
    measure_minimum,
    read_memory_bytes,
    time_call,
    time_updates,
)

from edgetrack import Tracker
from edgetrack.demo.scene import Scene
from edgetrack.preview.jpeg_encoder import encode_jpeg
from edgetrack.preview.server import PreviewSink
from edgetrack.preview.service import PreviewService
from edgetrack.protocol.command_queue import CommandQueue
from edgetrack.protocol.messages import encode
from edgetrack.runtime import config
from edgetrack.runtime.factory import run_pipeline
from edgetrack.runtime.message_builder import MessageBuilder
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.sources.gstreamer import PipelineReader
from edgetrack.tracking.track_manager import TrackManager
from edgetrack.utils.addresses import Address
from edgetrack.utils.threads import ThreadGroup
from support.collectors import UdpCollector, find_free_port, find_free_udp_url, wait_until
from support.process import EdgetrackProcess
from support.servers import RtspCamera
from support.synthetic_video import BOX_FLAG

OVERHEAD_MS = 0.5
RESIDENT_MB = 80
VIEWER_SCRIPT = """
import http.client, sys
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
for _ in range(100):
    connection.request("GET", "/frame")
    connection.getresponse().read()
"""


@pytest.fixture(scope="module")
def hd_source(tmp_path_factory):
    """A 720p NV12 pipeline at 60 fps, and the target's box."""
    path = tmp_path_factory.mktemp("hd") / "scene.png"
    image, box = Scene((1280, 720)).render(0)
    cv2.imwrite(str(path), image)
    return (
        f"filesrc location={path} ! pngdec ! videoconvert ! video/x-raw,format=NV12 "
        "! imagefreeze is-live=true ! video/x-raw,framerate=60/1"
    ), box


def read_first_frame(pipeline):
    with closing(PipelineReader(pipeline)) as reader:
        return wait_until(reader.read)


class LatencyRecorder(Sink):
    """Follows the UDP sink, so it runs once the datagram is sent."""

    def __init__(self, workers, frames):
        self.rows, self._workers, self._frames = [], workers, frames

    def send(self, output):
        if (frame := output.frame) is not None:
            now = time.monotonic()
            self.rows.append([(now - frame.arrival_time) * 1e3, (now - frame.capture_time) * 1e3])
        if len(self.rows) == self._frames:
            self._workers.interrupt()


def test_arrival_to_udp_latency_is_within_budget(
    hd_source, benchmark, report_measurement, budget_multiplier, monkeypatch
):
    updates, update = [], TrackManager.update

    def timed_update(*arguments, **keywords):
        start_time = time.perf_counter()
        result = update(*arguments, **keywords)
        updates.append((time.perf_counter() - start_time) * 1e3)
        return result

    monkeypatch.setattr(TrackManager, "update", timed_update)
    workers = ThreadGroup()
    recorder = LatencyRecorder(workers, frames=240)
    # The socket is never read: a receiver in this process would take the GIL at each send.
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        url = f"udp://127.0.0.1:{receiver.getsockname()[1]}"
        flags = {"box": hd_source[1], "send": [url], "control": [find_free_udp_url()]}
        settings = config.load_config(None, source=f"gst:{hd_source[0]}", **flags)
        benchmark.pedantic(run_pipeline, (settings, workers), {"extra_sinks": [recorder]})
    arrival, capture = np.median(recorder.rows[60:], axis=0)
    tracker = report_measurement(
        "720p NV12 at 60 fps: the tracker's median, in ms", np.median(updates[60:])
    )
    report_measurement(
        "720p NV12 at 60 fps: ms from the time stamp to the send, less that", capture - tracker
    )
    overhead = report_measurement(
        "720p NV12 at 60 fps: ms from arrival to the send, less that", arrival - tracker
    )
    assert overhead <= OVERHEAD_MS * budget_multiplier


@pytest.mark.quick
def test_resident_memory_is_within_budget(benchmark, report_measurement):
    source = "gst:videotestsrc is-live=true ! video/x-raw,format=NV12,width=1280,height=720"
    with UdpCollector() as udp:
        flags = [*BOX_FLAG, "--send", udp.url, "--control", find_free_udp_url()]
        with EdgetrackProcess("run", f"{source},framerate=60/1", *flags) as runner:
            benchmark.pedantic(udp.take, (120,))
            peak = read_memory_bytes(runner, "VmHWM") / 1e6
    assert report_measurement("720p NV12 at 60 fps: peak resident MB", peak) < RESIDENT_MB


def test_late_command_latency_is_within_budget(
    hd_source, benchmark, report_measurement, budget_multiplier
):
    url, (pipeline, box) = find_free_udp_url(), hd_source
    frames = [read_first_frame(pipeline).pixels] * 21
    baseline = min(
        time_call(time_updates, Tracker(settings=FULL_UPDATES), frames, box, "nv12")
        for _ in range(5)
    )
    with (
        EdgetrackProcess("run", f"gst:{pipeline}", "--control", url) as runner,
        UdpCollector() as client,
    ):
        runner.results.take(30, state="idle")

        def time_late_command():
            newest = runner.results.skip_existing().next()["frame"]
            sent = time.time()
            client.skip_existing().send({"command": "track", "box": box, "frame": newest - 20}, url)
            return client.next(ok=True)["received"] - sent

        waits = benchmark.pedantic(lambda: [time_late_command() for _ in range(30)])
    latency = np.percentile([result["latency_ms"] for result in runner.results.all[30:]], 95)
    report_measurement("catch-up over 20 frames: the tracker alone, in ms", baseline * 1e3)
    report_measurement(
        "catch-up over 20 frames: p95 latency of live results meanwhile, in ms", latency
    )
    wait = report_measurement(
        "catch-up over 20 frames: ms from command to reply", np.median(waits) * 1e3
    )
    assert wait <= (1000 / 60 + 2 * baseline * 1e3) * budget_multiplier


def test_preview_cpu_load_is_within_budget(
    hd_source, benchmark, report_measurement, budget_multiplier
):
    frame = read_first_frame(hd_source[0])
    decoded = cv2.imdecode(np.frombuffer(encode_jpeg(frame), np.uint8), cv2.IMREAD_COLOR)
    quality = [cv2.IMWRITE_JPEG_QUALITY, 75]
    actual, baseline = measure_minimum(
        benchmark,
        lambda: [time_call(encode_jpeg, frame), time_call(cv2.imencode, ".jpg", decoded, quality)],
        30,
    )
    assert (
        report_measurement("a preview frame, over encoding its JPEG", actual / baseline)
        <= 2 * budget_multiplier
    )
    port, workers = find_free_port(), ThreadGroup()
    with closing(
        PreviewSink(
            Address("http", "127.0.0.1", port),
            None,
            PreviewService(CommandQueue(), None, ""),
            workers,
        )
    ) as preview:
        message = MessageBuilder().build_result_message(frame, None, None)
        result = FrameOutput(message, encode(message), frame, 0.0)

        def measure_cpu_load():
            """In the frame loop's calls, and on every other thread."""
            cpu_seconds = time.thread_time() - time.process_time()
            for _ in range(60):
                cpu_seconds += time_call(preview.send, result)
                time.sleep(1 / 60)
            return cpu_seconds + time.process_time() - time.thread_time()

        idle_load = measure_cpu_load()
        with EdgetrackProcess(port, program=[sys.executable, "-uc", VIEWER_SCRIPT]):
            measure_cpu_load()
            viewer_load = measure_cpu_load()
    workers.join()
    report_measurement("a preview with one viewer: per cent of a core", viewer_load * 100)
    assert (
        report_measurement("a preview with no viewer: per cent of a core", idle_load * 100)
        <= 0.5 * budget_multiplier
    )


def test_rtsp_cpu_time_is_within_budget(
    hd_source, benchmark, report_measurement, budget_multiplier
):
    decode = "import sys, cv2\nv = cv2.VideoCapture(sys.argv[1])\nwhile v.read()[0]: print('{}')"
    pipeline, box = hd_source[0].replace("60/1", "30/1"), ",".join(map(str, hd_source[1]))

    with (
        RtspCamera().start(pipeline) as camera,
        EdgetrackProcess(camera.url, program=[sys.executable, "-uc", decode]) as decoder,
        EdgetrackProcess("run", camera.url, "--box", box) as runner,
    ):
        baseline, actual = benchmark.pedantic(measure_cpu_seconds_per_frame, (decoder, runner))
    assert (
        report_measurement("720p RTSP: processor time, over decoding it", actual / baseline)
        <= 1.6 * budget_multiplier
    )
