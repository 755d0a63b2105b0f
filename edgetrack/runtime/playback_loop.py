"""The frame loop for a recorded video that is played, paused and edited in the preview."""

import time
from bisect import bisect_left
from collections import deque
from enum import Enum, auto

from edgetrack.protocol.command_queue import CommandQueue, Request
from edgetrack.protocol.commands import (
    Detections,
    EditCommand,
    FrameCommand,
    HeadCommand,
    Play,
    PlaybackCommand,
    Remove,
    Seek,
    Step,
    Track,
    Zoom,
)
from edgetrack.protocol.messages import Playback, encode
from edgetrack.runtime.editor.jobs import FrameInfo
from edgetrack.runtime.editor.video_editor import VideoEditor
from edgetrack.runtime.publisher import Publisher
from edgetrack.sinks.sink import FrameOutput
from edgetrack.sources.frame import Frame
from edgetrack.sources.player import Player
from edgetrack.utils.log import log
from edgetrack.utils.threads import ThreadGroup

_POLL_SECONDS = 0.01
# How long a command's reply waits for tracking to reach the displayed frame.
_CATCH_UP_TIMEOUT_SECONDS = 0.3
_RECENT_FRAME_COUNT = 1000


class PlaybackState(Enum):
    AWAITING_TARGET = auto()  # Paused, until the first target starts playback.
    PAUSED = auto()
    PLAYING = auto()


class PlaybackLoop:
    """Displays the editor's results, and tracks in the remaining time.

    Playback only reads results, so watching a video changes none.
    """

    def __init__(
        self,
        player: Player,
        editor: VideoEditor,
        command_queue: CommandQueue,
        publisher: Publisher,
        workers: ThreadGroup,
        state: PlaybackState,
    ) -> None:
        self._player, self._editor, self._state = player, editor, state
        self._command_queue, self._publisher, self._workers = command_queue, publisher, workers
        self._frame = player.first
        self._recent_frames: deque[FrameInfo] = deque(maxlen=_RECENT_FRAME_COUNT)
        self._is_catching_up = False
        self._speed = 1.0
        self._next_frame_time = time.monotonic()
        self._frame_ms = 0.0
        self._error: str | None = None

    def report_error(self, error: str) -> None:
        """Logs `error` and shows it in the page, unless there has been an earlier one."""
        if self._error is None:
            self._error = error
            log.warning("%s", error)

    def run(self) -> None:
        """Returns on an interrupt."""
        try:
            self._publish_frame()
            while not self._workers.interrupted and self._publisher.poll_status(dropped_count=0):
                if (request := self._command_queue.take()) is not None:
                    self._handle_request(request)
                if self._is_next_frame_due() and self._advance_playback():
                    continue
                if not self._track_next_frame() and request is None:
                    delay = self._next_frame_time - time.monotonic()
                    is_playing = self._state is PlaybackState.PLAYING
                    time.sleep(min(max(delay, 0), _POLL_SECONDS) if is_playing else _POLL_SECONDS)
        finally:
            self._command_queue.reject_all("the runner is stopping")

    def _handle_request(self, request: Request) -> None:
        command = request.command
        try:
            if isinstance(command, PlaybackCommand):
                self._execute_playback_command(command)
            elif isinstance(command, Detections | Zoom):
                raise ValueError("detections and zoom do not apply to a video in the preview")
            elif isinstance(command, HeadCommand):
                raise ValueError("a recorded video has no head to move")
            else:
                self._execute_edit_command(command)
        except (OSError, ValueError) as error:
            request.send_reply(str(error))
            return
        deadline = time.monotonic() + _CATCH_UP_TIMEOUT_SECONDS
        while not self._editor.results.is_ready(self._frame.index) and time.monotonic() < deadline:
            self._editor.process_next_frame(self._frame.index)
        self._publish_frame()
        request.send_reply(None)

    def _execute_playback_command(self, command: PlaybackCommand) -> None:
        if isinstance(command, Play):
            self._state, self._speed = PlaybackState.PLAYING, command.speed
            if self._player.get_next_frame(self._frame) is None:
                self._frame = self._player.get_frame_at(0)
        elif isinstance(command, Seek):
            self._frame = self._player.get_frame_at(command.video_time)
        elif self._state is PlaybackState.PLAYING:
            self._state = PlaybackState.PAUSED
        if isinstance(command, Step):
            step = (
                self._player.get_next_frame
                if command.frames > 0
                else self._player.get_previous_frame
            )
            for _ in range(abs(command.frames)):
                self._frame = step(self._frame) or self._frame
        self._next_frame_time = time.monotonic()

    def _execute_edit_command(self, command: EditCommand) -> None:
        if isinstance(command, FrameCommand) and command.time is not None:
            raise ValueError("time does not apply to a video in the preview: give frame")
        frame_index = command.frame if isinstance(command, FrameCommand | Remove) else None
        self._editor.execute_command(command, self._find_frame(frame_index))
        if self._state is PlaybackState.AWAITING_TARGET and isinstance(command, Track):
            self._state, self._next_frame_time = PlaybackState.PLAYING, time.monotonic()

    def _find_frame(self, frame_index: int | None) -> Frame:
        """Returns the displayed frame for None. Raises ValueError for an unknown index."""
        if frame_index is None or frame_index == self._frame.index:
            return self._frame
        frames = self._editor.indexed_frames
        position = bisect_left(frames, frame_index, key=lambda frame: frame.frame_index)
        for frame in (*frames[position : position + 1], *self._recent_frames):
            if frame.frame_index == frame_index:
                return self._editor.read_frame(frame)
        raise ValueError(f"frame {frame_index} has not been decoded: seek to it first")

    def _is_next_frame_due(self) -> bool:
        return self._state is PlaybackState.PLAYING and time.monotonic() >= self._next_frame_time

    def _advance_playback(self) -> bool:
        """Returns False, and stays on the frame, if tracking has not reached the next."""
        frame = self._player.get_next_frame(self._frame) or self._frame
        if not self._editor.results.is_ready(frame.index):
            return False
        interval = (frame.timestamp_seconds - self._frame.timestamp_seconds) / self._speed
        self._next_frame_time = max(self._next_frame_time + interval, time.monotonic())
        self._frame = frame
        self._publish_frame()
        return True

    def _track_next_frame(self) -> bool:
        """Returns False if the results are complete."""
        start_time = time.monotonic()
        if not self._editor.process_next_frame(self._frame.index):
            return False
        self._frame_ms = (time.monotonic() - start_time) * 1e3
        self._publisher.record_frame_time(self._frame_ms, self._frame.frame_rate)
        if self._is_catching_up and self._editor.results.is_ready(self._frame.index):
            self._publish_frame()
        return True

    def _publish_frame(self) -> None:
        frame, editor = self._frame, self._editor
        if is_last_frame := self._player.get_next_frame(frame) is None:
            self._player.end = frame.timestamp_seconds
            if self._state is PlaybackState.PLAYING:
                self._state = PlaybackState.PAUSED
        if self._player.decode_error is not None:
            self.report_error(self._player.decode_error)
        editor.end_seconds = max(self._player.end, frame.timestamp_seconds)
        self._is_catching_up = not editor.results.is_ready(frame.index)
        self._recent_frames.append(FrameInfo.from_frame(frame))
        playback = Playback(
            start=self._player.first.timestamp_seconds,
            end=editor.end_seconds,
            playing=self._state is PlaybackState.PLAYING,
            ended=is_last_frame,
            speed=self._speed,
            error=self._error,
            catching_up=self._is_catching_up,
            can_undo=editor.journal.can_undo,
            can_redo=editor.journal.can_redo,
            keyframe_targets=editor.results.edits.get_keyframe_target_ids(frame.index),
        )
        message = editor.results.build_message(self._recent_frames[-1])
        self._publisher.show(FrameOutput(message, encode(message), frame, self._frame_ms, playback))
