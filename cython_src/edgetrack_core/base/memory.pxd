# Every buffer is a slice of one of three arenas:
#
#   constants  written once, at construction
#   scratch    valid within one call, so the targets of one thread can share it
#   state      per-target model; zeroed when a new target is initialised
#
# During construction each component reserves its buffers, passing the address of the pointer to
# set. `commit` then allocates and sets them all, so a constructor cannot write to its buffers.

cimport cython


@cython.final
cdef class Arena:
    cdef char* block
    cdef char* aligned
    cdef list reservations
    cdef readonly size_t size

    cdef int reserve(self, void* pointer_address, size_t size) except -1
    cdef int commit(self) except -1
    cdef void fill(self, int byte) noexcept nogil


@cython.final
cdef class Memory:
    cdef readonly Arena constants, scratch, state

    cdef int commit(self) except -1
