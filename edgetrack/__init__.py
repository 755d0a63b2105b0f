"""A visual tracker for small boards."""

import importlib
from typing import TYPE_CHECKING

from edgetrack.settings import SETTINGS
from edgetrack.tracking.result import Box, Result, State

__version__ = "0.2.0"

if TYPE_CHECKING:
    from edgetrack.tracking.multi import MultiTracker
    from edgetrack.tracking.opencv_tracker import OpenCVTracker
    from edgetrack.tracking.tracker import Tracker
else:

    def __getattr__(name: str) -> type:
        # A tracker imports NumPy, which the command line needs late or not at all.
        if name not in _MODULES:
            raise AttributeError(f"module 'edgetrack' has no attribute {name!r}")
        return getattr(importlib.import_module(f"edgetrack.tracking.{_MODULES[name]}"), name)


_MODULES = {"Tracker": "tracker", "MultiTracker": "multi", "OpenCVTracker": "opencv_tracker"}
METHODS = tuple(SETTINGS)

__all__ = [
    "METHODS",
    "Box",
    "MultiTracker",
    "OpenCVTracker",
    "Result",
    "State",
    "Tracker",
    "__version__",
]
