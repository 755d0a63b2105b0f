"""The default method's life cycle.

    TRACKING --rejected--> COASTING --coast_frames pass--> LOST
        ^-----------accepted---+-----------------------------'

In each search region the correlation filter proposes a position, the locator predicts a box, the
refiner may refine and verify it, and the presence classifier accepts or rejects it. The
`SearchSchedule` chooses the regions. While the target is missing, no model learns from the frame.
A frame that matches the `Keyframe` has no search region.
"""

cimport cython
from libc.math cimport expf, logf, powf, sqrtf
from libc.string cimport memset

from ..base.base_tracker cimport (
    ASSOCIATED, COASTING, FORCE, HISTORY_LENGTH, LOST, TRACKING, VALIDATE, CorrectionMode,
)
from ..base.frame cimport close_frame, open_frame, update_intensity_range
from ..base.geometry cimport (
    AffineTransform, apply_offset, clamp, compute_iou, compute_normalised_distance, compute_offset,
    compute_visible_fraction, scale_box, scale_offset, warp_box,
)
from ..imaging.reticle cimport detect_strokes, verify_strokes
from .appearance_model cimport SNAPSHOT_BYTES, get_patch_box
from .box_refiner cimport DECISIVE, REQUIRED, ROUTINE, UNCERTAIN
from .features cimport PATCH_SIZE
from .presence_classifier cimport (
    compute_features, compute_logit, record_discontinuities, record_evaluation, update_baseline,
)
from .search_schedule cimport (
    EMBED_DISTRACTOR, GLOBAL_SEARCH_INITIAL_SIZE, GLOBAL_SEARCH_RECENT_SIZE, LOCAL_PROPOSAL,
    LOCAL_SEARCH, LOCKED, NO_PROPOSAL, RECENT_LOSS, SCAN_DISTRACTORS, UPDATE_FILTER,
    MaintenanceTask, SearchPlan,
)
from .track_exclusion cimport OccupiedBox

cdef enum:
    INITIAL_EMBEDDING_COUNT = 4  # distractors; each later scan adds one
    CONFIRMATION_UPDATES = 90  # within which a second inconsistent correction is accepted

cdef float MAX_SECOND_PEAK_RATIO = 0.6  # of a reliable peak
cdef float MIN_PROPOSAL_SCORE_RATIO = 0.65  # for a second search region in one frame
cdef float VELOCITY_RATE = 0.5
cdef float UPDATE_LOGIT_RANGE = 6  # from an update weight of 0 to one of 1
cdef float CONFIDENT_UPDATE_WEIGHT = 0.3
cdef float MAX_BASELINE_WEIGHT = 4  # frames that one observation stands for
cdef float JUMP_WEIGHT = 0.7  # of a jump as a discontinuity, where a gap has 1
cdef float JUMP_DISTANCE = 0.5  # box sizes beyond the target's speed
cdef float FAST_SPEED = 1.5  # box sizes a frame
cdef float REFERENCE_SIZE_RATE = 0.15
cdef float MAX_COASTING_TIME = 150  # frames, after which the velocity is 0
cdef float PENALTY_TIME_SCALE = 60
cdef float MAX_PENALISED_TIME = 600
cdef float MAX_TIME_SINCE_UPDATE = 1e6
cdef float MIN_SIZE = 8  # pixels a side at the start; the box may shrink to half of that
cdef float MAX_ASPECT_RATIO = 20
cdef float SAME_OBJECT_IOU = 0.3
cdef float REJECT_MARGIN = 3  # of presence logits, between the track and a correction
cdef float CORRECTION_TEMPLATE_RATE = 0.7
cdef float MIN_LOGIT = -20
cdef float MIN_SURPRISAL = 0.05
cdef float SURPRISAL_DECAY = 0.99  # for each accepted observation

SNAPSHOT_SIZE = PATCH_SIZE


cdef inline float compute_probability(float logit) noexcept nogil:
    return 1 / (1 + expf(-clamp(logit, MIN_LOGIT, -MIN_LOGIT)))


cdef inline CentreBox clamp_to_minimum_size(CentreBox box) noexcept nogil:
    return CentreBox(
        box.x, box.y, max(box.w, MIN_SIZE, box.h / MAX_ASPECT_RATIO),
        max(box.h, MIN_SIZE, box.w / MAX_ASPECT_RATIO),
    )


cdef inline CandidateHistory create_history(float presence_logit, float logit) noexcept nogil:
    cdef CandidateHistory history
    memset(&history, 0, sizeof(history))
    history.mean_presence_logit, history.mean_logit = presence_logit, logit
    return history


@cython.final
cdef class Fusion(BaseTracker):
    def __init__(
        self, settings, seed, Workspace workspace not None, TrackExclusion exclusion=None,
        int slot_index=0,
    ):
        self.exclusion, self.slot_index = exclusion or TrackExclusion(1), slot_index
        self.workspace, self.parameters = workspace, workspace.parameters
        self.threshold_offset, self.coast_frames = settings.caution, settings.coast_frames
        self.suppresses_distractors, self.uses_keyframes = settings.look_alikes, settings.keyframes
        self.schedule = SearchSchedule(settings.search)
        self.appearance = AppearanceModel(self.memory, workspace, settings.learning_rate)
        self.refiner = BoxRefiner(self.memory, workspace, self.appearance.colour_model)
        self.keyframe = Keyframe(self.memory, workspace)
        self.redetector = Redetector(self.memory, self.appearance)
        self.memory.commit()

    cdef void init_model(self, const Frame* frame) noexcept nogil:
        self.reset_motion_and_search()
        self.reset_track_state(self.set_output_scale(self.box))
        self.reticle.stroke_count = 0
        self.update_reticle(frame, &self.target)
        self.appearance.init_model(frame, self.target, self.target.w / self.target.h)
        self.refiner.set_anchor(frame, self.target, 1)
        self.set_initial_state(
            not self.workspace.features.patch.is_blank(self.appearance.patch_box)
        )
        if self.suppresses_distractors:
            self.redetector.scan_distractors(frame, self.target, INITIAL_EMBEDDING_COUNT)
            self.redetector.embed_distractors(frame, self.target)

    cdef void track_frame(self, const Frame* frame) noexcept nogil:
        cdef CentreBox previous = self.target
        cdef Observation observation
        cdef float decay = self.parameters.velocity_decay
        cdef float duration = self.elapsed * self.parameters.momentum
        if self.time_since_update:
            duration = (1 - powf(decay, self.elapsed)) / (1 - decay)
        self.target.x += duration * self.velocity_x
        self.target.y += duration * self.velocity_y
        self.target, self.sample_count = self.clip_box(self.target), 0
        self.update_reticle(frame, NULL)
        if self.follow_keyframe(frame):
            self.update_velocity(previous, self.target)
            self.occupy_box(self.exclusion.occupied_boxes[self.slot_index].score)
        elif self.search_frame(frame, previous, &observation):
            self.update_velocity(previous, observation.box)
            self.accept_observation(frame, &observation)
        else:
            self.record_miss()
            return
        self.report_box(apply_offset(self.target, self.output_offset, 1))

    cdef bint follow_keyframe(self, const Frame* frame) noexcept nogil:
        """Aligns the target with the keyframe. Returns whether the frame needs no search."""
        # A small object in a loose box changes its blur more than its scale.
        cdef bint is_aligned = self.keyframe.align_box(
            frame, &self.target, 1 - self.appearance.initial_background_ratio, self.elapsed
        )
        self.target = self.clip_box(self.target)
        self.keyframe.is_valid = is_aligned and not (
            self.keyframe.is_expired()
            or self.exclusion.is_occupied(self.slot_index, OccupiedBox(self.target, 0), True)
        )
        return self.keyframe.is_valid

    cdef void update_reticle(self, const Frame* frame, const CentreBox* target) noexcept nogil:
        """Precedes any sampling of `frame`. New strokes are sought round `target`, unless NULL."""
        if target == NULL:
            verify_strokes(&self.reticle, frame)
        else:
            detect_strokes(&self.reticle, frame, target[0])
        self.workspace.features.reticle = self.reticle
        if self.workspace.has_refiner:
            self.workspace.refiner_features.reticle = self.reticle

    cdef bint search_frame(
        self, const Frame* frame, CentreBox previous, Observation* observation
    ) noexcept nogil:
        """Evaluates one or two search regions. Returns whether it accepted `observation`."""
        cdef SearchPlan plan = self.schedule.plan_frame(
            self.candidate.is_active or self.state == COASTING
        )
        self.refiner.start_frame(self.schedule.phase != LOCKED)
        if plan.evaluates_prediction:
            self.appearance.evaluate_search_region(
                frame, self.candidate.box if self.candidate.is_active else self.target, observation
            )
            # A frame that scans tiles has no time for a full search.
            if self.evaluate_candidate(
                frame, observation, True,
                not (plan.scans_tiles or self.is_peak_reliable(observation)),
            ):
                return True
        if plan.scans_tiles:
            self.redetector.scan_next_tiles(frame, self.target)
        if plan.proposal_scope == NO_PROPOSAL:
            return False
        cdef bint is_local = plan.proposal_scope == LOCAL_PROPOSAL
        cdef bint is_second_region = plan.evaluates_prediction
        # A rejected box near the patch's border was seen poorly, so it may be proposed again.
        cdef bint excludes_rejected_box = (
            is_second_region and self.redetector.normalised_speed < 1
            and compute_normalised_distance(observation.box, self.target) < 1
        )
        # The prediction followed the velocity, so the first scan allows for a reversal.
        cdef CentreBox proposal = self.redetector.propose_box(
            frame, self.target if self.time_since_update else previous, is_local,
            self.time_since_update, &observation.box if excludes_rejected_box else NULL,
        )
        if is_second_region and self.redetector.proposal_score_ratio < MIN_PROPOSAL_SCORE_RATIO:
            return False
        self.appearance.evaluate_search_region(frame, self.clip_box(proposal), observation)
        return self.evaluate_candidate(frame, observation, False, is_local and not is_second_region)

    cdef bint is_peak_reliable(self, const Observation* observation) noexcept nogil:
        return (
            self.schedule.phase == LOCKED and not observation.is_blank
            and self.logit > self.threshold_offset + self.parameters.update_threshold
            and observation.second_peak_ratio < MAX_SECOND_PEAK_RATIO
            and observation.response > (
                self.parameters.full_search_response_ratio * self.appearance.baseline.response
            )
            and not self.exclusion.is_occupied(
                self.slot_index, OccupiedBox(observation.box, 0), True
            )
        )

    cdef bint evaluate_candidate(
        self, const Frame* frame, Observation* observation, bint is_prediction, bint is_full_search
    ) noexcept nogil:
        """Returns whether it is accepted. A rejected observation may become the candidate."""
        cdef Candidate* candidate = &self.candidate
        cdef bint is_tracked = is_prediction and self.schedule.phase == LOCKED
        self.appearance.run_locator(
            observation, is_full_search, scale_offset(self.refiner.offset, is_tracked)
        )
        cdef bint is_known = (
            candidate.is_active and compute_normalised_distance(observation.box, candidate.box) < 1
        )
        cdef CandidateHistory history = candidate.history
        if not (is_known or is_tracked):
            history = create_history(observation.presence_logit, 0)
        cdef ContextFeatures context = ContextFeatures(
            time_since_update=self.time_since_update,
            distance=compute_normalised_distance(observation.box, self.target),
            normalised_speed=self.redetector.normalised_speed,
            log_width_ratio=logf(observation.predicted_box.w / self.reference_w),
            log_height_ratio=logf(observation.predicted_box.h / self.reference_h),
            outside_fraction=1 - compute_visible_fraction(
                observation.box, frame.width, frame.height
            ),
            distractor_score_ratio=self.redetector.get_distractor_score_ratio(observation.box),
            distractor_score_ema=self.redetector.distractor_score_ema,
            distractor_presence_logit=self.appearance.distractors.get_max_presence_logit(),
        )
        record_discontinuities(&history, observation, &self.appearance.baseline, &context)
        cdef bint is_continuous = (
            is_known and candidate.is_continuous if self.time_since_update else context.distance < 1
        )
        cdef float threshold = self.get_threshold(history.jump, is_continuous)
        cdef float logit = self.classify(observation, &context, &history)
        cdef bint is_refined = self.should_refine(logit, threshold, &context, &history)
        if is_refined:
            self.refiner.refine(frame, observation, &history.verification)
            logit = self.classify(observation, &context, &history)
        # An unverified object may continue a track, but never restart one.
        cdef bint is_accepted = logit > threshold and (
            is_refined or not self.time_since_update or not self.workspace.has_refiner
        )
        if is_accepted or is_prediction or not candidate.is_active or logit > candidate.logit:
            record_evaluation(&history, observation, logit)
            candidate[0] = Candidate(
                is_active=logit > self.parameters.candidate_threshold, is_continuous=is_continuous,
                is_refined=is_refined, logit=logit, history=history,
                # Half-way back to the target's size, or a wrong object's size would persist.
                box=CentreBox(
                    observation.box.x, observation.box.y,
                    sqrtf(observation.predicted_box.w * self.target.w),
                    sqrtf(observation.predicted_box.h * self.target.h),
                ),
            )
        if is_accepted and not is_tracked:
            self.refiner.reset_offset()
        return is_accepted

    cdef float classify(
        self, const Observation* observation, const ContextFeatures* context,
        const CandidateHistory* history
    ) noexcept nogil:
        cdef ClassifierSample* sample = self.samples + self.sample_count
        compute_features(sample.features, observation, &self.appearance.baseline, context, history)
        cdef bint is_excluded = (
            observation.is_blank
            or context.distractor_score_ratio > self.parameters.distractor_reject_threshold
            and context.distance > 0.8
            or self.exclusion.is_occupied(
                self.slot_index, OccupiedBox(observation.box, observation.latest_similarity),
                self.time_since_update or context.distance > JUMP_DISTANCE,
            )
        )
        sample.box, sample.logit = observation.box, MIN_LOGIT
        if not is_excluded:
            sample.logit = compute_logit(self.workspace.classifier_weights, sample.features)
        self.sample_count += 1
        return sample.logit

    cdef bint should_refine(
        self, float logit, float threshold, const ContextFeatures* context,
        const CandidateHistory* history
    ) noexcept nogil:
        cdef RefinementPriority priority = ROUTINE
        if logit < min(self.parameters.candidate_threshold, threshold):
            return False
        if self.time_since_update:
            priority = REQUIRED if logit > threshold else UNCERTAIN
        elif logit < threshold or context.distance - context.normalised_speed > JUMP_DISTANCE:
            priority = DECISIVE
        elif logit < self.parameters.verification_threshold:
            priority = UNCERTAIN
        elif not self.refiner.is_due(&history.verification):
            return False
        return self.refiner.can_run(priority)

    cdef float get_threshold(self, float jump, bint is_continuous) noexcept nogil:
        """An error after a jump can last, so only a continuous candidate gets a lower threshold."""
        cdef const Hyperparameters* parameters = &self.parameters
        cdef float decay = is_continuous * parameters.reacquire_threshold_decay
        if self.time_since_update:
            # The more candidates have been tested, the likelier it is that one passes by chance.
            return self.threshold_offset + parameters.absence_penalty * logf(
                1 + min(self.time_since_update, MAX_PENALISED_TIME) / PENALTY_TIME_SCALE
            ) + max(
                parameters.reacquire_threshold - decay * self.time_since_update,
                parameters.keep_threshold,
            )
        cdef float speed_penalty = max(self.redetector.normalised_speed - FAST_SPEED, <float>0)
        return self.threshold_offset + min(
            parameters.keep_threshold + parameters.jump_penalty * jump + speed_penalty,
            parameters.reacquire_threshold,
        )

    cdef void update_velocity(self, CentreBox previous, CentreBox box) noexcept nogil:
        if self.schedule.phase > RECENT_LOSS:
            self.velocity_x = self.velocity_y = 0
            return
        # After a gap, the velocity is the mean over the gap.
        cdef float rate = VELOCITY_RATE / (self.elapsed + self.time_since_update)
        self.velocity_x += rate * (box.x - previous.x - self.velocity_x * self.elapsed)
        self.velocity_y += rate * (box.y - previous.y - self.velocity_y * self.elapsed)
        self.redetector.normalised_speed += VELOCITY_RATE * (
            compute_normalised_distance(box, previous) - self.redetector.normalised_speed
        )

    cdef void accept_observation(
        self, const Frame* frame, const Observation* observation
    ) noexcept nogil:
        cdef Candidate* candidate = &self.candidate
        cdef CentreBox box = self.clip_box(observation.box)
        # After a discontinuity it may be another object, which if learnt would pass as the target.
        cdef float threshold = self.threshold_offset + self.parameters.update_threshold + (
            self.parameters.discontinuity_update_penalty
            * (candidate.history.gap + JUMP_WEIGHT * candidate.history.jump)
        )
        cdef float weight = clamp((candidate.logit - threshold) / UPDATE_LOGIT_RANGE, 0, 1)
        box.w, box.h = max(box.w, MIN_SIZE / 2), max(box.h, MIN_SIZE / 2)
        self.target, self.time_since_update, candidate.is_active = box, 0, False
        self.logit, self.state = candidate.logit, TRACKING
        self.update_confidence()
        self.output_offset = scale_offset(
            compute_offset(box, observation.predicted_box), self.parameters.output_gain
        )
        self.occupy_box(observation.latest_similarity)
        self.schedule.record_tracked_frame()
        self.redetector.reset_best_proposal()
        if weight:
            candidate.history.evaluation_count = 0
        # The frames that matched the keyframe would have scored about the same.
        update_baseline(
            &self.appearance.baseline, observation,
            &candidate.history.verification if candidate.is_refined else NULL,
            weight * clamp(self.keyframe.age, 1, MAX_BASELINE_WEIGHT),
        )
        self.keyframe.age = 0
        if self.uses_keyframes and self.logit > threshold + self.parameters.keyframe_margin:
            self.keyframe.store(frame, box)
        self.appearance.update_templates(box, weight)
        self.refiner.update(observation, candidate.is_refined, weight)
        if compute_visible_fraction(scale_box(box, 1.2), frame.width, frame.height) > 0.99:
            self.reference_w += REFERENCE_SIZE_RATE * weight * (box.w - self.reference_w)
            self.reference_h += REFERENCE_SIZE_RATE * weight * (box.h - self.reference_h)
        self.run_maintenance(frame, weight)

    cdef void update_confidence(self) noexcept nogil:
        """A wrong object scores well once it is learnt, so low logits before that still count."""
        self.surprisal += (1 - SURPRISAL_DECAY) * (MIN_SURPRISAL - self.surprisal)
        self.surprisal -= logf(compute_probability(self.logit))
        self.confidence = compute_probability(
            self.parameters.confidence_logit_weight * self.logit + self.parameters.confidence_bias
            + self.parameters.confidence_surprisal_weight * logf(self.surprisal)
        )

    cdef void run_maintenance(self, const Frame* frame, float update_weight) noexcept nogil:
        cdef MaintenanceTask task = self.schedule.select_task(
            update_weight > CONFIDENT_UPDATE_WEIGHT
        )
        if task == UPDATE_FILTER:
            if update_weight:
                self.appearance.update_filter(
                    self.target, update_weight * self.schedule.frames_since_filter_update
                )
            self.schedule.frames_since_filter_update = 0
        elif task == SCAN_DISTRACTORS:
            self.appearance.take_snapshot(self.target)
            self.update_reticle(frame, &self.target)
            if self.suppresses_distractors:
                self.redetector.scan_distractors(frame, self.target, 1)
        elif task == EMBED_DISTRACTOR:
            self.redetector.embed_distractors(frame, self.target)

    cdef void record_miss(self) noexcept nogil:
        cdef float decay = powf(self.parameters.velocity_decay, self.elapsed)
        decay *= self.time_since_update < MAX_COASTING_TIME
        self.velocity_x, self.velocity_y = decay * self.velocity_x, decay * self.velocity_y
        self.time_since_update = min(self.time_since_update + self.elapsed, MAX_TIME_SINCE_UPDATE)
        self.state = COASTING if self.time_since_update <= self.coast_frames + <float>0.01 else LOST
        self.release_box()
        # The templates may have learnt a wrong object before the loss.
        self.appearance.relax_to_anchors(self.parameters.relaxation_rate)
        self.refiner.templates.relax_to_anchor(self.parameters.relaxation_rate)
        if self.schedule.record_miss():
            if self.schedule.phase == LOCAL_SEARCH:  # an occluded target seems to shrink
                self.target.w = max(self.target.w, self.reference_w)
                self.target.h = max(self.target.h, self.reference_h)
                self.coasting_scale_x = self.target.w / self.reference_w
                self.coasting_scale_y = self.target.h / self.reference_h
            elif self.schedule.phase == GLOBAL_SEARCH_INITIAL_SIZE:
                self.target.w, self.target.h = self.initial_w, self.initial_h
            elif self.schedule.phase == GLOBAL_SEARCH_RECENT_SIZE:
                self.target.w, self.target.h = self.reference_w, self.reference_h
        cdef bint has_guess = self.candidate.is_active and (
            self.state == LOST or compute_iou(self.candidate.box, self.target) > SAME_OBJECT_IOU
        )
        cdef CentreBox predicted = self.target
        if self.schedule.phase > LOCAL_SEARCH:  # the sizes that the search tries are no prediction
            predicted.w = self.coasting_scale_x * self.reference_w
            predicted.h = self.coasting_scale_y * self.reference_h
        self.report_box(self.candidate.box if has_guess else predicted)
        self.confidence = 1 / (3 + self.time_since_update)
        if has_guess:
            self.confidence = min(compute_probability(self.candidate.logit), <float>0.49)

    cdef bint apply_correction(
        self, const Frame* frame, CentreBox tracked_box, CorrectionMode mode
    ) noexcept nogil:
        """A box that is inconsistent with a confident track is accepted only when it is confirmed.
        Then the track was on the wrong object, and the model starts again."""
        cdef Observation observation
        cdef CentreBox box = self.box
        cdef float error = 1 if self.time_since_update else 1 - compute_iou(tracked_box, box)
        cdef float tracked_logit = MIN_LOGIT
        cdef bint is_far = error > 1 - SAME_OBJECT_IOU
        cdef bint is_confirmed = mode == FORCE or (
            self.has_rejected_correction
            and self.update_count - self.rejected_correction_update < CONFIRMATION_UPDATES
        )
        self.update_reticle(frame, &box if is_far else NULL)
        if is_far and not self.time_since_update and mode != ASSOCIATED:
            self.appearance.extract_features(frame, clamp_to_minimum_size(tracked_box))
            tracked_logit = self.appearance.compute_presence_logit()
        self.appearance.evaluate_search_region(frame, clamp_to_minimum_size(box), &observation)
        cdef float logit = self.appearance.compute_presence_logit()
        cdef bint is_inconsistent = tracked_logit > 1 and logit < tracked_logit - REJECT_MARGIN
        self.rejected_correction_update = self.update_count
        self.has_rejected_correction = (
            self.workspace.features.patch.is_blank(self.appearance.patch_box)
            or is_inconsistent and not is_confirmed
        )
        if self.has_rejected_correction:
            self.report_box(self.target)
            return False
        if is_inconsistent:
            self.init_model(frame)
            return True
        if is_far:
            self.reset_motion_and_search()
        cdef bint is_recognised = logit > 0 and (error < 0.5 or mode != VALIDATE)
        self.reset_track_state(self.set_output_scale(box))
        # A detector's box is worth a filter update and the refiner only if the track was wrong.
        cdef bint is_full = mode != ASSOCIATED or is_far
        self.appearance.apply_correction(error, is_recognised, is_full)
        if is_full:
            if is_recognised:
                self.refiner.set_anchor(frame, self.target, CORRECTION_TEMPLATE_RATE)
            else:
                self.refiner.update_from_box(frame, self.target, CORRECTION_TEMPLATE_RATE)
        self.set_initial_state(True)
        return True

    cdef void set_current_box(self, CentreBox box) noexcept nogil:
        self.box, self.target = box, self.set_output_scale(box)
        self.occupy_box(1)

    cdef void apply_camera_motion(self, const AffineTransform* motion) noexcept nogil:
        cdef CentreBox warped = warp_box(
            CentreBox(self.velocity_x, self.velocity_y, self.reference_w, self.reference_h), motion
        )
        self.velocity_x, self.velocity_y = warped.x - motion.x0, warped.y - motion.y0
        self.initial_w *= warped.w / self.reference_w
        self.initial_h *= warped.h / self.reference_h
        self.reference_w, self.reference_h = warped.w, warped.h
        self.target = self.clip_box(warp_box(self.target, motion))
        self.candidate.box = self.clip_box(warp_box(self.candidate.box, motion))
        self.redetector.apply_camera_motion(motion)

    cdef void occupy_box(self, float score) noexcept nogil:
        self.exclusion.occupied_boxes[self.slot_index] = OccupiedBox(self.target, score)

    cdef void release_box(self) noexcept nogil:
        self.exclusion.occupied_boxes[self.slot_index].box.w = 0

    cdef CentreBox set_output_scale(self, CentreBox box) noexcept nogil:
        """Returns the box to track in place of `box`, which may be too small."""
        cdef CentreBox clamped = clamp_to_minimum_size(box)
        self.output_scale_x, self.output_scale_y = box.w / clamped.w, box.h / clamped.h
        return clamped

    cdef void reset_track_state(self, CentreBox box) noexcept nogil:
        self.target, self.reference_w, self.reference_h = box, box.w, box.h
        self.initial_w, self.initial_h = box.w, box.h
        self.coasting_scale_x = self.coasting_scale_y = 1
        self.time_since_update, self.keyframe.is_valid, self.keyframe.age = 0, False, 0
        self.logit = self.threshold_offset + self.parameters.update_threshold + UPDATE_LOGIT_RANGE
        self.surprisal = MIN_SURPRISAL
        self.candidate = Candidate(False, False, False, box, 0, create_history(5, self.logit))
        self.schedule.enter_phase(LOCKED)
        self.refiner.reset_offset()
        self.occupy_box(1)

    cdef void reset_motion_and_search(self) noexcept nogil:
        self.velocity_x = self.velocity_y = self.has_rejected_correction = 0
        self.schedule.reset()
        self.redetector.reset()

    cdef void report_box(self, CentreBox box) noexcept nogil:
        self.box = CentreBox(box.x, box.y, box.w * self.output_scale_x, box.h * self.output_scale_y)

    def set_exclusion(self, TrackExclusion exclusion not None, int slot_index):
        """Moves the track to a slot of another exclusion table."""
        self.exclusion, self.slot_index = exclusion, slot_index
        if not self.time_since_update:
            self.occupy_box(1)

    def set_predicted_box(self, box):
        """Marks the target as unobserved, and predicts it at `box` (x, y, w, h)."""
        self.box = self.box_history[self.update_count % HISTORY_LENGTH] = self.to_centre_box(box)
        self.target = self.set_output_scale(self.box)
        self.velocity_x = self.velocity_y = self.candidate.is_active = self.keyframe.is_valid = 0
        self.time_since_update = max(self.time_since_update, <float>1)
        if self.schedule.phase == LOCKED:
            self.schedule.record_miss()
        self.release_box()

    def compute_presence_logit(self, tuple arrays, box):
        """Returns the locator's logit that the target is in `box`. Changes no state."""
        cdef Frame frame
        cdef CentreBox region
        try:
            self.acquire_frame(&frame, arrays, False)
            region = clamp_to_minimum_size(self.to_centre_box(box))
            update_intensity_range(&frame, region, &self.low_level, &self.high_level, 0)
            self.update_reticle(&frame, NULL)
            self.appearance.extract_features(&frame, region)
            return self.appearance.compute_presence_logit()
        finally:
            self.release_frame(&frame)

    def get_classifier_samples(self):
        """Returns the last update's `ClassifierSample`s, as float32."""
        return (<char*>self.samples)[:self.sample_count * sizeof(ClassifierSample)]

    def get_snapshot(self):
        """Returns the initial and a recent patch, in I420; the initial aspect ratio; the target's
        centre and size in the recent patch; and its size, in frame widths."""
        cdef CentreBox box = self.appearance.snapshot_box, initial = self.appearance.patch_box
        return (
            self.appearance.snapshots[:2 * SNAPSHOT_BYTES], (initial.w / initial.h) ** 2,
            (box.x, box.y, box.w, box.h),
            (self.reference_w / self.frame_width, self.reference_h / self.frame_width),
        )

    def restore_snapshot(
        self, tuple initial_planes, tuple recent_planes, float aspect_ratio, patch_box,
        relative_size, int width, int height,
    ):
        """Starts `lost`, in frames of `width` by `height`, from the parts of a snapshot."""
        cdef Frame frame
        cdef Observation observation
        cdef CentreBox box = get_patch_box(aspect_ratio)
        self.reset_state()
        try:
            open_frame(&frame, initial_planes)
            self.reticle.stroke_count = 0
            self.update_reticle(&frame, NULL)
            self.appearance.init_model(&frame, box, aspect_ratio)
            self.refiner.set_anchor(&frame, box, 1)
        finally:
            close_frame(&frame)
        try:
            open_frame(&frame, recent_planes)
            box = CentreBox(patch_box[0], patch_box[1], patch_box[2], patch_box[3])
            self.appearance.evaluate_search_region(&frame, box, &observation)
            self.appearance.compute_presence_logit()
            self.appearance.apply_correction(1, False, True)
            self.refiner.update_from_box(&frame, box, CORRECTION_TEMPLATE_RATE)
        finally:
            close_frame(&frame)
        self.frame_width, self.frame_height, self.scale_x, self.scale_y = width, height, 1, 1
        self.box = self.box_history[0] = self.clip_box(
            CentreBox(width / 2, height / 2, relative_size[0] * width, relative_size[1] * width)
        )
        self.reset_motion_and_search()
        self.reset_track_state(self.set_output_scale(self.box))
        self.schedule.enter_phase(GLOBAL_SEARCH_INITIAL_SIZE)
        self.time_since_update, self.state, self.confidence = MAX_TIME_SINCE_UPDATE, LOST, 0
