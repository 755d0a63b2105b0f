"""Frame-time budgets in aarch64 instructions, which depend on neither the host nor its load."""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from edgetrack import METHODS
from edgetrack.cli.bench import convert_pixel_format
from edgetrack.demo.scene import Scene
from support.synthetic_video import create_target_texture, create_texture
from tools.instructions.counter import list_span_counts, run_with_plugin
from tools.systems import AARCH64, System

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

pytestmark = pytest.mark.quick

BUDGETS = tomllib.loads(Path(__file__).with_name("budgets.toml").read_text())
SCENE_INDICES = range(160, 280)  # The boat is visible, occluded, and visible again.
CROWD_FRAME_COUNT = 13  # The updates span one period of fusion's maintenance tasks.
CROWD_BOXES = [(30 + 30 * (i % 4), 30 + 34 * (i // 4), 40, 40) for i in range(8)]  # They overlap.


def render_crowd(shift):
    image = create_texture(0, (320, 240), (90, 70, 30), (150, 120, 70)).copy()
    for seed, (x, y, w, h) in enumerate(CROWD_BOXES, 1):
        image[y : y + h, x + shift : x + shift + w] = create_target_texture(seed)
    return image


def create_inputs():
    frames, boxes = zip(*map(Scene().render, SCENE_INDICES), strict=True)
    hd_image, hd_box = Scene((1280, 720)).render(0)
    luma, chroma = np.split(convert_pixel_format(hd_image, "nv12"), [720])
    return {
        "scene": frames,
        "scene_box": boxes[0],
        "crowd": [*map(render_crowd, range(CROWD_FRAME_COUNT))],
        "crowd_boxes": CROWD_BOXES,
        "luma": luma,
        "chroma": chroma.reshape(360, 640, 2),
        "hd_box": hd_box,
    }


@pytest.fixture(scope="module")
def counts(get_python, tmp_path_factory):
    """Maps the name of each operation in workloads.py to the instruction counts of its calls."""
    directory = tmp_path_factory.mktemp("inputs")
    for name, array in create_inputs().items():
        np.save(directory / f"{name}.npy", array)
    python = get_python(System(AARCH64))
    output, lines = run_with_plugin(AARCH64, python, "-m", "tests.arm.workloads", directory)
    counts = defaultdict(list)
    for name, count in zip(output.splitlines(), list_span_counts(lines), strict=True):
        counts[name].append(count)
    return dict(counts)


@pytest.mark.parametrize("method", METHODS)
def test_update_is_within_budget(counts, method):
    mean, maximum = np.mean(counts[method]) / 1e6, max(counts[method]) / 1e6
    print(f"{method}: mean {mean:.2f}, max {maximum:.2f} million instructions")
    assert mean <= BUDGETS["update"][method]["mean"]
    assert maximum <= BUDGETS["update"][method]["max"]


@pytest.mark.parametrize("target_count", [1, len(CROWD_BOXES)])
def test_observe_is_within_budget(counts, target_count):
    ratio = counts[f"observe of {target_count}"][0] / np.mean(counts[f"update of {target_count}"])
    print(f"observe, over an update of {target_count} targets: {ratio:.2f}")
    assert ratio <= BUDGETS["observe"]


def test_runner_overhead_is_within_budget(counts):
    overhead = np.median(np.subtract(counts["runner update"], counts["library update"]))
    print(f"from a frame to its UDP result, less the library's update: {overhead:.0f} instructions")
    assert 0 < overhead <= BUDGETS["runner_overhead"]


def test_late_command_is_within_budget(counts):
    ratio = counts["replay"][0] / sum(counts["library init"] + counts["library update"])
    print(f"a late command, over the library on as many frames: {ratio:.2f}")
    assert ratio <= BUDGETS["late_command"]
