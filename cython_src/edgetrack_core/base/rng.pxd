# SplitMix64 (Steele, Lea and Flood). Each tracker owns a generator, so results depend on its seed.

from libc.stdint cimport uint32_t, uint64_t


cdef struct Rng:
    uint64_t state


cdef inline uint64_t draw_bits(Rng* rng) noexcept nogil:
    rng.state += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = rng.state
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline float draw_uniform(Rng* rng) noexcept nogil:
    """Uniform in [0, 1)."""
    return <float><uint32_t>(draw_bits(rng) >> 40) / 16777216


cdef inline int draw_integer(Rng* rng, int limit) noexcept nogil:
    return <int>(((draw_bits(rng) >> 32) * <uint64_t>limit) >> 32)


cdef inline float draw_normal(Rng* rng) noexcept nogil:
    """Approximately Gaussian and bounded, with mean 0 and variance 1: a sum of four uniforms."""
    cdef uint64_t bits = draw_bits(rng)
    cdef int total = <int>(
        (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48)
    )
    return (total - 131070) / <float>37837.23
