"""Limits that are passed to each decoding library before it reads any input."""

# Twice 8K video.
MAX_PIXELS = 67_000_000
