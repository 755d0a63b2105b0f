"""Jobs that consume a video's frames in order, one frame per call."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from edgetrack.protocol.commands import Track
from edgetrack.protocol.messages import Message, decode_message, encode, get_track_results
from edgetrack.runtime.command_executor import CommandExecutor
from edgetrack.runtime.session import TrackingSession
from edgetrack.sources.frame import Frame

_ENTRY_OVERHEAD_BYTES = 120  # Of a dict entry with its int and bytes objects.


class FrameInfo(NamedTuple):
    """A frame without its pixels."""

    frame_index: int
    timestamp_seconds: float
    size: tuple[int, int]
    frame_rate: float

    @classmethod
    def from_frame(cls, frame: Frame) -> "FrameInfo":
        return cls(frame.index, frame.timestamp_seconds, frame.size, frame.frame_rate)

    def estimate_next(self) -> "FrameInfo":
        """Returns the next frame's information, assuming the nominal frame rate."""
        timestamp_seconds = self.timestamp_seconds + 1 / self.frame_rate
        return self._replace(frame_index=self.frame_index + 1, timestamp_seconds=timestamp_seconds)


class Job(ABC):
    """Processes the frames from `start_index`, at `start_seconds`, until `end_index`."""

    def __init__(self, start_index: int, start_seconds: float) -> None:
        self.start_index, self.start_seconds = start_index, start_seconds
        self.end_index = math.inf  # Exclusive.
        self.cursor: FrameInfo | None = None  # The frame that was processed last.
        # Every frame before this index has been processed. Infinite once no frame can follow.
        self.progress_index: float = start_index

    @property
    def next_index(self) -> int:
        return self.start_index if self.cursor is None else self.cursor.frame_index + 1

    @property
    def is_complete(self) -> bool:
        return self.progress_index >= self.end_index

    @abstractmethod
    def process_frame(self, frame: Frame) -> None:
        """Takes the frame after `cursor`."""

    def _advance_cursor(self, frame: Frame) -> None:
        self.cursor = FrameInfo.from_frame(frame)
        self.progress_index = max(self.progress_index, frame.index + 1)


class IndexJob(Job):
    """Lists the video's frames."""

    def __init__(self, first_frame: Frame) -> None:
        super().__init__(first_frame.index, first_frame.timestamp_seconds)
        self.frames: list[FrameInfo] = []

    def process_frame(self, frame: Frame) -> None:
        self.frames.append(FrameInfo.from_frame(frame))
        self._advance_cursor(frame)


class TrackingJob(Job):
    """Runs a tracking session, and stores its results.

    With a `command`, it tracks the one target that the command starts on the first frame.
    """

    def __init__(
        self,
        start_index: int,
        start_seconds: float,
        create_session: Callable[[], TrackingSession],
        command: Track | None = None,
    ) -> None:
        super().__init__(start_index, start_seconds)
        self.byte_count = 0
        self.last_frame: FrameInfo | None = None  # The last one that has a result.
        self.state_changes: list[FrameInfo] = []  # Where a state or the set of targets changes.
        self._create_session, self._command = create_session, command
        self._session: TrackingSession | None = None
        self._results: dict[int, bytes] = {}
        self._last_states: list[tuple[int, str]] | None = None

    def get_result(self, frame_index: int) -> Message | None:
        """Returns None if the frame has not been processed, or the target has timed out."""
        json = self._results.get(frame_index)
        return None if json is None else decode_message(json)

    def release_session(self) -> None:
        """Frees the tracker. If the job is extended, it tracks again from its first frame."""
        self._session = self.cursor = None

    def process_frame(self, frame: Frame) -> None:
        is_first_frame = self._session is None
        session = self._session = self._session or self._create_session()
        session.process_frame(frame)
        if is_first_frame and self._command is not None:
            CommandExecutor(session).execute(self._command)
        message = session.build_message(frame.timestamp_seconds)
        session.run_deferred_work()
        if frame.index >= self.progress_index:
            self._store_result(frame, message)
        self._advance_cursor(frame)
        if self._command is not None and message.target is None:
            self.progress_index = math.inf

    def _store_result(self, frame: Frame, message: Message) -> None:
        json = self._results[frame.index] = encode(message)
        self.last_frame = FrameInfo.from_frame(frame)
        self.byte_count += len(json) + _ENTRY_OVERHEAD_BYTES
        states = [(track.target, track.state) for track in get_track_results(message)]
        if states != self._last_states:
            self._last_states = states
            self.state_changes.append(self.last_frame)
