from collections.abc import Iterable

from ..base.base_tracker import Arrays
from ..nn.network import Network

PROMPT_SIZE: int
EXPECTED_SIZE: int

def predict_boxes_at_point(
    network: Network, arrays: Arrays, x: float, y: float, crop_sizes: Iterable[float]
) -> list[tuple[float, float, float, float, float, float]]: ...
