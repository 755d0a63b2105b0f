"""The pilot always wins, and a dead runner moves nothing."""

import math

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from sitl.flight import LAND, LOITER, RETRACT_CHANNEL, STICK_CHANNEL, TRACK_CHANNEL
from sitl.ground_station import CAMERA
from sitl.mounts import GIMBALS
from support.ground_scene import create_car


def measure_peak_motion(flight, seconds):
    """Return the furthest that the optical axis moves in `seconds`, in degrees."""
    start, cosines = flight.mount.attitude.rotate_ray((1, 0, 0)), []
    for _ in range(round(seconds * 30)):
        flight.run_for(1 / 30)
        cosines.append(np.dot(start, flight.mount.attitude.rotate_ray((1, 0, 0))))
    return math.degrees(math.acos(min(*cosines, 1)))


@pytest.mark.parametrize("mount", GIMBALS)
@pytest.mark.parametrize("fault", ["kill", "cable"])
def test_runner_lost_at_full_rate_gimbal_stops_within_10_degrees(
    start_flight, report, mount, fault
):
    flight = start_flight(mount)
    flight.hover_over_home(10)
    flight.point_gimbal(create_car(25), yaw_offset=-25)
    flight.start_runner("--gimbal")
    flight.select_target()
    flight.target.velocity[1] = 15
    flight.run_for(0.4)
    rate = 10 * measure_peak_motion(flight, 0.1)
    if fault == "kill":
        flight.kill_runner()
    flight.is_cable_connected = False
    motion = measure_peak_motion(flight, 5)
    report(rate=rate, motion=motion)
    assert rate > 25 and motion < 10


@pytest.mark.parametrize("mount", GIMBALS)
def test_retract_switch_wins_even_over_a_new_selection(start_flight, report, mount):
    flight = start_flight(mount)
    flight.start_tracking(create_car(25, 10), height=15)
    flight.firmware.pulses[RETRACT_CHANNEL], start_time = 2000, flight.now
    flight.wait_until(lambda: abs(math.degrees(flight.mount.attitude.pitch)) < 2, 2)
    report(seconds=flight.now - start_time)
    flight.run_for(1)
    assert flight.execute_command(
        mavlink.MAV_CMD_CAMERA_TRACK_RECTANGLE, 0.7, 0.7, 0.8, 0.8, to=CAMERA
    )
    assert measure_peak_motion(flight, 3) < 1
    assert "Tracker leaves the gimbal to a retraction" in flight.station.get_status_texts()


@pytest.mark.parametrize("mount", GIMBALS)
def test_smallest_stick_movement_takes_the_gimbal(start_flight, report, mount):
    flight = start_flight(mount)
    flight.start_tracking(create_car(30), height=15)
    flight.firmware.pulses[STICK_CHANNEL] = 1510  # The firmware ignores this much.
    flight.target.velocity[1] = 3
    assert flight.run_for(2)[-1].error < 2 and not flight.station.get_status_texts()
    flight.firmware.pulses[STICK_CHANNEL] = 1511
    motion = measure_peak_motion(flight, 2)
    report(motion=motion)
    assert motion < 3 and flight.samples[-1].error > 8
    assert flight.station.get_status_texts() == ["Tracker leaves the gimbal to the pilot"]
    flight.firmware.pulses[STICK_CHANNEL] = 1000
    assert measure_peak_motion(flight, 1) > 20


def test_pilot_takes_mount_without_pan_axis_vehicle_keeps_heading(start_flight, report):
    flight = start_flight("servo", MNT1_YAW_MIN=0, MNT1_YAW_MAX=0)
    flight.hover_over_home(15, heading=90)
    flight.point_gimbal(create_car(0, 30))
    flight.hover_over_home(15, heading=90)  # Pointing such a mount turns the vehicle.
    flight.start_runner("--gimbal")
    flight.select_target()
    flight.run_for(2)
    flight.firmware.pulses[STICK_CHANNEL] = 1550
    flight.run_for(3)
    turn = math.degrees(flight.firmware.attitude.yaw) - 90
    report(turn=turn)
    assert abs(turn) < 5
    assert "Tracker leaves the gimbal to the pilot" in flight.station.get_status_texts()


@pytest.mark.parametrize("mount", GIMBALS)
def test_land_while_car_is_tracked_descends_vertically(start_flight, report, mount):
    flight = start_flight(mount)
    flight.start_tracking(create_car(8, length=2), "--landing-target", "--pad-size", 2, height=10)
    flight.target.velocity[1], start = 1, flight.firmware.position
    flight.set_mode(LAND)
    assert flight.run_for(8)[-1].result["state"] == "tracking"
    drift = math.dist(start[:2], flight.firmware.position[:2])
    report(drift=drift)
    assert drift < 0.3 and not flight.station.packets["LANDING_TARGET"]


@pytest.mark.parametrize("mount", GIMBALS)
def test_rc_switch_starts_and_stops_a_track(start_flight, mount):
    flight = start_flight(mount)
    flight.hover_over_home(15)
    flight.set_mode(LOITER)
    flight.point_gimbal(create_car(25))
    flight.start_runner("--gimbal", "--rc-track-channel", TRACK_CHANNEL)
    flight.firmware.pulses[TRACK_CHANNEL] = 2000
    flight.run_for(0.5)
    flight.target.velocity[1] = 4
    sample = flight.run_for(4)[-1]
    assert sample.result["state"] == "tracking" and sample.error < 2
    flight.firmware.pulses[TRACK_CHANNEL] = 1000
    assert flight.run_for(0.5)[-1].result["state"] == "idle"
    assert measure_peak_motion(flight, 2) < 1 and flight.station.mode == LOITER


def test_no_mount_is_refused_with_the_reason(start_flight):
    flight = start_flight("fixed")
    flight.hover_over_home(15)
    flight.target = create_car(0)
    flight.start_runner("--gimbal")
    flight.select_target()
    flight.run_for(3)
    assert flight.station.get_status_texts() == ["Gimbal refused: MNT1_TYPE is 0"]
