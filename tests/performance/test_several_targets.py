"""The cost of additional targets and of idle motion detection, relative to one update."""

import cv2
import numpy as np
from timing import FULL_UPDATES, measure_minimum, time_call, time_updates

from edgetrack import MultiTracker, Tracker
from edgetrack.demo.scene import Scene
from edgetrack.detection.motion_detector import MotionDetector
from support.synthetic_video import create_target_texture, create_texture

SIZE = (1280, 720)


def test_multi_tracker_sixteen_targets_scale_linearly(
    benchmark, report_measurement, budget_multiplier
):
    boxes = [(100 + 280 * (i % 4), 60 + 160 * (i // 4), 40, 40) for i in range(16)]
    frames = [create_texture(0, SIZE, (90, 70, 30), (150, 120, 70)).copy() for _ in range(30)]
    for shift, frame in enumerate(frames):
        for seed, (x, y, w, h) in enumerate(boxes, 1):
            frame[y : y + h, x + shift : x + shift + w] = create_target_texture(seed)

    def measure_round():
        tracker = MultiTracker(16, settings=FULL_UPDATES)
        for box in boxes:
            tracker.add(frames[0], box)
        multi_times = [time_call(tracker.update, frame) for frame in frames[1:]]
        return [multi_times, time_updates(Tracker(settings=FULL_UPDATES), frames, boxes[0])]

    multi_seconds, single_seconds = measure_minimum(benchmark, measure_round, rounds=5).mean(axis=1)
    kib_per_target = (MultiTracker(16).memory_bytes - MultiTracker(1).memory_bytes) / 15 / 1024
    assert report_measurement("each additional target: KiB", kib_per_target) <= 256
    assert (
        report_measurement("16 targets: time, over one's", multi_seconds / single_seconds)
        <= 16 * budget_multiplier
    )


def test_idle_motion_detector_costs_at_most_one_update(
    benchmark, report_measurement, budget_multiplier
):
    image, box = Scene(SIZE).render(0)
    static_frame = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
    noise = np.random.default_rng(0).integers(0, 6, (31, *static_frame.shape), np.uint8)
    frames = [cv2.add(static_frame, item) for item in noise]

    def measure_round():
        detector = MotionDetector()
        idle = [time_call(detector.detect, frame[:720], i / 30) for i, frame in enumerate(frames)]
        return [idle[1:], time_updates(Tracker(settings=FULL_UPDATES), frames, box, "i420")]

    idle, update = measure_minimum(benchmark, measure_round, rounds=5)
    report_measurement(
        "--acquire motion, idle at 720p: worst frame, over one update", idle.max() / update.mean()
    )
    ratio = idle.mean() / update.mean()
    assert (
        report_measurement("--acquire motion, idle at 720p: time, over one update", ratio)
        <= budget_multiplier
    )
