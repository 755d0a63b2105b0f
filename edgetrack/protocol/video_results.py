"""The interface through which the preview reads a recorded video's results."""

from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct

from edgetrack.protocol.messages import Message


class Timeline(Struct):
    """Times are in seconds of the video."""

    spans: list[tuple[float, float, str]]  # Start, end and state. Untracked ranges have none.
    keyframe_times: list[float]


class VideoResults(Protocol):
    """May be used from any thread."""

    revision: int  # Changes whenever the timeline may have.

    def get_timeline(self) -> Timeline:
        """Returns the state of the selected target over the video."""

    def iterate_results(self) -> Iterator[Message]:
        """Yields each frame's result in order, and blocks until tracking has reached it.

        Raises InterruptedError if an edit is made meanwhile.
        """
