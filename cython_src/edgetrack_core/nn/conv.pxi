# The int8 convolution kernel, compiled once for each instruction set.

from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memcpy

from ..base.simd cimport float_out, u8_out
from .tensor cimport BLOCK, MAX_STEPS, STEP, offset_view


cdef extern from "simd.h" nogil:
    ctypedef void dot_kernel "DOT_KERNEL"
    ctypedef void dot_inlined "DOT_INLINED"
    ctypedef int dot_sums  # accumulators for DOT_LANES output channels
    enum:
        DOT_LANES
        # The register tile: DOT_VECTORS accumulators for each of DOT_PIXELS output pixels.
        DOT_VECTORS
        DOT_PIXELS
    const dot_sums DOT_ZERO
    const bint DOT_IS_SUPPORTED
    # For each pixel, accumulates the dot products of 16 activations with their weights.
    void DOT_STEP(
        dot_sums* sums, const uint8_t** activations, int pixel_count, const int8_t* weights
    )
    void DOT_STORE(int32_t* out, dot_sums sums)


cdef dot_inlined sum_tile(
    int32_t* totals, const uint8_t** sources, int pixel_count, const int8_t* weights,
    const Py_ssize_t* step_offsets, Py_ssize_t step_count
) noexcept nogil:
    cdef dot_sums sums[DOT_PIXELS * DOT_VECTORS]
    cdef const uint8_t* activations[DOT_PIXELS]
    cdef Py_ssize_t part, step, i, first
    for part in range(BLOCK // (DOT_VECTORS * DOT_LANES)):
        first = part * DOT_VECTORS * DOT_LANES
        for i in range(pixel_count * DOT_VECTORS):
            sums[i] = DOT_ZERO
        for i in range(pixel_count):
            activations[i] = sources[i]
        for step in range(step_count):
            DOT_STEP(sums, activations, pixel_count, weights + step * STEP * BLOCK + 4 * first)
            for i in range(pixel_count):
                activations[i] += step_offsets[step]  # a post-increment load on NEON
        for i in range(pixel_count * DOT_VECTORS):
            DOT_STORE(
                totals + i // DOT_VECTORS * BLOCK + first + i % DOT_VECTORS * DOT_LANES, sums[i]
            )


cdef dot_inlined scale_tile(
    float_out values, const int32_t* totals, int pixel_count, const float* scales,
    const float* biases
) noexcept nogil:
    cdef Py_ssize_t pixel, i
    for pixel in range(pixel_count):
        for i in range(BLOCK):
            values[pixel * BLOCK + i] = totals[pixel * BLOCK + i] * scales[i] + biases[i]


cdef dot_inlined apply_relu(u8_out activations, const float* values, int count) noexcept nogil:
    """Clipped ReLU. The biases include 0.5, so truncation rounds to nearest."""
    cdef Py_ssize_t i
    for i in range(count):
        activations[i] = min(max(<int32_t>values[i], 0), 127)


cdef dot_inlined convolve_tile(
    const Layer* layer, TensorView source, TensorView out, int size, int first, int pixel_count,
    const Py_ssize_t* step_offsets, Py_ssize_t step_count
) noexcept nogil:
    cdef const uint8_t* sources[DOT_PIXELS]
    cdef uint8_t* destinations[DOT_PIXELS]
    cdef int32_t totals[DOT_PIXELS * BLOCK]
    cdef float values[DOT_PIXELS * BLOCK]
    cdef uint8_t activations[DOT_PIXELS * BLOCK]
    cdef Py_ssize_t pixel, block, offset, x = first % size, y = first // size
    for pixel in range(pixel_count):
        sources[pixel] = offset_view(source, layer.stride * x, layer.stride * y, 0).data
        destinations[pixel] = offset_view(out, x, y, 0).data
        x += 1
        if x == size:
            x, y = 0, y + 1
    for block in range(layer.outputs // BLOCK):
        offset = block * BLOCK
        sum_tile(
            totals, sources, pixel_count, layer.weights + offset * step_count * STEP, step_offsets,
            step_count
        )
        scale_tile(values, totals, pixel_count, layer.scales + offset, layer.biases + offset)
        if layer.has_relu:
            apply_relu(activations, values, pixel_count * BLOCK)
            for pixel in range(pixel_count):
                memcpy(destinations[pixel] + offset, activations + pixel * BLOCK, BLOCK)
        else:
            for pixel in range(pixel_count):
                memcpy(
                    <float*>destinations[pixel] + offset, values + pixel * BLOCK,
                    BLOCK * sizeof(float)
                )


cdef dot_kernel convolve_all(
    const Layer* layer, TensorView source, TensorView out, int size
) noexcept nogil:
    cdef Py_ssize_t step_offsets[MAX_STEPS]  # bytes from each step's input to the next
    cdef Py_ssize_t x, y, i, step_count = 0
    cdef int first = 0
    for y in range(layer.kernel_size):
        for x in range(layer.taps):
            for i in range(layer.inputs // STEP):
                step_offsets[step_count] = y * source.row_bytes + x * source.pixel_bytes + i * STEP
                step_count += 1
    for i in range(step_count):
        step_offsets[i] = step_offsets[i + 1] - step_offsets[i] if i + 1 < step_count else 0
    while first + DOT_PIXELS <= size * size:
        convolve_tile(layer, source, out, size, first, DOT_PIXELS, step_offsets, step_count)
        first += DOT_PIXELS
    while first < size * size:
        convolve_tile(layer, source, out, size, first, 1, step_offsets, step_count)
        first += 1


cdef void convolve_tiles(
    const Layer* layer, TensorView source, TensorView out, int size
) noexcept nogil:
    convolve_all(layer, source, out, size)


cdef bint is_supported() noexcept:
    return DOT_IS_SUPPORTED != 0
