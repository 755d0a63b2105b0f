# A window is a candidate's region of the patch, divided into CELLS by CELLS cells. Every rectangle
# filter has its corners on that lattice, so a window is fully described by the integral image at
# CORNERS by CORNERS points. These are interleaved for LANES windows, so that all later arithmetic
# is vectorised, whatever each window's position and scale.

cimport cython
from libc.stdint cimport uint8_t

from ..base.geometry cimport CentreBox
from ..base.memory cimport Memory
from ..base.simd cimport VECTOR_BYTES
from ..imaging.integral cimport IntegralImage

cdef enum:
    LANES = 16
    CELLS = 16
    CORNERS = CELLS + 1
    CELL_SIZE = 2  # pixels, in the windows of `get_window_row`
    WINDOW_SIZE = CELLS * CELL_SIZE
    MAX_WINDOW_SIZE = 2 * WINDOW_SIZE  # for `gather_windows`
    VECTOR_FLOATS = VECTOR_BYTES // 4


# Corner (i, j) of a window is data[i * column_step + j * row_step + lane], scaled so that a cell's
# sum is its mean.
cdef struct Lattice:
    const float* data
    int column_step, row_step


@cython.final
cdef class WindowSampler:
    cdef int size, stride
    cdef IntegralImage integral
    cdef float* sums
    cdef float* coarse_sums  # subsampled by CELL_SIZE on both axes
    cdef float* rows
    cdef float* corners

    cdef void load_image(self, const uint8_t* image) noexcept nogil
    # Up to LANES windows of any position and size, each inside the image.
    cdef Lattice gather_windows(self, const CentreBox* windows, int count) noexcept nogil
    # The same, but faster: if their common size is WINDOW_SIZE, they move to the nearest pixel.
    cdef Lattice gather_rounded_windows(self, const CentreBox* windows, int count) noexcept nogil
    # Windows of size WINDOW_SIZE at a stride of one pixel, or one cell if `coarse`, are already
    # interleaved in the integral image. `left` and `top` are in units of that stride.
    cdef Lattice get_window_row(self, int left, int top, bint coarse) noexcept nogil


cdef inline float compute_squared_distance(CentreBox a, CentreBox b) noexcept nogil:
    """Between two centres in the patch, in units of WINDOW_SIZE."""
    return ((a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y)) / (WINDOW_SIZE * WINDOW_SIZE)
