"""The one owner of the tracks' life cycle.

    detection --> tentative --confirmed--> tracking <--> coasting --> lost --> removed
    add, restore ------------------------------^             suspended: lost, and not updated

It assigns ids, selects a track, and decides confirmation, suspension, expiry, eviction and the
outcome of a correction. Callers validate the arguments.
"""

import itertools
from collections.abc import Sequence

from edgetrack.settings import SETTINGS, FusionSettings, Settings
from edgetrack.tracking import serialization
from edgetrack.tracking.association import (
    TrackPrediction,
    associate_tracks,
)
from edgetrack.tracking.boxes import compute_iou, compute_iou_matrix, interpolate_boxes, stack_boxes
from edgetrack.tracking.colour_descriptor import compute_descriptors
from edgetrack.tracking.core_pool import CorePool
from edgetrack.tracking.detection_history import DetectionHistory
from edgetrack.tracking.detections import Detection, describe_detections, suppress_duplicates
from edgetrack.tracking.frame_clock import NOMINAL_FRAME_RATE, FrameClock
from edgetrack.tracking.pixel_formats import Planes
from edgetrack.tracking.result import Box, Result, State
from edgetrack.tracking.tentative_tracks import update_tentative_tracks
from edgetrack.tracking.track import Track, create_result
from edgetrack.tracking.verification import (
    has_left_frame,
    has_switched_object,
    is_in_frame,
    verify_static_box,
    verify_tracked_box,
)
from edgetrack_core.base.base_tracker import CorrectionMode

_MIN_INITIAL_SCORE = 0.3  # to start a tentative track; any score can match a confirmed one
_DUPLICATE_IOU = 0.7  # with a detection that has a higher score
_OCCUPIED_IOU = 0.6  # with a track, which prevents a new one
_OCCLUSION_IOU = 0.1
_MIN_FUSION_IOU = 0.3  # below this the visual tracker is on another object
_AGREEMENT_IOU = 0.9  # above this a correction, which costs two updates, changes too little
_COASTING_CONFIDENCE = 0.4
_PREDICTION_ONLY_CONFIDENCE = 0.75  # at which the motion model's weight in a box reaches 1
_SUSPENDED_EXTRAPOLATION_SECONDS = 0.4  # for the second hypothesis: that the object has stopped
# Seconds since the last matched detection. They are checked only when the detector reports.
_SUSPEND_SECONDS = 0.27
_SUSPEND_OCCLUDED_SECONDS = 1.2  # behind another track, which explains the misses
_REMOVE_SECONDS = 4.0
_MIN_REPEATED_MISS_COUNT = 2


class TrackManager:
    """Manages up to `capacity` tracks, whose memory is all allocated here.

    `tracks` maps ids to confirmed tracks, oldest first. `selected` is one of them, or None.

    Args:
        capacity: the maximum number of tracks.
        method, seed, settings: as for `Tracker`. Only fusion can use detections and snapshots.
        timeout_seconds: removes a track that has not been `tracking` for this long.
        min_initial_score: lowers the score, 0.3, that a detection needs to start a track.
        auto_select: selects the largest `tracking` track whenever none is selected.
        has_spare: allocates one more core, for `create_candidate`.
    """

    def __init__(
        self,
        capacity: int = 1,
        method: str = "fusion",
        seed: int = 0,
        settings: Settings | None = None,
        *,
        timeout_seconds: float | None = None,
        min_initial_score: float | None = None,
        auto_select: bool = False,
        has_spare: bool = False,
    ) -> None:
        self.capacity, self.settings = capacity, settings or SETTINGS[method]()
        self.tracks: dict[int, Track] = {}
        self.selected: Track | None = None
        self.pool = CorePool(capacity, method, seed, self.settings, has_spare)
        self._timeout_seconds, self._auto_select = timeout_seconds, auto_select
        self._min_initial_score = _MIN_INITIAL_SCORE
        if min_initial_score is not None:
            self._min_initial_score = min(min_initial_score, _MIN_INITIAL_SCORE)
        self._tentative: list[DetectionHistory] = []
        self._detection_time: float | None = None  # of the detector's latest output
        self._ids = itertools.count(1)
        self._clock = FrameClock()

    @property
    def has_capacity(self) -> bool:
        """Whether a slot is free, or can be freed by evicting a `lost` track."""
        return len(self.tracks) < self.capacity or self._find_evictable() is not None

    def get_track(self, track_id: int) -> Track:
        """Returns the track with this id, or raises ValueError."""
        if track_id not in self.tracks:
            raise ValueError(f"there is no target {track_id!r}")
        return self.tracks[track_id]

    def update(self, planes: Planes, time: float | None, motion: Sequence[float] | None) -> None:
        """Advances every track to the next frame.

        `time` is the frame's timestamp in seconds, and `motion` the camera's 2x3 affine transform
        since the previous frame, as six values in row order. Either may be None.
        """
        for track in self.tracks.values():
            track.update(planes, time, motion)
        self._clock.advance(time)
        if self._detection_time is not None:
            if motion:
                self._warp_motion_models(motion)
            self._apply_motion_models(planes)
        for track in self.tracks.values():
            if track.result.state is State.TRACKING:
                track.last_tracked_time, track.is_awaited = self._clock.now, False
        if self._timeout_seconds is not None:
            for track in [*self.tracks.values()]:
                if self._has_timed_out(track) and not track.is_awaited:
                    self.remove(track)
        self._update_selection()

    def resize(self, old_size: tuple[int, int], new_size: tuple[int, int]) -> None:
        """Rescales the tracks from frames of one (width, height) to another."""
        self._warp_motion_models([new_size[0] / old_size[0], 0, 0, 0, new_size[1] / old_size[1], 0])

    def _warp_motion_models(self, motion: Sequence[float]) -> None:
        for history in (*self._tentative, *(t.detection_history for t in self.tracks.values())):
            if history is not None:
                history.motion_model.apply_camera_motion(motion)

    def add(
        self,
        planes: Planes,
        box: Box,
        time: float | None = None,
        *,
        label: str | None = None,
        replaces: Track | None = None,
    ) -> Track:
        """Starts a track on `box`, and removes `replaces`. Raises ValueError if no slot is free."""
        track = self._start_track(planes, box, time, replaces)
        track.user_label = label
        return self._select_if_first(track)

    def restore(
        self, snapshot: serialization.TargetSnapshot, size: tuple[int, int], label: str | None
    ) -> Track:
        """Adds a saved target as a `lost` track, to be re-detected in frames of `size`."""
        slot_index = self._free_slot(None)
        track = Track(self.pool.cores[slot_index], Result(Box(0, 0, 1, 1), 0.0, State.LOST), label)
        snapshot.restore_into(track.fusion_core, *size)
        track.result = track.result._replace(box=Box(*track.core.get_past_box(0)))
        return self._select_if_first(self._register(track, slot_index))

    def serialize(self, track: Track) -> bytes:
        """Returns `track` in the saved-target format."""
        snapshot = serialization.TargetSnapshot(*track.fusion_core.get_snapshot())
        return serialization.serialize_target(snapshot, self._get_fusion_settings())

    def create_candidate(self, planes: Planes, box: Box, time: float, label: str | None) -> Track:
        """Starts an unregistered track on the spare core. It is valid until the next call."""
        result = create_result(self.pool.spare.init(planes, box, time))._replace(box=box)
        return Track(self.pool.spare, result, label)

    def activate(self, candidate: Track, replaces: Track | None = None) -> Track:
        """Registers `candidate`, with its model, once it has reached the latest frame."""
        slot_index = self._free_slot(replaces)
        self.pool.swap_spare(slot_index)
        return self._register(candidate, slot_index)

    def select(self, track: Track) -> None:
        """Selects `track` for the user. It stays selected until it is removed."""
        self.selected, track.is_user_selected = track, True

    def remove(self, track: Track) -> None:
        """Ends `track`. Its id is not used again."""
        self.pool.exclusion.release_slot(track.slot_index)
        del self.tracks[track.id]
        if track is self.selected:
            self.selected = None

    def clear(self) -> None:
        """Ends every track, including the tentative ones."""
        self._tentative = []
        for track in [*self.tracks.values()]:
            self.remove(track)

    def correct(self, track: Track, planes: Planes, box: Box, age: int, *, force: bool) -> bool:
        """Moves `track` to `box`, measured `age` updates ago in `planes`. False if rejected.

        A box without image content is always rejected. Without `force`, fusion also rejects a
        first box that does not resemble a target which it is tracking elsewhere.
        """
        mode = CorrectionMode.FORCE if force else CorrectionMode.VALIDATE
        is_accepted = self._correct_core(track, planes, box, age, mode)
        if is_accepted and track.detection_history is not None:
            track.detection_history.add_measurement(box, self._clock.get_time(age))
        return is_accepted

    def apply_detections(
        self, planes: Planes, detections: Sequence[Detection], age: int
    ) -> dict[int, Track]:
        """Applies a detector's whole output for `planes`, the frame of `age` updates ago.

        `detections` are in order of descending score. Returns the track that each matched or
        started, by its `index_in_output`.
        """
        self._get_fusion_settings()
        timestamp, tracks = self._clock.get_time(age), [*self.tracks.values()]
        period = 0.0 if self._detection_time is None else timestamp - self._detection_time
        self._detection_time = timestamp
        detections = suppress_duplicates(detections, _DUPLICATE_IOU)
        detections = describe_detections(detections, planes)
        predictions = [self._predict_track(track, planes, age) for track in tracks]
        matches = associate_tracks(predictions, detections)
        assigned: dict[int, Track] = {}
        for index, (track, prediction) in enumerate(zip(tracks, predictions, strict=True)):
            if index in matches:
                detection = detections[matches[index]]
                assigned[detection.index_in_output] = track
                self._apply_match(track, prediction.tracked_box, detection, planes, age)
            else:
                self._apply_miss(track, planes, age)
        unmatched = self._list_new_detections(detections, assigned, age)
        self._tentative = update_tentative_tracks(self._tentative, unmatched, timestamp)
        for history in [*self._tentative]:
            if history.miss_count == 0 and history.is_confirmed(period) and self.has_capacity:
                self._tentative.remove(history)
                track = self._start_track(planes, history.last_detection.box, None, None)
                track.detection_history, track.is_from_detector = history, True
                track.start_time = timestamp
                assigned[history.last_detection.index_in_output] = track
        self._update_selection()
        return assigned

    def _get_fusion_settings(self) -> FusionSettings:
        if not isinstance(self.settings, FusionSettings):
            raise ValueError("detections need the method fusion")
        return self.settings

    # Slots, expiry and selection

    def _free_slot(self, replaces: Track | None) -> int:
        if replaces is None and len(self.tracks) == self.capacity:
            replaces = self._find_evictable()
            if replaces is None:
                raise ValueError(f"there are already {self.capacity} targets: remove one first")
        if replaces is not None:
            self.remove(replaces)
        occupied = {track.slot_index for track in self.tracks.values()}
        return next(index for index in range(self.capacity) if index not in occupied)

    def _start_track(
        self, planes: Planes, box: Box, time: float | None, replaces: Track | None
    ) -> Track:
        slot_index = self._free_slot(replaces)
        core = self.pool.cores[slot_index]
        result = create_result(core.init(planes, box, time))._replace(box=box)
        return self._register(Track(core, result), slot_index)

    def _select_if_first(self, track: Track) -> Track:
        if self._auto_select and self.selected is None:
            self.selected = track
        return track

    def _register(self, track: Track, slot_index: int) -> Track:
        track.id, track.slot_index = next(self._ids), slot_index
        track.start_time = track.last_tracked_time = self._clock.now
        self.tracks[track.id] = track
        return track

    def _find_evictable(self) -> Track | None:
        evictable = (
            track
            for track in self.tracks.values()
            if track.result.state is State.LOST
            and (track is not self.selected or self._has_timed_out(track))
            and not (track.is_pinned and track.detection_history is None)
        )
        return min(evictable, key=lambda track: track.last_tracked_time, default=None)

    def _has_timed_out(self, track: Track) -> bool:
        unseen_seconds = self._clock.now - track.last_tracked_time
        return self._timeout_seconds is not None and unseen_seconds > self._timeout_seconds

    def _update_selection(self) -> None:
        """Selects the largest visible track, which is likely to be the nearest."""
        if self._auto_select and (self.selected is None or self._has_timed_out(self.selected)):
            visible = [t for t in self.tracks.values() if t.result.state is State.TRACKING]
            if visible:
                self.selected = max(visible, key=lambda t: t.result.box.w * t.result.box.h)
                self.selected.is_user_selected = False

    # Detections

    def _apply_motion_models(self, planes: Planes) -> None:
        """Combines each track with its motion model, which replaces it if it is not visible."""
        now, coast_frames = self._clock.now, self._get_fusion_settings().coast_frames
        active = [track for track in self.tracks.values() if not track.is_suspended]
        results = [track.result for track in active]
        for track, (box, confidence, state) in zip(active, results, strict=True):
            if (history := track.detection_history) is None:
                continue
            if history.motion_model.can_predict(now):
                predicted_box = history.motion_model.predict_box(now)
                if state is not State.TRACKING or has_switched_object(
                    track.result, predicted_box, history.descriptor, results, planes
                ):
                    track.fusion_core.set_predicted_box(predicted_box)
                    box, state = Box(*track.core.get_past_box(0)), State.COASTING
                elif has_left_frame(track.result, predicted_box, planes):
                    track.result = Result(box, 0.0, State.LOST)
                else:
                    weight = min((1 - confidence) / (1 - _PREDICTION_ONLY_CONFIDENCE), 1.0)
                    box = interpolate_boxes(box, predicted_box, weight * history.prediction_weight)
                    track.result = Result(box, confidence, state)
            if state is State.COASTING:
                unseen_frames = (now - track.last_tracked_time) * NOMINAL_FRAME_RATE
                if unseen_frames > coast_frames + 0.01 or not is_in_frame(box, planes):
                    state = State.LOST
                track.result = Result(box, min(confidence, _COASTING_CONFIDENCE), state)

    def _predict_track(self, track: Track, planes: Planes, age: int) -> TrackPrediction:
        box, confidence = Box(*track.core.get_past_box(age)), track.result.confidence
        if (history := track.detection_history) is None:
            descriptor = compute_descriptors(planes, stack_boxes([box]))[0]
            return TrackPrediction(track.label, box, confidence, box, descriptor, 1.0)
        model, timestamp = history.motion_model, self._clock.get_time(age)
        predicted_box = model.predict_box(timestamp)
        if track.is_suspended:
            box = model.predict_box(
                min(timestamp, model.timestamp + _SUSPENDED_EXTRAPOLATION_SECONDS)
            )
        return TrackPrediction(
            track.label,
            box,
            confidence,
            predicted_box,
            history.descriptor,
            history.descriptor_weight,
        )

    def _correct_core(
        self, track: Track, planes: Planes, box: Box, age: int, mode: CorrectionMode
    ) -> bool:
        is_accepted, estimate = track.core.correct(
            planes, box, 0 if track.is_suspended else age, mode
        )
        if is_accepted:
            result = create_result(estimate)
            track.result = result if age else result._replace(box=box)
            track.corrected_box, track.last_tracked_time = track.result.box, self._clock.now
            track.is_suspended = track.is_awaited = False
        return is_accepted

    def _apply_match(
        self, track: Track, tracked_box: Box, detection: Detection, planes: Planes, age: int
    ) -> None:
        timestamp, is_first = self._clock.get_time(age), track.detection_history is None
        history = track.detection_history or DetectionHistory(detection, timestamp)
        track.detection_history = history
        if timestamp < track.start_time:
            return
        is_on_target = (
            track.result.state is State.TRACKING
            and compute_iou(tracked_box, detection.box) >= _MIN_FUSION_IOU
        )
        box = history.fuse_box(tracked_box if is_on_target else None, detection, timestamp)
        is_accepted = (
            is_on_target and compute_iou(tracked_box, box) >= _AGREEMENT_IOU
        ) or self._correct_core(track, planes, box, age, CorrectionMode.ASSOCIATED)
        if is_accepted and not is_first:
            history.add_hit(detection, box, timestamp)

    def _apply_miss(self, track: Track, planes: Planes, age: int) -> None:
        """Keeps, suspends, resumes or removes a track that the detector's output omits."""
        timestamp, history = self._clock.get_time(age), track.detection_history
        if history is None or timestamp < track.start_time:
            return
        history.miss_count += 1
        missed_seconds = timestamp - history.last_hit_time
        is_repeated = history.miss_count >= _MIN_REPEATED_MISS_COUNT
        if track.is_suspended:
            is_resumed = history.is_static and self._resume_track(track, history, planes, age)
            if not is_resumed and is_repeated and missed_seconds > _REMOVE_SECONDS:
                self.remove(track)
            return
        box = Box(*track.core.get_past_box(age))
        descriptor = verify_tracked_box(track, history, box, planes)
        is_trusted = history.is_established or not track.is_from_detector
        if descriptor is not None and is_trusted:
            history.add_visual_confirmation(box, descriptor, timestamp)
        elif (
            descriptor is None and missed_seconds > self._get_suspend_timeout(track, history)
        ) or (is_repeated and not is_trusted and missed_seconds > history.max_missed_seconds):
            track.fusion_core.set_predicted_box(track.result.box)  # Stops it, and releases its box.
            track.result = track.result._replace(confidence=0.0, state=State.LOST)
            track.is_suspended = True

    def _get_suspend_timeout(self, track: Track, history: DetectionHistory) -> float:
        is_occluded = history.hit_count > 1 and any(
            other is not track
            and other.result.state is State.TRACKING
            and compute_iou(other.result.box, track.result.box) > _OCCLUSION_IOU
            for other in self.tracks.values()
        )
        return _SUSPEND_OCCLUDED_SECONDS if is_occluded else _SUSPEND_SECONDS

    def _resume_track(
        self, track: Track, history: DetectionHistory, planes: Planes, age: int
    ) -> bool:
        """Resumes a static object after an occlusion, if it is visible again in the same box."""
        box, results = history.static_box, [other.result for other in self.tracks.values()]
        descriptor = verify_static_box(track, history, results, planes)
        if descriptor is None:
            return False
        history.add_visual_confirmation(box, descriptor, self._clock.get_time(age))
        return self._correct_core(track, planes, box, age, CorrectionMode.ASSOCIATED)

    def _list_new_detections(
        self, detections: Sequence[Detection], assigned: dict[int, Track], age: int
    ) -> list[Detection]:
        """Lists the unmatched detections that are not on an object which has a track."""
        unmatched = [
            detection
            for detection in detections
            if detection.index_in_output not in assigned
            and detection.score >= self._min_initial_score
        ]
        if not (unmatched and assigned):
            return unmatched
        ious = compute_iou_matrix(
            stack_boxes(detection.box for detection in unmatched),
            stack_boxes(Box(*track.core.get_past_box(age)) for track in assigned.values()),
        )
        return [*itertools.compress(unmatched, ious.max(axis=1) < _OCCUPIED_IOU)]
