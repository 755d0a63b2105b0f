"""The frame sizes that the video encoders accept."""


def compute_encodable_size(size: tuple[int, int], max_dimension: int) -> tuple[int, int]:
    """Scale `size` (width, height) down to `max_dimension`, and make it even for 4:2:0."""
    scale = min(1.0, max_dimension / max(size))
    width, height = (max(2, round(dimension * scale) // 2 * 2) for dimension in size)
    return width, height
