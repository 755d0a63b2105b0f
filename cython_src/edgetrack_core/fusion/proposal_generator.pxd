# Generates re-detection proposals at a fixed cost. Each call scans one tile, twelve target sizes
# wide, resampled so that the target is ten pixels. Every position is scored by a coarse luma
# template and by colour likelihood. A tile covers the area of twenty search patches.

cimport cython
from libc.stdint cimport int16_t, uint8_t

from ..base.frame cimport Frame
from ..base.geometry cimport CentreBox, Rect
from .features cimport FeatureExtractor

cdef enum:
    THUMBNAIL_SIZE = 10
    THUMBNAIL_AREA = THUMBNAIL_SIZE * THUMBNAIL_SIZE


@cython.final
cdef class ProposalGenerator:
    cdef FeatureExtractor features
    cdef int16_t* pixels
    cdef float* scores  # at half resolution, indexed by the template's top left corner
    cdef CentreBox tile
    cdef Rect valid  # positions inside the frame whose surroundings are inside the tile

    # Scores the tile around `search_box` with `thumbnail` and the colour likelihood `table`.
    # Subtracts `distance_penalty` for each box size from the centre.
    cdef void scan_tile(
        self, const Frame* frame, CentreBox search_box, const float* thumbnail,
        const uint8_t* table, float distance_penalty
    ) noexcept nogil
    # These use the score map of the last scan.
    cdef void penalise_box(self, CentreBox box, float penalty) noexcept nogil
    # Sets `proposal` to the best box, and returns its score.
    cdef float find_best_proposal(self, CentreBox* proposal) noexcept nogil
    # Moves `box` to the best nearby peak, and returns its score, or 0 outside the tile.
    cdef float snap_to_peak(self, CentreBox* box) noexcept nogil

    cdef CentreBox to_map_box(self, CentreBox box, float size) noexcept nogil
    cdef CentreBox to_frame_box(self, int x, int y) noexcept nogil


# The search box of a tile in the cyclic global search, at scales near `target`'s.
cdef CentreBox get_search_tile(
    const Frame* frame, CentreBox target, unsigned int tile_index
) noexcept nogil
# EMA update of `thumbnail` from the luma in `box`, after `extract_features`.
cdef void update_thumbnail(
    float* thumbnail, FeatureExtractor features, CentreBox box, float learning_rate
) noexcept nogil
