from ..base.memory cimport Arena
from .tensor cimport Layer, TensorView

# Computes `size` by `size` pixels of `out`. The first receptive field starts at `source.data`.
ctypedef void (*Convolve)(
    const Layer* layer, TensorView source, TensorView out, int size
) noexcept nogil

cdef Convolve convolve

cdef int reserve_layer(
    Arena arena, Layer* layer, int kernel_size, int stride, int inputs, int outputs, bint has_relu
) except -1
# Copies each layer's weights, scales and biases from `payload`, whose length must match.
cdef int load_layers(Layer* layers, int count, bytes payload) except -1
