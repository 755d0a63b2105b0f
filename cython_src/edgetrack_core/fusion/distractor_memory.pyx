"""Fusion's memory of distractor embeddings."""

cimport cython
from libc.string cimport memcpy

from ..base.memory cimport Memory
from ..nn.templates cimport TEMPLATE_SIZE, compute_similarity

# Lower bounds, returned when the memory is empty.
cdef float MIN_SIMILARITY = 0.3
cdef float MIN_PRESENCE_LOGIT = -6


@cython.final
cdef class DistractorMemory:
    def __init__(self, Memory memory):
        memory.state.reserve(&self.embeddings, MAX_DISTRACTORS * TEMPLATE_SIZE * sizeof(float))

    cdef void clear(self) noexcept nogil:
        self.count = self.write_index = 0

    cdef void add_distractor(self, const float* embedding, float presence_logit) noexcept nogil:
        memcpy(
            self.embeddings + self.write_index * TEMPLATE_SIZE, embedding,
            TEMPLATE_SIZE * sizeof(float)
        )
        self.presence_logits[self.write_index] = presence_logit
        self.count = min(self.count + 1, MAX_DISTRACTORS)
        self.write_index = (self.write_index + 1) % MAX_DISTRACTORS

    cdef float compute_max_similarity(self, const float* embedding) noexcept nogil:
        cdef float best = MIN_SIMILARITY
        cdef int i
        for i in range(self.count):
            best = max(best, compute_similarity(embedding, self.embeddings + i * TEMPLATE_SIZE))
        return best

    cdef float get_max_presence_logit(self) noexcept nogil:
        cdef float best = MIN_PRESENCE_LOGIT
        cdef int i
        for i in range(self.count):
            best = max(best, self.presence_logits[i])
        return best
