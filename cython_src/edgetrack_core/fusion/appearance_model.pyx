"""Fusion's appearance model."""

cimport cython
from libc.math cimport expf, logf, powf, sqrtf
from libc.string cimport memcpy

from ..base.geometry cimport (
    Rect, apply_offset, clamp, compute_normalised_distance, round_to_rect, scale_box,
)
from ..base.memory cimport Memory
from ..base.peaks cimport Peak, find_maximum, suppress_rect
from ..base.simd cimport float_out, kernel
from ..imaging.fft cimport GRID_SIZE, MAP_FLOATS
from ..imaging.gradients cimport CELL_SIZE
from ..imaging.patch cimport Patch
from ..nn.siamese_network cimport ORIGIN, BoxPrediction
from ..nn.templates cimport TEMPLATE_SIZE, compute_similarity
from .proposal_generator cimport THUMBNAIL_AREA, update_thumbnail
from .workspace cimport LOCATOR_STRIDE

cdef enum:
    CENTRE = PATCH_SIZE // 2
    MAP_SIZE = PATCH_SIZE // LOCATOR_STRIDE

cdef float CONTEXT_FACTOR = 3.7  # the patch's size, in box sizes
cdef float RELIABLE_RESPONSE = 0.6
cdef float INITIAL_SCORE_MARGIN = 5
# Log ratios of the gradient magnitude in a box's centre to that in and round the box.
cdef float TIGHT_BOX_LOG_RATIO = 0.4
cdef float LOOSE_BOX_LOG_RATIO = 0.55
cdef float MIN_DISTRACTOR_DISTANCE = 0.8  # box sizes from the target
cdef float THUMBNAIL_RATE = 0.1
cdef float COLOUR_ANCHOR_FRACTION = 0.25  # the anchor's EMA rate, over that of new samples
# A correction's update weight in frames, and the further weight if the track was wholly wrong.
cdef float CORRECTION_WEIGHT = 2
cdef float CORRECTION_ERROR_WEIGHT = 6
cdef float CORRECTION_ANCHOR_RATE = 0.7


cdef CentreBox get_patch_box(float aspect_ratio) noexcept nogil:
    """Half-way to square: a thin box needs more context across it than along it."""
    cdef float skew = powf(clamp(aspect_ratio, 0.1, 10), 0.25), size = PATCH_SIZE / CONTEXT_FACTOR
    return CentreBox(CENTRE, CENTRE, size * skew, size / skew)


cdef kernel combine_scores(
    float_out combined, const float* scores, const float* response,
    const Hyperparameters* parameters
) noexcept nogil:
    cdef const float* row
    cdef float dx, dy, cost = parameters.distance_cost * CONTEXT_FACTOR / PATCH_SIZE
    cdef int x, y
    for y in range(MAP_SIZE):
        row, dy = response + 2 * y * GRID_SIZE, y * LOCATOR_STRIDE + ORIGIN - CENTRE
        for x in range(MAP_SIZE):
            dx = x * LOCATOR_STRIDE + ORIGIN - CENTRE
            combined[y * MAP_SIZE + x] = (
                scores[y * MAP_SIZE + x] - cost * sqrtf(dx * dx + dy * dy)
                + parameters.response_weight * max(
                    row[2 * x], row[2 * x + 1], row[GRID_SIZE + 2 * x], row[GRID_SIZE + 2 * x + 1]
                )
            )


cdef inline float interpolate_peak(const float* peak, int stride) noexcept nogil:
    """The sub-cell offset of the Gaussian through a peak and its two neighbours."""
    if peak[0] <= 0:
        return 0
    cdef float before = logf(max((peak - stride)[0] / peak[0], <float>0.1))
    cdef float after = logf(max(peak[stride] / peak[0], <float>0.1))
    return clamp(0.5 * (before - after) / min(before + after, <float>-1e-6), -0.5, 0.5)


cdef inline int get_cell_index(float coordinate) noexcept nogil:
    return <int>clamp((coordinate - ORIGIN) / LOCATOR_STRIDE + <float>0.5, 0, MAP_SIZE - 1)


cdef float find_second_peak(float* values, int size, Rect first_peak) noexcept nogil:
    suppress_rect(values, size, first_peak, 100)
    return find_maximum(values, size, Rect(0, 0, size, size)).value


cdef void copy_patch(uint8_t* snapshot, Patch patch) noexcept nogil:
    cdef int area = PATCH_SIZE * PATCH_SIZE
    memcpy(snapshot, patch.luma, area)
    memcpy(snapshot + area, patch.chroma_u, area // 4)
    memcpy(snapshot + area * 5 // 4, patch.chroma_v, area // 4)


@cython.final
cdef class AppearanceModel:
    def __init__(self, Memory memory, Workspace workspace, float learning_rate):
        self.workspace, self.parameters = workspace, workspace.parameters
        self.learning_rate, self.filter = learning_rate, CorrelationFilter(memory)
        self.colour_model, self.distractors = ColourModel(memory), DistractorMemory(memory)
        self.templates = TemplateSet(memory, workspace.locator)
        memory.state.reserve(&self.latest_embedding, TEMPLATE_SIZE * sizeof(float))
        memory.state.reserve(&self.thumbnail, THUMBNAIL_AREA * sizeof(float))
        memory.state.reserve(&self.anchor_thumbnail, THUMBNAIL_AREA * sizeof(float))
        memory.state.reserve(&self.snapshots, 2 * SNAPSHOT_BYTES)

    cdef void init_model(
        self, const Frame* frame, CentreBox box, float aspect_ratio
    ) noexcept nogil:
        self.patch_box = get_patch_box(aspect_ratio)
        self.offset_x = self.offset_y = 0
        self.score_margin = INITIAL_SCORE_MARGIN
        self.sample_patch(frame, box)
        copy_patch(self.snapshots, self.workspace.features.patch)
        self.take_snapshot(box)
        self.colour_model.update(self.workspace.features.colours, self.patch_box, 1)
        self.workspace.features.extract_features(self.colour_model.table)
        self.workspace.spectrum.transform_features(self.workspace.features.cells)
        self.filter.set_target_size(self.patch_box.w / CELL_SIZE, self.patch_box.h / CELL_SIZE)
        self.filter.update(self.workspace.spectrum, 0, 0, 1)
        update_thumbnail(self.thumbnail, self.workspace.features, self.patch_box, 1)
        self.encode_input()
        self.workspace.locator.extract_central_features()
        self.workspace.locator.pool_template(self.patch_box, self.latest_embedding)
        self.set_anchors(1)
        self.baseline = ScoreBaseline(
            response=0.7, presence_logit=5, initial_similarity=0.9, dynamic_similarity=0.9,
            colour_contrast=self.workspace.features.compute_colour_contrast(self.patch_box),
            log_texture=self.workspace.features.compute_log_texture(self.patch_box),
            latest_response=1, log_change=-1, refiner_presence_logit=5, refiner_similarity=0.9,
        )

    cdef void set_anchors(self, float rate) noexcept nogil:
        self.templates.set_anchor(self.patch_box, rate)
        self.colour_model.update_anchor(rate)
        update_thumbnail(self.anchor_thumbnail, self.workspace.features, self.patch_box, rate)
        self.initial_background_ratio = self.compute_background_ratio(self.patch_box)

    cdef void sample_patch(self, const Frame* frame, CentreBox box) noexcept nogil:
        box.w, box.h = box.w * PATCH_SIZE / self.patch_box.w, box.h * PATCH_SIZE / self.patch_box.h
        self.workspace.features.sample_patch(frame, box)

    cdef void extract_features(self, const Frame* frame, CentreBox box) noexcept nogil:
        self.sample_patch(frame, box)
        self.workspace.features.extract_features(self.colour_model.table)

    cdef void encode_input(self) noexcept nogil:
        self.workspace.features.encode_network_input(
            self.workspace.locator.input.data, self.workspace.locator.input.row_bytes,
            self.patch_box.w / self.patch_box.h,
        )

    cdef CentreBox find_peak(self, CentreBox region, float* response) noexcept nogil:
        """The target's box in the patch, by the filter's highest response in `region`."""
        cdef const float* values = self.workspace.spectrum.response
        cdef Rect cells = round_to_rect(CentreBox(
            (region.x - self.offset_x) / CELL_SIZE - <float>0.5,
            (region.y - self.offset_y) / CELL_SIZE - <float>0.5,
            region.w / CELL_SIZE, region.h / CELL_SIZE,
        ), GRID_SIZE - 2, GRID_SIZE - 2)
        cdef Peak best = find_maximum(
            values, GRID_SIZE,
            Rect(cells.left + 1, cells.top + 1, cells.right + 1, cells.bottom + 1),
        )
        values += best.y * GRID_SIZE + best.x
        response[0] = best.value
        self.peak = CentreBox(
            (best.x + interpolate_peak(values, 1)) * CELL_SIZE,
            (best.y + interpolate_peak(values, GRID_SIZE)) * CELL_SIZE,
            self.patch_box.w, self.patch_box.h,
        )
        return CentreBox(
            self.peak.x + self.offset_x, self.peak.y + self.offset_y, self.peak.w, self.peak.h
        )

    cdef void evaluate_search_region(
        self, const Frame* frame, CentreBox box, Observation* observation
    ) noexcept nogil:
        cdef float response[MAP_FLOATS]
        self.extract_features(frame, box)
        self.workspace.spectrum.transform_features(self.workspace.features.cells)
        self.filter.compute_response(self.workspace.spectrum)
        box = self.find_peak(
            CentreBox(CENTRE, CENTRE, PATCH_SIZE, PATCH_SIZE), &observation.response
        )
        memcpy(response, self.workspace.spectrum.response, sizeof(response))
        cdef Rect peak_cells = round_to_rect(
            CentreBox(self.peak.x / CELL_SIZE, self.peak.y / CELL_SIZE, 7, 7), GRID_SIZE, GRID_SIZE
        )
        observation.second_peak_ratio = (
            find_second_peak(response, GRID_SIZE, peak_cells)
            / max(observation.response, <float>0.01)
        )
        observation.box = self.workspace.features.patch.to_frame(box)
        observation.is_blank = self.workspace.features.patch.is_blank(box)

    cdef void run_locator(
        self, Observation* observation, bint is_full_search, BoxOffset offset
    ) noexcept nogil:
        cdef float combined[MAP_SIZE * MAP_SIZE]
        cdef float embedding[TEMPLATE_SIZE]
        cdef float* scores = self.workspace.locator.scores
        cdef Peak best = Peak(
            get_cell_index(self.peak.x + self.offset_x),
            get_cell_index(self.peak.y + self.offset_y), 0,
        )
        self.encode_input()
        self.workspace.locator.extract_features(best.x, best.y, is_full_search)
        self.workspace.locator.correlate(self.templates.anchor, self.templates.dynamic)
        self.workspace.locator.compute_scores()
        if is_full_search:
            combine_scores(combined, scores, self.workspace.spectrum.response, &self.parameters)
            best = find_maximum(combined, MAP_SIZE, Rect(0, 0, MAP_SIZE, MAP_SIZE))
        cdef BoxPrediction prediction = self.workspace.locator.regress_box(
            best.x, best.y, self.patch_box
        )
        cdef Rect peak_cells = round_to_rect(
            CentreBox(best.x + 0.5, best.y + 0.5, 5, 5), MAP_SIZE, MAP_SIZE
        )
        observation.presence_logit = prediction.presence_logit
        observation.iou_logit = prediction.iou_logit
        observation.score = find_maximum(scores, MAP_SIZE, peak_cells).value
        if is_full_search:
            self.score_margin = observation.score - find_second_peak(scores, MAP_SIZE, peak_cells)
        observation.score_margin = self.score_margin
        self.workspace.locator.pool_template(prediction.box, embedding)
        observation.initial_similarity = compute_similarity(embedding, self.templates.anchor)
        observation.dynamic_similarity = compute_similarity(embedding, self.templates.dynamic)
        observation.latest_similarity = compute_similarity(embedding, self.latest_embedding)
        observation.distractor_similarity = self.distractors.compute_max_similarity(embedding)

        cdef CentreBox predicted = apply_offset(
            self.templates.remove_bias(prediction.box, embedding), offset, 1
        )
        # Nothing in the image marks the edges of a loose box, so it keeps its size.
        cdef CentreBox box = CentreBox(predicted.x, predicted.y, self.patch_box.w, self.patch_box.h)
        observation.background_ratio = min(
            self.compute_background_ratio(box), self.initial_background_ratio
        )
        cdef float log_w = (1 - observation.background_ratio) * logf(predicted.w / box.w)
        cdef float log_h = (1 - observation.background_ratio) * logf(predicted.h / box.h)
        predicted.w, predicted.h = box.w * expf(log_w), box.h * expf(log_h)

        box = self.find_peak(
            CentreBox(box.x, box.y, 5 * CELL_SIZE, 5 * CELL_SIZE), &observation.response
        )
        cdef float gain = clamp(1 - observation.response / RELIABLE_RESPONSE, 0, 1)
        gain += (1 - gain) * self.parameters.position_gain
        cdef float log_size = self.parameters.size_gain * (log_w + log_h) / 2
        cdef float log_shape = self.parameters.shape_gain * (log_w - log_h) / 2
        box = CentreBox(
            box.x + gain * (predicted.x - box.x), box.y + gain * (predicted.y - box.y),
            box.w * expf(log_size + log_shape), box.h * expf(log_size - log_shape),
        )
        observation.colour_contrast = self.workspace.features.compute_colour_contrast(box)
        observation.log_texture = self.workspace.features.compute_log_texture(box)
        observation.is_blank = self.workspace.features.patch.is_blank(box)
        observation.box = self.workspace.features.patch.to_frame(box)
        observation.predicted_box = self.workspace.features.patch.to_frame(predicted)

    cdef float compute_presence_logit(self) noexcept nogil:
        self.encode_input()
        self.workspace.locator.extract_central_features()
        return self.workspace.locator.predict_central_box(
            self.templates.anchor, self.templates.anchor, self.patch_box
        ).presence_logit

    cdef void embed_distractor(
        self, const Frame* frame, CentreBox box, CentreBox target
    ) noexcept nogil:
        cdef float embedding[TEMPLATE_SIZE]
        self.extract_features(frame, box)
        self.encode_input()
        self.workspace.locator.extract_central_features()
        cdef BoxPrediction prediction = self.workspace.locator.predict_central_box(
            self.templates.anchor, self.templates.dynamic, self.patch_box
        )
        box = self.workspace.features.patch.to_frame(prediction.box)
        if compute_normalised_distance(box, target) > MIN_DISTRACTOR_DISTANCE:
            self.workspace.locator.pool_template(prediction.box, embedding)
            self.distractors.add_distractor(embedding, prediction.presence_logit)

    cdef void update_templates(self, CentreBox box, float weight) noexcept nogil:
        box = self.workspace.features.patch.to_patch(box)
        self.offset_x, self.offset_y = box.x - self.peak.x, box.y - self.peak.y
        if weight:
            self.workspace.locator.pool_template(box, self.latest_embedding)
            self.templates.update(
                self.latest_embedding, weight * self.parameters.dynamic_template_rate
            )

    cdef void update_filter(self, CentreBox box, float weight) noexcept nogil:
        cdef float rate = min(weight * self.learning_rate, <float>1)
        box = self.workspace.features.patch.to_patch(box)
        self.filter.update(
            self.workspace.spectrum, box.x / CELL_SIZE - GRID_SIZE // 2,
            box.y / CELL_SIZE - GRID_SIZE // 2, rate,
        )
        # The filter has absorbed that fraction of the offset.
        self.offset_x, self.offset_y = self.offset_x * (1 - rate), self.offset_y * (1 - rate)
        rate = weight * self.parameters.colour_rate
        self.colour_model.relax_to_anchor(COLOUR_ANCHOR_FRACTION * rate)
        self.colour_model.update(self.workspace.features.colours, box, rate)
        update_thumbnail(self.thumbnail, self.workspace.features, box, weight * THUMBNAIL_RATE)

    cdef void relax_to_anchors(self, float rate) noexcept nogil:
        cdef int i
        self.templates.relax_to_anchor(rate)
        self.colour_model.relax_to_anchor(rate)
        for i in range(THUMBNAIL_AREA):
            self.thumbnail[i] += rate * (self.anchor_thumbnail[i] - self.thumbnail[i])

    cdef void take_snapshot(self, CentreBox box) noexcept nogil:
        copy_patch(self.snapshots + SNAPSHOT_BYTES, self.workspace.features.patch)
        self.snapshot_box = self.workspace.features.patch.to_patch(box)

    cdef void apply_correction(
        self, float error, bint is_recognised, bint updates_filter
    ) noexcept nogil:
        cdef CentreBox box = self.workspace.features.patch.to_frame(self.patch_box)
        cdef float weight = CORRECTION_WEIGHT + CORRECTION_ERROR_WEIGHT * error
        self.offset_x = self.offset_y = 0
        self.find_peak(
            CentreBox(CENTRE, CENTRE, 5 * CELL_SIZE, 5 * CELL_SIZE), &self.baseline.latest_response
        )
        self.update_templates(box, 2 * weight)
        if updates_filter:
            self.update_filter(box, weight)
        self.take_snapshot(box)
        self.baseline.log_texture = self.workspace.features.compute_log_texture(self.patch_box)
        if is_recognised:
            self.set_anchors(CORRECTION_ANCHOR_RATE)
        else:  # The caller has confirmed that the target now differs this much from its anchor.
            self.baseline.initial_similarity = compute_similarity(
                self.latest_embedding, self.templates.anchor
            )

    cdef float compute_background_ratio(self, CentreBox box) noexcept nogil:
        """From 0 to 1, for a box that holds a small object and otherwise only sky or sea."""
        cdef float log_ratio = (
            self.workspace.features.compute_log_texture(scale_box(box, 0.7))
            - self.workspace.features.compute_log_texture(scale_box(box, 1.4))
        )
        return clamp(
            (log_ratio - TIGHT_BOX_LOG_RATIO) / (LOOSE_BOX_LOG_RATIO - TIGHT_BOX_LOG_RATIO), 0, 1
        )
