# OOT's deformable parts model (Li, Wang and Li, Eq. 9): a few superpixels with histogram templates,
# fully connected by springs. A CentreBox is a window in the patch; a Point is in cells.

cimport cython

from ..base.geometry cimport CentreBox, Rect
from .integral_histogram cimport TEMPLATE_SIZE, IntegralHistogram, Template
from .score_map cimport ScoreMap

cdef enum:
    MIN_PARTS = 3
    MAX_PARTS = 5
    MAX_DISPLACEMENT = 2  # cells from the anchor
    SEARCH_SIZE = 2 * MAX_DISPLACEMENT + 1


cdef struct Point:
    float x, y


cdef struct Part:
    Template template
    # The template is a blend of these two.
    float initial_counts[TEMPLATE_SIZE]
    float mean_counts[TEMPLATE_SIZE]
    Point anchor  # offset from the window's centre, in integer cells
    Point position  # set by `fit_parts`
    float match_score  # at `position`
    float match_scores[SEARCH_SIZE * SEARCH_SIZE]  # over the search region
    float weight  # EMA of the match score's margin over the background


@cython.final
cdef class PartsModel:
    cdef IntegralHistogram histograms
    cdef Part* parts
    cdef int count, max_count
    cdef float stiffness, learning_rate

    cdef void reset(self) noexcept nogil
    # Adds the most discriminative superpixels of `pool`, up to `max_count` parts.
    cdef void add_parts(self, CentreBox window, const Rect* pool, int pool_size) noexcept nogil
    # Removes the part with the lowest weight, if that is far below the highest.
    cdef void remove_weak_part(self) noexcept nogil

    # Adds `gain` times the weighted mean match score of the undeformed parts to a coarse score map.
    cdef void add_match_scores(self, ScoreMap score_map, float gain) noexcept nogil
    # Moves each part to maximise its match score minus its deformation cost. Returns E.
    cdef float fit_parts(self, CentreBox window) noexcept nogil
    # After `fit_parts`: the window implied by the parts' positions and scale.
    cdef CentreBox estimate_window(self) noexcept nogil
    cdef void update_weights(self, CentreBox window) noexcept nogil
    cdef void update_templates(self, CentreBox window, float learning_rate) noexcept nogil
