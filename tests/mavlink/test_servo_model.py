"""A servo mount's joint order and lag, which its report does not give."""

import math

import numpy as np
import pytest

from edgetrack.camera.geolocation import compute_offset
from edgetrack.mavlink.servo_model import convert_to_roll_first
from support.autopilot import HOME, SERVO, Autopilot, create_rotation
from support.flight_simulator import FRAME_RATE, start_flight


def create_servo_autopilot(is_roll_first, motor_seconds):
    autopilot = Autopilot(MNT1_TYPE=SERVO, motor_seconds=motor_seconds)
    autopilot.is_roll_first, autopilot.fix_type = is_roll_first, 3
    autopilot.point_gimbal(0, -45)
    return autopilot


@pytest.mark.parametrize("pitch", [20, -45, -89.9, -90, -110])
def test_convert_to_roll_first_recovers_the_joint_angles(pitch):
    yaw, roll = 130, -12
    vehicle = create_rotation(-roll, 0, 40) @ create_rotation(0, 0, -yaw)
    expected = create_rotation(roll, 0, yaw) @ create_rotation(0, pitch, 0)
    converted = convert_to_roll_first(create_rotation(roll, pitch, yaw), vehicle)
    assert math.degrees((expected.inverse @ converted).angle) < 0.05


@pytest.mark.parametrize("is_roll_first", [False, True])
@pytest.mark.parametrize("motor_seconds", [0.02, 0.1])
def test_position_after_one_bank_is_right_for_either_order(is_roll_first, motor_seconds):
    autopilot = create_servo_autopilot(is_roll_first, motor_seconds)
    flight = start_flight(autopilot, fov=60)
    for index in range(4 * FRAME_RATE):
        autopilot.vehicle_roll = min(max(1.5 * (index - FRAME_RATE), 0), 15)
        flight.observe_target((50, east := 6 * index / FRAME_RATE, autopilot.height))
    assert math.dist(compute_offset(HOME, flight.latest_message.position), (50, east)) < 1


@pytest.mark.parametrize("is_roll_first", [False, True])
@pytest.mark.parametrize("motor_seconds", [0.01, 0.08])
def test_position_while_vehicle_rocks_is_free_of_the_servo_lag(is_roll_first, motor_seconds):
    """Uncorrected, a lag of 0.08 s would move the position by 4 m on average."""
    autopilot = create_servo_autopilot(is_roll_first, motor_seconds)
    flight, errors = start_flight(autopilot, fov=60), []
    for index in range(5 * FRAME_RATE):
        autopilot.vehicle_pitch = 15 * math.sin(3 * index / FRAME_RATE)
        flight.observe_target((50, 0, autopilot.height))
        errors.append(math.dist(compute_offset(HOME, flight.latest_message.position), (50, 0)))
    assert np.mean(errors[-2 * FRAME_RATE :]) < 1.2
