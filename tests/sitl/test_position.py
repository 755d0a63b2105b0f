"""The target's position on the map, and the autopilot's Follow mode."""

import math

import numpy as np
import pytest

from edgetrack.camera.geolocation import compute_offset
from sitl.flight import FOLLOW, FOLLOW_OFFSET
from sitl.mounts import GIMBALS
from support.autopilot import HOME
from support.ground_scene import create_car

ROLL_FIRST_MOUNTS = ("roll_first_servo", "slow_servo")


def bank_vehicle(flight):
    """The runner learns the order of a servo mount's joints from the first bank."""
    for east in (2, -2, 0):
        flight.fly_at(0, east)
        flight.run_for(1.5)


def measure_position_error(position, true_position):
    return math.dist(compute_offset(HOME, position), true_position[:2])


@pytest.mark.parametrize("mount", [*GIMBALS, *ROLL_FIRST_MOUNTS])
def test_position_at_50_metres_is_within_2_metres(start_flight, report, mount):
    """The car drives at 6 m/s, and the vehicle accelerates to 5 m/s across the line of sight."""
    flight = start_flight(mount)
    flight.start_tracking(create_car(38, 12), height=30)
    if mount in ROLL_FIRST_MOUNTS:
        bank_vehicle(flight)
    flight.target.velocity[1] = -6
    samples = flight.run_for(2)
    flight.fly_at(0, -5)
    samples += flight.run_for(5)
    errors = [
        measure_position_error(each.result["position"], each.target_position) for each in samples
    ]
    report(mean_error=np.mean(errors), peak_error=max(errors))
    assert max(errors) < 2
    status = flight.station.packets["CAMERA_TRACKING_GEO_STATUS"][-1]
    truth = flight.target.position - flight.target.velocity * (flight.now - status.time)
    assert measure_position_error((status.lat / 1e7, status.lon / 1e7), truth) < 2
    assert status.alt == pytest.approx(HOME[2], abs=1)


def test_position_is_null_near_the_horizon_and_without_a_fix(start_flight):
    flight = start_flight("brushless", SIM_GPS1_ENABLE=1)
    flight.start_tracking(create_car(50, length=9), height=10)
    assert flight.samples[-1].result["position"] is not None
    flight.target.velocity[0] = 5
    result = flight.run_for(3)[-1].result
    assert result["state"] == "tracking" and result["position"] is None
    flight.target.velocity[0] = -5
    assert flight.run_for(4)[-1].result["position"] is not None
    flight.station.mavlink.param_set_send(1, 1, b"SIM_GPS1_ENABLE", 0, 0)
    result = flight.run_for(2)[-1].result
    assert result["state"] == "tracking" and result["position"] is None


@pytest.mark.parametrize("mount", [*GIMBALS, *ROLL_FIRST_MOUNTS])
def test_follow_holds_offset_within_3_metres_and_is_quiet_on_loss(start_flight, report, mount):
    flight = start_flight(mount)
    flight.start_tracking(create_car(20), "--follow", height=20)
    if mount in ROLL_FIRST_MOUNTS:
        bank_vehicle(flight)
    flight.set_mode(FOLLOW)
    samples = []
    for speed in np.linspace(0, 6, 40):  # At 1.5 m/s².
        flight.target.velocity[:2] = 0.8 * speed, 0.6 * speed
        samples += flight.run_for(0.1)
    samples += flight.run_for(12)
    errors = [
        math.dist(each.vehicle_position - each.target_position, FOLLOW_OFFSET) for each in samples
    ]
    report(peak_error=max(errors), peak_error_at_speed=max(errors[-240:]))
    assert max(errors) < 3
    flight.target.sprite, loss_time = np.zeros_like(flight.target.sprite), flight.now
    flight.run_for(7)
    assert flight.station.packets["FOLLOW_TARGET"][-1].time < loss_time + 0.5
    assert flight.station.mode == FOLLOW and np.linalg.norm(flight.firmware.velocity) < 0.5
