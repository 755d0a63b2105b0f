from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

class Encoder:
    def update_colour_model(
        self, image: NDArray[np.uint8], box: Sequence[float], learning_rate: float
    ) -> None: ...
    def encode(self, image: NDArray[np.uint8], aspect_ratio: float) -> bytearray: ...
