"""The cost of a full update hardly depends on the default method's state or on its input."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from timing import BUDGETS, FULL_UPDATES, measure_minimum, time_call, time_updates

from edgetrack import State, Tracker
from edgetrack.cli.bench import convert_pixel_format
from edgetrack.evaluation.datasets import find_sequences
from edgetrack.tracking.pixel_formats import PIXEL_FORMATS

LIMITS = BUDGETS["fusion"]
# The target's size, and the frame's width and height.
SIZES = [(16, 320, 240), (64, 640, 480), (200, 1280, 720), (400, 1920, 1080), (1000, 3840, 2160)]


@pytest.fixture(scope="module")
def clips(data_directory):
    """Real clips and their first boxes. Each cuts to another scene midway, to be lost in."""
    sequences = find_sequences(data_directory / "sequences")[::10]
    starts = [list(itertools.islice(sequence.read_frames(), 60)) for sequence in sequences]
    return [
        (
            frames + [cv2.resize(frame, frames[0].shape[1::-1]) for frame in other],
            sequence.ground_truth[0],
        )
        for sequence, frames, other in zip(sequences, starts, starts[1:] + starts[:1], strict=True)
    ]


def create_texture(seed, cell_counts, size):
    coarse = np.random.default_rng(seed).integers(
        0, 255, (cell_counts[1], cell_counts[0], 3), np.uint8
    )
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def create_circling_target(target_size, width, height):
    """Eight frames that loop, and the first box. Every size shows a similar image."""
    background = create_texture(
        0, (4 * width // target_size, 4 * height // target_size), (width, height)
    )
    target = create_texture(1, (6, 6), (target_size, target_size))
    frames, boxes = [], []
    for angle in np.linspace(0, 2 * np.pi, 8, endpoint=False):
        x = round((width - target_size) / 2 + target_size / 8 * np.cos(angle))
        y = round((height - target_size) / 2 + target_size / 8 * np.sin(angle))
        frames.append(background.copy())
        frames[-1][y : y + target_size, x : x + target_size] = target
        boxes.append((x, y, target_size, target_size))
    return frames, boxes[0]


@pytest.mark.quick
def test_p99_in_each_state_is_within_budget(
    clips, benchmark, report_measurement, budget_multiplier
):
    tracker, states = Tracker(settings=FULL_UPDATES), []
    for frames, box in clips:
        tracker.init(frames[0], box)
        states += [tracker.update(frame).state for frame in frames[1:]]

    def measure_times():
        return np.concatenate([time_updates(tracker, *clip) for clip in clips])

    times = measure_minimum(benchmark, measure_times, rounds=5)
    by_state = {state: times[[other is state for other in states]] for state in State}
    assert min(map(len, by_state.values())) >= 20
    mean = by_state[State.TRACKING].mean()
    ratios = [
        report_measurement(
            f"p99 while {state}, over the mean while tracking", np.percentile(values, 99) / mean
        )
        for state, values in by_state.items()
    ]
    assert max(ratios) <= LIMITS["p99_in_any_state"] * budget_multiplier


@pytest.mark.quick
def test_init_time_is_within_budget(clips, benchmark, report_measurement, budget_multiplier):
    tracker = Tracker(settings=FULL_UPDATES)

    def measure_times():
        return [
            [time_call(tracker.init, frames[0], box), *time_updates(tracker, frames[:30], box)]
            for frames, box in clips
        ]

    times = measure_minimum(benchmark, measure_times, rounds=5)
    ratio = report_measurement(
        "init, over the mean update", times[:, 0].mean() / times[:, 1:].mean()
    )
    assert ratio <= LIMITS["init"] * budget_multiplier


def test_time_varies_little_with_size_and_pixel_format(
    benchmark, report_measurement, budget_multiplier
):
    tracker = Tracker(settings=FULL_UPDATES)
    scenes = [create_circling_target(*size) for size in SIZES]

    def measure_case(scene, pixel_format):
        frames = [convert_pixel_format(frame, pixel_format) for frame in scene[0]] * 4
        times = [time_updates(tracker, frames, scene[1], pixel_format) for _ in range(2)]
        assert tracker.update(frames[0]).state is State.TRACKING
        return np.min(times, axis=0)

    def measure_times():
        return [[measure_case(scene, name) for name in PIXEL_FORMATS] for scene in scenes]

    means = measure_minimum(benchmark, measure_times, rounds=2).mean(axis=2)
    for (target_size, width, height), row in zip(SIZES, means / means.min(), strict=True):
        for name, ratio in zip(PIXEL_FORMATS, row, strict=True):
            report_measurement(
                f"{target_size} px at {width}x{height} in {name}, over the fastest", ratio
            )
    ratio = report_measurement(
        "slowest size and pixel format, over the fastest", means.max() / means.min()
    )
    assert ratio <= LIMITS["slowest_input"] * budget_multiplier


def test_two_threads_double_throughput(
    run_reference, benchmark, report_measurement, budget_multiplier
):
    frames, box = create_circling_target(*SIZES[1])

    def run_tracker(tracker):
        tracker.init(frames[0], box)
        for frame in frames * 20:
            tracker.update(frame)

    def repeat_reference(_):
        for _ in range(300):
            run_reference()

    trackers = [Tracker(settings=FULL_UPDATES), Tracker(settings=FULL_UPDATES)]
    with ThreadPoolExecutor(2) as pool:

        def measure_times():
            return [
                [time_call(lambda w=workload, n=n: list(pool.map(w, trackers[:n]))) for n in (1, 2)]
                for workload in (run_tracker, repeat_reference)
            ]

        times = measure_minimum(benchmark, measure_times, rounds=15)
    speedup, reference_speedup = 2 * times[:, 0] / times[:, 1]
    report_measurement("throughput of two trackers on two threads, over one", speedup)
    report_measurement("the same for the reference workload", reference_speedup)
    # A machine whose second core is busy, or is a hyperthread, cannot double anything.
    assert speedup >= LIMITS["two_threads"] * min(reference_speedup / 2, 1) / budget_multiplier
