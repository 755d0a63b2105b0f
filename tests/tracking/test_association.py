"""The assignment solver, the colour descriptor, and the cost of applying detections."""

import subprocess
import sys
from collections import Counter

import cv2
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from edgetrack import Box, Result, State
from edgetrack.tracking.assignment import solve_assignment
from edgetrack.tracking.boxes import compute_iou
from edgetrack.tracking.colour_descriptor import compute_descriptors
from edgetrack.tracking.detections import parse_detections, suppress_duplicates
from edgetrack.tracking.pixel_formats import get_planes
from edgetrack.tracking.track import Track
from edgetrack.tracking.track_manager import TrackManager
from edgetrack.tracking.verification import has_left_frame, has_switched_object
from support.synthetic_video import SIZE, create_texture


@pytest.mark.parametrize("has_ties", [False, True])
def test_assignment_has_same_total_gain_as_scipy(has_ties):
    rng = np.random.default_rng(0)
    for _ in range(200):
        gains = rng.uniform(-rng.uniform(0, 9), 3, rng.integers(1, 14, 2)).clip(0)
        gains = gains.round() if has_ties else gains
        matches = solve_assignment(
            {
                row: {column: gain for column, gain in enumerate(row_gains) if gain}
                for row, row_gains in enumerate(gains.tolist())
            }
        )
        matched_gains = [gains[pair] for pair in matches.items()]
        assert len(set(matches.values())) == len(matches) and all(matched_gains)
        expected = gains[linear_sum_assignment(gains, maximize=True)].sum()
        assert sum(matched_gains) == pytest.approx(expected)


def test_solver_is_scipy_public_function_without_importing_its_package():
    script = (
        "import sys; from edgetrack.tracking.assignment import load_solver\n"
        "solver = load_solver(); print('scipy.optimize' in sys.modules)\n"
        "from scipy.optimize import linear_sum_assignment as public\n"
        "print((solver.__module__, solver.__doc__) == (public.__module__, public.__doc__))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\nTrue\n"


def test_duplicate_suppression_equals_exhaustive_comparison():
    boxes = np.random.default_rng(0).uniform((0, 0, 20, 20), (60, 30, 70, 70), (300, 4))
    detections, expected = parse_detections([(box, 0.9, 0) for box in boxes], *SIZE), []
    for detection in detections:
        if all(compute_iou(detection.box, other.box) <= 0.5 for other in expected):
            expected.append(detection)
    assert suppress_duplicates(detections, 0.5) == expected != detections


@pytest.mark.parametrize("pixel_format", ["bgr", "i420", "grey", "grey16"])
def test_descriptor_separates_objects_in_every_pixel_layout(pixel_format):
    image = np.full((120, 240, 3), 128, np.uint8)
    image[:, :80], image[:, 160:] = (20, 20, 120), (250, 220, 150)
    frames = {
        "bgr": image,
        "i420": cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420),
        "grey": image[..., 1],
        "grey16": image[..., 1] + np.uint16(30000),
    }
    planes = get_planes(frames[pixel_format], pixel_format.removesuffix("16"))
    boxes = np.array([(-5.0, -20, 40, 80), (30, 30, 40, 80), (210, 60, 60, 90)])
    first, same, other = compute_descriptors(planes, boxes)
    assert first @ same == pytest.approx(1) and first @ other == 0


class CallCounter:
    """Forwards to a core tracker, and counts the calls that process pixels."""

    def __init__(self, core, counts):
        self._core, self._counts = core, counts

    def __getattr__(self, name):
        self._counts[name] += name not in ("get_past_box", "set_predicted_box")
        return getattr(self._core, name)


@pytest.mark.parametrize("duplicate_count", [1, 20])
def test_detections_in_dense_crowd_cost_one_core_call_per_track(monkeypatch, duplicate_count):
    planes = get_planes(create_texture(0, SIZE, (0, 0, 0), (255, 255, 255)), None)
    boxes = [(20 + 24 * (i % 10), 10 + 40 * (i // 10), 30, 56) for i in range(50)]
    manager, counts = TrackManager(64), Counter()
    manager.apply_detections(planes, parse_detections([(b, 0.9, 0) for b in boxes], *SIZE), 0)
    manager.update(planes, None, None)
    monkeypatch.setattr(Track, "fusion_core", property(lambda track: track.core))
    for track in manager.tracks.values():
        track.core = CallCounter(track.core, counts)
    shifts = np.linspace(0, 1.5, duplicate_count)
    rows = [((x + shift, y + 6, w, h), 0.9, 0) for shift in shifts for x, y, w, h in boxes]
    assigned = manager.apply_detections(planes, parse_detections(rows, *SIZE), 0)
    assert [assigned[index].id for index in range(50)] == list(manager.tracks) == [*range(1, 51)]
    assert +counts == {"correct": 50}


@pytest.mark.parametrize(
    ("x", "predicted_x", "confidence", "expected"),
    [(-5, -30, 0.8, True), (-5, -30, 0.99, False), (-5, -10, 0.8, False), (5, -30, 0.8, False)],
)
def test_only_uncertain_box_at_border_with_prediction_outside_has_left_frame(
    x, predicted_x, confidence, expected
):
    result = Result(Box(x, 50, 40, 40), confidence, State.TRACKING)
    planes = (np.zeros((240, 320), np.uint8),)
    assert has_left_frame(result, Box(predicted_x, 50, 40, 40), planes) == expected


@pytest.mark.parametrize(
    ("x", "confidence", "expected"), [(130, 0.8, True), (130, 0.99, False), (110, 0.8, False)]
)
def test_lone_track_has_switched_object_only_after_uncertain_jump(x, confidence, expected):
    result = Result(Box(x, 50, 40, 40), confidence, State.TRACKING)
    planes, predicted_box = (np.zeros((240, 320), np.uint8),), Box(100, 50, 40, 40)
    assert has_switched_object(result, predicted_box, np.empty(0), [result], planes) == expected
