# The very sparse measurement matrix (Chen et al., Eq. 2 and 3). Only non-zero entries are stored:
# each is a weight and a rectangle of cells, whose mean it multiplies. Cells scale with the window,
# which gives the scaled matrix R_s of their Section 2.2.

cimport cython
from libc.stdint cimport int32_t

from ..base.geometry cimport Rect
from ..base.memory cimport Memory
from ..base.rng cimport Rng
from .window_sampler cimport Lattice

cdef enum:
    MAX_ENTRIES = 4  # in a row


# A matrix entry as four offsets into the lattice, for one lattice layout.
cdef struct Tap:
    int32_t top_left, top_right, bottom_left, bottom_right
    float weight


@cython.final
cdef class Projection:
    cdef int feature_count  # n, the number of rows
    cdef bint has_local_rows  # each row compares small, neighbouring rectangles
    cdef int* starts  # row k has the entries from starts[k] up to starts[k + 1]
    cdef Rect* rects
    cdef float* weights
    cdef Tap* taps
    cdef int column_step  # identifies the layout that `taps` was computed for
    cdef float* features  # features[k * LANES + lane]

    # Draws random rectangles, or rectangles from `pool` if `pool_size` is not 0.
    cdef void draw_matrix(self, Rng* rng, const Rect* pool, int pool_size) noexcept nogil
    cdef const float* project_windows(self, Lattice lattice) noexcept nogil
