"""Histogram templates and their matching by histogram intersection."""

cimport cython
from libc.stdint cimport uint16_t
from libc.string cimport memcpy, memset

from ..base.geometry cimport clamp, clamp_index
from ..base.memory cimport Memory
from ..base.simd cimport float_out, inlined, kernel, u8_out

cdef float LUMA_STEP = 24
# Natural colours cluster near grey, so the chroma bins are narrow there and widen outwards.
cdef float CHROMA_STEP = 4
cdef float CHROMA_WIDENING = 0.2


cdef void fill_bin_weights(uint8_t* weights, int bins, float step, float widening) noexcept nogil:
    """Bin centres are `step` apart at the middle of the range."""
    cdef float position
    cdef int value, lower, upper_weight
    for value in range(256):
        position = (value - 128) / (step + widening * abs(value - 128))
        position = clamp(position + (bins - 1) / <float>2, 0, bins - 1)
        lower = min(<int>position, bins - 2)
        upper_weight = <int>((position - lower) * CELL_COUNTS + 0.5)
        weights[value * bins + lower] = CELL_COUNTS - upper_weight
        weights[value * bins + lower + 1] = upper_weight


cdef inlined sum_row(
    u8_out row, const uint8_t* above, const uint8_t* cells, int size
) noexcept nogil:
    cdef uint8_t running_sum[BINS]
    cdef Py_ssize_t x, i
    memset(running_sum, 0, BINS)
    for x in range(size):
        for i in range(BINS):
            running_sum[i] += cells[x * BINS + i]
            row[x * BINS + i] = above[x * BINS + i] + running_sum[i]


cdef kernel integrate_histograms(IntegralHistogram self, Patch patch) noexcept nogil:
    cdef int size = self.size
    cdef Py_ssize_t x, y
    cdef const uint8_t* upper
    cdef const uint8_t* lower
    cdef const uint8_t* u
    cdef const uint8_t* v
    cdef const uint8_t* luma_weights = self.luma_weights
    cdef const uint8_t* chroma_weights = self.chroma_weights
    cdef uint8_t* cell
    cdef uint8_t* above
    cdef int luma
    for y in range(size):
        upper = patch.luma + 4 * y * size
        lower = upper + 2 * size
        u, v, cell = patch.chroma_u + y * size, patch.chroma_v + y * size, self.cells
        for x in range(size):
            luma = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]) >> 2
            memcpy(cell, luma_weights + luma * LUMA_BINS, LUMA_BINS)
            memcpy(cell + LUMA_BINS, chroma_weights + u[x] * CHROMA_BINS, CHROMA_BINS)
            memcpy(cell + BINS - CHROMA_BINS, chroma_weights + v[x] * CHROMA_BINS, CHROMA_BINS)
            cell += BINS
        above = self.sums + (y * (size + 1) + 1) * BINS
        sum_row(above + (size + 1) * BINS, above, self.cells, size)


cdef inlined read_quadrants(
    u8_out counts, const uint8_t* centre, Py_ssize_t x_offset, Py_ssize_t y_offset
) noexcept nogil:
    cdef const uint8_t* corner
    cdef Py_ssize_t quadrant, i
    for quadrant in range(4):
        corner = centre - (1 - quadrant % 2) * x_offset - (1 - quadrant // 2) * y_offset
        for i in range(BINS):
            counts[quadrant * BINS + i] = (
                corner[y_offset + x_offset + i] - corner[y_offset + i] - corner[x_offset + i]
                + corner[i]
            )


cdef inline const uint8_t* get_centre_pointer(
    const uint8_t* sums, int size, const Template* template, int x, int y
) noexcept nogil:
    x = clamp_index(x, template.half_width, size - template.half_width)
    y = clamp_index(y, template.half_height, size - template.half_height)
    return sums + (y * (size + 1) + x) * BINS


cdef kernel match_row(
    float_out out, const uint8_t* sums, int size, const Template* template, int x, int y, int count,
    float gain
) noexcept nogil:
    cdef uint8_t counts[TEMPLATE_SIZE]
    cdef Py_ssize_t x_offset = template.half_width * BINS
    cdef Py_ssize_t y_offset = template.half_height * (size + 1) * BINS
    # The L1 distance between disjoint templates is twice the counts of three channels.
    cdef float per_count = (
        gain / (2 * 3 * CELL_COUNTS * 4 * template.half_width * template.half_height)
    )
    cdef uint16_t differences[BINS]
    cdef uint16_t distance
    cdef uint8_t actual, expected
    cdef Py_ssize_t column, quadrant, i
    for column in range(count):
        read_quadrants(
            counts, get_centre_pointer(sums, size, template, x + column, y), x_offset, y_offset
        )
        memset(differences, 0, sizeof(differences))
        for quadrant in range(4):
            for i in range(BINS):
                actual, expected = counts[quadrant * BINS + i], template.counts[quadrant * BINS + i]
                differences[i] += <uint8_t>(max(actual, expected) - min(actual, expected))
        distance = 0
        for i in range(BINS):
            distance += differences[i]
        out[column] += gain - per_count * distance


@cython.final
cdef class IntegralHistogram:
    def __init__(self, Memory memory, Patch patch):
        self.size = patch.width // 2
        memory.scratch.reserve(&self.sums, (self.size + 1) * (self.size + 1) * BINS)
        memory.scratch.reserve(&self.cells, self.size * BINS)
        memory.constants.reserve(&self.luma_weights, 256 * LUMA_BINS)
        memory.constants.reserve(&self.chroma_weights, 256 * CHROMA_BINS)

    cdef void init_bin_weights(self) noexcept nogil:
        fill_bin_weights(self.luma_weights, LUMA_BINS, LUMA_STEP, 0)
        fill_bin_weights(self.chroma_weights, CHROMA_BINS, CHROMA_STEP, CHROMA_WIDENING)

    cdef void build(self, Patch patch) noexcept nogil:
        integrate_histograms(self, patch)

    cdef void extract_template(self, Template* template, int x, int y) noexcept nogil:
        read_quadrants(
            template.counts, get_centre_pointer(self.sums, self.size, template, x, y),
            template.half_width * BINS, template.half_height * (self.size + 1) * BINS,
        )

    cdef void add_match_scores(
        self, const Template* template, int x, int y, int columns, int rows, float gain, float* out
    ) noexcept nogil:
        cdef int row
        for row in range(rows):
            match_row(
                out + row * columns, self.sums, self.size, template, x, y + row, columns, gain
            )
