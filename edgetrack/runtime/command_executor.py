"""Executes commands on a tracking session, in the caller's thread."""

import time
from collections.abc import Generator, Iterator, Sequence

from edgetrack.protocol.commands import (
    Command,
    Correct,
    Detections,
    HeadCommand,
    Move,
    Select,
    Stop,
    Track,
    Zoom,
)
from edgetrack.runtime.session import (
    TrackingSession,
    get_frame_planes,
    resolve_prompt,
)
from edgetrack.sources.frame import Frame
from edgetrack.tracking.detections import parse_detections
from edgetrack.tracking.result import Box, State
from edgetrack.tracking.track import Track as TrackState

FRAME_COMMANDS = Track | Correct | Detections | HeadCommand


class CommandExecutor:
    """A rejected command raises ValueError and changes nothing."""

    def __init__(self, session: TrackingSession) -> None:
        self._session, self._tracks = session, session.tracks

    def execute(self, command: Command) -> None:
        """Executes `command` to completion."""
        for _ in self.execute_in_steps(command):
            pass

    def execute_in_steps(
        self, command: Command, client_frames: Sequence[Frame] = ()
    ) -> Iterator[None]:
        """As `execute`, but yields before each frame that a late command replays.

        The session may process frames in between. `client_frames` are the frame that the command
        refers to and some later ones, if its sender has retained them.
        """
        if isinstance(command, Track):
            yield from self._start_track(command, client_frames)
        elif isinstance(command, Correct):
            yield from self._correct_track(command, client_frames)
        elif isinstance(command, Detections):
            frame = self._find_frame(self._get_frame_index(command), client_frames)
            rows = [(row.box, row.score, row.label) for row in command.parsed_detections]
            self._session.apply_detections(frame, parse_detections(rows, *frame.size))
        elif isinstance(command, Stop):
            self._stop_tracks(command.target)
        elif isinstance(command, Select):
            self._tracks.select(self._tracks.get_track(command.target))
        elif isinstance(command, Zoom):
            self._session.camera_state.set_fov(command.fov)
        elif isinstance(command, HeadCommand):
            self._move_head(command)
        else:
            raise ValueError("only a file or a directory that is run with --preview can be played")

    def _start_track(self, command: Track, client_frames: Sequence[Frame]) -> Iterator[None]:
        frame = self._find_frame(self._get_frame_index(command), client_frames)
        prompt = command.box or command.point
        assert prompt is not None
        box = resolve_prompt(prompt, frame)
        if frame is self._session.latest_frame:
            track = self._tracks.add(
                get_frame_planes(frame),
                box,
                frame.timestamp_seconds,
                label=command.label,
                replaces=self._find_replaced_track(command.target),
            )
        else:
            candidate = yield from self._replay(frame, box, command.label, client_frames)
            track = self._tracks.activate(candidate, self._find_replaced_track(command.target))
        self._tracks.select(track)

    def _find_replaced_track(self, track_id: int | None) -> TrackState | None:
        if track_id is not None:
            return self._tracks.get_track(track_id)
        if len(self._tracks.tracks) < self._tracks.capacity:
            return None
        return self._tracks.selected or next(iter(self._tracks.tracks.values()))

    def _correct_track(self, command: Correct, client_frames: Sequence[Frame]) -> Iterator[None]:
        frame_index = self._get_frame_index(command)
        track = self._find_corrected_track(command.target, frame_index)
        frame = self._find_frame(frame_index, client_frames)
        box = resolve_prompt(command.box, frame)
        if frame is not self._session.latest_frame:
            candidate = yield from self._replay(frame, box, None, client_frames)
            if candidate.result.state is not State.TRACKING:
                raise ValueError("the object in the box could not be tracked to the latest frame")
            track = self._find_corrected_track(command.target, frame_index)
            frame, box = self._get_latest_frame(), candidate.result.box
        if not self._tracks.correct(track, get_frame_planes(frame), box, 0, force=command.force):
            if command.force:
                raise ValueError("the box is blank: it has no image content to track")
            raise ValueError(
                "the box is blank, or the target is visible elsewhere: "
                "in that case send the box again, or with force"
            )

    def _find_corrected_track(self, track_id: int | None, frame_index: int | None) -> TrackState:
        if track_id is not None:
            return self._tracks.get_track(track_id)
        if self._tracks.selected is None:
            raise ValueError("there is no target to correct: send track first")
        if frame_index is not None and not self._session.was_selected_in(frame_index):
            raise ValueError(f"the target has changed since frame {frame_index}")
        return self._tracks.selected

    def _move_head(self, command: HeadCommand) -> None:
        if (head := self._session.head) is None:
            raise ValueError("there is no head to move: run with --pan-tilt")
        if isinstance(command, Move):
            head.move_manually(command.pan, command.tilt, command.zoom)
        else:
            head.require_connection()
            self._stop_tracks(None)
            head.move_home()

    def _stop_tracks(self, track_id: int | None) -> None:
        if track_id is None:
            self._tracks.clear()
        else:
            self._tracks.remove(self._tracks.get_track(track_id))
        if self._session.head is not None and self._tracks.selected is None:
            self._session.head.stop_moving()
        if self._session.latest_frame is not None and not self._tracks.tracks:
            self._session.acquisition.start_cooldown(self._session.latest_frame)

    def _replay(
        self, frame: Frame, box: Box, label: str | None, client_frames: Sequence[Frame]
    ) -> Generator[None, None, TrackState]:
        """Tracks `box` from `frame` to the latest frame, on the spare core."""
        history = self._session.history
        assert history is not None
        candidate = self._tracks.create_candidate(
            get_frame_planes(frame), box, frame.timestamp_seconds, label
        )
        while frame.index < self._get_latest_frame().index:
            yield
            available = (history.get_next_frame(frame.index), *client_frames)
            later = [other for other in available if other and other.index > frame.index]
            if not later:
                break
            previous, frame = frame, min(later, key=lambda other: other.index)
            motion = self._session.compute_camera_motion(previous, frame, candidate.result.box)
            candidate.update(get_frame_planes(frame), frame.timestamp_seconds, motion)
        return candidate

    def _get_latest_frame(self) -> Frame:
        if self._session.latest_frame is None:
            raise ValueError("there is no signal from the camera")
        return self._session.latest_frame

    def _get_frame_index(self, command: Track | Correct | Detections) -> int | None:
        latest = self._get_latest_frame()
        if command.time is None:
            return command.frame
        if self._session.history is None:
            raise ValueError("no earlier frames are retained: omit time")
        capture_time = command.time - time.time() + time.monotonic()
        return self._session.history.find_index_at(capture_time, latest)

    def _find_frame(self, index: int | None, client_frames: Sequence[Frame]) -> Frame:
        latest = self._get_latest_frame()
        if index is None or index == latest.index:
            return latest
        if index > latest.index:
            raise ValueError(f"frame {index} has not come yet: the newest is {latest.index}")
        if self._session.history is None:
            raise ValueError(f"frame {index} is too old: only frame {latest.index} is retained")
        if client_frames and all(frame.size == latest.size for frame in client_frames):
            return client_frames[0]
        return self._session.history.find_frame(index)
