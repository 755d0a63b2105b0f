"""The superpixel matrix and the parts' energy of Li, Wang and Li, against NumPy references."""

import numpy as np
import pytest
from core_probes import compressive as probes
from synthetic_scenes import create_tracker, render_scene

from edgetrack_core.compressive.superpixels import compute_superpixel_rects


def compute_reference_template(core, x, y, quadrant):
    """Each cell adds 15 counts a channel, split between the two nearest bins."""
    luma, u, v = (plane.astype(int) for plane in probes.get_patch_planes(core))
    luma = luma.reshape(48, 2, 48, 2).sum(axis=(1, 3)) // 4
    positions = [((luma - 128) / 24 + 7.5, 16)]
    positions += [((c - 128) / (4 + 0.2 * abs(c - 128)) + 3.5, 8) for c in (u, v)]
    fractions = [
        1 - abs(position.clip(0, bins - 1)[..., None] - np.arange(bins))
        for position, bins in positions
    ]
    w, h = quadrant
    cells = 15 * np.dstack(fractions).clip(0)[y - h : y + h, x - w : x + w]
    return cells.reshape(2, h, 2, w, 32).sum(axis=(1, 3))


def test_superpixels_on_step_edge_do_not_cross_it():
    image = np.zeros((16, 16, 3), np.float32)
    image[:, 6:] = 200
    rects = np.array(compute_superpixel_rects(image))
    assert len(rects) >= 16 and ((rects[:, 2] <= 6) | (rects[:, 0] >= 6)).all()
    covered = np.zeros((16, 16), bool)
    for left, top, right, bottom in rects:
        covered[top:bottom, left:right] = True
    assert covered.all()


def test_oot_matrix_rows_have_three_or_four_superpixels():
    core = create_tracker("oot")._core
    pool = set(map(tuple, probes.get_superpixels(core)))
    rows = [rects for rects, _ in probes.get_matrix(core)]
    assert {len(rects) for rects in rows} == {3, 4}
    assert set(map(tuple, np.concatenate(rows))) == pool


@pytest.mark.parametrize("count", [3, 4, 5])
def test_parts_after_init_are_distinct_and_store_quadrant_histograms(count):
    core = create_tracker("oot", parts=count)._core
    parts = probes.get_parts(core)
    assert len({part["anchor"] for part in parts}) == len(parts) == count
    for part in parts:
        x, y = np.add(part["anchor"], 24).astype(int)
        expected = compute_reference_template(core, x, y, part["quadrant"])
        np.testing.assert_allclose(part["template"], expected, atol=4)


def test_part_match_score_equals_histogram_intersection():
    core = create_tracker("oot")._core
    for index, part in enumerate(probes.get_parts(core)):
        for x, y in [(24, 24), (20, 27), (4, 44), (44, 4)]:
            candidate = compute_reference_template(core, x, y, part["quadrant"])
            expected = np.minimum(candidate, part["template"]).sum() / candidate.sum()
            assert probes.match_part(core, index, x, y) == pytest.approx(expected, abs=0.02)


def test_eq_9_energy_equals_weighted_match_minus_deformation_cost():
    tracker = create_tracker("oot", stiffness=0.004)
    tracker.update(render_scene(size=58))
    energy = probes.fit_parts(tracker._core, (49, 47, 32, 32))
    parts = probes.get_parts(tracker._core)
    current, anchors = (
        np.array([complex(*part[key]) for part in parts]) for key in ("position", "anchor")
    )
    current, anchors = current[:, None] - current, anchors[:, None] - anchors
    distance = (abs(current) - abs(anchors)) ** 2
    orientation = (
        2 * abs(current) * abs(anchors) * (1 - np.cos(np.angle(current) - np.angle(anchors)))
    )
    springs = 0.004 * (distance + orientation).sum(axis=1) / (len(parts) - 1)
    matches, weights = ([part[key] for part in parts] for key in ("match", "weight"))
    assert distance.max() > 0.1 and orientation.max() > 0.01
    assert energy == pytest.approx(np.average(matches - springs, weights=weights), abs=1e-5)
