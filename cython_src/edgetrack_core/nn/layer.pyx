"""Layer weight storage, and run-time dispatch of the convolution kernel."""

from libc.string cimport memcpy

from . cimport conv_avx2, conv_dotprod, conv_generic
from .tensor cimport STEP

convolve = conv_generic.convolve_tiles
if conv_avx2.is_supported():
    convolve = conv_avx2.convolve_tiles
if conv_dotprod.is_supported():
    convolve = conv_dotprod.convolve_tiles


def has_dot_product():
    """Returns whether the network uses this CPU's dot-product instructions."""
    return conv_dotprod.is_supported()


cdef inline size_t count_weights(const Layer* layer) noexcept:
    return layer.kernel_size * layer.taps * layer.inputs * layer.outputs


cdef int reserve_layer(
    Arena arena, Layer* layer, int kernel_size, int stride, int inputs, int outputs, bint has_relu
) except -1:
    cdef int taps = kernel_size
    if inputs % STEP:
        taps, inputs = 1, (kernel_size * inputs + STEP - 1) // STEP * STEP
    layer[0] = Layer(kernel_size, stride, outputs, taps, inputs, has_relu, NULL, NULL, NULL)
    arena.reserve(&layer.weights, count_weights(layer))
    arena.reserve(&layer.scales, outputs * sizeof(float))
    return arena.reserve(&layer.biases, outputs * sizeof(float))


cdef int load_layers(Layer* layers, int count, bytes payload) except -1:
    cdef const char* cursor = payload
    cdef size_t float_bytes, expected_bytes = 0
    cdef int i
    for i in range(count):
        expected_bytes += count_weights(layers + i) + 2 * layers[i].outputs * sizeof(float)
    if expected_bytes != <size_t>len(payload):
        raise ValueError(f"the network takes {expected_bytes} bytes of weights, not {len(payload)}")
    for i in range(count):
        float_bytes = layers[i].outputs * sizeof(float)
        memcpy(layers[i].weights, cursor, count_weights(layers + i))
        cursor += count_weights(layers + i)
        memcpy(layers[i].scales, cursor, float_bytes)
        memcpy(layers[i].biases, cursor + float_bytes, float_bytes)
        cursor += 2 * float_bytes
    return 0
