"""The int32 integral image."""

cimport cython

from ..base.simd cimport i32_out, inlined, kernel


cdef inlined add_row(
    i32_out row, const int32_t* above, const uint8_t* pixels, int width
) noexcept nogil:
    cdef Py_ssize_t x, i
    cdef int32_t running_sum = 0
    for x in range(width // 4):
        for i in range(4):
            running_sum += pixels[4 * x + i]
            row[4 * x + i] = running_sum
    for x in range(width):
        row[x] += above[x]


cdef kernel integrate_image(
    int32_t* sums, const uint8_t* image, int width, int height, int stride
) noexcept nogil:
    cdef int y
    for y in range(height):
        add_row(sums + (y + 1) * stride + 1, sums + y * stride + 1, image + y * width, width)


@cython.final
cdef class IntegralImage:
    def __init__(self, Memory memory, int width, int height):
        self.width, self.height, self.stride = width, height, width + 1
        memory.scratch.reserve(&self.sums, self.stride * (height + 1) * sizeof(int32_t))

    cdef void build(self, const uint8_t* image) noexcept nogil:
        integrate_image(self.sums, image, self.width, self.height, self.stride)
