"""Precision landing with no rangefinder: the distance comes from the pad's size."""

import math

import numpy as np
import pytest

from sitl.flight import LAND
from sitl.mounts import MOUNTS
from support.ground_scene import create_pad

PAD_SIZE = 0.6
FLAGS = ("--landing-target", "--pad-size", PAD_SIZE)


def start_approach(start_flight, mount):
    """Return a flight that hovers 10 m up, and tracks a pad 3 m off."""
    flight, pad = start_flight(mount), create_pad(1.8, 2.4, PAD_SIZE)
    if mount == "fixed":
        flight.hover_over_home(10)
        flight.target = pad
        flight.start_runner(*FLAGS)
        flight.select_target()
        flight.run_for(2)
    else:
        flight.start_tracking(pad, *FLAGS, height=10, label="pad")
    return flight


@pytest.mark.parametrize("mount", MOUNTS)
def test_landing_from_10_metres_misses_by_under_20_centimetres(start_flight, report, mount):
    flight = start_approach(start_flight, mount)
    flight.set_mode(LAND)
    start_time = flight.now
    flight.wait_until(lambda: flight.is_landed, 45)
    miss = math.dist(flight.firmware.position[:2], flight.target.position[:2])
    times = [sample.time for sample in flight.samples]
    distances = [math.dist(each.target_position, each.vehicle_position) for each in flight.samples]
    ratios = [
        packet.distance / distance
        for packet in flight.station.packets["LANDING_TARGET"]
        if (distance := np.interp(packet.time_usec / 1e6, times, distances)) > 1.5
    ]
    distance_error = 100 * np.abs(np.subtract(ratios, 1)).mean()
    report(miss=miss, seconds=flight.now - start_time, distance_error_percent=distance_error)
    assert miss < 0.2 and distance_error < 15


@pytest.mark.parametrize("mount", ["fixed", "servo", "brushless", "mavlink"])
def test_autopilot_clock_slips_landing_targets_resume(start_flight, report, mount):
    flight, gaps = start_approach(start_flight, mount), []
    for seconds in (0.2, 0.4, 1.0):
        flight.is_firmware_stalled = True
        flight.run_for(seconds)
        flight.is_firmware_stalled, start_time = False, flight.now
        flight.run_for(3)
        times = [each.time for each in flight.station.get_packets("LANDING_TARGET", start_time)]
        gaps.append(np.diff([start_time, *times, flight.now]).max())
    rate = len(flight.station.get_packets("LANDING_TARGET", flight.now - 2)) / 2
    report(longest_gap=max(gaps), rate=rate)
    assert max(gaps) < 0.5 and rate < 16
