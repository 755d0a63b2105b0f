import numpy as np
import pytest

from edgetrack import Box, Result, State
from edgetrack.runtime.message_builder import MessageBuilder
from support.session_harness import SessionHarness, create_indexed_frame
from support.synthetic_video import BOX, get_box, render_frame


def measure_x_velocities(render, corrections):
    """Returns one for each of 20 frames. `corrections` maps a frame index to a box."""
    harness = SessionHarness(render=render, prompt=BOX)
    for index in range(20):
        harness.step_frames()
        if index in corrections:
            harness.execute_command("correct", box=corrections[index], force=True)
    return np.array([message.velocity[0] for message in harness.messages])


def test_velocity_ignores_correction_jump():
    assert (
        np.abs(measure_x_velocities(lambda _: render_frame(0), {8: (240, 30, 40, 40)})).max() < 0.1
    )


@pytest.mark.parametrize("interval", [1, 5])
def test_velocity_with_repeated_corrections_is_accurate(interval):
    velocities = measure_x_velocities(
        render_frame, {index: get_box(index) for index in range(0, 20, interval)}
    )
    assert velocities[8:].mean() == pytest.approx(2 * 30 / 160, rel=0.15)


def test_velocity_after_coasting_is_zero():
    builder = MessageBuilder()
    for index, (x, state) in enumerate([(0, "tracking"), (0, "coasting"), (150, "tracking")]):
        message = builder.build_result_message(
            create_indexed_frame(index), Result(Box(x, 0, 10, 10), 1, State(state)), 1
        )
        assert message.velocity == (0, 0)


def test_lost_target_has_no_box_and_returns_with_zero_velocity():
    builder = MessageBuilder()

    def build_message(index, x, state, target_id=1):
        return builder.build_result_message(
            create_indexed_frame(index), Result(Box(x, 0, 10, 10), 0.5, state), target_id
        )

    build_message(0, 0, State.TRACKING)
    assert build_message(1, 5, State.COASTING).velocity[0] > 0
    lost = build_message(2, 9, State.LOST)
    assert (lost.state, lost.box, lost.offset, lost.velocity) == ("lost", None, None, None)
    assert build_message(3, 200, State.TRACKING).velocity == (0, 0)
    outside = build_message(4, 400, State.TRACKING, target_id=2)
    assert outside.velocity == (0, 0) and outside.offset[0] == 1
