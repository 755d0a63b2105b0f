"""The real tracker while the image turns by 180 degrees, as the gimbal yaws over the nadir."""

import numpy as np
import pytest

from edgetrack.protocol.commands import Track
from support.autopilot import MAVLINK_GIMBAL, Autopilot, create_rotation
from support.flight_simulator import FRAME_RATE, start_flight
from support.ground_scene import FOV, View, create_car, create_pad

HEIGHT, SPEED = 10, 4


def fly_over(car, autopilot, seconds, *, hidden_from=np.inf):
    """Return each frame's message and true corners. `car` is hidden from that many seconds on."""
    autopilot.point_gimbal(0, -np.degrees(np.arctan2(HEIGHT, car.position[0])))
    flight, frames = start_flight(autopilot, fov=FOV), []
    for index in range(round(seconds * FRAME_RATE)):
        view = View(np.array([0, 0, -HEIGHT]), autopilot.get_camera_attitude())
        left, top, right, bottom = corners = view.project_box(car)
        image = view.render_image(car if index < hidden_from * FRAME_RATE else None)
        frames.append((flight.track_image(image), corners))
        if index == 0:
            flight.submit_command(Track(box=(left, top, right - left, bottom - top)))
        car.position[0] -= SPEED / FRAME_RATE
    return frames[3:]


@pytest.mark.parametrize("options", [{}, {"MNT1_TYPE": MAVLINK_GIMBAL, "motor_seconds": 0.15}])
def test_car_passes_underneath_box_follows_the_rotation(options):
    autopilot = Autopilot(delay=0.05, **options)
    frames = fly_over(create_car(4, length=1.5), autopilot, 3.5)
    assert abs(autopilot.yaw) > 165
    assert {message.state for message, _ in frames} == {"tracking"}
    # With the car sideways in the image, the box is wider than it is high.
    message, _ = max(frames, key=lambda frame: frame[1] @ [-1, 1, 1, -1])
    assert message.box[2] > 1.3 * message.box[3]
    message, (left, top, right, bottom) = frames[-1]
    assert message.box == pytest.approx((left, top, right - left, bottom - top), abs=12)


def test_round_pad_grows_while_the_image_rotates_box_keeps_its_size():
    autopilot, pad = Autopilot(), create_pad(0, 0, 0.6)
    flight = start_flight(autopilot, gimbal=False, mount="down", fov=FOV)
    flight.yaw_rate = 200
    for index, height in enumerate(np.linspace(6, 3.5, 75)):
        view = View(np.array([0, 0, -height]), create_rotation(0, -90, autopilot.heading))
        left, top, right, bottom = view.project_box(pad)
        message = flight.track_image(view.render_image(pad))
        if index == 0:
            flight.submit_command(Track(box=(left, top, right - left, bottom - top)))
    assert message.box[2] == pytest.approx(right - left, rel=0.12)


def test_car_hidden_during_the_rotation_is_not_confirmed():
    frames = fly_over(create_car(4, length=1.5), Autopilot(delay=0.05), 2.5, hidden_from=1.5)
    assert "tracking" not in {message.state for message, _ in frames[-25:]}
