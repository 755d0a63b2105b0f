import itertools
import socket
import subprocess
import time
from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from edgetrack.sources.frame import create_frame_from_image
from edgetrack.sources.network import StreamClock
from support import synthetic_video
from support.collectors import TIMEOUT, find_free_port
from support.process import EdgetrackProcess
from support.servers import LocalServer, RtspCamera
from support.synthetic_video import BOX, BOX_FLAG, build_still_pipeline, is_near


def assert_tracks(runner):
    assert is_near(runner.results.take(5, state="tracking")[-1]["box"], BOX)


@pytest.mark.parametrize("variable", ["WITH_SOUND", "UDP_ONLY"])
def test_rtsp_audio_or_udp_only_camera_tracks(tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    with (
        RtspCamera().start(build_still_pipeline(tmp_path)) as camera,
        EdgetrackProcess("run", camera.url, *BOX_FLAG) as runner,
    ):
        assert_tracks(runner)


@pytest.mark.parametrize(
    "source", ["{}", "gst:souphttpsrc location={} ! multipartdemux ! jpegdec"], ids=["url", "gst"]
)
def test_http_mjpeg_is_live_reopens_and_uses_arrival_times(source):
    jpeg = cv2.imencode(".jpg", synthetic_video.render_frame(0))[1].tobytes()
    part = b"\r\n--1234\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
    connection_counter = itertools.count()

    def serve_mjpeg(client):
        client.recv(4096)
        client.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=1234")
        client.sendall(b"\r\nConnection: close\r\n\r\n")
        next(connection_counter)
        for _ in range(10):  # Far slower than the 25 a second that FFmpeg assumes.
            client.sendall(part + jpeg)
            time.sleep(0.1)

    with LocalServer(serve_mjpeg) as server:
        url = f"http://127.0.0.1:{server.port}/stream"
        with EdgetrackProcess("run", source.format(url), *BOX_FLAG) as runner:
            results = runner.results.take(13, state="tracking")
            assert runner.stop() == 0
    assert next(connection_counter) >= 2 and is_near(results[-1]["box"], BOX)
    assert np.median(np.diff([result["time"] for result in results])) > 0.06


@contextmanager
def run_ffmpeg_sender(directory, muxer, url):
    cv2.imwrite(str(directory / "still.png"), synthetic_video.render_frame(0))
    command = f"ffmpeg -v quiet -re -loop 1 -i {directory}/still.png -c:v libx264 -pix_fmt yuv420p"
    command += f" -preset ultrafast -tune zerolatency -g 5 -f {muxer} {url}"
    with subprocess.Popen(
        command.split(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as sender:
        try:
            yield
        finally:
            sender.kill()


@pytest.mark.parametrize(
    ("scheme", "muxer", "sender_url"),
    [
        ("udp", "mpegts", "udp://{}?pkt_size=1316"),
        ("udp", "h264", "udp://{}"),
        ("udp", "rtp", "rtp://{}"),
        ("srt", "mpegts", "srt://{}?mode=listener"),
    ],
)
def test_udp_and_srt_h264_is_live(tmp_path, scheme, muxer, sender_url):
    address = f"127.0.0.1:{find_free_port(socket.SOCK_DGRAM)}"
    with EdgetrackProcess("run", f"{scheme}://{address}", *BOX_FLAG) as runner:
        runner.results.next(state="no_signal")
        with run_ffmpeg_sender(tmp_path, muxer, sender_url.format(address)):
            assert_tracks(runner)
        runner.results.skip_existing().next(state="no_signal")
        assert runner.stop() == 0


def test_network_pipeline_without_live_flag_retries_and_reopens():
    port, frame = find_free_port(), synthetic_video.render_frame(0).tobytes()
    source = f"gst:tcpclientsrc host=127.0.0.1 port={port} ! rawvideoparse format=bgr"
    with EdgetrackProcess("run", source + " width=320 height=240", *BOX_FLAG) as runner:
        runner.wait_for_log("trying again")
        with socket.create_server(("127.0.0.1", port)) as server:
            server.settimeout(TIMEOUT)
            for _ in range(2):
                with server.accept()[0] as peer:
                    box_count = sum(bool(result["box"]) for result in runner.results.all)
                    while sum(bool(result["box"]) for result in runner.results.all) == box_count:
                        peer.sendall(frame)
                        time.sleep(0.03)
                    runner.results.skip_existing().next(state="no_signal")
        assert runner.stop() == 0


def test_stream_clock_burst_keeps_spacing_and_reports_delay():
    clock, frames = StreamClock(), []
    for index, arrival_time in enumerate([100.0, 100.0, 100.0, 100.1, 100.5]):
        frames.append(frame := create_frame_from_image(np.zeros((2, 2), np.uint8), 10))
        frame.arrival_time = arrival_time
        clock.assign_times(frame, 7 + index / 10)
    assert np.diff([frame.timestamp_seconds for frame in frames]) == pytest.approx([0.1] * 4)
    assert [frame.arrival_time - frame.capture_time for frame in frames] == pytest.approx(
        [0, 0, 0, 0, 0.3], abs=1e-3
    )
