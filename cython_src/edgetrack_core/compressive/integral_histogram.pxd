# An integral histogram of a patch's cells, which gives a part's template at any position in nine
# reads. A template is the histograms of the part's four quadrants, since a single histogram
# localises poorly. Sums wrap modulo 256, which is exact while no quadrant's count exceeds 255.

cimport cython
from libc.stdint cimport uint8_t

from ..imaging.patch cimport Patch

cdef enum:
    LUMA_BINS = 16
    CHROMA_BINS = 8
    BINS = LUMA_BINS + 2 * CHROMA_BINS
    TEMPLATE_SIZE = 4 * BINS
    CELL_COUNTS = 15  # per cell and channel, split between the two nearest bins
    MAX_QUADRANT_SIZE = 4  # cells; its square times CELL_COUNTS fits a byte


cdef struct Template:
    int half_width, half_height  # a quadrant's size in cells
    uint8_t counts[TEMPLATE_SIZE]


@cython.final
cdef class IntegralHistogram:
    cdef int size  # in cells
    cdef uint8_t* sums
    cdef uint8_t* cells  # one row, before it is summed
    cdef uint8_t* luma_weights  # soft-binning weights: [value][bin]
    cdef uint8_t* chroma_weights

    cdef void init_bin_weights(self) noexcept nogil
    cdef void build(self, Patch patch) noexcept nogil
    # (x, y) is the part's centre, on a cell corner. It is clamped to keep the part in the patch.
    cdef void extract_template(self, Template* template, int x, int y) noexcept nogil
    # Adds `gain` times the histogram intersection (0 to 1) at `columns` by `rows` centres from (x,
    # y).
    cdef void add_match_scores(
        self, const Template* template, int x, int y, int columns, int rows, float gain, float* out
    ) noexcept nogil
