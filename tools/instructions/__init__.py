"""Counts the instructions of an update under qemu, and finds where they are spent."""
