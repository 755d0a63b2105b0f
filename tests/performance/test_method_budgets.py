import re

import numpy as np
import pytest
from timing import BUDGETS, BUDGETS_FILE, measure_minimum, time_call, time_updates

from edgetrack import METHODS, Tracker
from edgetrack.demo.scene import Scene

HEADROOM = 1.2


@pytest.fixture(scope="module")
def scene():
    scene = Scene()
    frames, boxes = zip(*(scene.render(index) for index in range(Scene.FRAME_COUNT)), strict=True)
    return frames, boxes[0]


@pytest.mark.parametrize("method", METHODS)
def test_frame_time_is_within_budget(
    method, scene, run_reference, benchmark, report_measurement, budget_multiplier, request
):
    tracker = Tracker(method)

    def measure_round():
        return [
            np.median([time_call(run_reference) for _ in range(100)]),
            *time_updates(tracker, *scene),
        ]

    reference_seconds, *times = measure_minimum(benchmark, measure_round, rounds=9)
    mean = report_measurement(
        f"{method}: mean, in reference runs", np.mean(times) / reference_seconds
    )
    p99 = report_measurement(
        f"{method}: p99, in reference runs", np.percentile(times, 99) / reference_seconds
    )
    budget = BUDGETS["time"][method]
    if request.config.getoption("--record"):
        line = f"{method} = {{ mean = {HEADROOM * mean:.2f}, p99 = {HEADROOM * p99:.2f} }}"
        BUDGETS_FILE.write_text(re.sub(rf"(?m)^{method} = {{.*", line, BUDGETS_FILE.read_text()))
    else:
        assert mean <= budget["mean"] * budget_multiplier
        assert p99 <= budget["p99"] * budget_multiplier


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.quick
def test_memory_is_within_budget(method):
    assert Tracker(method).memory_bytes <= BUDGETS["memory_kib"][method] * 1024
