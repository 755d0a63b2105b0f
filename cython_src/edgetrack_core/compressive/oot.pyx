"""Object oriented tracking (Li, Wang and Li): a compressive root filter and deformable parts."""

import numpy as np

from .superpixels import compute_superpixel_rects

from ..base.base_tracker cimport BaseTracker
from ..base.frame cimport Frame
from .window_sampler cimport CELL_SIZE, CELLS, LANES, WINDOW_SIZE, compute_squared_distance

cdef enum:
    PATCH_SIZE = 3 * WINDOW_SIZE
    LOCAL_SEARCH_ROWS = 17  # of the root filter's search around the previous position
    WIDE_SEARCH_ROWS = 7  # of its search around the position that the parts propose

cdef float WIDE_PENALTY_FACTOR = 0.15  # scales `distance_weight` in the wide search
cdef float FINE_DISTANCE_WEIGHT = 10  # keeps the fine search near the coarse peak
cdef float POSITION_GAIN = 0.7  # blend from the root's position to the parts' estimate
cdef float SCALE_GAIN = 0.3  # the same for the size
cdef float GATED_RATE_FACTOR = 0.6  # scales the learning rate while the root's response is low
cdef int PART_REFILL_INTERVAL = 10  # frames


cdef class Oot(CompressiveTracker):
    def __init__(self, settings, seed):
        CompressiveTracker.__init__(self, settings, PATCH_SIZE, True)
        self.score_map = ScoreMap(
            self.memory, (PATCH_SIZE // CELL_SIZE) * (PATCH_SIZE // CELL_SIZE)
        )
        self.parts = PartsModel(self.memory, self.patch, settings)
        self.response_gate = ResponseGate(settings)
        self.distance_weight, self.parts_weight = settings.distance_weight, settings.parts_weight
        self.use_wide_search = settings.wide_search
        self.memory.state.reserve(&self.pool, CELLS * CELLS * sizeof(Rect))
        self.memory.commit()
        self.parts.histograms.init_bin_weights()

    def init(self, tuple arrays, box, time):
        """As `BaseTracker.init`. SLIC needs the GIL, so the model is built after `init_model`."""
        estimate = BaseTracker.init(self, arrays, box, time)
        self.is_busy = True
        try:
            rects = compute_superpixel_rects(self.get_window_image())[:CELLS * CELLS]
        finally:
            self.is_busy = False
        self.pool_size = len(rects)
        for i, (left, top, right, bottom) in enumerate(rects):
            self.pool[i] = Rect(left, top, right, bottom)
        self.projection.draw_matrix(&self.rng, self.pool, self.pool_size)
        self.parts.add_parts(self.box_to_window(self.box), self.pool, self.pool_size)
        self.fit_to_box(1)
        return estimate

    cdef object get_window_image(self):
        """The mean Y, U and V of each cell of the window, with shape (CELLS, CELLS, 3)."""
        cdef int cells = PATCH_SIZE // CELL_SIZE
        centre = slice((cells - CELLS) // 2, (cells + CELLS) // 2)
        means = []
        for plane, pitch in (
            (self.patch.luma[:PATCH_SIZE * PATCH_SIZE], CELL_SIZE),
            (self.patch.chroma_u[:cells * cells], 1),
            (self.patch.chroma_v[:cells * cells], 1),
        ):
            pixels = np.frombuffer(plane, np.uint8).reshape(cells, pitch, cells, pitch)
            means.append(pixels[centre, :, centre].mean((1, 3), np.float32))
        return np.dstack(means)

    cdef void init_projection(self) noexcept nogil:
        self.parts.reset()
        self.parts.histograms.build(self.patch)
        self.pool_size, self.frames_to_refill = 0, PART_REFILL_INTERVAL

    cdef void fit_to_box(self, float learning_rate) noexcept nogil:
        CompressiveTracker.fit_to_box(self, learning_rate)
        self.parts.update_templates(self.box_to_window(self.box), learning_rate)
        self.response_gate.reset()

    cdef void sample_patch(self, const Frame* frame, CentreBox box) noexcept nogil:
        CompressiveTracker.sample_patch(self, frame, box)
        self.parts.histograms.build(self.patch)

    cdef void track_frame(self, const Frame* frame) noexcept nogil:
        self.sample_patch(frame, self.box)
        cdef CentreBox previous = self.box_to_window(self.box)
        cdef ScoredWindow wide
        cdef ScoredWindow best = self.localise_target(
            previous, LOCAL_SEARCH_ROWS, previous, self.distance_weight
        )
        cdef bint is_reliable = self.response_gate.allows_update(best.response)
        if self.use_wide_search and not is_reliable:
            wide = self.search_full_patch(previous)
            if wide.score > best.score:
                best = wide
            else:
                self.parts.fit_parts(best.window)

        cdef CentreBox window = best.window, parts_window = self.parts.estimate_window()
        window.x += POSITION_GAIN * (parts_window.x - window.x)
        window.y += POSITION_GAIN * (parts_window.y - window.y)
        if is_reliable:
            window.w = window.h = WINDOW_SIZE + SCALE_GAIN * (parts_window.w - WINDOW_SIZE)
        self.box = self.clip_box(self.window_to_box(window))

        cdef float rate_factor = 1 if is_reliable else GATED_RATE_FACTOR
        self.collect_samples(NULL, 0)
        self.update_confidence()
        self.classifier.update(self.learning_rate * rate_factor, NULL)
        self.parts.update_weights(window)
        self.parts.update_templates(window, self.parts.learning_rate * rate_factor)
        if is_reliable:
            self.replace_parts(window)

    cdef ScoredWindow localise_target(
        self, CentreBox centre, int rows, CentreBox previous, float distance_weight
    ) noexcept nogil:
        """Eq. 6: a coarse search with rigid parts, a fine search of the root, then of each part."""
        cdef ScoredWindow best
        self.score_map.score_windows(self, centre, LANES, rows, coarse=True)
        self.score_map.apply_distance_penalty(previous, distance_weight)  # Eq. 8
        self.parts.add_match_scores(self.score_map, self.parts_weight)
        cdef CentreBox coarse_peak = self.score_map.find_peak()
        self.score_map.score_windows(self, coarse_peak, LANES, 2 * CELL_SIZE + 1, coarse=False)
        self.score_map.apply_distance_penalty(coarse_peak, FINE_DISTANCE_WEIGHT)
        best.window = self.score_map.find_peak()
        best.response = self.score_map.peak_score
        best.score = (
            best.response + self.parts_weight * self.parts.fit_parts(best.window)  # Eq. 9
            - self.distance_weight * WIDE_PENALTY_FACTOR
            * compute_squared_distance(best.window, previous)
        )
        return best

    cdef ScoredWindow search_full_patch(self, CentreBox previous) noexcept nogil:
        """Searches the full patch with the parts alone, then runs the root around their peak."""
        cdef float distance_weight = self.distance_weight * WIDE_PENALTY_FACTOR
        self.score_map.cover_patch(PATCH_SIZE)
        self.parts.add_match_scores(self.score_map, self.parts_weight)
        self.score_map.apply_distance_penalty(previous, distance_weight)
        return self.localise_target(
            self.score_map.find_peak(), WIDE_SEARCH_ROWS, previous, distance_weight
        )

    cdef void replace_parts(self, CentreBox window) noexcept nogil:
        self.frames_to_refill -= 1
        if self.frames_to_refill == 0:
            self.frames_to_refill = PART_REFILL_INTERVAL
            self.parts.add_parts(window, self.pool, self.pool_size)
        self.parts.remove_weak_part()
