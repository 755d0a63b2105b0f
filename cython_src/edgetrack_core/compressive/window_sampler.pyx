"""Interleaves candidate windows in vector lanes."""

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from ..base.geometry cimport clamp
from ..base.simd cimport VECTOR_BYTES, float_out, floatv, inlined, kernel

cdef enum:
    BLOCK = 8  # rows are blended in full blocks, so the loop needs no remainder
    ROW_STRIDE = MAX_WINDOW_SIZE + BLOCK
    GROUP = 4  # windows whose corners are interpolated in one vector

cdef float SIZE_TOLERANCE = 0.01  # pixels


cdef kernel scale_sums(float_out sums, const int32_t* totals, int count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        sums[i] = totals[i] * <float>(1.0 / (CELL_SIZE * CELL_SIZE))


cdef kernel subsample_sums(
    float_out coarse, const float* sums, int stride, int count
) noexcept nogil:
    cdef Py_ssize_t x, y
    for y in range(count):
        for x in range(count):
            coarse[y * stride + x] = sums[CELL_SIZE * (y * stride + x)]


cdef inlined blend_rows(
    floatv* out, const float* upper, Py_ssize_t stride, float a, float b, Py_ssize_t block_count
) noexcept nogil:
    cdef floatv above, below
    cdef Py_ssize_t _block, _vector
    for _block in range(block_count):
        for _vector in range(BLOCK // VECTOR_FLOATS):
            memcpy(&above, upper, VECTOR_BYTES)
            memcpy(&below, upper + stride, VECTOR_BYTES)
            out[0] = above * a + below * b
            out, upper = out + 1, upper + VECTOR_FLOATS


cdef inlined interpolate_rows(
    float* rows, const float* sums, int size, CentreBox window, float* left, float* width
) noexcept nogil:
    """Writes a window's CORNERS rows, and its horizontal extent in them, in pixels."""
    cdef int stride = size + 1
    cdef float x = clamp(window.x - window.w / 2, 0, size)
    cdef float top = clamp(window.y - window.h / 2, 0, size)
    cdef float w = clamp(window.w, 0, min(size - x, <float>MAX_WINDOW_SIZE))
    cdef float height = clamp(window.h, 0, size - top)
    cdef float gain = WINDOW_SIZE * WINDOW_SIZE / max(w * height, <float>1)
    cdef int first = <int>x
    cdef int block_count = (<int>w + 2) // BLOCK + 1
    cdef int i, integer_part
    cdef float position
    for i in range(CORNERS):
        position = top + height * i / CELLS
        integer_part = <int>position
        position = (position - integer_part) * gain
        blend_rows(
            <floatv*>(rows + i * ROW_STRIDE), sums + integer_part * stride + first, stride,
            gain - position, position, block_count,
        )
    left[0], width[0] = x - first, w


cdef inlined interpolate_column(
    float_out corners, const float** columns, const float* weights
) noexcept nogil:
    """Copying all pairs of neighbours first lets the compiler vectorise the arithmetic."""
    cdef float pairs[CORNERS][GROUP][2]
    cdef Py_ssize_t j, lane
    for j in range(CORNERS):
        for lane in range(GROUP):
            memcpy(pairs[j][lane], columns[lane] + j * ROW_STRIDE, 2 * sizeof(float))
    for j in range(CORNERS):
        for lane in range(GROUP):
            corners[j * LANES + lane] = (
                pairs[j][lane][0] + weights[lane] * (pairs[j][lane][1] - pairs[j][lane][0])
            )


cdef kernel gather_group(
    float* corners, float* rows, const float* sums, int size, const CentreBox* windows, int count
) noexcept nogil:
    """Interpolates the integral image bilinearly, which gives exact sub-pixel sums.

    Writes GROUP lanes. Those beyond `count` repeat the last window.
    """
    cdef float lefts[GROUP]
    cdef float widths[GROUP]
    cdef float weights[GROUP]
    cdef const float* columns[GROUP]
    cdef float position
    cdef int i, lane
    for lane in range(GROUP):
        interpolate_rows(
            rows + lane * CORNERS * ROW_STRIDE, sums, size, windows[min(lane, count - 1)],
            lefts + lane, widths + lane,
        )
    for i in range(CORNERS):
        for lane in range(GROUP):
            position = lefts[lane] + widths[lane] * i / CELLS
            columns[lane] = rows + lane * CORNERS * ROW_STRIDE + <int>position
            weights[lane] = position - <int>position
        interpolate_column(corners + i * CORNERS * LANES, columns, weights)


cdef void copy_corners(float_out corners, const float* sums, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(CORNERS):
        for i in range(CORNERS):
            corners[(i * CORNERS + j) * LANES] = sums[CELL_SIZE * (j * stride + i)]


@cython.final
cdef class WindowSampler:
    def __init__(self, Memory memory, int size):
        self.size, self.stride = size, size + 1
        self.integral = IntegralImage(memory, size, size)
        # The last blocks and lanes read the padding rows, and their results are discarded.
        memory.scratch.reserve(&self.sums, self.stride * (size + 3) * sizeof(float))
        memory.scratch.reserve(
            &self.coarse_sums, self.stride * (size // CELL_SIZE + 1) * sizeof(float)
        )
        memory.scratch.reserve(&self.rows, GROUP * CORNERS * ROW_STRIDE * sizeof(float))
        memory.scratch.reserve(&self.corners, CORNERS * CORNERS * LANES * sizeof(float))

    cdef void load_image(self, const uint8_t* image) noexcept nogil:
        self.integral.build(image)
        scale_sums(self.sums, self.integral.sums, self.stride * self.stride)
        subsample_sums(self.coarse_sums, self.sums, self.stride, self.size // CELL_SIZE + 1)

    cdef Lattice gather_windows(self, const CentreBox* windows, int count) noexcept nogil:
        cdef int lane = 0
        while lane < count:
            gather_group(
                self.corners + lane, self.rows, self.sums, self.size, windows + lane, count - lane
            )
            lane += GROUP
        return Lattice(self.corners, CORNERS * LANES, LANES)

    cdef Lattice gather_rounded_windows(self, const CentreBox* windows, int count) noexcept nogil:
        cdef int lane, left, top
        if abs(windows.w - WINDOW_SIZE) + abs(windows.h - WINDOW_SIZE) > SIZE_TOLERANCE:
            return self.gather_windows(windows, count)
        for lane in range(count):
            left = <int>clamp(windows[lane].x - (WINDOW_SIZE - 1) / 2.0, 0, self.size - WINDOW_SIZE)
            top = <int>clamp(windows[lane].y - (WINDOW_SIZE - 1) / 2.0, 0, self.size - WINDOW_SIZE)
            copy_corners(self.corners + lane, self.sums + top * self.stride + left, self.stride)
        return Lattice(self.corners, CORNERS * LANES, LANES)

    cdef Lattice get_window_row(self, int left, int top, bint coarse) noexcept nogil:
        if coarse:
            return Lattice(self.coarse_sums + top * self.stride + left, 1, self.stride)
        return Lattice(self.sums + top * self.stride + left, CELL_SIZE, CELL_SIZE * self.stride)
