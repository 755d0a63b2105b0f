"""A fixed-size fast Fourier transform with channels in the vector lanes."""

from libc.math cimport M_PI, cos, sin

from ..base.simd cimport VECTOR_BYTES, floatv, inlined, kernel

cdef enum:
    LANES = VECTOR_BYTES // 4

cdef float TWIDDLE_COS[GRID_SIZE]
cdef float TWIDDLE_SIN[GRID_SIZE]
for step in range(GRID_SIZE):
    TWIDDLE_COS[step] = cos(2 * M_PI * step / GRID_SIZE)
    TWIDDLE_SIN[step] = sin(2 * M_PI * step / GRID_SIZE)


cdef struct Complex:
    floatv re, im


cdef inlined butterfly(Complex* a, Complex* b) noexcept nogil:
    a.re, a.im, b.re, b.im = a.re + b.re, a.im + b.im, a.re - b.re, a.im - b.im


cdef inlined quarter_butterfly(Complex* a, Complex* b) noexcept nogil:
    """Multiplies b by -i first."""
    a.re, a.im, b.re, b.im = a.re + b.im, a.im - b.re, a.re - b.im, a.im + b.re


cdef inlined dft4(Complex* a, Complex* b, Complex* c, Complex* d) noexcept nogil:
    """Outputs frequencies 0, 1, 2 and 3 in a, c, b and d."""
    butterfly(a, c)
    butterfly(b, d)
    butterfly(a, b)
    quarter_butterfly(c, d)


cdef inlined load_complex(
    Complex* z, const float* re, const float* im, Py_ssize_t offset
) noexcept nogil:
    z.re, z.im = (<const floatv*>(re + offset))[0], (<const floatv*>(im + offset))[0]


cdef inlined store_complex(
    const Complex* z, float* re, float* im, Py_ssize_t offset
) noexcept nogil:
    (<floatv*>(re + offset))[0], (<floatv*>(im + offset))[0] = z.re, z.im


cdef inlined apply_twiddle(Complex* out, const Complex* z, int step) noexcept nogil:
    out.re = z.re * TWIDDLE_COS[step] + z.im * TWIDDLE_SIN[step]
    out.im = z.im * TWIDDLE_COS[step] - z.re * TWIDDLE_SIN[step]


cdef inlined dft32(float* re, float* im, Py_ssize_t stride) noexcept nogil:
    """In place: eight 4-point DFTs, then four 8-point. Swapping `re` and `im` inverts it."""
    cdef Complex intermediate[GRID_SIZE]
    cdef Complex a, b, c, d, e, f, g, h
    cdef Complex* row
    cdef float sqrt_half = 0.70710678
    cdef int i
    for i in range(8):
        load_complex(&a, re, im, i * stride)
        load_complex(&b, re, im, (i + 8) * stride)
        load_complex(&c, re, im, (i + 16) * stride)
        load_complex(&d, re, im, (i + 24) * stride)
        dft4(&a, &b, &c, &d)
        intermediate[i].re, intermediate[i].im = a.re, a.im
        apply_twiddle(&intermediate[8 + i], &c, i)
        apply_twiddle(&intermediate[16 + i], &b, 2 * i)
        apply_twiddle(&intermediate[24 + i], &d, 3 * i)
    for i in range(4):
        row = intermediate + 8 * i
        b.re, b.im, d.re, d.im = row[1].re, row[1].im, row[3].re, row[3].im
        f.re, f.im, h.re, h.im = row[5].re, row[5].im, row[7].re, row[7].im
        dft4(&b, &d, &f, &h)
        f.re, f.im = (f.re + f.im) * sqrt_half, (f.im - f.re) * sqrt_half
        h.re, h.im = (h.re + h.im) * sqrt_half, (h.im - h.re) * sqrt_half
        a.re, a.im, c.re, c.im = row[0].re, row[0].im, row[2].re, row[2].im
        e.re, e.im, g.re, g.im = row[4].re, row[4].im, row[6].re, row[6].im
        dft4(&a, &c, &e, &g)
        butterfly(&a, &b)
        store_complex(&a, re, im, i * stride)
        store_complex(&b, re, im, (i + 16) * stride)
        butterfly(&e, &f)
        store_complex(&e, re, im, (i + 4) * stride)
        store_complex(&f, re, im, (i + 20) * stride)
        quarter_butterfly(&c, &d)
        store_complex(&c, re, im, (i + 8) * stride)
        store_complex(&d, re, im, (i + 24) * stride)
        quarter_butterfly(&g, &h)
        store_complex(&g, re, im, (i + 12) * stride)
        store_complex(&h, re, im, (i + 28) * stride)


cdef kernel transform_rows(float* re, float* im, int first_row, int row_count) noexcept nogil:
    cdef int y, lane
    for y in range(first_row, first_row + row_count):
        for lane in range(CHANNEL_PAIRS // LANES):
            dft32(re + y * ROW_STRIDE + lane * LANES, im + y * ROW_STRIDE + lane * LANES, CHANNELS)


cdef kernel transform_columns(float* re, float* im) noexcept nogil:
    cdef int x, lane
    for x in range(GRID_SIZE):
        for lane in range(CHANNEL_PAIRS // LANES):
            dft32(re + x * CHANNELS + lane * LANES, im + x * CHANNELS + lane * LANES, ROW_STRIDE)


cdef kernel transform_map_columns(float* re, float* im) noexcept nogil:
    cdef int x
    for x in range(GRID_SIZE // LANES):
        dft32(re + x * LANES, im + x * LANES, GRID_SIZE)


cdef void compute_fft(float* grid, int first_row, int row_count) noexcept nogil:
    transform_rows(grid, grid + CHANNEL_PAIRS, first_row, row_count)
    transform_columns(grid, grid + CHANNEL_PAIRS)


cdef void compute_inverse_fft(float* grid, int first_row, int row_count) noexcept nogil:
    transform_columns(grid + CHANNEL_PAIRS, grid)
    transform_rows(grid + CHANNEL_PAIRS, grid, first_row, row_count)


cdef void compute_inverse_map_fft(float* complex_map) noexcept nogil:
    cdef float* re = complex_map
    cdef float* im = complex_map + MAP_FLOATS
    cdef Py_ssize_t x, y
    transform_map_columns(im, re)
    for y in range(GRID_SIZE):
        for x in range(y):
            re[y * GRID_SIZE + x], re[x * GRID_SIZE + y] = (
                re[x * GRID_SIZE + y], re[y * GRID_SIZE + x]
            )
            im[y * GRID_SIZE + x], im[x * GRID_SIZE + y] = (
                im[x * GRID_SIZE + y], im[y * GRID_SIZE + x]
            )
    transform_map_columns(im, re)
