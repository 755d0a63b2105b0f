"""A method's settings, from the `[tracker]` table of a config or from `eval --set`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from edgetrack.settings import SETTINGS, Settings
from edgetrack.utils.log import log

# Keys of removed mechanisms, which a stored config may still have.
_RETIRED_KEYS = {"fusion": ("colour", "stretch", "outline", "probation", "first_view")}


def parse_settings(method: str, table: Mapping[str, Any]) -> Settings:
    """Returns `method`'s settings from `table`. Raises ValueError, naming any invalid key."""
    if method not in SETTINGS:
        raise ValueError(f"unknown method '{method}': choose {', '.join(SETTINGS)}")
    field_names = [field.name for field in dataclasses.fields(SETTINGS[method])]
    for key in table:
        if key in _RETIRED_KEYS.get(method, ()):
            log.warning("tracker.%s is retired and is ignored", key)
        elif key not in field_names:
            raise ValueError(f"unknown key tracker.{key}: {method} has {', '.join(field_names)}")
    try:
        return SETTINGS[method](**{key: table[key] for key in field_names if key in table})
    except ValueError as error:
        raise ValueError(f"[tracker]: {error}") from None
