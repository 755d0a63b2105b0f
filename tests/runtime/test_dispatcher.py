"""Commands that are interleaved with frames, and late ones that are replayed."""

import cv2
import numpy as np
import pytest

from edgetrack import Tracker
from edgetrack.protocol.commands import Correct, Stop, Track
from edgetrack.runtime.command_executor import CommandExecutor
from support.session_harness import SessionHarness
from support.synthetic_video import BOX, get_box, is_near, render_frame


def render_enlarged_frame(index):
    return cv2.resize(render_frame(index), None, fx=2, fy=2)


def test_late_track_equals_tracker_started_on_that_frame():
    harness, reference = SessionHarness(), Tracker()
    harness.step_frames(30)
    harness.queue_command(Track(box=get_box(3), frame=3))
    assert (
        harness.step_frames(3).state == "idle" and not harness.replies
    )  # Live results continue meanwhile.
    actual = harness.step_frames(17)
    reference.init(render_frame(3), get_box(3))
    expected = [reference.update(render_frame(index)) for index in range(4, 50)][-1]
    assert actual.box == pytest.approx(expected.box, abs=1e-3)
    assert [reply.ok for reply in harness.replies] == [True]


def test_late_track_accepts_oldest_frame_and_rejects_older():
    harness = SessionHarness(history_frames=10.5)
    harness.step_frames(30)
    for frame_index in (19, 31, 20):
        harness.queue_command(Track(box=get_box(frame_index), frame=frame_index))
        harness.dispatcher.execute_commands(steps=1)
    assert is_near(harness.step_frames(10).box, get_box(39))
    too_old, too_new, oldest = harness.replies
    assert "too old: the oldest kept is 20" in too_old.error and "not come yet" in too_new.error
    assert oldest.ok


def test_late_correction_moves_track_to_current_position():
    harness = SessionHarness(prompt=(250, 20, 40, 40))
    harness.step_frames(30)
    harness.queue_command(Correct(box=get_box(12), frame=12, force=True))
    assert is_near(harness.step_frames(10).box, get_box(39)) and harness.replies[0].ok


@pytest.mark.parametrize("frame_index", [None, 7])
@pytest.mark.parametrize("force", [False, True])
def test_distant_correction_without_force_is_rejected_once(frame_index, force):
    harness, distant_box = SessionHarness(prompt=BOX), (240, 30, 40, 40)
    harness.step_frames(10)
    harness.queue_command(Correct(box=distant_box, frame=frame_index, force=force))
    box = harness.step_frames(4).box
    if not force:
        assert is_near(box, get_box(13)) and "visible elsewhere" in harness.replies[0].error
        harness.queue_command(Correct(box=distant_box))
        box = harness.step_frames(2).box
    assert is_near(box, distant_box) and harness.replies[-1].ok


@pytest.mark.parametrize("stop_first", [False, True])
@pytest.mark.parametrize("frame_index", [0, 6, 9])
def test_late_correction_for_previous_target_is_rejected(frame_index, stop_first):
    harness, other_box = SessionHarness(prompt=BOX), (240, 30, 40, 40)
    harness.step_frames(10)
    for command in [Stop()] * stop_first + [
        Track(box=other_box),
        Correct(box=get_box(frame_index), frame=frame_index),
    ]:
        harness.queue_command(command)
    assert is_near(harness.step_frames(10).box, other_box)
    assert "the target has changed" in harness.replies[-1].error
    harness.queue_command(Correct(box=other_box, frame=17))
    harness.step_frames(5)
    assert harness.replies[-1].ok


def test_normalised_coordinates_are_rejected_with_cause():
    harness, normalised_box = SessionHarness(prompt=BOX), (0.4, 0.3, 0.2, 0.3)
    harness.step_frames()
    for command in (
        Track(box=normalised_box),
        Correct(box=normalised_box),
        Track(point=normalised_box[:2]),
    ):
        harness.queue_command(command)
    assert is_near(harness.step_frames(3).box, get_box(3))
    assert ["normalised" in reply.error for reply in harness.replies] == [True] * 3


def test_commands_execute_in_arrival_order():
    harness = SessionHarness()
    harness.step_frames(20)
    harness.queue_command(Track(box=get_box(2), frame=2, id=1))
    harness.queue_command(Stop(id=2))
    assert harness.step_frames(12).state == "idle"
    assert [(reply.id, reply.ok) for reply in harness.replies] == [(1, True), (2, True)]


@pytest.mark.parametrize("frame", [None, 2])
def test_rejected_box_leaves_track_unchanged(frame):
    reference, harness = SessionHarness(prompt=BOX), SessionHarness(prompt=BOX)
    harness.step_frames(5)
    harness.queue_command(Track(box=(900, 900, 5, 5), frame=frame))
    harness.queue_command(Correct(box=(5, 5, 0, 5), frame=frame))
    assert harness.step_frames(5).box == reference.step_frames(10).box
    assert [reply.ok for reply in harness.replies] == [False, False]


def test_replay_during_frame_size_change_completes():
    harness = SessionHarness()
    harness.step_frames(25)
    harness.queue_command(Track(box=get_box(2), frame=2))
    harness.step_frames()
    assert is_near(
        harness.step_frames(5, render_enlarged_frame).box, [2 * value for value in get_box(30)]
    )
    harness.queue_command(Track(box=get_box(24), frame=24))
    harness.step_frames(1, render_enlarged_frame)
    assert harness.replies[0].ok and "too old" in harness.replies[1].error


def test_commands_without_signal_reject_track_and_execute_stop():
    harness = SessionHarness(prompt=BOX)
    harness.step_frames(2)
    harness.queue_command(Track(box=BOX))
    harness.queue_command(Stop())
    harness.dispatcher.execute_commands(steps=2, has_signal=False)
    assert "no signal" in harness.replies[0].error and harness.step_frames().state == "idle"


def render_frame_with_blank_corner(index):
    image = render_frame(index).copy()
    image[:110, 200:] = 128
    return image


@pytest.mark.parametrize("capacity", [1, 3])
def test_forced_correction_on_blank_box_is_rejected_without_suggesting_force(capacity):
    harness = SessionHarness(capacity, render_frame_with_blank_corner, prompt=BOX)
    harness.step_frames(5)
    error = harness.get_error("correct", box=(250, 30, 30, 30), force=True)
    assert "blank" in error and "force" not in error
    assert is_near(harness.step_frames().box, get_box(5))


@pytest.mark.parametrize("capacity", [1, 3])
def test_rejected_correction_at_the_tracks_own_box_replies_with_an_error(capacity):
    harness = SessionHarness(capacity, prompt=BOX)
    harness.step_frames(5)
    message = harness.step_frames(1, lambda index: np.zeros_like(render_frame(index)))
    assert "blank" in harness.get_error("correct", box=harness.tracks.selected.result.box)
    assert harness.tracks.selected.result.state == message.state == "coasting"


@pytest.mark.parametrize("capacity", [1, 3])
def test_executor_completes_late_track_synchronously(capacity):
    harness = SessionHarness(capacity, prompt=BOX)
    harness.step_frames(20)
    executor = CommandExecutor(harness.session)
    executor.execute(Track(box=get_box(2), frame=2, target=1))
    assert list(harness.tracks.tracks) == [2]
    assert is_near(harness.tracks.selected.result.box, get_box(19))
    assert is_near(harness.step_frames(5).box, get_box(24))
    with pytest.raises(ValueError, match="no target 1"):
        executor.execute(Stop(target=1))
