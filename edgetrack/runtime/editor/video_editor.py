"""Turns commands into edits, and keeps the results consistent with them."""

import time
from collections.abc import Callable, Iterator
from itertools import count

from edgetrack.protocol.commands import (
    Correct,
    EditCommand,
    Redo,
    Remove,
    Select,
    Stop,
    Track,
    Undo,
)
from edgetrack.protocol.messages import Message, Pair, Rectangle, get_track_results
from edgetrack.protocol.video_results import Timeline
from edgetrack.runtime.editor.base_results import BaseResults
from edgetrack.runtime.editor.jobs import FrameInfo, TrackingJob
from edgetrack.runtime.editor.journal import EditJournal
from edgetrack.runtime.editor.keyframes import Action, EditState, Operation
from edgetrack.runtime.editor.results import EditedResults
from edgetrack.runtime.editor.scheduler import JobScheduler
from edgetrack.runtime.session import TrackingSession, resolve_prompt
from edgetrack.sources.frame import Frame
from edgetrack.utils.threads import POLL_SECONDS


class VideoEditor:
    """Each keyframe's box initialises a tracker, which runs until that target's next keyframe.

    The methods of `VideoResults` may be called from any thread, and the others from one.
    """

    def __init__(
        self,
        journal: EditJournal,
        base: BaseResults,
        scheduler: JobScheduler,
        create_session: Callable[[], TrackingSession],
        first_frame: Frame,
        *,
        capacity: int,
        always_lists_targets: bool,
    ) -> None:
        """`create_session` returns a session for one target. `capacity` is targets per frame."""
        self.journal = journal
        self.revision = 0
        self.end_seconds = first_frame.timestamp_seconds  # The timeline's end, set by the caller.
        self.results = EditedResults(
            base, EditState((), capacity), {}, capacity, always_lists_targets
        )
        self._scheduler, self._create_session = scheduler, create_session
        self._first_frame = FrameInfo.from_frame(first_frame)
        self._is_closed = False
        self._rebuild_results()

    @property
    def indexed_frames(self) -> list[FrameInfo]:
        """The frames that have been listed so far, in order."""
        return self._scheduler.index_job.frames

    def execute_command(self, command: EditCommand, frame: Frame) -> None:
        """Applies `command` at `frame` as one undoable edit.

        Raises ValueError if it is rejected, and OSError if it cannot be saved.
        """
        if isinstance(command, Undo):
            self.journal.undo()
        elif isinstance(command, Redo):
            self.journal.redo()
        elif operations := self._create_operations(command, frame):
            self.journal.add_edit(operations)
        else:
            return
        self._rebuild_results()

    def read_frame(self, frame: FrameInfo) -> Frame:
        """Decodes `frame` without moving the playback position."""
        return self._scheduler.player.get_frame_at(frame.timestamp_seconds)

    def start_initial_target(self, command: Track, frame: Frame) -> None:
        """Executes the command line's box or point, unless an earlier run already has."""
        box = _resolve_box(command.box or command.point, frame)
        if all(
            (operation.frame_index, operation.box) != (frame.index, box)
            for operation in self.journal.start_operations
        ):
            self.journal.add_edit(self._create_operations(command, frame), defers_saving=True)
            self._rebuild_results()

    def process_next_frame(self, displayed_index: int) -> bool:
        """Tracks one more frame. Returns False if the results are complete."""
        has_progressed = self._scheduler.process_next_frame(displayed_index)
        self.revision += has_progressed
        return has_progressed

    def close(self) -> None:
        """Ends the `iterate_results` calls that are waiting."""
        self._is_closed = True

    def get_timeline(self) -> Timeline:
        """See `VideoResults`."""
        return self.results.build_timeline(self._first_frame, self.end_seconds)

    def iterate_results(self) -> Iterator[Message]:
        """See `VideoResults`."""
        results = self.results
        for position in count():
            while not self.is_position_ready(position):
                if self._is_closed:
                    raise InterruptedError("the runner is stopping")
                time.sleep(POLL_SECONDS)
            if self.results is not results:
                raise InterruptedError("an edit has changed the results")
            if position == len(self.indexed_frames):
                return
            yield results.build_message(self.indexed_frames[position])

    def is_position_ready(self, position: int) -> bool:
        """Returns True if `indexed_frames[position]` has its result, or is past the last frame."""
        is_index_complete = self._scheduler.index_job.is_complete  # Read first: frames only grow.
        if position < len(self.indexed_frames):
            return self.results.is_ready(self.indexed_frames[position].frame_index)
        return is_index_complete

    def _create_operations(
        self, command: Track | Correct | Select | Stop | Remove, frame: Frame
    ) -> list[Operation]:
        message = self.results.build_message(FrameInfo.from_frame(frame))
        labels = {track.target: track.label for track in get_track_results(message)}
        edits = self.results.edits

        def create_operation(action: Action, target_id: int) -> Operation:
            return Operation(action, target_id, frame.index, frame.timestamp_seconds)

        if isinstance(command, Remove) and command.frame is not None:
            if command.target not in edits.get_keyframe_target_ids(frame.index):
                raise ValueError(f"target {command.target} has no keyframe in frame {frame.index}")
            return [create_operation(Action.REMOVE_KEYFRAME, command.target)]
        if command.target is not None and command.target not in labels:
            # Where it is absent, any target can be removed, and one of the user's corrected.
            is_started = command.target in edits.started_ids
            exists = is_started or 0 < command.target <= self.results.base.max_target_id
            is_allowed = (
                exists
                if isinstance(command, Remove)
                else is_started and isinstance(command, Correct)
            )
            if not is_allowed or command.target in edits.removed_ids:
                raise ValueError(f"there is no target {command.target} in frame {frame.index}")
        if isinstance(command, Remove):
            return [create_operation(Action.REMOVE_TARGET, command.target)]
        if isinstance(command, Select):
            is_selected = command.target == message.target
            return [] if is_selected else [create_operation(Action.SELECT, command.target)]
        if isinstance(command, Stop):
            ended_ids = list(labels) if command.target is None else [command.target]
            return [create_operation(Action.END, target_id) for target_id in ended_ids]
        if isinstance(command, Correct):
            if (target_id := message.target if command.target is None else command.target) is None:
                raise ValueError(f"there is no target to correct in frame {frame.index}")
            box = _resolve_box(command.box, frame)
            keyframe = create_operation(Action.CORRECT, target_id)
            return [keyframe._replace(box=box, label=labels.get(target_id))]
        box, replaced_id = _resolve_box(command.box or command.point, frame), command.target
        # With a capacity of 1, `EditState` ends the previous segment with no keyframe.
        if replaced_id is None and 1 < self.results.capacity <= len(labels):
            replaced_id = message.target
        used_ids = [item.target_id for item in (*self.journal.start_operations, *edits.keyframes)]
        target_id = max([self.results.base.max_target_id, *used_ids, *edits.removed_ids]) + 1
        return [
            *([] if replaced_id is None else [create_operation(Action.END, replaced_id)]),
            create_operation(Action.START, target_id)._replace(box=box, label=command.label),
            create_operation(Action.SELECT, target_id),
        ]

    def _rebuild_results(self) -> None:
        """A keyframe's job depends on no other edit, so an existing one keeps its results."""
        previous = self.results
        edits = EditState(self.journal.get_operations(), previous.capacity)
        jobs: dict[Operation, TrackingJob] = {}
        for segments in edits.segments.values():
            for keyframe, end_index in segments:
                if keyframe.box is not None:
                    job = jobs[keyframe] = previous.jobs.get(keyframe) or TrackingJob(
                        keyframe.frame_index,
                        keyframe.timestamp_seconds,
                        self._create_session,
                        Track(box=keyframe.box, label=keyframe.label),
                    )
                    job.end_index = end_index
        self._scheduler.set_tracking_jobs(filter(None, (previous.base.job, *jobs.values())))
        self.results = previous._replace(edits=edits, jobs=jobs)
        self.revision += 1


def _resolve_box(prompt: Rectangle | Pair | None, frame: Frame) -> Rectangle:
    """Returns the validated box, or the one estimated from the point."""
    assert prompt is not None
    x, y, w, h = resolve_prompt(prompt, frame)
    return x, y, w, h
