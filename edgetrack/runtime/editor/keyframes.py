"""Edit operations, and the track segments that result from them."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from edgetrack.protocol.messages import Rectangle


class Action(Enum):
    """The values are stored in the edit journal."""

    START = "start"  # A keyframe with the first box of a new target.
    CORRECT = "correct"  # A keyframe with a box of an existing target.
    END = "end"  # A keyframe with no box: the target is absent until its next keyframe.
    SELECT = "select"
    REMOVE_KEYFRAME = "remove_keyframe"
    REMOVE_TARGET = "remove_target"


class Operation(NamedTuple):
    """An action on one target at one frame. `box` is (x, y, w, h) in pixels."""

    action: Action
    target_id: int
    frame_index: int
    timestamp_seconds: float
    box: Rectangle | None = None
    label: str | None = None


class Segment(NamedTuple):
    """The frames whose result for one target is determined by one keyframe."""

    keyframe: Operation
    end_index: float  # Exclusive. Infinite if it lasts to the end of the video.


class EditState:
    """The immutable outcome of a sequence of operations.

    At most `capacity` of the targets that the operations start are active in a frame: a further
    one's keyframe ends the segment with the oldest keyframe.
    """

    def __init__(self, operations: Iterable[Operation], capacity: int) -> None:
        self.removed_ids: set[int] = set()
        self.started_ids: set[int] = set()
        keyframes: dict[tuple[int, int], Operation] = {}
        selections: list[Operation] = []
        for operation in operations:
            key = operation.target_id, operation.frame_index
            if operation.action is Action.SELECT:
                selections.append(operation)
            elif operation.action is Action.REMOVE_TARGET:
                self.removed_ids.add(operation.target_id)
            else:
                keyframes.pop(key, None)
                if operation.action is not Action.REMOVE_KEYFRAME:
                    keyframes[key] = operation
            if operation.action is Action.START:
                self.started_ids.add(operation.target_id)
        self.keyframes = self._sort_by_frame(keyframes.values())
        self.selections = self._sort_by_frame(selections)
        self.segments = self._create_segments(capacity)

    def get_segments_at(self, frame_index: int) -> list[Segment]:
        """Returns the segment that contains the frame, for each target that has one."""
        segments = []
        for target_segments in self.segments.values():
            count = bisect_right(target_segments, frame_index, key=_get_start_index)
            if count and frame_index < target_segments[count - 1].end_index:
                segments.append(target_segments[count - 1])
        return segments

    def find_selected_id(self, frame_index: int, present_ids: Iterable[int]) -> int | None:
        """Returns the one of `present_ids` that was selected last, at or before the frame."""
        candidates = set(present_ids)
        count = bisect_right(self.selections, frame_index, key=lambda item: item.frame_index)
        selected_ids = (self.selections[index].target_id for index in reversed(range(count)))
        return next((target_id for target_id in selected_ids if target_id in candidates), None)

    def get_keyframe_target_ids(self, frame_index: int) -> list[int]:
        """Returns the ids of the targets that have a keyframe on the frame."""
        return [item.target_id for item in self.keyframes if item.frame_index == frame_index]

    def _sort_by_frame(self, operations: Iterable[Operation]) -> list[Operation]:
        """Omits those of removed targets. Within a frame, the order of editing is kept."""
        remaining = (item for item in operations if item.target_id not in self.removed_ids)
        return sorted(remaining, key=lambda item: item.frame_index)

    def _create_segments(self, capacity: int) -> dict[int, list[Segment]]:
        segments: dict[int, list[Segment]] = {}
        active_ids: list[int] = []  # Of started targets, by the age of their last keyframe.

        def end_segment(target_id: int, frame_index: int) -> None:
            if target_id in active_ids:
                active_ids.remove(target_id)
            if target_id in segments and segments[target_id][-1].end_index == math.inf:
                segments[target_id][-1] = Segment(segments[target_id][-1].keyframe, frame_index)

        for keyframe in self.keyframes:
            end_segment(keyframe.target_id, keyframe.frame_index)
            if keyframe.box is not None and keyframe.target_id in self.started_ids:
                if len(active_ids) == capacity:
                    end_segment(active_ids[0], keyframe.frame_index)
                active_ids.append(keyframe.target_id)
            segments.setdefault(keyframe.target_id, []).append(Segment(keyframe, math.inf))
        return segments


def _get_start_index(segment: Segment) -> int:
    return segment.keyframe.frame_index
