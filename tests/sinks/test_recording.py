import os
import shutil
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from edgetrack.protocol.command_queue import CommandQueue
from edgetrack.protocol.messages import Message
from edgetrack.sinks.endpoint import Credentials, SinkContext
from edgetrack.sinks.recording import RecordingSink
from edgetrack.sinks.sink import FrameOutput
from edgetrack.sources.frame import create_frame, create_frame_from_image
from edgetrack.sources.trim_rotate import SourceTransform
from edgetrack.sources.video import VideoReader
from edgetrack.tracking.pixel_formats import get_planes
from edgetrack.utils.threads import ThreadGroup
from edgetrack.video.overlay import draw_overlay
from edgetrack.video.recorder import SUFFIXES, RecordingFrame, record_video
from edgetrack.video.scaling import convert_to_i420, resize_frame, resize_to_i420
from support import synthetic_video
from support.collectors import find_free_udp_url, wait_until
from support.process import EdgetrackProcess
from support.synthetic_video import BOX_FLAG, create_camera_source


def create_message(seconds, state="idle"):
    return Message(frame=0, time=0, latency_ms=0, size=(0, 0), state=state, video_time=seconds)


def create_sink(path, workers, *, live):
    return RecordingSink(
        str(path), SinkContext(CommandQueue(), workers, Credentials(), "", live, False)
    )


def record_images(path, images):
    workers = ThreadGroup()
    recorder = create_sink(path, workers, live=False)
    for index, image in enumerate(images):
        recorder.send(
            FrameOutput(create_message(index / 30), b"", create_frame_from_image(image, 30), 0)
        )
    recorder.close()
    workers.join()
    workers.raise_failure()
    return recorder


def read_frames(path, end_errors=EOFError):
    frames = []
    with suppress(end_errors), closing(VideoReader(path, bgr=True)) as reader:
        while True:
            frames.append(reader.read())
    return frames


def test_recording_odd_and_changing_sizes_keeps_every_frame(tmp_path):
    sizes = [(321, 241), (1280, 960), (100, 50)]
    images = [cv2.resize(synthetic_video.render_frame(0), size) for size in sizes]
    record_images(tmp_path / "a.mp4", [*images, images[0][..., 0]])
    assert [frame.shape for frame in synthetic_video.read_video(tmp_path / "a.mp4")] == [
        (240, 320, 3)
    ] * 4
    assert (images[0] == cv2.resize(synthetic_video.render_frame(0), sizes[0])).all()


@pytest.mark.parametrize("size", [(320, 240), (80, 60), (20, 15)])
@pytest.mark.parametrize("width", [320, 318])
def test_resized_yuy2_matches_resized_bgr(width, size):
    image = np.ascontiguousarray(synthetic_video.render_frame(0)[:, :width])
    frame = create_frame((cv2.cvtColor(image, cv2.COLOR_BGR2YUV_YUY2),), "yuy2", 30)
    expected = resize_frame(create_frame((image,), "bgr", 30), size)
    assert np.abs(resize_frame(frame, size).astype(int) - expected).mean() < 3


@pytest.mark.parametrize("size", [(320, 240), (240, 180), (60, 46)])
@pytest.mark.parametrize("rotate", [0, 90])
@pytest.mark.parametrize("pixel_format", ["nv12", "i420"])
def test_resize_to_i420_yuv_planes_match_bgr(pixel_format, rotate, size):
    luma, *chroma = get_planes(convert_to_i420(synthetic_video.render_frame(0)), "i420")
    chroma = [np.dstack(chroma)] if pixel_format == "nv12" else chroma
    frame = SourceTransform(rotate=rotate).rotate_frame(
        create_frame((luma, *chroma), pixel_format, 30)
    )
    size = size[::-1] if rotate else size
    error = resize_to_i420(frame, size).astype(int) - convert_to_i420(resize_frame(frame, size))
    assert np.abs(error).mean() < 3
    assert draw_overlay(frame, create_message(0), size).shape == error.shape


def test_recording_on_nearly_full_disk_stops_playable(tmp_path, monkeypatch, caplog):
    free_bytes = iter([1e9, 1e9, 1e6])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free_bytes)))
    recorder = record_images(tmp_path / "a.mp4", map(synthetic_video.render_frame, range(60)))
    assert (
        recorder.has_lost_data and len(list(synthetic_video.read_video(tmp_path / "a.mp4"))) == 20
    )
    assert len(caplog.records) == 1 and "the disk is full" in caplog.text


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("encoder", "codec", "rate"), [("libx264", "h264", 90.009), ("libvpx-vp9", "vp9", 120.101)]
)
def test_recording_keeps_timestamps_and_loses_under_a_second_on_kill(
    tmp_path, monkeypatch, suffix, encoder, codec, rate
):
    monkeypatch.setattr(av, "codecs_available", {encoder})
    path, truncated_path = tmp_path / f"a{suffix}", tmp_path / "truncated_path"
    times = [round(index / 11 + (index > 9), 3) for index in range(30)]

    def generate_frames():
        for index, seconds in enumerate(times):
            yield RecordingFrame(
                create_frame_from_image(synthetic_video.render_frame(index), rate),
                create_message(seconds),
                seconds,
            )
        shutil.copy(path, truncated_path)

    record_video(path, generate_frames(), live=True)
    frames = read_frames(path)
    assert [frame.timestamp_seconds for frame in frames] == pytest.approx(times, abs=1e-4)
    assert np.abs(frames[-1].pixels.astype(int) - synthetic_video.render_frame(29))[60:].mean() < 4
    assert read_frames(truncated_path, (EOFError, ValueError))[-1].timestamp_seconds > times[-1] - 1
    with av.open(str(path)) as container:
        assert container.streams.video[0].codec_context.name == codec


def test_recording_in_no_signal_flushes_last_frames(tmp_path, monkeypatch):
    synced, workers, path = [], ThreadGroup(), tmp_path / "a.mp4"
    monkeypatch.setattr(os, "fdatasync", lambda descriptor: synced.append(os.fstat(descriptor)))
    recorder, frame = (
        create_sink(path, workers, live=True),
        create_frame_from_image(synthetic_video.render_frame(0), 30),
    )
    recorder.send(FrameOutput(create_message(recorder.assign_timestamp(frame)), b"", frame, 0))

    def is_flushed():
        recorder.send(FrameOutput(create_message(None, "no_signal"), b"", None, 0))
        time.sleep(0.1)
        return read_frames(path, (EOFError, ValueError)) and synced and synced[-1].st_size > 1000

    wait_until(is_flushed)
    recorder.close()
    workers.join()
    assert read_frames(path)[-1].timestamp_seconds >= 0.5


def test_recording_live_with_pause_keeps_real_time(tmp_path):
    path = tmp_path / "a.mp4"
    with EdgetrackProcess(
        "run", create_camera_source(tmp_path), *BOX_FLAG, "--record", path
    ) as runner:
        runner.results.take(5, state="tracking")
        runner.pause(0.5)
        wait_until(
            lambda: any(
                f.timestamp_seconds > 1.5 for f in read_frames(path, (EOFError, ValueError))
            )
        )
    results = [result for result in runner.results.all if result["box"]]
    starts = [result["time"] - result["video_time"] for result in results]
    assert np.median(np.abs(starts - np.median(starts))) < 0.002
    recorded = {
        round(frame.timestamp_seconds, 3) for frame in read_frames(path, (EOFError, ValueError))
    }
    # The rest are repeats, from any period of no_signal.
    assert len(recorded & {result["video_time"] for result in results}) > 0.7 * len(recorded)


def test_recording_4k_with_control_stays_under_memory_limit(tmp_path):
    source = "gst:videotestsrc is-live=true pattern=ball ! video/x-raw,format=NV12"
    flags = [*BOX_FLAG, "--control", find_free_udp_url(), "--record", tmp_path / "a.mp4"]
    with EdgetrackProcess("run", source + ",width=3840,height=2160", *flags) as runner:
        runner.results.take(25, size=[3840, 2160])
        wait_until(lambda: (tmp_path / "a.mp4").stat().st_size > 5000)
        with open(f"/proc/{runner.process.pid}/status") as status:  # noqa: PTH123
            peak = next(line for line in status if line.startswith("VmHWM"))
    assert int(peak.split()[1]) / 1024 < 0.8 * 512
