# A background-aware correlation filter (BACF; Galoogahi, Fagg and Lucey): ridge regression over all
# circular shifts of an EMA sample, solved, masked to the target's support, and solved again.
#
# All grids are spectra in the FFT's layout. With two real channels packed in each complex one, the
# response at frequency k is the packed response at k plus the conjugate of that at -k.

cimport cython

from ..base.memory cimport Memory


# The spectrum of the current search patch, and the filter's response map for it.
@cython.final
cdef class Spectrum:
    cdef float* window
    cdef float* sample
    cdef float* response  # zero shift is cell (16, 16); the model itself scores 1

    cdef void init_window(self) noexcept nogil  # after the memory is committed
    cdef void transform_features(self, const float* cells) noexcept nogil


@cython.final
cdef class CorrelationFilter:
    cdef float* model
    cdef float* weights
    cdef float* label  # one axis of the separable Gaussian label's spectrum
    cdef float* masks  # the separable spatial mask: x axis, then y axis
    cdef int first_row, row_count  # the mask's non-zero rows

    cdef void set_target_size(self, float width_cells, float height_cells) noexcept nogil
    cdef void compute_response(self, Spectrum spectrum) noexcept nogil
    # Updates the filter with the sample, whose target is (dx, dy) cells from the centre.
    cdef void update(
        self, Spectrum spectrum, float dx, float dy, float learning_rate
    ) noexcept nogil
