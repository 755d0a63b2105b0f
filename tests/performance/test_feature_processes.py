"""CPU time per frame of each source and sink in a runner process, relative to its baseline."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import av
import numpy as np
import pytest
from timing import measure_cpu_seconds_per_frame, measure_minimum, time_call

from support import synthetic_video
from support.autopilot import Autopilot, AutopilotThread
from support.collectors import find_free_port
from support.process import EdgetrackProcess, run_edgetrack
from support.servers import LocalServer

SIZES = {"240p": (320, 240), "1080p": (1920, 1080)}
FRAME_RATE = 25
BOX = ("--box", "100,80,60,60")
DECODE = """
import contextlib, sys, av
container = av.open(sys.argv[1], options={"analyzeduration": "1", "fpsprobesize": "0"})
decoder = container.streams.video[0].codec_context
decoder.thread_count = 1
for packet in container.demux(video=0):
    with contextlib.suppress(av.FFmpegError):  # It joins between two key frames.
        for _ in decoder.decode(packet): print("{}")
"""
STREAM_FORMATS = {
    "udp:// MPEG-TS": ("udp", "mpegts", "udp://{}?pkt_size=1316"),
    "udp:// RTP": ("udp", "rtp", "rtp://{}"),
    "srt://": ("srt", "mpegts", "srt://{}?mode=listener&latency=20000"),
}


@pytest.fixture(scope="module", params=SIZES)
def clips(request, data_directory, tmp_path_factory):
    """Returns the size's name, and real video encoded as by a camera: in H.264, and as MJPEG."""
    directory, (width, height) = tmp_path_factory.mktemp("clips"), SIZES[request.param]
    source = data_directory / "sequences/mixed/vot2017_zebrafish1/video.mp4"
    common_options = f"-frames 20 -s {width}x{height}".split()
    h264 = f"-c:v libx264 -preset ultrafast -tune zerolatency -threads 1 -g 10 -b:v {height * 4}k"
    outputs = [
        *common_options,
        *h264.split(),
        directory / "a.mp4",
        *common_options,
        "-q",
        6,
        directory / "a.mjpeg",
    ]
    synthetic_video.run_ffmpeg("-r", FRAME_RATE, "-i", source, *outputs)
    synthetic_video.run_ffmpeg(
        "-stream_loop", 75, "-i", directory / "a.mp4", "-c", "copy", directory / "long.ts"
    )
    return request.param, directory / "long.ts", directory / "a.mjpeg"


@contextmanager
def start_sender(video, scheme, container_format, output_url):
    address = f"127.0.0.1:{find_free_port(socket.SOCK_DGRAM)}"
    command = ["ffmpeg", "-v", "quiet", "-re", "-i", video, "-c", "copy"]
    command += ["-f", container_format, output_url.format(address)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as sender:
        try:
            yield f"{scheme}://{address}"
        finally:
            sender.kill()


@contextmanager
def start_mjpeg_server(jpegs):
    with av.open(jpegs) as container:
        images = [bytes(packet) for packet in container.demux() if packet.size]

    def serve(client):
        client.recv(4096)
        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=b")
        client.sendall(b"\r\n\r\n")
        for image in images * 1000:
            head = b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(image)
            client.sendall(head + image + b"\r\n")
            time.sleep(1 / FRAME_RATE)

    with LocalServer(serve) as server:
        yield f"http://127.0.0.1:{server.port}/"


def test_network_source_cpu_time_is_within_budget(
    clips, benchmark, report_measurement, budget_multiplier
):
    """The runner has no target, so that all of its time is the source's and the loop's."""
    (size, video, jpegs), decoder = clips, [sys.executable, "-uc", DECODE]
    with ExitStack() as stack:
        urls = [
            stack.enter_context(start_sender(video, *stream_format))
            for stream_format in STREAM_FORMATS.values()
        ]
        urls += [http := stack.enter_context(start_mjpeg_server(jpegs))]
        udp = stack.enter_context(start_sender(video, *STREAM_FORMATS["udp:// MPEG-TS"]))
        readers = [stack.enter_context(EdgetrackProcess("run", url)) for url in urls]
        for url in (f"{udp}?localaddr=127.0.0.1", http):
            readers.append(stack.enter_context(EdgetrackProcess(url, program=decoder)))
        *actual, mjpeg, h264_baseline, mjpeg_baseline = benchmark.pedantic(
            measure_cpu_seconds_per_frame, readers
        )
    measured = {
        name: duration / h264_baseline
        for name, duration in zip(STREAM_FORMATS, actual, strict=True)
    }
    measured["http:// MJPEG"] = mjpeg / mjpeg_baseline
    ratios = [
        report_measurement(f"{size} {name}, over decoding", ratio)
        for name, ratio in measured.items()
    ]
    assert max(ratios) <= {"240p": 4, "1080p": 2.8}[size] * budget_multiplier


@pytest.mark.parametrize("size", SIZES)
def test_sink_cpu_time_is_within_budget(
    size, tmp_path, benchmark, report_measurement, budget_multiplier
):
    (tmp_path / "instant.py").write_text("def detect(frame): return [((100, 80, 60, 60), 1, None)]")
    scale = SIZES[size][1] / 240
    run = [
        "run",
        synthetic_video.create_camera_source(
            tmp_path, zoom=scale, pixel_format="NV12", rate=FRAME_RATE
        ),
        *BOX,
    ]
    with ExitStack() as stack:
        _, port = (stack.enter_context(os.fdopen(end, "r+b", 0)) for end in os.openpty())
        mavlink_socket = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        mavlink_socket.connect(("127.0.0.1", mavlink := find_free_port(socket.SOCK_DGRAM)))
        stack.enter_context(AutopilotThread(Autopilot(), mavlink_socket.fileno()))
        flags = {
            "serial": f"--send - --send serial://{os.ttyname(port.fileno())}?baud=57600",
            "MAVLink with a gimbal": f"--mavlink udpin://127.0.0.1:{mavlink} --gimbal --fov 60",
            "an instant detector": "--acquire instant:detect",
            "the stream": f"--stream rtp://127.0.0.1:{find_free_port(socket.SOCK_DGRAM)}",
        }
        runners = [
            stack.enter_context(EdgetrackProcess(*run, *item.split(), cwd=tmp_path))
            for item in ("", *flags.values())
        ]
        baseline_cost, *costs = benchmark.pedantic(measure_cpu_seconds_per_frame, runners)
    report_measurement(
        f"{size}: a plain runner's processor time for a frame, in ms", baseline_cost * 1e3
    )
    limits = {"240p": (2, 3, 4, 4.5), "1080p": (2, 3, 6, 16)}[size]
    ratios = [
        report_measurement(f"{size} with {name}, over a plain runner", duration / baseline_cost)
        for name, duration in zip(flags, costs, strict=True)
    ]
    assert (np.divide(ratios, limits) <= budget_multiplier).all()


def test_flag_startup_time_is_within_budget(
    clips, tmp_path, benchmark, report_measurement, budget_multiplier
):
    size, video, _ = clips
    run, state_path = ["run", video.with_name("a.mp4"), "--end", 0.1], tmp_path / "target.state"
    flags = {
        "--box": BOX,
        "--point": ("--point", "130,110"),
        "--remember, saving": (*BOX, "--remember", state_path),
        "--remember, loading": ("--remember", state_path),
        "--max-targets 64": (*BOX, "--max-targets", 64),
        "--acquire motion": ("--acquire", "motion"),
    }

    def measure_round():
        return [
            time_call(partial(run_edgetrack, *run, *item, check=True)) for item in flags.values()
        ]

    times = measure_minimum(benchmark, measure_round, rounds=2)
    for name, ratio in list(zip(flags, times / times[0], strict=True))[1:]:
        assert (
            report_measurement(f"{size}: a short run with {name}, over --box", ratio)
            <= 1.6 * budget_multiplier
        )


@pytest.mark.parametrize(("baud", "frames"), [(57_600, 12), (3_000_000, 300)])
def test_serial_throughput_is_within_budget(
    baud, frames, tmp_path, benchmark, report_measurement, budget_multiplier
):
    video = synthetic_video.encode_video(
        tmp_path / "a.mp4", frames=frames, render=lambda _: synthetic_video.render_frame(0)
    )
    with ExitStack() as stack:
        controller, port = (stack.enter_context(os.fdopen(end, "rb")) for end in os.openpty())
        url = f"serial://{os.ttyname(port.fileno())}?baud={baud}"
        with EdgetrackProcess("run", video, *synthetic_video.BOX_FLAG, "--send", url):
            lines = [controller.readline()]
            remaining_lines = (controller.readline() for _ in range(frames - 1))
            duration = benchmark.pedantic(time_call, (lines.extend, remaining_lines))
    transmission_seconds = 10 * sum(map(len, lines[:-1])) / baud
    assert (
        report_measurement(
            f"a file at {baud} baud, over the transmission time", duration / transmission_seconds
        )
        <= 1.5 * budget_multiplier
    )
