"""LANDING_TARGET: when it is sent, and its direction on each firmware and mount."""

import math

import numpy as np
import pytest

from support.autopilot import FIRMWARES, SERVO, Autopilot, create_rotation
from support.flight_simulator import FRAME_RATE, FlightSimulator, start_flight

PX4_SERVO = {"MNT_MODE_OUT": 0, "MNT_DO_STAB": 1}


def get_landing_targets(flight, since=-math.inf):
    return flight.autopilot.get_packets("LANDING_TARGET", since)


@pytest.mark.parametrize("firmware", FIRMWARES)
def test_landing_target_fixed_camera_uses_each_firmwares_convention(firmware):
    flight = FlightSimulator(Autopilot(firmware), landing_target=True)
    for state in ("idle", "coasting", "lost", "no_signal"):
        flight.play_results(state, 5)
    assert not get_landing_targets(flight)
    packet = get_landing_targets(flight.play_results("tracking", 5, at=(18, -9)))[-1]
    expected = np.radians([18, -9]) if firmware == "ArduPilot" else np.tan(np.radians([18, -9]))
    assert [packet["angle_x"], packet["angle_y"]] == pytest.approx(expected, abs=1e-5)
    assert (packet["frame"], packet["position_valid"], packet["distance"]) == (12, 0, 0)


def test_landing_target_on_ardupilot_uses_under_an_eighth_of_a_57600_baud_radio():
    flight = FlightSimulator(Autopilot(), landing_target=True)
    packets = get_landing_targets(flight.play_results("tracking", 4 * FRAME_RATE))
    assert len(packets) >= 4 * 14 and sum(packet["bytes"] for packet in packets) / 4 < 5760 / 8


@pytest.mark.parametrize(("label", "is_sent"), [(None, False), ("car", False), ("Pad", True)])
def test_landing_target_with_steered_gimbal_is_sent_only_for_the_pad(label, is_sent):
    autopilot = Autopilot()
    autopilot.point_gimbal(0, -70)
    flight = start_flight(autopilot, landing_target=True)
    flight.play_results("tracking", 10, at=(0, 0), label=label)
    assert bool(get_landing_targets(flight)) == is_sent


@pytest.mark.parametrize(
    ("firmware", "version", "parameters"),
    [
        ("ArduPilot", (4, 5), {"MNT1_TYPE": SERVO}),
        ("ArduPilot", (4, 6), {"MNT1_TYPE": SERVO}),
        ("ArduPilot", (4, 7), {}),
        ("PX4", (1, 14), PX4_SERVO),
        ("PX4", (1, 17), PX4_SERVO),
        ("PX4", (1, 18), PX4_SERVO),
        ("PX4", (1, 16), {}),
    ],
)
def test_landing_target_leaning_vehicle_is_in_body_frame(firmware, version, parameters):
    autopilot = Autopilot(firmware, version, **parameters)
    autopilot.heading, autopilot.vehicle_pitch = 123, -13
    autopilot.point_gimbal(0, -70)
    flight = start_flight(autopilot, landing_target=True, fov=60)
    direction = create_rotation(0, -70, 123).rotate_ray((1, 0, 0))
    for _ in range(3 * FRAME_RATE):
        flight.observe_target(direction, label="pad")
    packet = get_landing_targets(flight)[-1]
    angles = [packet["angle_x"], packet["angle_y"]]
    angles = np.degrees(np.arctan(angles) if firmware == "PX4" else angles)
    assert angles == pytest.approx([0, -33], abs=0.5)


@pytest.mark.parametrize("slip", [-2, -0.7, -0.3, 0.3, 0.4, 0.9, 2])
def test_landing_target_autopilot_clock_slips_resumes_within_half_a_second(slip):
    autopilot = Autopilot()
    autopilot.point_gimbal(90, -70)
    flight = start_flight(autopilot, gimbal=False, landing_target=True, mount="gimbal")
    autopilot.boot_time += slip
    resume_time = flight.play_results("tracking", FRAME_RATE // 2, at=(0, 0)).now
    packets = get_landing_targets(
        flight.play_results("tracking", FRAME_RATE, at=(0, 0)), resume_time
    )
    assert len(packets) >= 14
    assert math.degrees(packets[-1]["angle_x"]) == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize(("at", "expected"), [((0, 0), 11), ((19.9, 0), 23.2), ((19.9, 11.5), 0)])
def test_landing_target_pad_size_gives_distance_from_unclipped_axis(at, expected):
    """The box is 40 by 20 pixels, and the focal length 879."""
    flight = FlightSimulator(Autopilot(), landing_target=True, pad_size=0.5)
    packet = get_landing_targets(flight.play_results("tracking", 5, at=at))[-1]
    assert packet["distance"] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("size", "target"), [((200, 150), 1), ((450, 290), 2)])
def test_landing_target_pad_fills_the_image_is_not_sent_until_small_or_new(size, target):
    flight = FlightSimulator(Autopilot(), landing_target=True)
    assert get_landing_targets(flight.play_results("tracking", 5, at=(0, 0), size=(420, 380)))
    start_time = flight.now
    for overflowed_size in ((590, 390), (450, 290)):
        flight.play_results("tracking", 5, at=(0, 0), size=overflowed_size)
    assert not get_landing_targets(flight, start_time)
    flight.play_results("tracking", 5, at=(0, 0), size=size, target=target)
    assert get_landing_targets(flight, start_time)


def test_landing_target_no_gimbal_attitude_warns():
    autopilot = Autopilot()
    autopilot.muted_ids.add(285)
    flight = FlightSimulator(autopilot, landing_target=True, mount="gimbal")
    assert not get_landing_targets(flight.play_results("tracking", 3 * FRAME_RATE))
    assert autopilot.get_status_texts() == ["No landing target: no gimbal attitude"]
