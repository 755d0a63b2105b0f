from .tensor cimport Layer, TensorView


cdef void convolve_tiles(
    const Layer* layer, TensorView source, TensorView out, int size
) noexcept nogil
cdef bint is_supported() noexcept
