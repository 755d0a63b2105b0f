"""Histograms of oriented gradients (HOG)."""

cimport cython
from libc.math cimport M_PI, fabs, remainder
from libc.stdint cimport int16_t

from ..base.simd cimport VECTOR_BYTES, inlined, kernel, u16_out, u16v
from .fft cimport CHANNELS, GRID_SIZE

cdef enum:
    CELL_BYTES = 2 * CHANNELS
    VECTORS = CELL_BYTES // VECTOR_BYTES
    # A sector's index is its quarter of the octant in two bits, then these flags.
    STEEP = 4
    LEFTWARD = 8
    UPWARD = 16
    SECTORS = 32
    FULL_VOTE = MAGNITUDE_UNIT // 4

cdef u16v VOTES[SECTORS * VECTORS]


cdef void fill_vote_table() noexcept:
    cdef uint16_t* votes = <uint16_t*>VOTES
    cdef double angle, distance
    cdef int sector, orientation
    for sector in range(SECTORS):
        angle = (sector % 4 + 0.5) * 2 * M_PI / SECTORS
        angle = M_PI / 2 - angle if sector & STEEP else angle
        angle = M_PI - angle if sector & LEFTWARD else angle
        angle = -angle if sector & UPWARD else angle
        for orientation in range(ORIENTATIONS):
            distance = fabs(
                remainder(angle / (2 * M_PI) * ORIENTATIONS - orientation, ORIENTATIONS)
            )
            votes[sector * CHANNELS + orientation] = round(FULL_VOTE * max(0, 1 - distance))
        votes[sector * CHANNELS + MAGNITUDE_LANE] = FULL_VOTE


fill_vote_table()


cdef inlined compute_row_gradients(
    u16_out vote_offsets, u16_out magnitudes, const uint8_t* row, Py_ssize_t size
) noexcept nogil:
    """The casts keep the arithmetic in 16-bit lanes."""
    cdef Py_ssize_t x
    cdef uint8_t left, right, up, below, dx, dy, octant
    cdef int16_t low, high, quarter
    for x in range(size):
        left, right, up, below = row[x - 1], row[x + 1], row[x - size], row[x + size]
        dx, dy = max(left, right) - min(left, right), max(up, below) - min(up, below)
        octant = (
            <uint8_t>(STEEP if dy > dx else 0)
            | <uint8_t>(LEFTWARD if right < left else 0)
            | <uint8_t>(UPWARD if below < up else 0)
        )
        low, high = min(dx, dy), max(dx, dy)
        # The tangents of 1/4, 1/2 and 3/4 of an octant are near 1/5, 5/12 and 2/3.
        quarter = (
            <int16_t>(<int16_t>(5 * low) > high)
            + <int16_t>(<int16_t>(12 * low) > <int16_t>(5 * high))
            + <int16_t>(<int16_t>(3 * low) > <int16_t>(2 * high))
        )
        vote_offsets[x] = (octant + quarter) * CELL_BYTES
        magnitudes[x] = min(<int16_t>(high + (<int16_t>(3 * low) >> 3)), <int16_t>255)
    magnitudes[0] = magnitudes[size - 1] = 0


cdef inlined accumulate_votes(
    u16v* blocks, const uint16_t* offsets, const uint16_t* magnitudes, Py_ssize_t size
) noexcept nogil:
    cdef const char* votes = <const char*>VOTES
    cdef const u16v* a
    cdef const u16v* b
    cdef const u16v* c
    cdef const u16v* d
    cdef uint16_t sa, sb, sc, sd
    cdef Py_ssize_t x, v
    for x in range(size // 2):
        a, sa = <const u16v*>(votes + offsets[2 * x]), magnitudes[2 * x]
        b, sb = <const u16v*>(votes + offsets[2 * x + 1]), magnitudes[2 * x + 1]
        c, sc = <const u16v*>(votes + offsets[size + 2 * x]), magnitudes[size + 2 * x]
        d, sd = <const u16v*>(votes + offsets[size + 2 * x + 1]), magnitudes[size + 2 * x + 1]
        for v in range(VECTORS):
            blocks[x * VECTORS + v] = a[v] * sa + b[v] * sb + c[v] * sc + d[v] * sd


cdef inlined pool_blocks(
    u16v* out, const u16v* a, const u16v* b, const u16v* c, const u16v* d, Py_ssize_t cell_count
) noexcept nogil:
    """Bilinear weights of 1, 3, 3 and 1 split each block between its two nearest cells."""
    cdef Py_ssize_t v
    for v in range(cell_count * VECTORS):
        out[v] = (a[v] + d[v] + (b[v] + c[v]) * 3) >> 3


cdef kernel fill_histograms(
    uint16_t* histograms, RowBuffers rows, const uint8_t* luma, int size
) noexcept nogil:
    cdef Py_ssize_t cell_count = size // CELL_SIZE
    cdef Py_ssize_t row_vectors = cell_count * VECTORS
    cdef u16v* blocks = <u16v*>rows.blocks + VECTORS
    cdef u16v* pooled = <u16v*>rows.pooled
    cdef u16v* block
    cdef Py_ssize_t x, y, i, row
    for y in range(2 * cell_count):
        for i in range(2):
            row = min(max(2 * y + i, 1), size - 2)
            compute_row_gradients(
                rows.vote_offsets + i * size, rows.magnitudes + i * size, luma + row * size, size
            )
        accumulate_votes(blocks, rows.vote_offsets, rows.magnitudes, size)
        for i in range(VECTORS):
            blocks[i - VECTORS] = blocks[i]
            blocks[2 * row_vectors + i] = blocks[2 * row_vectors + i - VECTORS]
        for x in range(cell_count):
            block = blocks + 2 * x * VECTORS
            pool_blocks(
                pooled + (y & 3) * row_vectors + x * VECTORS,
                block - VECTORS, block, block + VECTORS, block + 2 * VECTORS, 1,
            )
        if y == 2 * cell_count - 1 or (y > 0 and y % 2 == 0):
            row = (y - 1) // 2
            pool_blocks(
                <u16v*>histograms + row * row_vectors,
                pooled + (max(2 * row - 1, 0) & 3) * row_vectors,
                pooled + (2 * row & 3) * row_vectors, pooled + (2 * row + 1 & 3) * row_vectors,
                pooled + (y & 3) * row_vectors, cell_count,
            )


@cython.final
cdef class GradientHistograms:
    def __init__(self, Memory memory):
        memory.scratch.reserve(&self.histograms, GRID_SIZE * GRID_SIZE * CELL_BYTES)
        memory.scratch.reserve(
            &self.rows.vote_offsets, 2 * GRID_SIZE * CELL_SIZE * sizeof(uint16_t)
        )
        memory.scratch.reserve(&self.rows.magnitudes, 2 * GRID_SIZE * CELL_SIZE * sizeof(uint16_t))
        memory.scratch.reserve(&self.rows.blocks, (2 * GRID_SIZE + 2) * CELL_BYTES)
        memory.scratch.reserve(&self.rows.pooled, 4 * GRID_SIZE * CELL_BYTES)

    cdef void compute_histograms(self, const uint8_t* luma, int size) noexcept nogil:
        fill_histograms(self.histograms, self.rows, luma, size)
