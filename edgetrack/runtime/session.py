"""The tracking state of one run: it feeds frames to the track manager, and builds messages."""

import math
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from edgetrack.camera.camera_model import MAX_FOV, MIN_FOV
from edgetrack.detection.point_prompt import estimate_box_from_point
from edgetrack.protocol.messages import Message, Pair, Rectangle
from edgetrack.runtime.acquisition import Acquisition
from edgetrack.runtime.camera_state import CameraStateProvider
from edgetrack.runtime.frame_history import FrameHistory
from edgetrack.runtime.message_builder import MessageBuilder
from edgetrack.runtime.roll_compensation import RollCompensator
from edgetrack.runtime.target_store import TargetStore
from edgetrack.sources.frame import Frame
from edgetrack.tracking.boxes import get_centre, reject_normalised_box, validate_box
from edgetrack.tracking.detections import Detection
from edgetrack.tracking.pixel_formats import Planes, get_planes
from edgetrack.tracking.result import Box
from edgetrack.tracking.track import Track
from edgetrack.tracking.track_manager import TrackManager
from edgetrack_core.base.base_tracker import MAX_AGE

if TYPE_CHECKING:
    from edgetrack.control.pan_tilt_head import PanTiltHead


class TrackingSession:
    """Call `process_frame`, then `build_message`, then `run_deferred_work`, for each frame.

    Args:
        tracks: needs a spare core if there is a `history`.
        prompt: the box or point of the target in the first frame, in pixels.
        history: retains recent frames, for commands that refer to one.
        head: is steered at the selected target.
    """

    def __init__(
        self,
        tracks: TrackManager,
        *,
        prompt: Rectangle | Pair | None = None,
        history: FrameHistory | None = None,
        camera_state: CameraStateProvider | None = None,
        acquisition: Acquisition | None = None,
        target_store: TargetStore | None = None,
        head: "PanTiltHead | None" = None,
    ) -> None:
        self.tracks, self.history, self.head = tracks, history, head
        self.camera_state = camera_state or CameraStateProvider()
        self.acquisition = acquisition or Acquisition()
        self.message_builder = MessageBuilder(lists_targets=tracks.capacity > 1)
        self.latest_frame: Frame | None = None
        self._prompt, self._target_store = prompt, target_store
        self._frame_indices: deque[int] = deque(maxlen=MAX_AGE + 1)  # newest first
        self._roll_compensator = RollCompensator(tracks)
        self._published_track: Track | None = None
        self._published_since_index = 0

    def process_frame(self, frame: Frame) -> Track | None:
        """Tracks every target into `frame`, and returns the selected one."""
        previous, selected, motion = self.latest_frame, self.tracks.selected, None
        if self.head is not None:
            self._measure_head_motion(self.head, frame)
        self.camera_state.attach_pose(frame)
        if previous is not None and previous.size != frame.size:
            self.tracks.resize(previous.size, frame.size)
            self._frame_indices.clear()
        elif previous is not None:
            box = Box(0, 0, *frame.size) if selected is None else selected.result.box
            motion = self.compute_camera_motion(previous, frame, box)
        planes = get_frame_planes(frame)
        self.tracks.update(planes, frame.timestamp_seconds, motion)
        if self.head is None:  # A roll that is measured in the picture may be an object's own.
            self._roll_compensator.correct_track(planes, frame.timestamp_seconds, motion)
        self.latest_frame = frame
        self._frame_indices.appendleft(frame.index)
        if previous is None:
            self._start_initial_track(frame)
        self.acquisition.run_synchronous_detector(frame, self.apply_detections)
        if self.tracks.selected is not self._published_track:
            self._published_track = self.tracks.selected
            self._published_since_index = 0 if previous is None else frame.index
        if self.head is not None:
            self.head.steer(frame, self.tracks.selected)
        return self.tracks.selected

    def build_message(self, video_time: float | None) -> Message:
        """Returns the result of the latest frame, which is `video_time` seconds into its file."""
        assert self.latest_frame is not None
        message = self.message_builder.build_frame_message(
            self.latest_frame, self.tracks.selected, video_time, self.tracks.tracks.values()
        )
        if self.head is not None:
            message.pan_tilt = self.head.get_status()
        return message

    def run_deferred_work(self) -> None:
        """Does the work on the latest frame that can wait until its result has been sent."""
        frame = self.latest_frame
        assert frame is not None
        self.acquisition.poll_detector_thread(frame, self.apply_detections)
        self.acquisition.start_tracks_on_motion(frame, self.tracks)
        if self.history is not None:
            self.history.add(frame)
        if self._target_store is not None:
            self._target_store.update(self.tracks, frame.timestamp_seconds)

    def apply_detections(self, frame: Frame, detections: Sequence[Detection]) -> None:
        """Applies a detector's output for a recent `frame`. Raises ValueError if it is too old."""
        latest = self.latest_frame
        assert latest is not None
        age = sum(index > frame.index for index in self._frame_indices)
        if age == len(self._frame_indices) or frame.size != latest.size:
            raise ValueError(f"frame {frame.index} is too old")
        if frame is latest or not self.acquisition.precedes_stop(frame):
            accepted = self.acquisition.filter_detections(detections, frame.size)
            self.tracks.apply_detections(get_frame_planes(frame), accepted, age)

    def was_selected_in(self, frame_index: int) -> bool:
        """Whether the selected track is the one that the result of this frame described."""
        is_published = self.tracks.selected is self._published_track
        return is_published and frame_index >= self._published_since_index

    def compute_camera_motion(self, previous: Frame, frame: Frame, box: Box) -> list[float] | None:
        """Returns the six values of the affine transform between two frames, exact at `box`."""
        if self.head is not None:
            motion = self.head.motion_history.get_motion(previous.index, frame.index)
            return motion.convert_to_affine(frame.size)
        if frame.pose is None or previous.pose is None:
            return None
        matrix = frame.pose.compute_motion_since(previous.pose, near=get_centre(box))
        return None if matrix is None else [*matrix[0], *matrix[1]]

    def _measure_head_motion(self, head: "PanTiltHead", frame: Frame) -> None:
        selected, previous = self.tracks.selected, self.latest_frame
        magnification = head.measure_motion(frame, selected.result.box if selected else None)
        if magnification != 1 and previous is not None and previous.pose is not None:
            self.camera_state.set_fov(_magnify_fov(previous.pose.camera_model.fov, magnification))

    def _start_initial_track(self, frame: Frame) -> None:
        if self._prompt is not None:
            box = resolve_prompt(self._prompt, frame)
            self.tracks.add(get_frame_planes(frame), box, frame.timestamp_seconds)
        elif self._target_store is not None:
            track = self._target_store.restore(self.tracks, frame.size)
            if track is not None:
                track.is_awaited = self.acquisition.is_automatic


def get_frame_planes(frame: Frame) -> Planes:
    """Returns the views of `frame` that the core reads."""
    return get_planes(frame.pixels, frame.pixel_format)


def _magnify_fov(fov: float, magnification: float) -> float:
    half_fov = math.atan(math.tan(math.radians(fov) / 2) / magnification)
    return min(max(2 * math.degrees(half_fov), MIN_FOV), MAX_FOV)


def resolve_prompt(prompt: Rectangle | Pair, frame: Frame) -> Box:
    """Returns the box for `prompt`, a box or a point in pixels, or raises ValueError."""
    if len(prompt) == 4:
        return validate_box(prompt, *frame.size)
    reject_normalised_box(prompt)
    return estimate_box_from_point(get_frame_planes(frame), prompt)
