"""Fast compressive tracking (Zhang, Zhang and Yang): CT with a coarse-to-fine search."""

from ..base.geometry cimport CentreBox
from .ct cimport SEARCH_SIZE, Ct
from .window_sampler cimport CELL_SIZE, LANES


cdef class Fct(Ct):
    cdef CentreBox search_target(self, CentreBox previous) noexcept nogil:
        self.score_map.score_windows(
            self, previous, SEARCH_SIZE // CELL_SIZE, SEARCH_SIZE // CELL_SIZE, coarse=True
        )
        self.score_map.score_windows(
            self, self.score_map.find_peak(), LANES, 2 * CELL_SIZE + 1, coarse=False
        )
        return self.score_map.find_peak()
