# A 32 by 32 FFT of eight complex grids at once, one in each vector lane.
#
# A grid is 32 rows of cells, and a cell is eight real parts, then eight imaginary parts. Sixteen
# real channels are packed two to a complex number, and never need to be unpacked.

cdef enum:
    GRID_SIZE = 32
    CHANNELS = 16
    CHANNEL_PAIRS = CHANNELS // 2
    # In floats. One cell of padding keeps a column's cells out of a single cache set.
    ROW_STRIDE = (GRID_SIZE + 1) * CHANNELS
    GRID_FLOATS = GRID_SIZE * ROW_STRIDE
    MAP_FLOATS = GRID_SIZE * GRID_SIZE


# Pruned to `row_count` rows from `first_row`: the other rows must be zero in the forward input, and
# are undefined in the inverse output. Neither direction is normalised.
cdef void compute_fft(float* grid, int first_row, int row_count) noexcept nogil
cdef void compute_inverse_fft(float* grid, int first_row, int row_count) noexcept nogil
# One planar complex map, the real plane followed by the imaginary. The result is transposed.
cdef void compute_inverse_map_fft(float* complex_map) noexcept nogil
