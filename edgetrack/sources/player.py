"""Random access to the frames of a seekable source."""

from collections import deque

from edgetrack.sources.frame import Frame
from edgetrack.sources.seekable_source import SeekableSource
from edgetrack.sources.trim_rotate import TIME_TOLERANCE, SourceTransform
from edgetrack.utils.log import format_error
from edgetrack.utils.threads import ThreadGroup

# The most recently decoded frames are cached, so that a step back rarely needs a seek.
_CACHE_BYTES = 48_000_000
_MIN_CACHED_FRAMES, _MAX_CACHED_FRAMES = 3, 120


class Player:
    def __init__(
        self, clip: SeekableSource, transform: SourceTransform, workers: ThreadGroup
    ) -> None:
        self.decode_error: str | None = None  # Known once the end has been read.
        self._clip, self._transform, self._workers = clip, transform, workers
        self._cache: deque[Frame] = deque()
        self._reader = clip.open(transform.start)
        self._next_index = 0
        self._is_at_end = False
        while (frame := self._read_frame()) is not None and transform.is_before_start(frame):
            pass
        if not self._cache:
            raise ValueError(self.decode_error or "the source has no frames")
        self.first = self._cache[-1]
        if (frame is None and not workers.interrupted) or transform.is_after_end(self.first):
            raise transform.create_empty_range_error(self.first.timestamp_seconds)
        self.end = min(transform.end, clip.get_duration())

    def get_next_frame(self, frame: Frame) -> Frame | None:
        """Returns None at the end. `frame` must be the frame that was returned last."""
        next_frame = next((cached for cached in self._cache if cached.index > frame.index), None)
        next_frame = next_frame or self._read_frame()
        return (
            None if next_frame is None or self._transform.is_after_end(next_frame) else next_frame
        )

    def get_previous_frame(self, frame: Frame) -> Frame:
        return self.get_frame_at(frame.timestamp_seconds - 2 * TIME_TOLERANCE)

    def get_frame_at(self, seconds: float) -> Frame:
        """Returns the frame that is displayed at `seconds`, or the nearest one in range."""
        seconds = min(seconds + TIME_TOLERANCE, self._transform.end - 2 * TIME_TOLERANCE)
        seconds = max(seconds, self.first.timestamp_seconds)
        oldest, newest = self._cache[0].timestamp_seconds, self._cache[-1].timestamp_seconds
        if seconds < oldest or (seconds > newest and self._clip.get_seek_time(seconds) > newest):
            self._reopen(seconds)
        while self._cache[-1].timestamp_seconds <= seconds and self._read_frame() is not None:
            pass
        earlier_frames = (
            cached for cached in reversed(self._cache) if cached.timestamp_seconds <= seconds
        )
        return next(earlier_frames, self._cache[0])

    def close(self) -> None:
        self._reader.close()

    def _reopen(self, seconds: float) -> None:
        reader = self._clip.open(seconds)
        self._reader.close()
        self._reader, self._next_index, self._is_at_end = reader, 0, False
        if (frame := self._read_frame()) is not None:
            self._cache = deque([frame])

    def _read_frame(self) -> Frame | None:
        if self._is_at_end or (self._cache and self._workers.interrupted):
            return None
        try:
            frame = self._reader.read()
        except (EOFError, OSError, ValueError) as error:
            self._is_at_end = True
            self.decode_error = (
                self.decode_error if isinstance(error, EOFError) else format_error(error)
            )
            return None
        assert frame is not None
        frame = self._transform.rotate_frame(frame)
        frame.index = self._next_index + frame.skipped_frame_count
        self._next_index = frame.index + 1
        self._cache.append(frame)
        capacity = min(max(_CACHE_BYTES // frame.nbytes, _MIN_CACHED_FRAMES), _MAX_CACHED_FRAMES)
        while len(self._cache) > capacity:
            self._cache.popleft()
        return frame
