"""Each feature's time relative to its baseline, in one process, on small and large inputs."""

import pickle
import time
from collections import deque
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice

import av
import cv2
import numpy as np
import pytest
from timing import FULL_UPDATES, measure_minimum, time_call

from edgetrack import Box, MultiTracker, Tracker
from edgetrack.cli.bench import convert_pixel_format
from edgetrack.detection.motion_detector import MotionDetector
from edgetrack.detection.point_prompt import estimate_box_from_point
from edgetrack.preview.jpeg_encoder import clip_region, encode_jpeg
from edgetrack.protocol import csv_format
from edgetrack.runtime.frame_history import FrameHistory
from edgetrack.runtime.live_loop import create_frame_output
from edgetrack.runtime.message_builder import MessageBuilder
from edgetrack.runtime.session import TrackingSession, get_frame_planes
from edgetrack.sources.frame import create_frame
from edgetrack.sources.player import Player
from edgetrack.sources.seekable_source import SeekableVideo
from edgetrack.sources.trim_rotate import SourceTransform
from edgetrack.tracking.pixel_formats import get_planes, to_bgr
from edgetrack.tracking.track_manager import TrackManager
from edgetrack.utils.threads import ThreadGroup
from edgetrack.video.encoding import PacketEncoder
from edgetrack.video.overlay import draw_overlay
from edgetrack.video.recorder import RecordingFrame, record_video
from edgetrack.video.scaling import crop_frame
from edgetrack.video.stream_settings import StreamSettings
from support import synthetic_video

SIZES = {"240p": (320, 240), "1080p": (1920, 1080)}
PLANAR = ("nv12", "i420")
FRAME_FORMATS = (*PLANAR, "bgr", "yuy2", "16-bit")
FRAME_COUNT = 16


class ScaledClip:
    """Real video at one size, in each camera pixel format."""

    def __init__(self, name, directory):
        self.name, self.size = name, SIZES[name]
        images = list(islice(synthetic_video.read_video(directory / "video.mp4"), FRAME_COUNT))
        scale = np.divide(self.size, images[0].shape[1::-1])
        first_box = np.loadtxt(directory / "groundtruth_rect.txt", delimiter=",", max_rows=1)
        self.box = tuple(first_box * np.tile(scale, 2))
        self._images = [cv2.resize(image, self.size) for image in images]

    def create_frames(self, frame_format):
        return [self._create_frame(frame_format, index) for index in range(FRAME_COUNT)]

    def _create_frame(self, frame_format, index):
        name = "grey" if frame_format == "16-bit" else frame_format
        pixels = convert_pixel_format(self._images[index], name)
        planes = (pixels.astype(np.uint16) * 8 + 0x7400 if frame_format == "16-bit" else pixels,)
        if frame_format == "i420":
            planes = get_planes(pixels, frame_format)
        elif frame_format == "nv12":
            luma, chroma = np.split(pixels, [self.size[1]])
            planes = luma, chroma.reshape(len(chroma), -1, 2)
        return replace(create_frame(planes, name, 30, index / 30), index=index)

    def create_tracker(self, frames):
        tracker = Tracker(settings=FULL_UPDATES)
        tracker.init(frames[0].pixels, self.box, frames[0].pixel_format)
        return tracker

    def time_mean_update(self, frames):
        tracker = self.create_tracker(frames)
        return np.mean([time_call(tracker.update, frame.pixels) for frame in frames[1:]])


@pytest.fixture(scope="module", params=SIZES)
def scene(request, data_directory):
    return ScaledClip(request.param, data_directory / "sequences/mixed/vot2017_zebrafish1")


@pytest.fixture(autouse=True)
def single_opencv_thread():
    """A board has no idle core, so all of OpenCV's work is counted."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    yield
    cv2.setNumThreads(threads)


@pytest.fixture
def assert_ratios(benchmark, report_measurement, budget_multiplier):
    def assert_ratios(cases, rounds=5):
        """`cases` maps a name to a limit and a function that returns (actual, baseline) seconds."""
        times = measure_minimum(
            benchmark, lambda: [time_case() for _, time_case in cases.values()], rounds
        )
        ratios = {
            name: report_measurement(name, actual / baseline)
            for name, (actual, baseline) in zip(cases, times, strict=True)
        }
        assert not {
            name: ratio
            for name, ratio in ratios.items()
            if ratio > cases[name][0] * budget_multiplier
        }

    return assert_ratios


@pytest.mark.quick
def test_16_bit_frame_cost_is_within_budget(scene, assert_ratios):
    frames_16_bit, grey = scene.create_frames("16-bit"), scene.create_frames("grey")

    def time_both_updates():
        return scene.time_mean_update(frames_16_bit), scene.time_mean_update(grey)

    def time_conversions():
        return time_call(to_bgr, frames_16_bit[0].pixels), time_call(to_bgr, grey[0].pixels)

    assert_ratios(
        {
            f"{scene.name} 16-bit: an update, over 8-bit grey": (1.5, time_both_updates),
            f"{scene.name} 16-bit: conversion for display, over 8-bit grey": (15, time_conversions),
        }
    )


@pytest.mark.quick
def test_point_prompt_and_serialization_cost_is_within_budget(scene, assert_ratios):
    frames = scene.create_frames("nv12")
    tracker, (x, y, w, h) = scene.create_tracker(frames), scene.box
    saved, planes = tracker.save(), get_planes(frames[0].pixels, "nv12")
    calls = {
        "the box from a point": (
            50,
            partial(estimate_box_from_point, planes, (x + w / 2, y + h / 2)),
        ),
        "save": (1.5, tracker.save),
        "load and a first update": (
            7,
            lambda: Tracker.load(saved).update(frames[0].pixels, "nv12"),
        ),
        "pickle and unpickle": (3, lambda: pickle.loads(pickle.dumps(tracker))),
    }
    assert_ratios(
        {
            f"{scene.name}: {name}, over a new tracker and its init": (
                limit,
                lambda call=call: (time_call(call), time_call(scene.create_tracker, frames)),
            )
            for name, (limit, call) in calls.items()
        }
    )


@pytest.mark.parametrize("count", [1, 8, 64])
def test_multi_target_cost_is_within_budget(count, assert_ratios):
    boxes = [(60 + 230 * (i % 8), 40 + 130 * (i // 8), 40, 40) for i in range(count)]
    background = synthetic_video.create_texture(0, SIZES["1080p"], (90, 70, 30), (150, 120, 70))
    frames = [
        create_frame((background.copy(),), "bgr", 30, index / 30) for index in range(FRAME_COUNT)
    ]
    for index, frame in enumerate(frames):
        frame.index = index
        for seed, (x, y, w, h) in enumerate(boxes, 1):
            frame.pixels[y : y + h, x + index : x + index + w] = (
                synthetic_video.create_target_texture(seed)
            )

    def time_separate_trackers():
        trackers = [Tracker(settings=FULL_UPDATES) for _ in boxes]
        for tracker, box in zip(trackers, boxes, strict=True):
            tracker.init(frames[0].pixels, box)
        return sum(
            time_call(item.update, frame.pixels) for item in trackers for frame in frames[1:]
        )

    def time_multi_tracker():
        tracker = MultiTracker(count, settings=FULL_UPDATES)
        tracker.observe(frames[0].pixels, [(box, 1.0, "car") for box in boxes])
        updates = sum(time_call(tracker.update, frame.pixels) for frame in frames[1:])
        detections = [((x + FRAME_COUNT - 1, y, w, h), 1.0, "car") for x, y, w, h in boxes]
        return updates, time_call(tracker.observe, frames[-1].pixels, detections)

    def time_runner():
        session = TrackingSession(TrackManager(count, settings=FULL_UPDATES, auto_select=True))
        session.process_frame(frames[0])
        for box in boxes:
            session.tracks.add(get_frame_planes(frames[0]), Box(*box))

        def process_frame(frame):
            selected = session.process_frame(frame)
            message = session.build_message(frame.timestamp_seconds)
            csv_format.format_csv_rows(create_frame_output(message, frame, 0, selected).message)

        return sum(time_call(process_frame, frame) for frame in frames[1:])

    def time_observe():
        updates, observe_seconds = time_multi_tracker()
        return observe_seconds, updates / (FRAME_COUNT - 1)

    assert_ratios(
        {
            f"{count} targets: MultiTracker, over as many Trackers": (
                1.3,
                lambda: (time_multi_tracker()[0], time_separate_trackers()),
            ),
            f"{count} targets: observe, over an update": (3, time_observe),
            f"{count} targets: the runner with JSON and CSV, over MultiTracker": (
                1.6,
                lambda: (time_runner(), time_multi_tracker()[0]),
            ),
        },
        rounds=3,
    )


@pytest.mark.quick
def test_motion_detection_cost_is_within_budget(scene, assert_ratios):
    def time_case(frames):
        detector = MotionDetector()
        lumas = [get_planes(frame.pixels, frame.pixel_format)[0] for frame in frames]
        idle = [time_call(detector.detect, luma, index / 30) for index, luma in enumerate(lumas)]
        return np.mean(idle[1:]), scene.time_mean_update(frames)

    assert_ratios(
        {
            f"{scene.name} {frame_format}: --acquire motion, over an update": (
                2.5,
                partial(time_case, scene.create_frames(frame_format)),
            )
            for frame_format in FRAME_FORMATS
        }
    )


@pytest.mark.quick
def test_frame_history_cost_is_within_budget(scene, assert_ratios):
    def time_case(frames):
        history = FrameHistory(None)
        for frame in frames * 20 if scene.name == "240p" else frames:
            history.add(frame)
        scratch_frames = [frame.copy() for frame in frames]

        def copy(destination, frame):
            deque(map(np.copyto, destination.planes, frame.planes))

        return sum(time_call(history.add, frame) for frame in frames), sum(
            map(partial(time_call, copy), scratch_frames, frames)
        )

    assert_ratios(
        {
            f"{scene.name} nv12: the history, over a copy": (
                {"240p": 5, "1080p": 2.5}[scene.name],
                partial(time_case, scene.create_frames("nv12")),
            )
        }
    )


@pytest.mark.quick
def test_preview_encoding_cost_is_within_budget(scene, assert_ratios):
    width, height = scene.size
    views = {
        "whole": (2.5, None, width * height, 88),
        "zoomed 4 times": (
            4,
            (width // 3, height // 3, width // 4, height // 4),
            width * height,
            88,
        ),
        "throttled": ({"240p": 5, "1080p": 40}[scene.name], None, 200 * 112, 60),
    }

    def time_case(frame, region, pixels, quality):
        def encode_preview():
            return encode_jpeg(crop_frame(frame, clip_region(frame, region)), pixels, quality)

        decoded = cv2.imdecode(np.frombuffer(encode_preview(), np.uint8), cv2.IMREAD_COLOR)
        flags = [cv2.IMWRITE_JPEG_QUALITY, quality]
        return time_call(encode_preview), time_call(cv2.imencode, ".jpg", decoded, flags)

    assert_ratios(
        {
            f"{scene.name} {frame_format}: the preview {name}, over its JPEG": (
                limit,
                partial(time_case, frame, *view),
            )
            for frame_format in FRAME_FORMATS
            for frame in scene.create_frames(frame_format)[:1]
            for name, (limit, *view) in views.items()
        }
    )


@pytest.mark.quick
def test_recording_cost_is_within_budget(scene, tmp_path, assert_ratios):
    def run_baseline(images):
        with av.open(tmp_path / "baseline.mp4", "w") as container:
            options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "23"}
            stream = container.add_stream("libx264", 30, options=options)
            stream.codec_context.width, stream.codec_context.height = scene.size
            for image in (*images, None):
                container.mux(stream.encode(image))

    def time_case(frames):
        result = scene.create_tracker(frames).update(frames[0].pixels)
        recording_frames = (
            RecordingFrame(
                frame,
                MessageBuilder().build_result_message(frame, result, 1),
                frame.timestamp_seconds,
            )
            for frame in frames
        )
        actual = time_call(
            partial(record_video, tmp_path / "actual.mp4", live=False), recording_frames
        )
        images = (to_bgr(frame.pixels, frame.pixel_format) for frame in frames)
        return actual, time_call(
            run_baseline,
            [
                av.VideoFrame.from_ndarray(convert_pixel_format(item, "i420"), "yuv420p")
                for item in images
            ],
        )

    assert_ratios(
        {
            f"{scene.name} {frame_format}: recording, over encoding": (
                1.5 if frame_format in PLANAR else 2.2,
                partial(time_case, scene.create_frames(frame_format)),
            )
            for frame_format in FRAME_FORMATS
        },
        rounds=3,
    )


@pytest.mark.quick
def test_stream_cost_is_within_budget(scene, assert_ratios):
    size = StreamSettings.parse("rtp://127.0.0.1:5600").get_output_size(scene.size)

    def time_case(frames):
        result = scene.create_tracker(frames).update(frames[0].pixels)
        message, drawing, encoding = (
            MessageBuilder().build_result_message(frames[0], result, 1),
            0,
            0,
        )
        encoder = PacketEncoder(size, 30, 2_000_000, 1)
        for frame in frames:
            start_time = time.perf_counter()
            image = draw_overlay(frame, message, size)
            drawing += time.perf_counter() - start_time
            encoding += time_call(
                partial(encoder.encode, key_frame=False), image, frame.timestamp_seconds
            )
        return drawing + encoding, encoding

    assert_ratios(
        {
            f"{scene.name} {frame_format}: the stream, over encoding": (
                1.7 if frame_format in PLANAR else 2.4,
                partial(time_case, scene.create_frames(frame_format)),
            )
            for frame_format in FRAME_FORMATS
        },
        rounds=2,
    )


def test_seek_cost_is_within_budget(scene, tmp_path, assert_ratios):
    """The file has one keyframe per second, like a camera's recording."""
    length, loops = {"240p": ("an hour", 3600), "1080p": ("a minute", 60)}[scene.name]
    images, video = (
        [frame.pixels for frame in scene.create_frames("bgr")] * 2,
        tmp_path / "video.mp4",
    )
    second = synthetic_video.encode_video(
        tmp_path / "a.mp4", "-g 30 -preset ultrafast", 30, images.__getitem__
    )
    synthetic_video.run_ffmpeg("-stream_loop", loops - 1, "-i", second, "-c", "copy", video)

    def run_baseline(container, timestamp):
        stream = container.streams.video[0]
        container.seek(int(timestamp / stream.time_base), stream=stream)
        next(item for item in container.decode(stream) if item.time >= timestamp)

    def time_case(*timestamps):
        with (
            closing(Player(SeekableVideo(video, None), SourceTransform(), ThreadGroup())) as player,
            av.open(video) as container,
        ):
            container.streams.video[0].codec_context.thread_type = "AUTO"
            for timestamp in timestamps:
                times = (
                    time_call(player.get_frame_at, timestamp),
                    time_call(run_baseline, container, timestamp),
                )
        return times

    label, far, near = f"{length} of {scene.name}", 0.8 * loops + 0.5, 0.4 * loops + 0.5
    assert_ratios(
        {
            f"{label}: the first seek, over FFmpeg's": (
                {"240p": 60, "1080p": 6}[scene.name],
                partial(time_case, far),
            ),
            f"{label}: a later seek, over FFmpeg's": (
                {"240p": 12, "1080p": 6}[scene.name],
                partial(time_case, far, near),
            ),
        },
        rounds=2,
    )
