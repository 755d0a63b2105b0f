"""Refines and verifies the locator's box."""

cimport cython
from libc.math cimport sqrtf

from ..base.geometry cimport (
    apply_offset, clamp, compute_iou, compute_offset, scale_box, scale_offset,
)
from ..base.memory cimport Memory
from ..nn.siamese_network cimport BoxPrediction
from ..nn.templates cimport TEMPLATE_SIZE, compute_similarity
from .features cimport PATCH_SIZE

cdef enum:
    TARGET_SIZE = 60  # patch pixels a side, whatever the box's aspect ratio

cdef CentreBox CENTRAL_BOX = CentreBox(PATCH_SIZE // 2, PATCH_SIZE // 2, TARGET_SIZE, TARGET_SIZE)
cdef float MAX_AGE = 15  # evaluations between runs, which bounds the life of a wrong track
cdef float MAX_TOKENS = 4
cdef float MISSING_BUDGET = 0.5  # runs a frame
cdef float[4] MIN_TOKENS = [2, 1, -2, -MAX_TOKENS]  # by `RefinementPriority`
cdef float PRESENCE_RATE = 0.3
# Presence logits, between which the weight of the refined box rises from 0 to 1.
cdef float ABSENT_LOGIT = -7
cdef float PRESENT_LOGIT = 5


@cython.final
cdef class BoxRefiner:
    def __init__(self, Memory memory, Workspace workspace, ColourModel colour_model):
        self.workspace, self.parameters = workspace, workspace.parameters
        self.colour_model, self.templates = colour_model, TemplateSet(memory, workspace.refiner)

    cdef void extract_features(self, const Frame* frame, CentreBox box) noexcept nogil:
        self.workspace.refiner_features.sample_patch(
            frame, scale_box(box, <float>PATCH_SIZE / TARGET_SIZE)
        )
        self.workspace.refiner_features.extract_features(self.colour_model.table)
        self.workspace.refiner_features.encode_network_input(
            self.workspace.refiner.input.data, self.workspace.refiner.input.row_bytes,
            sqrtf(clamp(box.w / box.h, 0.1, 10)),
        )
        self.workspace.refiner.extract_central_features()

    cdef void set_anchor(self, const Frame* frame, CentreBox box, float rate) noexcept nogil:
        self.tokens = MAX_TOKENS
        if self.workspace.has_refiner:
            self.extract_features(frame, box)
            self.templates.set_anchor(CENTRAL_BOX, rate)

    cdef void update_from_box(self, const Frame* frame, CentreBox box, float rate) noexcept nogil:
        if self.workspace.has_refiner:
            self.extract_features(frame, box)
            self.update_template(CENTRAL_BOX, rate)

    cdef void update_template(self, CentreBox box, float rate) noexcept nogil:
        cdef float embedding[TEMPLATE_SIZE]
        self.workspace.refiner.pool_template(box, embedding)
        self.templates.update(embedding, rate)

    cdef void reset_offset(self) noexcept nogil:
        self.offset, self.accumulated_change = BoxOffset(0, 0, 0, 0), 0

    cdef void start_frame(self, bint is_missing) noexcept nogil:
        cdef float budget = MISSING_BUDGET if is_missing else self.parameters.refinement_budget
        self.tokens, self.has_run = min(self.tokens + budget, MAX_TOKENS), False

    cdef bint is_due(self, const Verification* verification) noexcept nogil:
        return (
            self.accumulated_change > self.parameters.refinement_change
            or verification.age >= MAX_AGE
        )

    cdef bint can_run(self, RefinementPriority priority) noexcept nogil:
        return (
            self.workspace.has_refiner and not self.has_run
            and self.tokens >= MIN_TOKENS[<int>priority]
        )

    cdef float compute_box_weight(self, const Observation* observation) noexcept nogil:
        """A small target has no more detail than the locator sees, and a loose box has no edges."""
        cdef float size = sqrtf(observation.box.w * observation.box.h)
        cdef float size_weight = (4 * size / self.parameters.refinement_full_size - 1) / 3
        return clamp(size_weight, 0, 1) * (1 - observation.background_ratio)

    cdef void refine(
        self, const Frame* frame, Observation* observation, Verification* verification
    ) noexcept nogil:
        cdef float embedding[TEMPLATE_SIZE]
        self.tokens, self.has_run = max(self.tokens - 1, -MAX_TOKENS), True
        self.extract_features(frame, observation.predicted_box)
        cdef BoxPrediction prediction = self.workspace.refiner.predict_central_box(
            self.templates.anchor, self.templates.dynamic, CENTRAL_BOX
        )
        self.workspace.refiner.pool_template(
            apply_offset(prediction.box, self.templates.bias, -1), embedding
        )
        cdef CentreBox box = self.templates.remove_bias(prediction.box, embedding)
        cdef float mean_logit = prediction.presence_logit
        if verification.is_valid:
            mean_logit += (1 - PRESENCE_RATE) * (verification.mean_presence_logit - mean_logit)
        verification[0] = Verification(
            is_valid=True, age=0, presence_logit=prediction.presence_logit,
            iou_logit=prediction.iou_logit, mean_presence_logit=mean_logit,
            anchor_similarity=compute_similarity(embedding, self.templates.anchor),
            dynamic_similarity=compute_similarity(embedding, self.templates.dynamic),
            agreement=compute_iou(box, CENTRAL_BOX),
        )
        cdef float weight = self.compute_box_weight(observation) * clamp(
            (prediction.presence_logit - ABSENT_LOGIT) / (PRESENT_LOGIT - ABSENT_LOGIT), 0, 1
        )
        self.pending_offset = scale_offset(
            compute_offset(CENTRAL_BOX, box), self.parameters.refinement_gain * weight
        )
        self.patch_box = apply_offset(CENTRAL_BOX, self.pending_offset, 1)
        observation.predicted_box = apply_offset(observation.predicted_box, self.pending_offset, 1)
        observation.box = apply_offset(
            observation.box, self.pending_offset, self.parameters.refinement_track_gain
        )

    cdef void update(
        self, const Observation* observation, bint is_refined, float update_weight
    ) noexcept nogil:
        cdef BoxOffset* offset = &self.offset
        cdef BoxOffset pending = self.pending_offset
        if is_refined:
            offset[0] = BoxOffset(
                offset.x + pending.x, offset.y + pending.y, offset.log_w + pending.log_w,
                offset.log_h + pending.log_h,
            )
            self.accumulated_change = 0
            self.update_template(
                self.patch_box, update_weight * self.parameters.refiner_template_rate
            )
        if self.workspace.has_refiner:
            offset[0] = scale_offset(offset[0], self.parameters.refinement_decay)
            self.accumulated_change += (
                (1 - observation.latest_similarity) * self.compute_box_weight(observation)
            )
