"""The head's state machine, in closed loop with the real tracker and simulated motors and time."""

import itertools

import cv2
import numpy as np
import pytest

from edgetrack.control.pan_tilt_head import HeadOptions, HeadState
from edgetrack.protocol.commands import Home, Move, Stop, Track
from edgetrack.runtime.command_executor import CommandExecutor
from edgetrack.runtime.frame_history import FrameHistory
from edgetrack.tracking.result import Box, State
from support.synthetic_video import create_texture
from tools.pan_tilt_simulator import ClosedLoop, HeadSpecification

SIZE, SCENE_SIZE, FRAME_RATE = (160, 120), (720, 480), 15
ORIGIN = 360 + 240j
SERVO, CAMERA = HeadSpecification(True, 0.1), HeadSpecification(False, 0.1)


class Scene:
    """A textured target at `target`, or None, which a head watches."""

    def __init__(self, specification, *, is_featureless=False, **options):
        self.loop = ClosedLoop(specification, HeadOptions(**options), SIZE, ORIGIN, FRAME_RATE)
        self.head, self.motors = self.loop.head, self.loop.motors
        self.execute = CommandExecutor(self.loop.session).execute
        self.target, self.target_size = ORIGIN, 24
        backgrounds = [create_texture(0, SCENE_SIZE, (70, 50, 10), (170, 140, 90))]
        if is_featureless:  # Only sensor noise.
            shape = (5, *backgrounds[0].shape)
            backgrounds = np.random.default_rng(0).integers(107, 114, shape, np.uint8)
        self._backgrounds = itertools.cycle(backgrounds)

    def get_target_box(self):
        size = round(self.target_size)
        return Box(
            round(self.target.real - size / 2), round(self.target.imag - size / 2), size, size
        )

    def run(self, seconds, velocity=0j, growth=1.0):
        """Returns the target's offset in each frame, in pixels. The rates are for a second."""
        offsets = []
        for _ in range(round(seconds * FRAME_RATE)):
            image = next(self._backgrounds).copy()
            if self.target is not None:
                self.target += velocity / FRAME_RATE
                self.target_size *= growth ** (1 / FRAME_RATE)
                x, y, w, h = self.get_target_box()
                texture = create_texture(1, (25, 25), (0, 0, 150), (90, 200, 255))
                image[y : y + h, x : x + w] = cv2.resize(texture, (w, h))
            self.loop.process_scene(image)
            if self.target is not None:
                offsets.append(self.loop.project_point(self.target) - complex(*SIZE) / 2)
        return np.array(offsets)

    def run_until(self, state, velocity=0j):
        for _ in range(30 * FRAME_RATE):
            self.run(1 / FRAME_RATE, velocity)
            if self.head.state is state:
                return self
        raise AssertionError(f"the state is {self.head.state}; expected {state}")

    def select_target(self):
        self.execute(Track(box=self.loop.project_box(self.get_target_box())))
        return self


def start_following(specification, **options):
    return Scene(specification, **options).run_until(HeadState.IDLE).select_target()


@pytest.mark.parametrize(
    "specification",
    [
        HeadSpecification(True, 0.05, -2 + 0j, 3j),
        HeadSpecification(True, 0.4, 1.5j, 2 + 0j),
        HeadSpecification(False, 0.05, 3 + 0j, 2j),
        HeadSpecification(False, 0.4, -2 + 0j, -3j),
    ],
)
def test_head_calibrates_and_follows_without_oscillation(specification):
    scene = start_following(specification)
    model = scene.head.model
    # The motors lag, and a velocity of 0.1 gives a servo 0.2 units a second and a camera 0.07.
    assert 0 <= model.delay - specification.delay <= 0.09
    scale = 2 if specification.is_servo else 0.7
    assert model.pan_gain == pytest.approx(scale * specification.pan_direction, rel=0.2)
    assert model.tilt_gain == pytest.approx(scale * specification.tilt_direction, rel=0.2)
    offsets = scene.run(4, velocity=25 + 10j)
    assert (abs(offsets.real) < SIZE[0] / 6).all() and (abs(offsets.imag) < SIZE[1] / 6).all()
    offsets = scene.run(6)[-FRAME_RATE:]
    assert abs(offsets[-1]) < 0.04 * SIZE[0] and abs(offsets - offsets[-1]).max() < 0.5
    assert not any(scene.motors.velocity)


@pytest.mark.parametrize("factor", [0.4, 2.5])
def test_head_adapts_to_a_changed_gain_and_settles(factor):
    scene = start_following(CAMERA._replace(delay=0.3))
    scene.loop.origin += scene.motors.view_offset * SIZE[0]
    scene.motors.position = 0j
    scene.motors.specification = scene.motors.specification._replace(pan_direction=2 * factor)
    scene.run(1.5, velocity=30)
    offsets = scene.run(10)[-2 * FRAME_RATE :]
    assert abs(offsets).max() < 0.04 * SIZE[0] and abs(offsets - offsets[-1]).max() < 1


def test_head_rests_while_target_is_in_dead_band():
    scene = start_following(SERVO, dead_band=0.15)
    scene.run(0.5)
    position = scene.motors.position
    scene.run(1, velocity=15)
    assert scene.motors.position == pytest.approx(position, abs=1e-4)
    assert abs(scene.run(3, velocity=15)[-1]) < 0.15 * SIZE[0]


def test_head_stops_on_loss_then_returns_home():
    scene = start_following(CAMERA, home=(-0.1, 0.1), home_timeout_seconds=2)
    scene.run(2, velocity=40)
    scene.target = None
    scene.run_until(HeadState.IDLE).run(0.3)
    assert not any(scene.motors.velocity) and scene.motors.position.real > 0.2
    scene.run_until(HeadState.HOMING).run_until(HeadState.IDLE).run(0.5)
    assert scene.motors.position == pytest.approx(-0.1 + 0.1j, abs=0.02)


def test_head_without_position_uses_stored_home():
    scene = start_following(CAMERA._replace(reports_position=False))
    scene.run(1, velocity=40)
    scene.execute(Home())
    scene.run(1)
    assert (
        scene.motors.position == pytest.approx(0, abs=0.02) and not scene.loop.session.tracks.tracks
    )


def test_stop_command_stops_head_and_cancels_return_home():
    scene = start_following(SERVO, home_timeout_seconds=0.5)
    scene.run(1.5, velocity=40)
    scene.execute(Stop())
    scene.motors.advance_time(0.3)
    position = scene.motors.position
    scene.run(2)
    assert position.real > 0.1 and scene.motors.position == pytest.approx(position, abs=1e-3)


@pytest.mark.parametrize("specification", [SERVO, CAMERA])
def test_head_stays_within_limits_without_windup(specification):
    scene = start_following(specification, limits=((-0.5, 0.1), (-0.5, 0.5)))
    scene.run(2, velocity=40)
    scene.run(3)
    assert scene.motors.position.real == pytest.approx(0.1, abs=0.01)
    assert scene.run(3, velocity=-40).real.min() > -SIZE[0] / 6


def test_head_calibrates_from_an_end_stop():
    scene = Scene(CAMERA)
    scene.motors.position = 1j
    scene.loop.origin -= scene.motors.view_offset * SIZE[0]
    assert scene.run_until(HeadState.IDLE).head.model.tilt_gain == pytest.approx(-1.5j, rel=0.25)


def test_zoom_keeps_size_of_receding_target():
    scene = Scene(CAMERA._replace(has_zoom=True))
    scene.loop.session.camera_state.set_fov(60)
    scene.target_size = 40
    scene.run_until(HeadState.IDLE).select_target()
    offsets = scene.run(7, velocity=5, growth=0.88)
    magnification = scene.motors.magnification
    assert magnification > 1.7 and scene.target_size * magnification == pytest.approx(40, rel=0.3)
    assert abs(offsets).max() < SIZE[1] / 6
    expected_fov = 2 * np.degrees(np.arctan(np.tan(np.radians(30)) / magnification))
    fov = scene.loop.session.latest_frame.pose.camera_model.fov
    assert fov == pytest.approx(expected_fov, rel=0.1)


def test_head_yields_to_another_move_while_following_then_resumes():
    scene = start_following(CAMERA)
    scene.run(1.5, velocity=-20)
    scene.motors.position += 0.08j
    scene.run_until(HeadState.YIELDING).run(0.5)
    position = scene.motors.position
    scene.run(2)
    assert scene.motors.position == pytest.approx(position, abs=1e-3)
    assert abs(scene.run_until(HeadState.FOLLOWING).run(2)[-1]) < 0.05 * SIZE[0]


def test_move_command_is_in_picture_directions_and_expires():
    scene = Scene(HeadSpecification(True, 0.1, 2j, -2 + 0j)).run_until(HeadState.IDLE)
    scene.run(0.5)
    start = scene.motors.view_offset
    scene.execute(Move(pan=1, tilt=0.5))
    scene.run(2)
    assert scene.motors.view_offset - start == pytest.approx(0.3 - 0.15j, abs=0.06)
    with pytest.raises(ValueError, match="no zoom"):
        scene.execute(Move(zoom=1))


def run_calibration_with_shake(specification):
    """Shakes the camera as fast as the first pulses turn it. Returns the model, or None."""
    scene, random, velocity = Scene(specification), np.random.default_rng(0), 0j
    while scene.head.state not in (HeadState.IDLE, HeadState.UNCALIBRATED):
        velocity = 0.6 * velocity + complex(*random.normal(0, 4, 2))
        scene.loop.origin += velocity - 0.05 * (scene.loop.origin - ORIGIN)
        scene.run(1 / FRAME_RATE)
    return scene.head.model


def test_head_on_a_shaking_base_calibrates():
    model = run_calibration_with_shake(SERVO)
    assert 0 <= model.delay - SERVO.delay <= 0.09
    assert model.pan_gain == pytest.approx(2 * SERVO.pan_direction, rel=0.3)
    assert model.tilt_gain == pytest.approx(2 * SERVO.tilt_direction, rel=0.3)


def test_shake_is_not_mistaken_for_the_motion_of_an_unpowered_head():
    assert run_calibration_with_shake(SERVO._replace(pan_direction=0j, tilt_direction=0j)) is None


def test_featureless_scene_fails_calibration_until_a_target_is_selected(caplog):
    scene = Scene(SERVO, is_featureless=True)
    scene.target_size = 12
    scene.run_until(HeadState.UNCALIBRATED).run(1)
    assert "calibration failed" in caplog.text and not any(scene.motors.velocity)
    scene.target, scene.target_size = ORIGIN + scene.motors.view_offset * SIZE[0], 24
    scene.run(0.1)
    scene.select_target().run_until(HeadState.FOLLOWING)
    assert abs(scene.run(3, velocity=20)).max() < SIZE[1] / 6


def test_head_stays_still_at_a_low_frame_rate(caplog):
    scene = Scene(CAMERA)
    scene.loop.frame_rate = 2
    scene.run(1)
    assert scene.motors.position == 0 and "5 frames a second" in caplog.text


def test_head_motion_is_fed_to_tracker_so_a_hidden_target_stays_on_the_scene():
    scene = start_following(SERVO)
    scene.run(0.5)
    target, scene.target = scene.target, None
    scene.execute(Move(pan=1))
    scene.run(0.6)
    box, _, state = scene.loop.session.tracks.selected.result
    expected = scene.loop.project_point(target)
    assert state is State.COASTING and expected.real < SIZE[0] / 2 - 30
    assert complex(box[0] + box[2] / 2, box[1] + box[3] / 2) == pytest.approx(expected, abs=4)


def test_late_selection_is_replayed_with_the_head_motion():
    scene = Scene(SERVO).run_until(HeadState.IDLE)
    scene.loop.session.history = FrameHistory(10)
    scene.run(0.2)
    frame, box = scene.loop.session.latest_frame, scene.loop.project_box(scene.get_target_box())
    scene.execute(Move(pan=1))
    scene.run(0.6)
    expected = scene.loop.project_box(scene.get_target_box())
    motion = scene.loop.session.compute_camera_motion(frame, scene.loop.session.latest_frame, box)
    assert np.reshape(motion, (2, 3)) @ [*box[:2], 1] == pytest.approx(expected[:2], abs=2)
    scene.execute(Track(box=box, frame=frame.index))
    assert scene.loop.session.tracks.selected.result.box == pytest.approx(expected, abs=3)
