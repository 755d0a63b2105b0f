"""Colour quantisation, colour histograms and the per-pixel likelihood map."""

cimport cython
from libc.string cimport memset

from ..base.simd cimport inlined, kernel, u8_out, u16_out


cdef inline uint16_t get_chroma_bin(uint8_t chroma) noexcept nogil:
    # Natural colours cluster near grey, so the bins cover the middle half of the range, with grey
    # at the centre of a bin.
    cdef uint8_t low = 60
    cdef uint8_t high = 187
    return <uint8_t>(min(max(chroma, low), high) - low) >> 3


cdef kernel compute_bins(
    u16_out bins, const uint8_t* luma, const uint8_t* u, const uint8_t* v, int width, int height
) noexcept nogil:
    cdef Py_ssize_t x, y, i
    cdef const uint8_t* upper
    cdef const uint8_t* lower
    cdef uint16_t total
    for y in range(height):
        upper = luma + 4 * y * width
        lower = upper + 2 * width
        for x in range(width):
            i = y * width + x
            total = upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]
            bins[i] = total >> 6 << 8 | get_chroma_bin(u[i]) << 4 | get_chroma_bin(v[i])


cdef inlined count_run(u16_out counts, const uint16_t* row, int start, int stop) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(start, stop):
        counts[row[x]] += 1


cdef inlined look_up_likelihood(
    u8_out likelihood, const uint8_t* table, const uint16_t* bins, int count
) noexcept nogil:
    cdef Py_ssize_t x, i
    for x in range(count // 8):
        for i in range(8):
            likelihood[8 * x + i] = table[bins[8 * x + i]]


@cython.final
cdef class ColourMap:
    def __init__(self, Memory memory, Patch patch):
        self.width, self.height = patch.width // 2, patch.height // 2
        self.integral = IntegralImage(memory, self.width, self.height)
        memory.scratch.reserve(&self.bins, self.width * self.height * sizeof(uint16_t))
        memory.scratch.reserve(&self.object_counts, COLOUR_BINS * sizeof(uint16_t))
        memory.scratch.reserve(&self.surround_counts, COLOUR_BINS * sizeof(uint16_t))
        memory.scratch.reserve(&self.likelihood, self.width * self.height)

    cdef void quantise_patch(self, Patch patch) noexcept nogil:
        compute_bins(
            self.bins, patch.luma, patch.chroma_u, patch.chroma_v, self.width, self.height
        )

    cdef void count_colours(self, Rect inner, Rect gap, Rect outer) noexcept nogil:
        cdef int y
        cdef const uint16_t* row
        memset(self.object_counts, 0, COLOUR_BINS * sizeof(uint16_t))
        memset(self.surround_counts, 0, COLOUR_BINS * sizeof(uint16_t))
        for y in range(inner.top, inner.bottom):
            count_run(self.object_counts, self.bins + y * self.width, inner.left, inner.right)
        for y in range(outer.top, outer.bottom):
            row = self.bins + y * self.width
            if gap.top <= y < gap.bottom:
                count_run(self.surround_counts, row, outer.left, gap.left)
                count_run(self.surround_counts, row, gap.right, outer.right)
            else:
                count_run(self.surround_counts, row, outer.left, outer.right)

    cdef void back_project(self, const uint8_t* table) noexcept nogil:
        look_up_likelihood(self.likelihood, table, self.bins, self.width * self.height)
