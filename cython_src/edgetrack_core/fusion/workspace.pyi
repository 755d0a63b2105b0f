from collections.abc import Mapping, Sequence

from ..nn.network import Network

class Workspace:
    def __init__(
        self,
        locator: Network,
        refiner: Network | None,
        parameters: Mapping[str, float],
        classifier_weights: Sequence[float],
    ) -> None: ...
    @property
    def memory_bytes(self) -> int: ...
