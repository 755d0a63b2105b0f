"""The int8 convolution for the baseline instruction set."""

cdef extern from *:
    "#define DOT_TIER 0"

include "conv.pxi"
