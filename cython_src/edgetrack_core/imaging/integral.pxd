# Rectangle sums of an 8-bit image in four reads. Patches are small, so int32 cannot overflow.

cimport cython
from libc.stdint cimport int32_t, uint8_t

from ..base.geometry cimport Rect
from ..base.memory cimport Memory


@cython.final
cdef class IntegralImage:
    cdef int width, height, stride  # width is a multiple of 4
    cdef int32_t* sums  # sums[y * stride + x] covers the pixels above y and left of x

    cdef void build(self, const uint8_t* image) noexcept nogil

    cdef inline int32_t sum_rect(self, Rect rect) noexcept nogil:
        cdef const int32_t* top = self.sums + rect.top * self.stride
        cdef const int32_t* bottom = self.sums + rect.bottom * self.stride
        return bottom[rect.right] - bottom[rect.left] - top[rect.right] + top[rect.left]
