"""Arena allocator for a tracker's buffers."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memset

cdef size_t CACHE_LINE = 64


cdef inline size_t align_to_cache_line(size_t size) noexcept:
    return (size + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE


@cython.final
cdef class Arena:
    def __cinit__(self):
        self.reservations = []

    def __dealloc__(self):
        PyMem_Free(self.block)

    cdef int reserve(self, void* pointer_address, size_t size) except -1:
        self.reservations.append((<size_t>pointer_address, self.size))
        self.size += align_to_cache_line(size)
        return 0

    cdef int commit(self) except -1:
        cdef size_t pointer_address, offset
        self.block = <char*>PyMem_Malloc(self.size + CACHE_LINE)
        if self.block == NULL:
            raise MemoryError(f"cannot allocate {self.size} bytes for the tracker")
        self.aligned = <char*>align_to_cache_line(<size_t>self.block)
        for pointer_address, offset in self.reservations:
            (<char**>pointer_address)[0] = self.aligned + offset
        self.reservations = None
        self.fill(0)
        return 0

    cdef void fill(self, int byte) noexcept nogil:
        memset(self.aligned, byte, self.size)


@cython.final
cdef class Memory:
    def __cinit__(self):
        self.constants, self.scratch, self.state = Arena(), Arena(), Arena()

    @property
    def size(self):
        return self.constants.size + self.scratch.size + self.state.size

    cdef int commit(self) except -1:
        self.constants.commit()
        self.scratch.commit()
        return self.state.commit()
