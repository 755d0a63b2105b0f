"""The discriminative correlation filter that localises fusion's target."""

cimport cython
from libc.math cimport M_PI, cosf, expf, powf, sinf, sqrtf
from libc.string cimport memset

from ..base.geometry cimport clamp
from ..base.simd cimport VECTOR_BYTES, float_out, floatv, inlined, kernel
from ..imaging.fft cimport (
    CHANNEL_PAIRS, CHANNELS, GRID_FLOATS, GRID_SIZE, MAP_FLOATS, ROW_STRIDE, compute_fft,
    compute_inverse_fft, compute_inverse_map_fft,
)

cdef enum:
    LANES = VECTOR_BYTES // 4
    IMAGINARY = CHANNEL_PAIRS // LANES  # vectors from a cell's real parts to its imaginary parts

cdef float WINDOW_POWER = 1.3
cdef float LABEL_SIGMA = 0.08  # relative to the target's size
# For each of the two solves: the ridge penalty on the distance from its initial weights.
cdef float FIRST_REGULARISATION = 41
cdef float SECOND_REGULARISATION = 410


# The offsets of frequencies k and -k in a grid.
cdef struct ConjugateIndices:
    Py_ssize_t positive, negative


cdef inline ConjugateIndices get_conjugate_indices(int x, int y) noexcept nogil:
    return ConjugateIndices(
        y * ROW_STRIDE + x * CHANNELS,
        (-y & GRID_SIZE - 1) * ROW_STRIDE + (-x & GRID_SIZE - 1) * CHANNELS
    )


cdef inlined sum_lanes(const floatv* vector, float* total) noexcept nogil:
    cdef int lane
    total[0] = 0
    for lane in range(LANES):
        total[0] += (<const float*>vector)[lane]


cdef inlined correlate_frequency(
    const float* weights, const float* sample, ConjugateIndices k, float* re, float* im
) noexcept nogil:
    cdef const floatv* w = <const floatv*>(weights + k.positive)
    cdef const floatv* z = <const floatv*>(sample + k.positive)
    cdef const floatv* mw = <const floatv*>(weights + k.negative)
    cdef const floatv* mz = <const floatv*>(sample + k.negative)
    cdef floatv real[IMAGINARY]
    cdef floatv imaginary[IMAGINARY]
    cdef int i, j
    for i in range(IMAGINARY):
        j = i + IMAGINARY
        real[i] = w[i] * z[i] + w[j] * z[j] + mw[i] * mz[i] + mw[j] * mz[j]
        imaginary[i] = w[i] * z[j] - w[j] * z[i] - mw[i] * mz[j] + mw[j] * mz[i]
    for i in range(1, IMAGINARY):
        real[0], imaginary[0] = real[0] + real[i], imaginary[0] + imaginary[i]
    sum_lanes(real, re)
    sum_lanes(imaginary, im)


cdef kernel correlate_spectra(
    float_out spectrum, const float* weights, const float* sample
) noexcept nogil:
    """Computes the response's spectrum, transposed."""
    cdef int x, y, positive, negative
    cdef float re, im, sign
    for y in range(GRID_SIZE // 2 + 1):
        for x in range(GRID_SIZE):
            correlate_frequency(weights, sample, get_conjugate_indices(x, y), &re, &im)
            sign = 1 - 2 * (x + y & 1)  # fftshift: moves zero shift to the map's centre
            positive = x * GRID_SIZE + y
            negative = (-x & GRID_SIZE - 1) * GRID_SIZE + (-y & GRID_SIZE - 1)
            spectrum[positive] = spectrum[negative] = sign * re
            spectrum[MAP_FLOATS + positive], spectrum[MAP_FLOATS + negative] = sign * im, -sign * im


cdef inlined add_product(
    float* cell, float decay, const float* source, float re, float im
) noexcept nogil:
    """cell = keep * cell + (re + i im) * source"""
    cdef floatv* out = <floatv*>cell
    cdef const floatv* z = <const floatv*>source
    cdef int i, j
    for i in range(IMAGINARY):
        j = i + IMAGINARY
        out[i], out[j] = (
            out[i] * decay + z[i] * re - z[j] * im, out[j] * decay + z[j] * re + z[i] * im
        )


cdef kernel update_model(
    float* model, const float* sample, float dx, float dy, float learning_rate
) noexcept nogil:
    """EMA update. A phase shift centres the target, which avoids resampling the patch."""
    cdef float cosines[GRID_SIZE]
    cdef float sines[GRID_SIZE]
    cdef float phase, row_cos, row_sin
    cdef int x, y, offset
    for x in range(GRID_SIZE):
        phase = <float>(2 * M_PI / GRID_SIZE) * dx * (x if x < GRID_SIZE // 2 else x - GRID_SIZE)
        cosines[x], sines[x] = cosf(phase), sinf(phase)
    for y in range(GRID_SIZE):
        phase = <float>(2 * M_PI / GRID_SIZE) * dy * (y if y < GRID_SIZE // 2 else y - GRID_SIZE)
        row_cos, row_sin = learning_rate * cosf(phase), learning_rate * sinf(phase)
        for x in range(GRID_SIZE):
            offset = y * ROW_STRIDE + x * CHANNELS
            add_product(
                model + offset, <float>1 - learning_rate, sample + offset,
                cosines[x] * row_cos - sines[x] * row_sin,
                cosines[x] * row_sin + sines[x] * row_cos,
            )


cdef kernel solve_ridge(
    float* weights, const float* model, const float* label, float regularisation, float* peak
) noexcept nogil:
    """Regresses the model's response towards `label`, and outputs the new response peak."""
    cdef int x, y
    cdef ConjugateIndices k
    cdef float re, im, energy, unused, step, error
    cdef float total = 0
    for y in range(GRID_SIZE // 2 + 1):
        for x in range(GRID_SIZE if 0 < y < GRID_SIZE // 2 else GRID_SIZE // 2 + 1):
            k = get_conjugate_indices(x, y)
            correlate_frequency(weights, model, k, &re, &im)
            correlate_frequency(model, model, k, &energy, &unused)
            step = <float>1 / (energy + regularisation)
            error = (label[x] * label[y] - re) * step
            add_product(weights + k.positive, 1, model + k.positive, error, im * step)
            total += re + error * energy
            if k.negative != k.positive:
                add_product(weights + k.negative, 1, model + k.negative, error, -im * step)
                total += re + error * energy
    peak[0] = total


cdef kernel apply_mask(float* grid, const float* masks) noexcept nogil:
    cdef int x, y, i
    cdef floatv* cell
    cdef float mask
    for y in range(GRID_SIZE):
        for x in range(GRID_SIZE):
            cell = <floatv*>(grid + y * ROW_STRIDE + x * CHANNELS)
            mask = masks[x] * masks[GRID_SIZE + y]
            for i in range(2 * IMAGINARY):
                cell[i] = cell[i] * mask


cdef kernel scale_weights(float_out weights, float scale) noexcept nogil:
    cdef int i
    for i in range(GRID_FLOATS):
        weights[i] *= scale


cdef kernel apply_window(float* sample, const float* cells, const float* window) noexcept nogil:
    cdef int x, y, i
    cdef floatv* out
    cdef const floatv* cell
    cdef float weight
    for y in range(GRID_SIZE):
        for x in range(GRID_SIZE):
            out, weight = <floatv*>(sample + y * ROW_STRIDE + x * CHANNELS), window[x] * window[y]
            cell = <const floatv*>(cells + (y * GRID_SIZE + x) * CHANNELS)
            for i in range(2 * IMAGINARY):
                out[i] = cell[i] * weight


@cython.final
cdef class Spectrum:
    def __init__(self, Memory memory):
        memory.constants.reserve(&self.window, GRID_SIZE * sizeof(float))
        memory.scratch.reserve(&self.sample, GRID_FLOATS * sizeof(float))
        memory.scratch.reserve(&self.response, 2 * MAP_FLOATS * sizeof(float))

    cdef void init_window(self) noexcept nogil:
        cdef int i
        for i in range(GRID_SIZE):
            self.window[i] = powf(sinf(M_PI * (i + 0.5) / GRID_SIZE), WINDOW_POWER)

    cdef void transform_features(self, const float* cells) noexcept nogil:
        apply_window(self.sample, cells, self.window)
        compute_fft(self.sample, 0, GRID_SIZE)


@cython.final
cdef class CorrelationFilter:
    def __init__(self, Memory memory):
        memory.state.reserve(&self.model, GRID_FLOATS * sizeof(float))
        memory.state.reserve(&self.weights, GRID_FLOATS * sizeof(float))
        memory.state.reserve(&self.label, GRID_SIZE * sizeof(float))
        memory.state.reserve(&self.masks, 2 * GRID_SIZE * sizeof(float))

    cdef void set_target_size(self, float width_cells, float height_cells) noexcept nogil:
        cdef float sigma = LABEL_SIGMA * sqrtf(width_cells * height_cells) / GRID_SIZE
        cdef float frequency, inset
        cdef int i
        self.row_count = 0
        for i in range(GRID_SIZE):
            frequency = M_PI * sigma * min(i, GRID_SIZE - i)
            self.label[i] = sigma * sqrtf(2 * M_PI) * expf(-2 * frequency * frequency)
            inset = 0.5 - abs(i - (GRID_SIZE - 1) / 2.0)
            # The division normalises the unnormalised FFT pair.
            self.masks[i] = clamp(width_cells / 2 + inset, 0, 1) / MAP_FLOATS
            self.masks[GRID_SIZE + i] = clamp(height_cells / 2 + inset, 0, 1)
            self.row_count += self.masks[GRID_SIZE + i] > 0
        self.first_row = (GRID_SIZE - self.row_count) // 2

    cdef void compute_response(self, Spectrum spectrum) noexcept nogil:
        correlate_spectra(spectrum.response, self.weights, spectrum.sample)
        compute_inverse_map_fft(spectrum.response)

    cdef void update(
        self, Spectrum spectrum, float dx, float dy, float learning_rate
    ) noexcept nogil:
        cdef float peak
        update_model(self.model, spectrum.sample, dx, dy, learning_rate)
        memset(self.weights, 0, GRID_FLOATS * sizeof(float))
        solve_ridge(self.weights, self.model, self.label, FIRST_REGULARISATION, &peak)
        compute_inverse_fft(self.weights, self.first_row, self.row_count)
        apply_mask(self.weights, self.masks)
        compute_fft(self.weights, self.first_row, self.row_count)
        solve_ridge(self.weights, self.model, self.label, SECOND_REGULARISATION, &peak)
        scale_weights(self.weights, 1 / (peak + 1e-4))
