"""The contract of `Tracker`, for every method."""

import dataclasses
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_scenes import (
    HEIGHT,
    START,
    WIDTH,
    compute_centre_error,
    create_box,
    create_tracker,
    render_scene,
)

from edgetrack import METHODS, Box, State, Tracker
from edgetrack.settings import SETTINGS, CtSettings, FusionSettings
from edgetrack.tracking.boxes import compute_iou

every_method = pytest.mark.parametrize("method", METHODS)
PATH = [(START[0] + 2 * step, START[1] + step) for step in range(1, 9)]
FRAMES = [render_scene(centre) for centre in PATH]
NOISE = np.random.default_rng(0).integers(0, 256, (6, HEIGHT, WIDTH, 3), dtype=np.uint8)


def track_frames(tracker, frames=FRAMES):
    return [tracker.update(frame) for frame in frames]


def assert_bounded(result, width, height):
    x, y, w, h = result.box
    assert 0 < w <= 2 * width and 0 < h <= 2 * height
    assert -0.01 <= x + w / 2 <= width + 0.01 and -0.01 <= y + h / 2 <= height + 0.01
    assert 0 <= result.confidence <= 1


@every_method
def test_update_tracks_moving_target(method):
    last = track_frames(create_tracker(method))[-1]
    assert last.state == "tracking"
    assert compute_iou(last.box, Box(*create_box(PATH[-1]))) > 0.7


@every_method
def test_repeated_init_equals_new_tracker(method):
    reused = Tracker(method, 3)
    reused.init(NOISE[0, :100, :90], (5, 5, 12, 70))
    track_frames(reused, [*NOISE[:, :100, :90]] * 3)
    reused.init(render_scene(), create_box(START))
    frames = [*FRAMES, *NOISE, *NOISE, *FRAMES]
    assert track_frames(reused, frames) == track_frames(create_tracker(method, seed=3), frames)


@every_method
def test_trackers_on_two_threads_share_no_state(method):
    with ThreadPoolExecutor(2) as pool:
        actual = list(pool.map(track_frames, [create_tracker(method), create_tracker(method)]))
    assert actual == [track_frames(create_tracker(method))] * 2


@every_method
def test_update_allocates_only_its_result(method):
    tracker = create_tracker(method)
    memory, frames = tracker.memory_bytes, [*FRAMES, *NOISE, *NOISE, *NOISE, *NOISE]
    track_frames(tracker, frames)
    tracemalloc.start()
    try:
        for frame in frames:
            tracker.update(frame)
        retained, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert retained < 512 and peak < 1024
    assert tracker.memory_bytes == memory <= 3 * 2**20


@every_method
@pytest.mark.parametrize(
    "box",
    [
        (100.25, 90.75, 40.5, 33.3),
        (10, 100, 300, 1),
        (100, 5, 1.5, 230),
        (150, 120, 1, 1),
        (150, 120, 1e-9, 1e-9),
        (0, 0, WIDTH, HEIGHT),
        (-30, -20, 50, 40),
        (WIDTH - 1, HEIGHT - 1, 60, 60),
    ],
)
def test_unusual_box_stays_bounded_on_static_blank_and_noisy_frames(method, box):
    tracker = Tracker(method)
    assert tracker.init(render_scene(), box).box == box
    for frame in [render_scene(), 0 * render_scene(), *NOISE[:3], 0 * render_scene() + 255]:
        assert_bounded(tracker.update(frame), WIDTH, HEIGHT)


@every_method
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    fractions=st.tuples(*[st.floats(0.01, 0.99)] * 4),
    levels=st.sampled_from([1, 2, 256]),
)
def test_small_frame_gives_bounded_boxes(method, size, fractions, levels):
    width, height = size
    frames = np.random.default_rng(0).integers(0, levels, (4, height, width), dtype=np.uint8)
    box = np.multiply(fractions, size * 2)
    tracker = Tracker(method)
    tracker.init(frames[0], box)
    tracker.correct(frames[1], box)
    for result in track_frames(tracker, frames):
        assert_bounded(result, width, height)


@every_method
def test_update_tracks_in_8k_frame(method):
    frame = cv2.resize(render_scene()[..., 1], (7680, 5760), interpolation=cv2.INTER_NEAREST)
    frame.flags.writeable = False
    box = Box(*np.multiply(create_box(START), 24))
    tracker = Tracker(method)
    tracker.init(frame, box)
    assert compute_iou(tracker.update(frame).box, box) > 0.7


@every_method
def test_resize_rescales_track(method):
    tracker = create_tracker(method)
    tracker.resize(2 * WIDTH, 2 * HEIGHT)
    last = track_frames(tracker, [cv2.resize(frame, None, fx=2, fy=2) for frame in FRAMES])[-1]
    assert compute_iou(last.box, Box(*np.multiply(create_box(PATH[-1]), 2))) > 0.7


@every_method
def test_correct_moves_track(method):
    tracker, new_centre = create_tracker(method), (250, 60)
    track_frames(tracker)
    assert tracker.correct(render_scene(new_centre), create_box(new_centre)) == (
        create_box(new_centre),
        1,
        State.TRACKING,
    )
    assert (
        compute_iou(tracker.update(render_scene(new_centre)).box, Box(*create_box(new_centre)))
        > 0.7
    )


@every_method
def test_late_correction_is_propagated_to_latest_frame(method):
    tracker = Tracker(method)
    tracker.init(render_scene(), np.add(create_box(START), (9, 0, 0, 0)))
    track_frames(tracker)
    corrected = tracker.correct(FRAMES[1], create_box(PATH[1]), age=len(FRAMES) - 2)
    assert compute_centre_error(corrected, PATH[-1]) < 5


@every_method
@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize("noise", [0, 2])
def test_blank_box_is_never_tracking(method, level, noise):
    noisy = np.random.default_rng(0).normal(level, noise, (12, HEIGHT, WIDTH, 3))
    first, *blank = noisy.clip(0, 255).round().astype(np.uint8)
    tracker = Tracker(method)
    results = [tracker.init(first, create_box(START)), *track_frames(tracker, blank)]
    results += [
        tracker.correct(first, create_box(START)),
        *track_frames(create_tracker(method), blank),
    ]
    assert State.TRACKING not in [result.state for result in results]


@every_method
def test_camera_motion_moves_search_region(method):
    tracker = create_tracker(method)
    motion = np.array([[1.25, 0, 95], [0, 1.25, -60]])
    result = tracker.update(cv2.warpAffine(render_scene(), motion, (WIDTH, HEIGHT)), motion=motion)
    assert compute_iou(result.box, Box(*create_box(motion @ (*START, 1), 60))) > 0.7


@every_method
def test_coasting_duration_is_independent_of_frame_rate(method):
    def measure_coasting_seconds(interval):
        tracker, blank = Tracker(method), 0 * render_scene()
        tracker.init(render_scene(), create_box(START), time=1e9)
        times = 1e9 + interval * np.arange(1, 100)
        return interval * sum(tracker.update(blank, time=t).state == "coasting" for t in times)

    assert measure_coasting_seconds(1 / 10) == pytest.approx(
        measure_coasting_seconds(1 / 60), abs=0.11
    )
    assert 0.45 < measure_coasting_seconds(1 / 60) < 0.7


@every_method
@pytest.mark.parametrize(("black", "gain"), [(29000, 0.5), (100, 8), (0, 257)])
def test_16_bit_grey_is_as_accurate_as_8_bit(method, black, gain):
    def convert_to_16_bits(frame):
        levels = (black + gain * frame[..., 1].astype(float)).astype(np.uint16)
        levels[100, 150], levels[140, 100] = 0, 65535  # a dead pixel and a hot pixel
        return levels

    tracker = Tracker(method)
    tracker.init(convert_to_16_bits(render_scene()), create_box(START))
    last = track_frames(tracker, map(convert_to_16_bits, FRAMES))[-1]
    reference = track_frames(
        create_tracker(method, render_scene()[..., 1]), [frame[..., 1] for frame in FRAMES]
    )[-1]
    assert last.state == "tracking"
    assert compute_centre_error(last, PATH[-1]) < compute_centre_error(reference, PATH[-1]) + 1.5


def test_16_bit_target_survives_level_shift():
    tracker = Tracker()
    tracker.init(render_scene()[..., 1] + np.uint16(8000), create_box(START))
    last = track_frames(tracker, [frame[..., 1] + np.uint16(8900) for frame in FRAMES])[-1]
    assert last.state == "tracking" and compute_centre_error(last, PATH[-1]) < 3


@pytest.mark.parametrize(
    ("keywords", "error", "cause"),
    [
        ({"time": float("nan")}, ValueError, "finite"),
        ({"time": "now"}, TypeError, "seconds"),
        ({"motion": np.eye(3)}, ValueError, r"2x3 matrix, not one of shape \(3, 3\)"),
        ({"motion": np.zeros((2, 3))}, ValueError, "singular"),
        ({"motion": [[1, 0, float("nan")], [0, 1, 0]]}, ValueError, "finite"),
        ({"motion": "left"}, TypeError, "numbers"),
    ],
)
def test_invalid_time_or_motion_reports_cause_and_changes_nothing(keywords, error, cause):
    tracker = create_tracker("fusion")
    with pytest.raises(error, match=cause):
        tracker.update(render_scene(), **keywords)
    assert track_frames(tracker) == track_frames(create_tracker("fusion"))


@pytest.mark.parametrize("age", [-1, 256])
def test_age_out_of_range_reports_cause(age):
    with pytest.raises(ValueError, match="age must be from 0 to 255"):
        create_tracker("fusion").correct(render_scene(), create_box(START), age=age)


def test_gray_alias_is_accepted_and_corners_are_rounded():
    assert Tracker().init(render_scene()[..., 1], (9.6, 20.2, 30, 40.4), "gray").box.corners == (
        (10, 20),
        (40, 61),
    )


def test_pixel_format_of_init_applies_to_later_frames():
    tracker = Tracker()
    tracker.init(render_scene()[..., ::-1].copy(), create_box(START), "rgb")
    assert track_frames(tracker, [f[..., ::-1].copy() for f in FRAMES]) == track_frames(
        create_tracker("fusion")
    )


@pytest.mark.parametrize(
    ("frame", "pixel_format", "error", "cause"),
    [
        (None, None, TypeError, "NumPy array, not NoneType"),
        (render_scene().astype(np.float32), None, TypeError, "uint8, not float32"),
        (render_scene().astype(np.uint16), None, TypeError, "only a grey frame"),
        (render_scene()[..., :2], None, ValueError, r"shape \(240, 320, 2\)"),
        (render_scene()[None], None, ValueError, "shape"),
        (render_scene()[:0], None, ValueError, "320x0"),
        (np.broadcast_to(np.uint8(0), (2, 20000)), None, ValueError, "1 to 16384"),
        (render_scene(), "nv12", ValueError, r"h \* 3 / 2"),
        ((render_scene()[..., 0], render_scene()[..., 0]), "i420", ValueError, "planes"),
        (render_scene(), "hsv", ValueError, "'hsv' is not one of"),
    ],
)
def test_invalid_frame_reports_cause_and_changes_nothing(frame, pixel_format, error, cause):
    tracker = create_tracker("fusion")
    with pytest.raises(error, match=cause):
        tracker.update(frame, pixel_format)
    for call in (tracker.init, tracker.correct):
        with pytest.raises(error, match=cause):
            call(frame, (1, 1, 9, 9), pixel_format)
    assert track_frames(tracker) == track_frames(create_tracker("fusion"))


@pytest.mark.parametrize(
    ("box", "error", "cause"),
    [
        ((10, 10, 0, 5), ValueError, "empty"),
        ((10, 10, 5, -5), ValueError, "empty"),
        ((float("nan"), 10, 5, 5), ValueError, "NaN"),
        ((10, 10, float("inf"), 5), ValueError, "infinity"),
        ((WIDTH, 10, 5, 5), ValueError, "outside the 320x240 frame"),
        ((-5, 10, 5, 5), ValueError, "outside"),
        ((0, 0, 1e30, 5), ValueError, "twice the size"),
        ((1, 2, 3), ValueError, "four numbers"),
        ("1234", TypeError, "four numbers"),
        (None, TypeError, "four numbers"),
    ],
)
def test_invalid_box_reports_cause_and_changes_nothing(box, error, cause):
    tracker = create_tracker("fusion")
    for call in (tracker.init, tracker.correct):
        with pytest.raises(error, match=cause):
            call(render_scene(), box)
    assert track_frames(tracker) == track_frames(create_tracker("fusion"))


def test_update_before_init_or_resize_is_rejected():
    with pytest.raises(ValueError, match="call init first"):
        Tracker().update(render_scene())
    with pytest.raises(ValueError, match="100x240, but its size was 320x240"):
        create_tracker("fusion").update(render_scene()[:, :100])


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"method": "kcf"}, ValueError, "'kcf' is not one of fusion"),
        ({"seed": -1}, ValueError, "seed"),
        ({"seed": 0.5}, TypeError, "seed"),
        ({"settings": CtSettings()}, TypeError, "fusion takes FusionSettings"),
    ],
)
def test_invalid_constructor_argument_reports_cause(arguments, error, cause):
    with pytest.raises(error, match=cause):
        Tracker(**arguments)


@pytest.mark.parametrize(
    "invalid_settings",
    [
        {"caution": 9},
        {"caution": float("nan")},
        {"coast_frames": 1.5},
        {"search": 1},
        {"weights": 3},
    ],
)
def test_invalid_setting_reports_its_name(invalid_settings):
    with pytest.raises(ValueError, match=next(iter(invalid_settings))):
        FusionSettings(**invalid_settings)


@every_method
def test_settings_are_frozen(method):
    frozen = SETTINGS[method]()
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(frozen, dataclasses.fields(frozen)[0].name, 1)
