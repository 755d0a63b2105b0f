"""The pointing loop, with the real tracker on the rendered camera."""

import math

import numpy as np
import pytest

from sitl.flight import LOITER, YAW_CHANNEL
from sitl.mounts import GIMBALS
from support.ground_scene import create_car


def measure_longest_gap(samples):
    """Return the longest time, in seconds, without a `tracking` result."""
    times = [sample.time for sample in samples if sample.result["state"] == "tracking"]
    return np.diff([samples[0].time, *times, samples[-1].time]).max()


@pytest.mark.parametrize("mount", GIMBALS)
def test_vehicle_yaws_120_degrees_a_second_error_under_5_degrees(start_flight, report, mount):
    flight = start_flight(mount)
    flight.start_tracking(create_car(0, 30), height=15)
    flight.set_mode(LOITER)
    samples, peak_rate = [], 0
    for pulse, seconds in ((2000, 1.8), (1500, 2), (1000, 1.8), (1500, 2)):
        flight.firmware.pulses[YAW_CHANNEL] = pulse
        for _ in range(round(seconds * 10)):
            samples += flight.run_for(0.1)
            peak_rate = max(peak_rate, abs(flight.firmware.yaw_rate))
    peak_error = max(sample.error for sample in samples)
    report(yaw_rate=peak_rate, peak_error=peak_error)
    assert peak_rate >= 120 and peak_error < 5 and measure_longest_gap(samples) < 0.1


@pytest.mark.parametrize("mount", GIMBALS)
@pytest.mark.parametrize(("height", "length"), [(10, 1.5), (25, 4.5)])
def test_target_passes_underneath_is_held(start_flight, report, mount, height, length):
    flight = start_flight(mount)
    flight.start_tracking(create_car(height, length=length), height=height)
    flight.target.position[1] = flight.firmware.position[1]
    flight.target.velocity[0] = -4
    samples = flight.run_for(2.4 * height / 4)
    gap, peak_error = measure_longest_gap(samples), max(sample.error for sample in samples)
    report(longest_gap=gap, peak_error=peak_error, final_error=samples[-1].error)
    assert gap < 2 and samples[-1].error < 3 and samples[-1].result["state"] == "tracking"


@pytest.mark.parametrize("mount", GIMBALS)
def test_vehicle_leans_while_target_is_hidden_gimbal_holds(start_flight, report, mount):
    flight = start_flight(mount)
    flight.start_tracking(create_car(60), height=30)
    sprite, flight.target.sprite = flight.target.sprite, np.zeros_like(flight.target.sprite)
    flight.fly_at(5, 0)
    samples = flight.run_for(1)
    lean = math.degrees(flight.firmware.attitude.pitch)
    flight.target.sprite = sprite
    samples += flight.run_for(1)
    peak_error = max(sample.error for sample in samples)
    report(lean=lean, peak_error=peak_error)
    assert lean < -10 and peak_error < 5 and samples[-1].result["state"] == "tracking"


@pytest.mark.parametrize("mount", GIMBALS)
def test_vehicle_turns_past_yaw_limit_warns_and_does_not_unwind(start_flight, report, mount):
    flight = start_flight(mount)
    flight.start_tracking(create_car(-26, 15), height=15)
    flight.set_mode(LOITER)
    samples = []
    for pulse in (1370, 1630, 1500):
        flight.firmware.pulses[YAW_CHANNEL] = pulse
        samples += flight.run_for(1.6)
    peak_error = max(sample.error for sample in samples)
    report(peak_error=peak_error, final_error=samples[-1].error)
    assert flight.station.get_status_texts() == ["Gimbal is at its yaw limit"]
    assert peak_error < 25 and samples[-1].error < 2


def test_target_below_pitch_limit_warns(start_flight):
    flight = start_flight("servo", MNT1_PITCH_MIN=-45)
    flight.start_tracking(create_car(18), height=15)
    flight.target.velocity[0] = -2
    flight.run_for(4)
    assert flight.station.get_status_texts() == ["Gimbal is at its pitch limit"]
