cdef object copy_array(const void* data, dtype, tuple shape)
