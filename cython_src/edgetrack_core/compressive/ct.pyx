"""Compressive tracking (Zhang, Zhang and Yang), as in Section 2.1 of Chen et al."""

from ..base.frame cimport Frame
from .window_sampler cimport WINDOW_SIZE

cdef int MARGIN = 8  # patch pixels beyond the search region, for the negative samples
cdef float SHARED_ROWS_STEP = 1.2  # the features sum over cells, so they tolerate more aliasing


cdef class Ct(CompressiveTracker):
    def __init__(self, settings, seed):
        CompressiveTracker.__init__(self, settings, WINDOW_SIZE + SEARCH_SIZE + 2 * MARGIN, False)
        self.patch.scratch.shared_rows_step = SHARED_ROWS_STEP
        self.score_map = ScoreMap(self.memory, SEARCH_SIZE * SEARCH_SIZE)
        self.memory.commit()

    cdef void track_frame(self, const Frame* frame) noexcept nogil:
        self.sample_patch(frame, self.box)
        # Eq. 6.
        cdef CentreBox best = self.window_to_box(self.search_target(self.box_to_window(self.box)))
        self.box.x, self.box.y = best.x, best.y
        self.collect_samples(NULL, 0)  # Eq. 1
        self.update_confidence()
        self.classifier.update(self.learning_rate, NULL)  # Eq. 5

    cdef CentreBox search_target(self, CentreBox previous) noexcept nogil:
        self.score_map.score_windows(self, previous, SEARCH_SIZE, SEARCH_SIZE, coarse=False)
        return self.score_map.find_peak()
