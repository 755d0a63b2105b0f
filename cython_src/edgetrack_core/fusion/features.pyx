"""Feature extraction for fusion: HOG, luma, chroma and colour likelihood."""

cimport cython
from libc.math cimport logf, sqrtf
from libc.stdint cimport uint16_t
from libc.string cimport memcpy

from ..base.geometry cimport Rect, get_area, round_to_rect, scale_box
from ..base.memory cimport Memory
from ..base.simd cimport VECTOR_BYTES, float_out, floatv, inlined, kernel, u8_out
from ..imaging.fft cimport MAP_FLOATS
from ..imaging.gradients cimport MAGNITUDE_LANE, MAGNITUDE_UNIT
from ..imaging.reticle cimport inpaint_strokes

cdef enum:
    VECTORS = CHANNELS * 4 // VECTOR_BYTES

# HOG bins are divided by the neighbourhood's gradient energy, with a floor of one grey level plus
# this fraction of the patch's mean magnitude. They are then clipped, and HOG_MEAN is subtracted.
cdef float RELATIVE_FLOOR = 0.1
# A small target whose magnitude exceeds this multiple of the mean raises the floor by the excess.
# Otherwise normalisation would amplify a faint background, such as cloud, to the same level.
cdef float SMALL_TARGET_RATIO = 9
cdef float HOG_CLIP = 0.23
cdef float HOG_MEAN = 0.055
# Luma and chroma are divided by their standard deviation over the patch, plus a floor.
cdef float LUMA_WEIGHT = 0.1
cdef float LUMA_FLOOR = 10
cdef float CHROMA_WEIGHT = 0.2
cdef float CHROMA_FLOOR = 4
cdef float LIKELIHOOD_WEIGHT = 0.1
cdef float SURROUND_SCALE = 1.6  # in box sizes
# Quantisation scales from features to the network's input.
cdef float HOG_INPUT_SCALE = 127 / HOG_CLIP
cdef float LUMA_INPUT_SCALE = 250
cdef float CHROMA_INPUT_SCALE = 130
cdef float ASPECT_INPUT_SCALE = 40


cdef inlined pool_channel(
    float_out out, ChannelStatistics* statistics, const uint8_t* plane, Py_ssize_t cell_size
) noexcept nogil:
    """Average-pools `plane` into cells, and subtracts the mean."""
    cdef Py_ssize_t x, y, i
    cdef uint16_t columns[GRID_SIZE * CELL_SIZE]
    cdef uint16_t total
    cdef float mean = 0
    cdef float squares = 0
    for y in range(GRID_SIZE):
        for x in range(GRID_SIZE * cell_size):
            total = 0
            for i in range(cell_size):
                total += plane[(y * cell_size + i) * GRID_SIZE * cell_size + x]
            columns[x] = total
        for x in range(GRID_SIZE):
            total = 0
            for i in range(cell_size):
                total += columns[x * cell_size + i]
            out[y * GRID_SIZE + x] = total * (<float>1 / (cell_size * cell_size))
    for i in range(MAP_FLOATS):
        mean += out[i]
    mean /= MAP_FLOATS
    for i in range(MAP_FLOATS):
        out[i] -= mean
        squares += out[i] * out[i]
    statistics.mean, statistics.variance = mean, squares / MAP_FLOATS


cdef inlined compute_hog_gains(
    float_out gains, float_out energy, const uint16_t* histograms
) noexcept nogil:
    cdef float smooth[GRID_SIZE + 2]
    cdef const float* above
    cdef const float* below
    cdef Py_ssize_t x, y
    cdef float magnitude
    cdef float floor = 0
    cdef uint16_t max_magnitude = 0
    for x in range(MAP_FLOATS):
        magnitude = histograms[x * CHANNELS + MAGNITUDE_LANE]
        energy[x] = magnitude * magnitude * <float>0.0625
        floor += magnitude
    for y in range(GRID_SIZE // 4, 3 * GRID_SIZE // 4):
        for x in range(GRID_SIZE // 4, 3 * GRID_SIZE // 4):
            max_magnitude = max(
                max_magnitude, histograms[(y * GRID_SIZE + x) * CHANNELS + MAGNITUDE_LANE]
            )
    floor /= MAP_FLOATS
    floor = (
        MAGNITUDE_UNIT + RELATIVE_FLOOR * floor
        + max(max_magnitude - SMALL_TARGET_RATIO * floor, <float>0)
    )
    for y in range(GRID_SIZE):
        above = energy + max(y - 1, 0) * GRID_SIZE
        below = energy + min(y + 1, GRID_SIZE - 1) * GRID_SIZE
        for x in range(GRID_SIZE):
            smooth[x + 1] = above[x] + <float>2 * energy[y * GRID_SIZE + x] + below[x]
        smooth[0], smooth[GRID_SIZE + 1] = smooth[1], smooth[GRID_SIZE]
        for x in range(GRID_SIZE):
            magnitude = smooth[x] + <float>2 * smooth[x + 1] + smooth[x + 2] + floor * floor
            gains[y * GRID_SIZE + x] = <float>1 / sqrtf(magnitude)


cdef inlined write_row(
    float* out, const uint16_t* histograms, const float* gains, const float* dense_maps,
    const ChannelStatistics* statistics
) noexcept nogil:
    cdef Py_ssize_t x, channel
    cdef float gain
    cdef float clip = HOG_CLIP
    cdef float mean = HOG_MEAN
    cdef float scales[DENSE_CHANNELS]
    cdef floatv* vectors = <floatv*>out
    for channel in range(DENSE_CHANNELS):
        scales[channel] = statistics[channel].scale
    # Four separate loops, since compilers vectorise each of them but not the fused loop.
    for x in range(GRID_SIZE * CHANNELS):
        out[x] = histograms[x]
    for x in range(GRID_SIZE):
        gain = gains[x]
        for channel in range(VECTORS):
            vectors[x * VECTORS + channel] = vectors[x * VECTORS + channel] * gain
    for x in range(GRID_SIZE * CHANNELS):
        out[x] = min(out[x], clip) - mean
    for x in range(GRID_SIZE):
        for channel in range(DENSE_CHANNELS):
            out[x * CHANNELS + ORIENTATIONS + channel] = (
                dense_maps[channel * MAP_FLOATS + x] * scales[channel]
            )


cdef kernel assemble_features(
    float* cells, const uint16_t* histograms, float* gains, float* dense_maps,
    ChannelStatistics* statistics, const uint8_t** planes
) noexcept nogil:
    cdef int y, channel
    compute_hog_gains(gains, dense_maps, histograms)
    pool_channel(dense_maps, statistics, planes[0], CELL_SIZE)
    for channel in range(1, DENSE_CHANNELS):
        pool_channel(
            dense_maps + channel * MAP_FLOATS, statistics + channel, planes[channel], CELL_SIZE // 2
        )
    statistics[0].scale = LUMA_WEIGHT / (sqrtf(statistics[0].variance) + LUMA_FLOOR)
    statistics[1].scale = statistics[2].scale = CHROMA_WEIGHT / (
        sqrtf(statistics[1].variance + statistics[2].variance) + CHROMA_FLOOR
    )
    statistics[3].scale = LIKELIHOOD_WEIGHT / 255
    for y in range(GRID_SIZE):
        write_row(
            cells + y * GRID_SIZE * CHANNELS, histograms + y * GRID_SIZE * CHANNELS,
            gains + y * GRID_SIZE, dense_maps + y * GRID_SIZE, statistics,
        )


cdef inline uint8_t quantise_activation(float value) noexcept nogil:
    return min(max(<int>value, 0), 127)


cdef inlined encode_cells(
    u8_out activations, const float* cells, const float* scales, const float* offsets
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(GRID_SIZE * CHANNELS):
        activations[x] = quantise_activation(cells[x] * scales[x] + offsets[x])


cdef inlined encode_detail(
    u8_out activations, const uint8_t* luma, const uint8_t* likelihood, float scale, float offset
) noexcept nogil:
    cdef Py_ssize_t x
    cdef uint16_t total
    for x in range(PATCH_SIZE // 2):
        total = (
            luma[2 * x] + luma[2 * x + 1] + luma[PATCH_SIZE + 2 * x] + luma[PATCH_SIZE + 2 * x + 1]
        )
        activations[2 * x] = quantise_activation(total * scale + offset)
        activations[2 * x + 1] = likelihood[x] >> 1


cdef kernel encode_network_input(
    uint8_t* out, Py_ssize_t row_bytes, const float* cells, const uint8_t* luma,
    const uint8_t* likelihood, ChannelStatistics luma_statistics, float aspect_ratio
) noexcept nogil:
    cdef float scales[GRID_SIZE * CHANNELS]
    cdef float offsets[GRID_SIZE * CHANNELS]
    cdef uint8_t activations[GRID_SIZE * CHANNELS]
    cdef uint8_t detail[2 * PATCH_SIZE]
    cdef float scale = luma_statistics.scale * LUMA_INPUT_SCALE
    cdef uint8_t* cell
    cdef Py_ssize_t x, y, i
    for i in range(CHANNELS):
        scales[i] = HOG_INPUT_SCALE if i < ORIENTATIONS else CHROMA_INPUT_SCALE
        offsets[i] = HOG_MEAN * HOG_INPUT_SCALE + 0.5 if i < ORIENTATIONS else 64.5
    scales[ORIENTATIONS] = LUMA_INPUT_SCALE
    # The likelihood is in the detail channels, so its own channel encodes the aspect ratio.
    scales[CHANNELS - 1], offsets[CHANNELS - 1] = 0, 64.5 + ASPECT_INPUT_SCALE * logf(aspect_ratio)
    for x in range(1, GRID_SIZE):
        memcpy(scales + x * CHANNELS, scales, CHANNELS * sizeof(float))
        memcpy(offsets + x * CHANNELS, offsets, CHANNELS * sizeof(float))
    for y in range(GRID_SIZE):
        encode_cells(activations, cells + y * GRID_SIZE * CHANNELS, scales, offsets)
        for i in range(2):
            encode_detail(
                detail + i * PATCH_SIZE, luma + (4 * y + 2 * i) * PATCH_SIZE,
                likelihood + (2 * y + i) * (PATCH_SIZE // 2), scale / 4,
                <float>64.5 - luma_statistics.mean * scale,
            )
        for x in range(GRID_SIZE):
            cell = out + y * row_bytes + x * INPUT_CHANNELS
            memcpy(cell, activations + x * CHANNELS, CHANNELS)
            memcpy(cell + CHANNELS, detail + 4 * x, 4)
            memcpy(cell + CHANNELS + 4, detail + PATCH_SIZE + 4 * x, 4)


cdef inline Rect to_map_rect(CentreBox box, int size) noexcept nogil:
    cdef float scale = <float>size / PATCH_SIZE
    return round_to_rect(
        CentreBox(box.x * scale, box.y * scale, box.w * scale, box.h * scale), size, size
    )


cdef int sum_likelihood(const uint8_t* likelihood, Rect rect) noexcept nogil:
    cdef Py_ssize_t x, y
    cdef int total = 0
    for y in range(rect.top, rect.bottom):
        for x in range(rect.left, rect.right):
            total += likelihood[y * (PATCH_SIZE // 2) + x]
    return total


@cython.final
cdef class FeatureExtractor:
    def __init__(self, Memory memory):
        self.patch = Patch(memory, PATCH_SIZE, PATCH_SIZE, True)
        self.colours = ColourMap(memory, self.patch)
        self.gradients = GradientHistograms(memory)
        memory.scratch.reserve(&self.gains, MAP_FLOATS * sizeof(float))
        memory.scratch.reserve(&self.dense_maps, DENSE_CHANNELS * MAP_FLOATS * sizeof(float))
        memory.scratch.reserve(&self.cells, CHANNELS * MAP_FLOATS * sizeof(float))

    cdef void sample_patch(self, const Frame* frame, CentreBox region) noexcept nogil:
        self.patch.sample(frame, region)
        inpaint_strokes(&self.reticle, self.patch)
        self.colours.quantise_patch(self.patch)

    cdef void extract_features(self, const uint8_t* table) noexcept nogil:
        cdef const uint8_t* planes[DENSE_CHANNELS]
        planes[0], planes[1], planes[2] = self.patch.luma, self.patch.chroma_u, self.patch.chroma_v
        planes[3] = self.colours.likelihood
        self.colours.back_project(table)
        self.gradients.compute_histograms(self.patch.luma, PATCH_SIZE)
        assemble_features(
            self.cells, self.gradients.histograms, self.gains, self.dense_maps, self.statistics,
            planes
        )

    cdef void encode_network_input(
        self, uint8_t* out, int row_bytes, float aspect_ratio
    ) noexcept nogil:
        encode_network_input(
            out, row_bytes, self.cells, self.patch.luma, self.colours.likelihood,
            self.statistics[0], aspect_ratio,
        )

    cdef float compute_colour_contrast(self, CentreBox box) noexcept nogil:
        cdef Rect inner = to_map_rect(box, PATCH_SIZE // 2)
        cdef Rect outer = to_map_rect(scale_box(box, SURROUND_SCALE), PATCH_SIZE // 2)
        cdef float object_sum = sum_likelihood(self.colours.likelihood, inner)
        cdef float surround_sum = sum_likelihood(self.colours.likelihood, outer) - object_sum
        cdef int surround_area = max(1, get_area(outer) - get_area(inner))
        return (object_sum / get_area(inner) - surround_sum / surround_area) / 255

    cdef float compute_log_texture(self, CentreBox box) noexcept nogil:
        cdef Rect rect = to_map_rect(box, GRID_SIZE)
        cdef float magnitude, squares = 0
        cdef int x, y
        for y in range(rect.top, rect.bottom):
            for x in range(rect.left, rect.right):
                magnitude = (
                    self.gradients.histograms[(y * GRID_SIZE + x) * CHANNELS + MAGNITUDE_LANE]
                )
                squares += magnitude * magnitude
        return logf(squares / get_area(rect) + MAGNITUDE_UNIT * MAGNITUDE_UNIT / 10) / 2
