"""The int8 convolution for AVX2."""

cdef extern from *:
    "#define DOT_TIER 1"

include "conv.pxi"
