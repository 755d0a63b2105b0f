"""A selection, the real tracker and the stand-in's gimbal, with a virtual camera in real video."""

import math

import numpy as np
import pytest

from support.autopilot import Autopilot
from support.flight_simulator import FRAME_RATE, FlightSimulator, SimulatedScene

SELECTION_FRAME, VIDEO_DELAY_FRAMES = 12, 6


def run_flight(firmware, sequence_directory, **keys):
    """Return the target's offsets (-1 to 1) after the selection, the states and the autopilot."""
    autopilot, scene = Autopilot(firmware, delay=0.1), SimulatedScene(sequence_directory)
    flight = FlightSimulator(autopilot, gimbal=True, **keys)
    flight.play_results("idle", 2 * FRAME_RATE)
    corner_history, states = [], []
    for index in range(scene.FRAME_COUNT):
        scene.advance_frame()
        if index == 0:
            autopilot.point_gimbal(*(scene.get_bearing() + np.array([-5.0, 2.0])))
        autopilot.heading = 2 * math.sin(index / FRAME_RATE * 1.5)
        image, corners = scene.render_view(autopilot.yaw + autopilot.heading, autopilot.pitch)
        corner_history.append(corners)
        if index == SELECTION_FRAME:
            flight.receive_bytes(
                flight.station.encode_command(2005, *corner_history[-1 - VIDEO_DELAY_FRAMES].flat)
            )
        states.append(flight.track_image(image).state)
    return np.sum(corner_history, axis=1)[SELECTION_FRAME:] - 1, states, autopilot


@pytest.mark.parametrize(
    ("firmware", "sequence"), [("ArduPilot", "votlt_car9"), ("PX4", "uav123_car10")]
)
def test_closed_loop_with_occlusion_keeps_target_in_middle_third(
    firmware, sequence, data_directory
):
    offsets, states, autopilot = run_flight(
        firmware, data_directory / "sequences/aerial" / sequence
    )
    assert np.abs(offsets[0]).max() > 0.25
    assert np.mean(np.abs(offsets).max(axis=1) < 1 / 3) >= 0.95
    assert (
        "coasting"
        in states[SimulatedScene.OCCLUDED_FRAMES.start : SimulatedScene.OCCLUDED_FRAMES.stop]
    )
    assert states[-1] == "tracking"
    # This loop would oscillate with a period of about a second, which a 1 s mean removes.
    for axis in offsets[-3 * FRAME_RATE :].T:
        mean = np.convolve(axis, [1 / FRAME_RATE] * FRAME_RATE, "valid")
        assert np.abs(axis[FRAME_RATE // 2 :][: len(mean)] - mean).max() < 0.08
    assert {packet["command"] for packet in autopilot.get_packets("COMMAND_LONG")} == {
        511,
        512,
        1001,
    }
