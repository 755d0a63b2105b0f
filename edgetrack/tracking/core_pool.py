"""The preallocated core trackers of one track manager."""

import importlib

from edgetrack.settings import FusionSettings, Settings
from edgetrack.tracking.weights import create_workspace
from edgetrack_core.base.base_tracker import BaseTracker
from edgetrack_core.fusion.track_exclusion import TrackExclusion
from edgetrack_core.fusion.tracker import Fusion


class CorePool:
    """One core per slot, and optionally a spare. Fusion cores share one workspace.

    The cores in slots exclude each other's boxes. The spare has a separate exclusion table, since
    it runs on earlier frames.
    """

    def __init__(
        self, capacity: int, method: str, seed: int, settings: Settings, has_spare: bool
    ) -> None:
        self.exclusion = TrackExclusion(capacity)
        self._spare_exclusion = TrackExclusion(1)
        self._shared_bytes = 0
        self.cores: list[BaseTracker]
        if isinstance(settings, FusionSettings):
            workspace = create_workspace(settings.weights)
            self._shared_bytes = workspace.memory_bytes + self.exclusion.memory.size
            self.cores = [
                Fusion(settings, seed, workspace, self.exclusion, slot_index)
                for slot_index in range(capacity)
            ]
            if has_spare:
                self.cores.append(Fusion(settings, seed, workspace, self._spare_exclusion, 0))
        else:
            module = importlib.import_module(f"edgetrack_core.compressive.{method}")
            core_type = getattr(module, method.capitalize())
            self.cores = [core_type(settings, seed) for _ in range(capacity + has_spare)]
        self._capacity = capacity

    @property
    def memory_bytes(self) -> int:
        """The size of all buffers and of the weights."""
        return self._shared_bytes + sum(core.memory_bytes for core in self.cores)

    @property
    def spare(self) -> BaseTracker:
        """The core that is in no slot."""
        return self.cores[self._capacity]

    def swap_spare(self, slot_index: int) -> None:
        """Moves the spare into a free slot, whose core becomes the spare."""
        joining, leaving = self.spare, self.cores[slot_index]
        self.cores[slot_index], self.cores[self._capacity] = joining, leaving
        if isinstance(joining, Fusion) and isinstance(leaving, Fusion):
            leaving.set_exclusion(self._spare_exclusion, 0)
            joining.set_exclusion(self.exclusion, slot_index)
