"""Test-only Cython wrappers of the core's internals. Built separately, and not in the wheel."""
