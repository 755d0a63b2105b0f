"""Arena allocation, geometry, SIMD types, random numbers and the trackers' base class."""
