"""The target's position: in results, in CAMERA_TRACKING_GEO_STATUS and in FOLLOW_TARGET."""

import math

import pytest

from support.autopilot import HOME, SERVO, SYSTEM, Autopilot, get_coordinates
from support.flight_simulator import FRAME_RATE, start_flight

CAR_VELOCITY = 6j


def start_hover(autopilot, pitch=-45, **keys):
    autopilot.fix_type, autopilot.heading = 3, 70
    autopilot.point_gimbal(-70, pitch)
    return start_flight(autopilot, fov=60, **keys)


def measure_distance(latitude_e7, longitude_e7, offset):
    expected_latitude, expected_longitude = get_coordinates(offset)
    north, east = latitude_e7 - expected_latitude, longitude_e7 - expected_longitude
    return math.hypot(north * 111_132, east * 78_847) / 1e7


@pytest.mark.parametrize(
    ("firmware", "parameters"), [("ArduPilot", {"MNT1_TYPE": SERVO}), ("PX4", {})]
)
def test_position_moving_car_is_located_and_followed_until_lost(firmware, parameters):
    autopilot = Autopilot(firmware, delay=0.05, **parameters)
    autopilot.velocity, autopilot.vehicle_pitch = 2 + 5j, -10
    flight = start_hover(autopilot, follow=True)
    start_time, start_offset = flight.now, autopilot.offset + 50

    def get_car_offset(time):
        return start_offset + CAR_VELOCITY * (time - start_time)

    for _ in range(3 * FRAME_RATE):
        car_offset = get_car_offset(flight.now)
        direction = car_offset - autopilot.offset
        flight.observe_target((direction.real, direction.imag, autopilot.height))
    latitude, longitude, altitude = flight.latest_message.position
    assert measure_distance(latitude * 1e7, longitude * 1e7, car_offset) < 0.5
    targets = autopilot.get_packets("FOLLOW_TARGET")
    for packet in (targets[-1], autopilot.get_packets("CAMERA_TRACKING_GEO_STATUS")[-1]):
        assert measure_distance(packet["lat"], packet["lon"], get_car_offset(packet["at"])) < 0.5
        assert packet["alt"] == altitude == HOME[2]
    assert len(targets) in (30, 31) and targets[-1]["vel"] == pytest.approx([0, 6, 0], abs=0.5)
    assert (targets[-1]["from"][0], targets[-1]["est_capabilities"]) == (200, 3)
    assert targets[-1]["timestamp"] == round(targets[-1]["at"] * 1e3)
    flight.play_results("coasting", 5).play_results("lost", FRAME_RATE)
    assert autopilot.get_packets("FOLLOW_TARGET") == targets
    assert autopilot.get_packets("CAMERA_TRACKING_GEO_STATUS")[-1]["tracking_status"] == 0
    commands = {packet["command"] for packet in autopilot.get_packets("COMMAND_LONG")}
    assert commands == {511, 512, 1001}


@pytest.mark.parametrize(
    ("pitch", "fix_type", "muted_id"),
    [(-8, 3, None), (-45, 2, None), (-45, 3, 33), (-45, 3, 30), (-45, 3, 285)],
    ids=["horizon", "no fix", "no position", "no heading", "no gimbal attitude"],
)
def test_position_input_missing_is_null_and_not_followed(pitch, fix_type, muted_id):
    flight = start_hover(autopilot := Autopilot(), pitch, follow=True, gimbal=False)
    autopilot.fix_type = fix_type
    autopilot.muted_ids.add(muted_id)
    flight.play_results("idle", 35).play_results("tracking", 5, at=(0, 0))
    assert flight.latest_message.position is None and not autopilot.get_packets("FOLLOW_TARGET")
    assert autopilot.get_status_texts() == ["No follow: the target has no position"]


@pytest.mark.parametrize("keys", [{}, {"follow": True, "follow_system": SYSTEM}])
def test_follow_off_or_with_the_vehicles_id_sends_nothing(keys):
    flight = start_hover(Autopilot(), **keys).play_results("tracking", 5, at=(0, 0))
    assert flight.latest_message.position and not flight.autopilot.get_packets("FOLLOW_TARGET")
