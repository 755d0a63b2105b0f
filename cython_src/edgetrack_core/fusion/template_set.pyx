"""A target's Siamese templates, with bounded adaptation."""

cimport cython

from ..base.geometry cimport apply_offset, clamp, compute_offset
from ..base.memory cimport Memory
from ..nn.templates cimport TEMPLATE_SIZE, blend_template, compute_similarity

# Similarities to the anchor, between which the appearance goes from changed to unchanged.
cdef float CHANGED_SIMILARITY = 0.7
cdef float UNCHANGED_SIMILARITY = 0.93


@cython.final
cdef class TemplateSet:
    def __init__(self, Memory memory, SiameseNetwork network):
        self.network = network
        memory.state.reserve(&self.anchor, TEMPLATE_SIZE * sizeof(float))
        memory.state.reserve(&self.dynamic, TEMPLATE_SIZE * sizeof(float))

    cdef void set_anchor(self, CentreBox box, float rate) noexcept nogil:
        cdef float embedding[TEMPLATE_SIZE]
        self.network.pool_template(box, embedding)
        blend_template(self.anchor, embedding, rate)
        blend_template(self.dynamic, embedding, rate)
        self.bias = compute_offset(
            box, self.network.predict_central_box(self.anchor, self.dynamic, box).box
        )

    cdef void update(self, const float* embedding, float rate) noexcept nogil:
        blend_template(self.dynamic, embedding, rate)
        # An unchanged target has nothing to teach but the error of the tracker's own box.
        blend_template(self.dynamic, self.anchor, rate * self.compute_anchor_weight(embedding))

    cdef void relax_to_anchor(self, float rate) noexcept nogil:
        blend_template(self.dynamic, self.anchor, rate)

    cdef CentreBox remove_bias(self, CentreBox box, const float* embedding) noexcept nogil:
        return apply_offset(box, self.bias, -self.compute_anchor_weight(embedding))

    cdef float compute_anchor_weight(self, const float* embedding) noexcept nogil:
        cdef float similarity = compute_similarity(embedding, self.anchor)
        return clamp(
            (similarity - CHANGED_SIMILARITY) / (UNCHANGED_SIMILARITY - CHANGED_SIMILARITY), 0, 1
        )
