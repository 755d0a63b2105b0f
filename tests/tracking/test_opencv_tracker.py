import subprocess
import sys

import cv2
import numpy as np
import pytest

from edgetrack import METHODS, OpenCVTracker, Tracker
from support.synthetic_video import BOX, SIZE, get_box, is_near, render_frame


@pytest.mark.parametrize("method", METHODS)
def test_update_returns_rounded_result_of_tracker(method):
    adapter, tracker = OpenCVTracker(method), Tracker(method)
    assert adapter.init(image=render_frame(0), boundingBox=BOX) is True
    tracker.init(render_frame(0), BOX)
    for index in range(1, 6):
        (ok, box), expected = (
            adapter.update(render_frame(index)),
            tracker.update(render_frame(index)),
        )
        assert ok is (expected.state == "tracking")
        assert box == pytest.approx(expected.box, abs=1)
        assert adapter.getTrackingScore() == expected.confidence


def test_update_has_return_types_of_opencv_tracker():
    def get_types(tracker):
        tracker.init(render_frame(0), BOX)
        ok, box = tracker.update(render_frame(1))
        return [type(value) for value in (ok, box, *box)]

    assert get_types(OpenCVTracker()) == get_types(cv2.TrackerMIL_create())


def test_update_reports_absence_and_redetection():
    tracker, blank_frame = OpenCVTracker(), np.full_like(render_frame(0), 90)
    tracker.init(render_frame(0), BOX)
    assert not any(tracker.update(blank_frame)[0] for _ in range(30))
    ok, box = [tracker.update(render_frame(10)) for _ in range(40)][-1]
    assert ok and is_near(box, get_box(10))


@pytest.mark.parametrize("direction", [-1, 1])
def test_box_of_target_leaving_frame_is_a_non_empty_slice(direction):
    tracker = OpenCVTracker()
    tracker.init(render_frame(0), BOX)
    for index in range(1, 80):
        transform = np.float32([[1, 0, 4 * direction * index], [0, 1, 0]])
        frame = cv2.warpAffine(render_frame(0), transform, SIZE)
        _, (x, y, w, h) = tracker.update(frame)
        assert min(w, h) > 0 and frame[y : y + h, x : x + w].shape[:2] == (h, w)


def test_invalid_arguments_raise_with_cause():
    tracker = OpenCVTracker()
    with pytest.raises(ValueError, match="call init first"):
        tracker.update(render_frame(0))
    with pytest.raises(ValueError, match="is empty"):
        tracker.init(render_frame(0), (0, 0, 0, 0))  # a cancelled cv2.selectROI


def test_library_imports_no_dependency_except_numpy():
    script = """
import sys
preloaded = set(sys.modules)
import numpy as np
from edgetrack import MultiTracker, OpenCVTracker, Tracker
frame, box = np.random.default_rng(0).integers(0, 255, (90, 90, 3), np.uint8), (9, 9, 30, 30)
tracker, adapter, multi_tracker = Tracker(), OpenCVTracker(), MultiTracker()
tracker.init(frame, box), adapter.init(frame, box), multi_tracker.add(frame, box)
for each_tracker in (tracker, adapter, multi_tracker, Tracker.load(tracker.save())):
    each_tracker.update(frame)
names = {name.partition(".")[0] for name in set(sys.modules) - preloaded}
print(*sorted(name for name in names - sys.stdlib_module_names if "cython" not in name))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["edgetrack", "edgetrack_core", "numpy"]
