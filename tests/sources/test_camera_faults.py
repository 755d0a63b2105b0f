import itertools
import os
import socket
import time

import pytest

from support import synthetic_video
from support.collectors import TIMEOUT, has_frame
from support.process import EdgetrackProcess
from support.servers import RtspCamera
from support.synthetic_video import BOX, BOX_FLAG, build_still_pipeline, is_near

SOURCE_TEMPLATES = {
    "ffmpeg": "{}",
    "gstreamer": "gst:rtspsrc location={} latency=0 protocols=tcp ! decodebin",
}


def assert_no_signal(runner):
    for result in runner.results.take(3, state="no_signal"):
        assert (result["box"], result["offset"], result["velocity"]) == (None, None, None)


@pytest.mark.parametrize("source_template", SOURCE_TEMPLATES.values(), ids=SOURCE_TEMPLATES)
def test_capture_camera_restarts_at_larger_size_keeps_tracking(tmp_path, source_template):
    with (
        RtspCamera() as camera,
        EdgetrackProcess("run", source_template.format(camera.url), *BOX_FLAG) as runner,
    ):
        assert_no_signal(runner)  # The camera has not started yet.
        camera.start(build_still_pipeline(tmp_path))
        before = runner.results.take(10, state="tracking")[-1]
        camera.kill()
        assert_no_signal(runner)
        camera.start(build_still_pipeline(tmp_path, zoom=2))
        after = runner.results.take(10, state="tracking")[-1]
        assert runner.stop() == 0
    assert is_near(before["box"], BOX) and after["frame"] > before["frame"]
    assert after["size"] == [640, 480] and is_near(after["box"], [2 * value for value in BOX])
    assert len(runner.log) <= 5


def test_capture_camera_hangs_reopens_and_stops_cleanly(tmp_path):
    with (
        RtspCamera().start(build_still_pipeline(tmp_path)) as camera,
        EdgetrackProcess("run", camera.url, *BOX_FLAG) as runner,
    ):
        runner.results.take(5, state="tracking")
        with camera.frozen():
            assert_no_signal(runner)
            runner.wait_for_log("no frames are coming")
        assert is_near(runner.results.next(state="tracking")["box"], BOX)
        with camera.frozen():
            assert_no_signal(runner)
            assert runner.stop() == 0


def test_capture_pipeline_hangs_mid_frame_reopens(tmp_path):
    frame = synthetic_video.render_frame(0).tobytes()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(TIMEOUT)
        source = (
            f"gst:tcpclientsrc host=127.0.0.1 port={server.getsockname()[1]} ! rawvideoparse "
            "format=bgr width=320 height=240 framerate=30/1 ! identity sync=true"
        )
        with EdgetrackProcess("run", source, *BOX_FLAG) as runner, server.accept()[0] as first:
            while not any(result["box"] for result in runner.results.all):
                first.sendall(frame)
            first.sendall(frame[:1000])
            runner.results.next(state="tracking")
            assert_no_signal(runner)
            with server.accept()[0] as second:
                second.sendall(frame * 5)
                assert is_near(runner.results.next(state="tracking")["box"], BOX)


def test_capture_camera_delivers_no_frames_reopens():
    with EdgetrackProcess(
        "run", "gst:videotestsrc is-live=true ! valve drop=true", *BOX_FLAG
    ) as runner:
        assert_no_signal(runner)
        runner.wait_for_log("no frames are coming; trying again")
        assert runner.stop() == 0
    assert {result["state"] for result in runner.results.all} == {"no_signal"}


def test_capture_repeated_failures_back_off():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(TIMEOUT)
        url = f"rtsp://127.0.0.1:{server.getsockname()[1]}/x"
        with EdgetrackProcess("run", SOURCE_TEMPLATES["gstreamer"].format(url), *BOX_FLAG):
            attempts = []
            while len(attempts) < 3 or attempts[-1] - attempts[-2] < 0.7:
                server.accept()[0].close()
                attempts.append(time.monotonic())
                assert len(attempts) < 20


@pytest.mark.parametrize("source_type", ["pipeline", "rtsp"])
def test_capture_after_process_pause_skips_stale_frames(source_type):
    pipeline = "videotestsrc is-live=true ! video/x-raw,format=I420,framerate=30/1"
    with RtspCamera() as camera:
        source = camera.start(pipeline).url if source_type == "rtsp" else f"gst:{pipeline}"
        with EdgetrackProcess("run", source, *BOX_FLAG) as runner:
            runner.results.take(20, state="tracking")
            runner.pause(0.4)
            runner.results.skip_existing().take(10, state="tracking")
    frame_indices = [result["frame"] for result in filter(has_frame, runner.results.all)]
    # 12 frames were captured during the pause. A backlog would deliver them consecutively.
    assert max(after - before for before, after in itertools.pairwise(frame_indices)) >= 9


def test_camera_password_authenticates_and_is_redacted(tmp_path):
    password = "p@ss w0rd/#1"
    with RtspCamera().start(build_still_pipeline(tmp_path), "pilot", password) as camera:
        url = camera.url.replace("//", "//pilot@")
        with EdgetrackProcess(
            "run", url, *BOX_FLAG, env={"EDGETRACK_CAMERA_PASSWORD": password}
        ) as authorised:
            assert is_near(authorised.results.next(state="tracking")["box"], BOX)
        for source_template in SOURCE_TEMPLATES.values():
            source = source_template.format(url.replace("@", ":wr0ng-one@"))
            with EdgetrackProcess("run", source, *BOX_FLAG) as unauthorised:
                unauthorised.wait_for_log("trying again")
            assert "wr0ng" not in "".join(unauthorised.log) and "127.0.0.1" in unauthorised.log[0]


def test_capture_reopening_leaks_no_descriptors_or_threads():
    source = "gst:videotestsrc is-live=true num-buffers=2 ! video/x-raw,framerate=200/1"
    with EdgetrackProcess("run", source, *BOX_FLAG) as runner:

        def get_min_entry_count(proc_directory):
            counts = []
            for _ in range(6):
                runner.results.skip_existing().next()
                counts.append(len(os.listdir(f"/proc/{runner.process.pid}/{proc_directory}")))  # noqa: PTH208
            return min(counts)

        initial_counts = [get_min_entry_count("fd"), get_min_entry_count("task")]
        runner.results.take(20)
        assert (
            get_min_entry_count("fd") <= initial_counts[0] + 6
            and get_min_entry_count("task") <= initial_counts[1] + 3
        )
