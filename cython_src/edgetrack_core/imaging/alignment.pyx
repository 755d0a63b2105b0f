"""Aligns a frame with a keyframe of the target."""

cimport cython
from libc.math cimport M_PI, sinf, sqrtf
from libc.stdint cimport uint16_t
from libc.string cimport memcpy

from ..base.geometry cimport clamp, scale_box
from ..base.memory cimport Memory
from ..base.simd cimport float_out, inlined, kernel, u8_out
from .reticle cimport inpaint_strokes

cdef enum:
    PATCH_SIZE = 48
    MARGIN = (PATCH_SIZE - KEYFRAME_SIZE) // 2
    MAX_SHIFT = MARGIN - 2  # the smoothing and the gradient each take a pixel

# The columns of the least-squares problem. The last two are its right-hand sides.
cdef enum:
    BRIGHTNESS
    SHIFT_X
    SHIFT_Y
    SCALE
    DIFFERENCE
    KEYFRAME
    COLUMN_COUNT

cdef float NOISE_VARIANCE = 1  # grey levels squared; it also regularises the step
cdef float MAX_STEP = 1.5  # pixels, within which the gradient is valid
cdef float WINDOW[KEYFRAME_SIZE]  # the square root of a pixel's weight, along one axis
WINDOW[:] = [sqrtf(sinf(M_PI * (i + 0.5) / KEYFRAME_SIZE)) for i in range(KEYFRAME_SIZE)]


cdef kernel smooth_patch(u8_out smoothed, const uint8_t* luma) noexcept nogil:
    """A 3 by 3 binomial filter. The border is left invalid."""
    cdef uint16_t sums[PATCH_SIZE * (PATCH_SIZE - 2)]
    cdef Py_ssize_t i
    for i in range(PATCH_SIZE * (PATCH_SIZE - 2)):
        sums[i] = luma[i] + 2 * luma[i + PATCH_SIZE] + luma[i + 2 * PATCH_SIZE]
    for i in range(1, PATCH_SIZE * (PATCH_SIZE - 2) - 1):
        smoothed[PATCH_SIZE + i] = <uint16_t>(sums[i - 1] + 2 * sums[i] + sums[i + 1] + 8) >> 4


cdef kernel find_shift(
    int* best_offset, const uint8_t* patch, const uint8_t* keyframe
) noexcept nogil:
    """Outputs the offset in `patch` of the window with the least sum of absolute differences.

    The sum takes every second row of the central three quarters.
    """
    cdef const uint8_t* window
    cdef int dx, dy, total, best_total = 1 << 30
    cdef Py_ssize_t x, y
    for dy in range(-MAX_SHIFT, MAX_SHIFT + 1):
        for dx in range(-MAX_SHIFT, MAX_SHIFT + 1):
            window = patch + (MARGIN + dy) * PATCH_SIZE + MARGIN + dx
            total = dx * dx + dy * dy  # breaks ties, as along a straight edge
            for y in range(2, KEYFRAME_SIZE // 2 - 2):
                for x in range(KEYFRAME_SIZE):
                    total += abs(
                        <int>window[2 * y * PATCH_SIZE + x] - keyframe[2 * y * KEYFRAME_SIZE + x]
                    )
            if total < best_total:
                best_total, best_offset[0] = total, window - patch


cdef inlined fill_columns(
    float_out columns, const uint8_t* window, const uint8_t* keyframe
) noexcept nogil:
    cdef float weight, gradient_x, gradient_y, centre = (KEYFRAME_SIZE - 1) / <float>2
    cdef const uint8_t* row
    cdef int x, y, i
    for y in range(KEYFRAME_SIZE):
        row = window + y * PATCH_SIZE
        for x in range(KEYFRAME_SIZE):
            i, weight = y * KEYFRAME_SIZE + x, WINDOW[y] * WINDOW[x]
            gradient_x = weight * <float>0.5 * (row[x + 1] - row[x - 1])
            gradient_y = weight * <float>0.5 * (row[x + PATCH_SIZE] - row[x - PATCH_SIZE])
            columns[BRIGHTNESS * KEYFRAME_AREA + i] = weight
            columns[SHIFT_X * KEYFRAME_AREA + i] = gradient_x
            columns[SHIFT_Y * KEYFRAME_AREA + i] = gradient_y
            columns[SCALE * KEYFRAME_AREA + i] = (
                (x - centre) * gradient_x + (y - centre) * gradient_y
            ) * (<float>2 / KEYFRAME_SIZE)
            columns[DIFFERENCE * KEYFRAME_AREA + i] = weight * (keyframe[i] - row[x])
            columns[KEYFRAME * KEYFRAME_AREA + i] = weight * keyframe[i]


cdef kernel compute_gram_matrix(
    float_out gram, float* columns, const uint8_t* window, const uint8_t* keyframe
) noexcept nogil:
    """Outputs the upper triangle."""
    cdef Py_ssize_t row, column, i
    cdef float total
    fill_columns(columns, window, keyframe)
    for row in range(COLUMN_COUNT):
        for column in range(row, COLUMN_COUNT):
            total = 0
            for i in range(KEYFRAME_AREA):
                total += columns[row * KEYFRAME_AREA + i] * columns[column * KEYFRAME_AREA + i]
            gram[row * COLUMN_COUNT + column] = total


@cython.final
cdef class Aligner:
    def __init__(self, Memory memory):
        self.patch = Patch(memory, PATCH_SIZE, PATCH_SIZE, False)
        memory.scratch.reserve(&self.smoothed, PATCH_SIZE * PATCH_SIZE)
        memory.scratch.reserve(&self.columns, COLUMN_COUNT * KEYFRAME_AREA * sizeof(float))

    cdef void sample_patch(
        self, const Frame* frame, CentreBox box, const Reticle* reticle
    ) noexcept nogil:
        self.patch.sample(frame, scale_box(box, <float>PATCH_SIZE / KEYFRAME_SIZE))
        inpaint_strokes(reticle, self.patch)
        smooth_patch(self.smoothed, self.patch.luma)

    cdef void copy_keyframe(self, uint8_t* keyframe) noexcept nogil:
        cdef int y
        for y in range(KEYFRAME_SIZE):
            memcpy(
                keyframe + y * KEYFRAME_SIZE, self.smoothed + (MARGIN + y) * PATCH_SIZE + MARGIN,
                KEYFRAME_SIZE,
            )

    cdef Alignment align_keyframe(self, const uint8_t* keyframe) noexcept nogil:
        cdef float gram[COLUMN_COUNT][COLUMN_COUNT]
        cdef float step[DIFFERENCE]
        cdef int offset, pivot, row, column
        find_shift(&offset, self.smoothed, keyframe)
        compute_gram_matrix(gram[0], self.columns, self.smoothed + offset, keyframe)
        cdef float noise = NOISE_VARIANCE * gram[0][0]
        cdef float variance = (
            gram[<int>KEYFRAME][<int>KEYFRAME] - gram[0][<int>KEYFRAME] ** 2 / gram[0][0]
        )
        # Gaussian elimination leaves the sum of the squared residuals on the diagonal.
        for pivot in range(DIFFERENCE):
            gram[pivot][pivot] += noise * (pivot != BRIGHTNESS) / 4
            for row in range(pivot + 1, KEYFRAME):
                for column in range(row, KEYFRAME):
                    gram[row][column] -= gram[pivot][row] * gram[pivot][column] / gram[pivot][pivot]
        for pivot in range(SCALE, BRIGHTNESS, -1):
            step[pivot] = gram[pivot][<int>DIFFERENCE]
            for column in range(pivot + 1, DIFFERENCE):
                step[pivot] -= gram[pivot][column] * step[column]
            step[pivot] = clamp(step[pivot] / gram[pivot][pivot], -MAX_STEP, MAX_STEP)
        cdef float size = KEYFRAME_SIZE + 2 * step[<int>SCALE]
        return Alignment(
            self.patch.to_frame(CentreBox(
                offset % PATCH_SIZE + KEYFRAME_SIZE // 2 + step[<int>SHIFT_X],
                offset // PATCH_SIZE + KEYFRAME_SIZE // 2 + step[<int>SHIFT_Y], size, size,
            )),
            (gram[<int>DIFFERENCE][<int>DIFFERENCE] + noise) / (max(variance, <float>0) + noise),
        )
