"""Each method's settings. The compressive trackers' are slow to import, and load lazily."""

import importlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from edgetrack.settings.base import Settings
from edgetrack.settings.fusion import FusionSettings

_COMPRESSIVE_METHODS = ("plct", "oot", "msct", "fct", "ct")


class _SettingsByMethod(Mapping[str, type[Settings]]):
    def __getitem__(self, method: str) -> type[Settings]:
        if method == "fusion":
            return FusionSettings
        if method not in _COMPRESSIVE_METHODS:
            raise KeyError(method)
        papers = importlib.import_module("edgetrack.settings.papers")
        settings_class: type[Settings] = getattr(papers, f"{method.capitalize()}Settings")
        return settings_class

    def __iter__(self) -> Iterator[str]:
        return iter(("fusion", *_COMPRESSIVE_METHODS))

    def __len__(self) -> int:
        return 1 + len(_COMPRESSIVE_METHODS)


SETTINGS = _SettingsByMethod()

if TYPE_CHECKING:
    from edgetrack.settings.papers import (
        CtSettings,
        FctSettings,
        MsctSettings,
        OotSettings,
        PlctSettings,
    )
else:

    def __getattr__(name: str) -> type[Settings]:
        if name not in __all__:
            raise AttributeError(f"module 'edgetrack.settings' has no attribute {name!r}")
        return SETTINGS[name.removesuffix("Settings").lower()]


__all__ = [
    "SETTINGS",
    "CtSettings",
    "FctSettings",
    "FusionSettings",
    "MsctSettings",
    "OotSettings",
    "PlctSettings",
    "Settings",
]
