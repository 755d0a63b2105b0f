"""A result log in memory, indexed by video time."""

from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from edgetrack.protocol.messages import Message, decode_message, encode
from edgetrack.protocol.result_log import read_messages

# At 30 frames per second: over four and a half hours of one target, or 10 minutes of 64.
MAX_STORE_BYTES = 250_000_000
_ENTRY_OVERHEAD_BYTES = 144  # The tuple, float and bytes objects, and the list slot.
# A recording rounds timestamps down to the millisecond.
_RECORDING_TOLERANCE_SECONDS = 1.1e-3
# Two results of a log are for the same frame if they would be at this frame rate.
_MAX_FRAME_RATE = 2000


class _StoredResult(NamedTuple):
    key: float  # The video time in seconds, or the frame index.
    json: bytes


class ResultStore:
    """Once it is filled, any thread may read it."""

    def __init__(self) -> None:
        # True for a log of the first release, which has no `video_time`.
        self.is_indexed_by_frame = False
        self._results: list[_StoredResult] = []
        self._byte_count = 0

    def __len__(self) -> int:
        return len(self._results)

    def __iter__(self) -> Iterator[bytes]:
        """Yield each result's JSON, in video order."""
        return (result.json for result in self._results)

    def find_result(
        self, frame_index: int, timestamp_seconds: float, frame_rate: float
    ) -> Message | None:
        """Return the result for a frame of a video with the nominal `frame_rate`, or None."""
        key = frame_index if self.is_indexed_by_frame else timestamp_seconds
        if not (matches := self._results[self._find_slice(key, frame_rate)]):
            return None
        message = decode_message(matches[0].json)
        if self.is_indexed_by_frame:
            message.video_time = round(timestamp_seconds, 4)
        return message

    def add_result(self, message: Message) -> None:
        """Store `message`, and replace any other result for its frame.

        Raises ValueError if the store would exceed MAX_STORE_BYTES.
        """
        key = message.frame if self.is_indexed_by_frame else message.video_time
        assert key is not None
        indices, json = self._find_slice(key, _MAX_FRAME_RATE), encode(message)
        byte_count = self._byte_count + len(json) + _ENTRY_OVERHEAD_BYTES
        byte_count -= sum(len(old.json) + _ENTRY_OVERHEAD_BYTES for old in self._results[indices])
        if byte_count > MAX_STORE_BYTES:
            raise ValueError(f"the results for a video are limited to {MAX_STORE_BYTES / 1e6:g} MB")
        self._results[indices] = [_StoredResult(key, json)]
        self._byte_count = byte_count

    def get_key_range(self) -> tuple[float, float]:
        """Return the first and the last result's video time, or frame index."""
        return self._results[0].key, self._results[-1].key

    def _find_slice(self, key: float, frame_rate: float) -> slice:
        tolerance = min(_RECORDING_TOLERANCE_SECONDS, 0.45 / frame_rate)
        start = bisect_left(self._results, (key - tolerance,))
        return slice(start, bisect_left(self._results, (key + tolerance,), start))


def read_result_log(path: Path) -> ResultStore:
    """Load the JSON Lines or CSV log at `path`. Of two results for a frame, the later is kept.

    Raises ValueError if it is invalid, too large, or cannot be matched to a video.
    """
    store = ResultStore()
    target_id, was_idle = 0, True
    try:
        for message, is_first_release in read_messages(path):
            if store and is_first_release != store.is_indexed_by_frame:
                raise ValueError("some results have a video_time key and others have none")
            store.is_indexed_by_frame = is_first_release
            if is_first_release and message.state != "no_signal":
                # That release had no ids: each run of frames between `idle` is one target.
                if message.state != "idle":
                    message.target = target_id = target_id + was_idle
                was_idle = message.state == "idle"
            elif message.video_time is None:
                continue
            store.add_result(message)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if not store:
        raise ValueError(f"{path}: no result in it has a video_time, as those of a recording do")
    return store
