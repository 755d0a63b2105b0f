"""The int8 convolution for ARM dotprod and AVX-512 VNNI."""

cdef extern from *:
    "#define DOT_TIER 2"

include "conv.pxi"
