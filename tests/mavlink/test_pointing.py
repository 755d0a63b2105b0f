"""The pointing loop on each kind of mount, with results computed from the true geometry."""

import math

import pytest

from support.autopilot import MAVLINK_GIMBAL, SERVO, Autopilot, create_rotation
from support.flight_simulator import FRAME_RATE, start_flight

AUX = {"MNT_MODE_OUT": 0}
# The mounts whose firmware or device holds the yaw in the earth frame with no filter.
LOCKING_MOUNTS = {
    "4.5 servo": ("ArduPilot", (4, 5), {"MNT1_TYPE": SERVO}),
    "4.6 servo": ("ArduPilot", (4, 6), {"MNT1_TYPE": SERVO}),
    "4.7 brushless": ("ArduPilot", (4, 7), {}),
    "4.7 MAVLink": ("ArduPilot", (4, 7), {"MNT1_TYPE": MAVLINK_GIMBAL, "motor_seconds": 0.25}),
    "4.5 MAVLink, heading frame": (
        "ArduPilot",
        (4, 5),
        {"MNT1_TYPE": MAVLINK_GIMBAL, "reports_heading_frame": True},
    ),
    "1.14 servo": ("PX4", (1, 14), AUX | {"MNT_DO_STAB": 1}),
    "1.15 MAVLink": ("PX4", (1, 15), {}),
    "1.16 yaw stabilised": ("PX4", (1, 16), AUX | {"MNT_DO_STAB": 2}),
    "1.17 servo": ("PX4", (1, 17), AUX | {"MNT_DO_STAB": 1}),
}
MOUNTS = LOCKING_MOUNTS | {
    "1.15 passthrough": ("PX4", (1, 15), AUX),
    "1.18 passthrough": ("PX4", (1, 18), AUX),
    "1.18 servo": ("PX4", (1, 18), AUX | {"MNT_DO_STAB": 1}),
}
HEADING = 100


def start_mount(name, yaw=0, pitch=-30, delay=0.05, parameters=(), **keys):
    firmware, version, options = MOUNTS[name]
    autopilot = Autopilot(firmware, version, delay=delay, **options, **dict(parameters))
    autopilot.heading = HEADING
    autopilot.point_gimbal(yaw, pitch)
    return start_flight(autopilot, fov=60, **keys), autopilot


def get_direction(yaw, pitch):
    """Return north, east and down for degrees from the initial heading and the horizon."""
    return create_rotation(0, pitch, HEADING + yaw).rotate_ray((1, 0, 0))


@pytest.mark.parametrize("name", MOUNTS)
def test_pointing_moving_target_is_centred(name):
    flight, _ = start_mount(name)
    errors = [flight.observe_target(get_direction(15 + i / 3, -38 + i / 20)) for i in range(150)]
    assert max(errors[-30:]) < 1.5


@pytest.mark.parametrize("name", MOUNTS)
def test_pointing_link_cut_at_full_rate_stops_within_10_degrees(name):
    flight, autopilot = start_mount(name, yaw=-60, pitch=0, delay=0.1)
    flight.play_results("tracking", FRAME_RATE, at=(28, 3)).is_connected = False
    assert autopilot.yaw > -55
    attitude = autopilot.get_camera_attitude()
    flight.advance_frames(4 * FRAME_RATE)
    assert flight.measure_axis_motion(attitude) < 10


@pytest.mark.parametrize("name", LOCKING_MOUNTS)
def test_pointing_vehicle_yaws_120_degrees_a_second_error_under_5_degrees(name):
    flight, autopilot = start_mount(name, yaw=60)
    errors = []
    for index in range(3 * FRAME_RATE):
        flight.yaw_rate = 120 if 20 <= index < 65 else 0
        errors.append(flight.observe_target(get_direction(60, -30)))
    assert autopilot.heading == pytest.approx(HEADING + 180) and max(errors) < 5


def test_pointing_mount_without_yaw_lock_feeds_the_heading_forward():
    flight, _ = start_mount("1.15 passthrough", yaw=60)
    errors = []
    for index in range(3 * FRAME_RATE):
        flight.yaw_rate = 120 if 20 <= index < 65 else 0
        errors.append(flight.observe_target(get_direction(60, -30)))
    assert max(errors) < 15


@pytest.mark.parametrize(
    ("name", "yaw", "offset"),
    [
        *((name, 0, 0) for name in ("4.6 servo", "4.7 brushless", "4.7 MAVLink")),
        *((name, -30, 2) for name in ("4.6 servo", "4.7 MAVLink")),
        ("4.7 brushless", 30, 0.3),
        ("4.7 MAVLink", 30, 0.3),  # The yaw limit forces the longer turn.
    ],
)
def test_pointing_target_passes_underneath_stays_in_view(name, yaw, offset):
    """At 4 m/s, 10 m below and `offset` metres to the side."""
    flight, _ = start_mount(name, yaw=yaw, pitch=-50)
    track = create_rotation(0, 0, HEADING + yaw)
    errors = [
        flight.observe_target(track.rotate_ray((8 - 4 * index / FRAME_RATE, offset, 10)))
        for index in range(7 * FRAME_RATE)
    ]
    assert max(errors) < math.inf and errors[-1] < 2


def test_pointing_target_at_nadir_does_not_spin():
    flight, autopilot = start_mount("4.7 brushless", pitch=-85)
    for index in range(3 * FRAME_RATE):
        flight.observe_target((0.03 * math.sin(index / 5), 0.03 * math.cos(index / 5), 1))
    assert abs(autopilot.yaw) < 5 and not autopilot.get_status_texts()


@pytest.mark.parametrize("name", ["4.6 servo", "1.15 MAVLink", "1.17 servo"])
def test_pointing_vehicle_turns_past_yaw_limit_warns_and_does_not_unwind(name):
    flight, autopilot = start_mount(name, yaw=150)
    for index in range(3 * FRAME_RATE):
        flight.yaw_rate = -60 if 10 <= index < 35 else 60 if 50 <= index < 70 else 0
        error = flight.observe_target(get_direction(150, -30))
        assert autopilot.yaw > 140
    assert error < 3 and autopilot.get_status_texts() == ["Gimbal is at its yaw limit"]


def test_pointing_target_above_pitch_limit_warns():
    flight, autopilot = start_mount("4.7 brushless", pitch=-10, parameters={"MNT1_PITCH_MAX": 0})
    for _ in range(FRAME_RATE):
        flight.observe_target(get_direction(0, 5))
    assert autopilot.get_status_texts() == ["Gimbal is at its pitch limit"]


def test_pointing_unreported_limit_warns():
    autopilot = Autopilot("PX4")
    autopilot.muted_ids.add(280)
    start_flight(autopilot).play_results("tracking", 4 * FRAME_RATE, at=(0, -10))
    assert autopilot.get_status_texts() == ["Gimbal is not moving: at a limit, or blocked"]
