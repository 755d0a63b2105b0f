"""Flat-ground geolocation, against published lengths of a degree on WGS 84."""

import math

import pytest

from edgetrack.camera.geolocation import GeoPose, compute_offset, offset_position
from edgetrack.camera.rotation import Rotation


@pytest.mark.parametrize(
    ("latitude", "north_metres", "east_metres"),
    [(0, 110_574, 111_320), (45, 111_132, 78_847), (-60, 111_412, 55_800)],
)
def test_offset_position_matches_the_length_of_a_degree(latitude, north_metres, east_metres):
    origin = (latitude, 179.9995, 100)
    position = offset_position(origin, north_metres / 1e3, east_metres / 1e3, 30)
    assert position == pytest.approx((latitude + 0.001, -179.9995, 70), abs=2e-8)
    assert compute_offset(origin, position) == pytest.approx(
        (north_metres / 1e3, east_metres / 1e3)
    )


@pytest.mark.parametrize(
    ("pitch", "height", "east"),
    [(-45, 50, 50), (-90, 50, 0), (-9, 50, None), (20, 50, None), (-45, 0, None)],
)
def test_locate_ray_meets_the_ground_unless_near_horizon_or_landed(pitch, height, east):
    attitude = Rotation.from_euler(0, math.radians(pitch), math.pi / 2)
    position = GeoPose((45, 8, 450), height, attitude).locate_ray((1, 0, 0))
    expected = None if east is None else pytest.approx((45, 8 + east / 78_847, 400), abs=1e-7)
    assert position == expected
