# A ring buffer of distractor embeddings: objects that were visible together with the target.

cimport cython

cdef enum:
    MAX_DISTRACTORS = 8


@cython.final
cdef class DistractorMemory:
    cdef float* embeddings  # Siamese templates of the most recent distractors
    cdef float presence_logits[MAX_DISTRACTORS]  # the network's presence logit for each
    cdef int count, write_index

    cdef void clear(self) noexcept nogil
    cdef void add_distractor(self, const float* embedding, float presence_logit) noexcept nogil
    # The cosine similarity to the nearest distractor.
    cdef float compute_max_similarity(self, const float* embedding) noexcept nogil
    # The highest presence logit that the network gave any distractor.
    cdef float get_max_presence_logit(self) noexcept nogil
