# One Siamese network's templates of one target. The anchor changes only on an external correction,
# and the dynamic template decays towards it, which bounds its drift.

cimport cython

from ..base.geometry cimport BoxOffset, CentreBox
from ..nn.siamese_network cimport SiameseNetwork


@cython.final
cdef class TemplateSet:
    cdef SiameseNetwork network
    cdef float* anchor  # pooled from the box that the caller gave
    cdef float* dynamic  # a fast EMA
    # The network's error on the caller's box. Uncorrected, it would make a static box drift.
    cdef BoxOffset bias

    # Moves both the fraction `rate` of the way to the central `box` of the network's patch.
    cdef void set_anchor(self, CentreBox box, float rate) noexcept nogil
    cdef void update(self, const float* embedding, float rate) noexcept nogil
    cdef void relax_to_anchor(self, float rate) noexcept nogil
    # Removes the bias from a predicted box, to the extent that its `embedding` is the anchor's.
    cdef CentreBox remove_bias(self, CentreBox box, const float* embedding) noexcept nogil
    cdef float compute_anchor_weight(self, const float* embedding) noexcept nogil
