# One source compiles to NEON and AVX2. A hot loop is a module-private function that returns
# `kernel`: on x86 it is multiversioned and dispatched at load time. Its helpers return `inlined`,
# so that they are compiled for the same target. Outputs are `*_out` (restrict) pointers, which
# allows auto-vectorisation. The vector types cover arithmetic that compilers do not vectorise.
# Cython promotes any literal beside a float to double, even 2: hence the casts in hot loops.

from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "simd.h" nogil:
    ctypedef void kernel "KERNEL"
    ctypedef void inlined "INLINED"
    const char* VECTOR_PATH
    enum: VECTOR_BYTES

    # Cython treats these as scalars; +, - and * are lane-wise. Arena buffers are aligned.
    ctypedef float floatv
    ctypedef uint16_t u16v

    ctypedef float* float_out
    ctypedef uint8_t* u8_out
    ctypedef int8_t* i8_out
    ctypedef int16_t* i16_out
    ctypedef uint16_t* u16_out
    ctypedef int32_t* i32_out
    ctypedef uint32_t* u32_out
    ctypedef uint64_t* u64_out

    void prefetch "__builtin_prefetch"(const void* address)
