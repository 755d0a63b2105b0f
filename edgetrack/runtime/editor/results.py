"""Composes each frame's result from the base results and the tracked segments."""

from typing import NamedTuple

from msgspec import UNSET, structs

from edgetrack.protocol.messages import (
    Message,
    TrackResult,
    get_selected_result,
    get_track_results,
)
from edgetrack.protocol.video_results import Timeline
from edgetrack.runtime.editor.base_results import BaseResults
from edgetrack.runtime.editor.jobs import FrameInfo, TrackingJob
from edgetrack.runtime.editor.keyframes import EditState, Operation


class EditedResults(NamedTuple):
    """The results for one state of the edits. An edit replaces this object, and never changes it.

    Any thread may read it while the jobs progress.
    """

    base: BaseResults
    edits: EditState
    jobs: dict[Operation, TrackingJob]  # By keyframe, for each one with a box.
    capacity: int  # The maximum number of targets in a frame.
    always_lists_targets: bool

    def is_ready(self, frame_index: int) -> bool:
        """Returns True if every job that contributes to the frame has processed it."""
        segments = self.edits.get_segments_at(frame_index)
        jobs = self.base.job, *(self.jobs.get(segment.keyframe) for segment in segments)
        return all(job is None or job.progress_index > frame_index for job in jobs)

    def build_message(self, frame: FrameInfo) -> Message:
        """Returns the frame's result. A target whose job has not reached the frame is `lost`."""
        base = self.base.get_result(frame)
        base_tracks = {track.target: track for track in get_track_results(base)}
        tracks = {key: base_tracks[key] for key in base_tracks if key not in self.edits.removed_ids}
        for keyframe, _ in self.edits.get_segments_at(frame.frame_index):
            tracks.pop(keyframe.target_id, None)
            if (track := self._get_segment_result(keyframe, frame)) is not None:
                tracks[track.target] = track
        selected_id = self.edits.find_selected_id(frame.frame_index, tracks)
        if selected_id is None and base.target in tracks:
            selected_id = base.target
        elif selected_id is None and tracks != base_tracks:
            selected_id = min(tracks, default=None)
        # Over the capacity, the selected target has priority, then the user's.
        retained_ids = sorted(
            tracks, key=lambda key: (key != selected_id, key not in self.edits.started_ids)
        )[: self.capacity]
        message = Message(
            frame=base.frame,
            time=base.time,
            latency_ms=base.latency_ms,
            size=base.size,
            state="no_signal" if base.state == "no_signal" else "idle",
            video_time=base.video_time,
        )
        if selected_id is not None:
            message = structs.replace(message, **structs.asdict(tracks[selected_id]))
        elif base.target is None:  # A log without ids keeps its result.
            message = base
        if self.always_lists_targets or base.targets is not UNSET or len(retained_ids) > 1:
            message.targets = [tracks[key] for key in sorted(retained_ids)]
        return message

    def build_timeline(self, first_frame: FrameInfo, end_seconds: float) -> Timeline:
        """Evaluates only the frames at which the selected target's state can change."""
        boundaries = [first_frame, *self.base.state_changes]
        boundaries += (
            first_frame._replace(
                frame_index=operation.frame_index, timestamp_seconds=operation.timestamp_seconds
            )
            for operation in (*self.edits.keyframes, *self.edits.selections)
        )
        for job in filter(None, (self.base.job, *self.jobs.values())):
            boundaries += job.state_changes
            if job.last_frame is not None and not job.is_complete:
                boundaries.append(job.last_frame.estimate_next())
        start_seconds = first_frame.timestamp_seconds
        frames = sorted(
            {item for item in boundaries if start_seconds <= item.timestamp_seconds <= end_seconds}
        )
        end_times = [*(frame.timestamp_seconds for frame in frames[1:]), end_seconds]
        spans: list[tuple[float, float, str]] = []
        for frame, end_time in zip(frames, end_times, strict=True):
            if self.is_ready(frame.frame_index):
                start_time, state = frame.timestamp_seconds, self.build_message(frame).state
                if spans and spans[-1][1:] == (start_time, state):
                    start_time = spans.pop()[0]
                spans.append((start_time, end_time, state))
        return Timeline(spans, [keyframe.timestamp_seconds for keyframe in self.edits.keyframes])

    def _get_segment_result(self, keyframe: Operation, frame: FrameInfo) -> TrackResult | None:
        job = self.jobs.get(keyframe)
        # A correction does not extend a base track, which another id may continue.
        if job is None or self.base.has_track_ended(keyframe.target_id, frame):
            return None
        if job.progress_index <= frame.frame_index:
            return TrackResult(target=keyframe.target_id, label=keyframe.label, state="lost")
        if (message := job.get_result(frame.frame_index)) is None or message.target is None:
            return None
        return structs.replace(get_selected_result(message), target=keyframe.target_id)
