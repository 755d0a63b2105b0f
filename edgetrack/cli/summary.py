"""The summary that `edgetrack run` prints on a terminal when a file ends."""

import time
from collections import Counter

from edgetrack.protocol.messages import get_track_results
from edgetrack.runtime.config import Config
from edgetrack.sinks.sink import FrameOutput, Sink
from edgetrack.utils.standard_output import STDOUT_NAMES


class SummarySink(Sink):
    """Counts the frames in each state, and the targets."""

    is_active = False

    def __init__(self) -> None:
        self._state_counts: Counter[str] = Counter()
        self._target_ids: set[int] = set()
        self._start_time = time.monotonic()

    def send(self, output: FrameOutput) -> None:
        if output.frame is None:
            return
        self._state_counts[output.message.state] += 1
        self._target_ids.update(result.target for result in get_track_results(output.message))

    def format_summary(self, config: Config) -> list[str]:
        """Returns the lines to print: none if no frame was tracked."""
        if not (frame_count := self._state_counts.total()):
            return []
        seconds = time.monotonic() - self._start_time
        states = ", ".join(
            f"{state} in {count} ({count / frame_count:.0%})"
            for state, count in self._state_counts.most_common()
        )
        destinations = (
            "standard output" if name in STDOUT_NAMES else name for name in config.files
        )
        lines = [
            f"{frame_count} frames in {seconds:.1f} s ({frame_count / seconds:.0f} fps)",
            f"  state      {states}",
            f"  targets    {len(self._target_ids)}",
            f"  results    {', '.join([*destinations, *config.urls])}",
        ]
        return [*lines, f"  recording  {config.record}"] if config.record else lines
