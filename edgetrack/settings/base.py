"""The base class of the methods' settings: frozen, typed, and validated on construction."""

from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from os import PathLike
from typing import TypeVar

_Number = TypeVar("_Number", int, float)


def create_range_field(minimum: _Number, maximum: _Number, *, default: _Number) -> _Number:
    """Returns a dataclass field whose value must be from `minimum` to `maximum`, inclusive."""
    return field(default=default, metadata={"range": (minimum, maximum)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if isinstance(setting.default, bool):
                if not isinstance(value, bool):
                    raise ValueError(f"{setting.name} must be true or false, not {value!r}")
                continue
            if setting.default is None:
                if not isinstance(value, str | PathLike | None):
                    raise ValueError(f"{setting.name} must be a file's path, not {value!r}")
                continue
            minimum, maximum = setting.metadata["range"]
            is_integer = isinstance(setting.default, int)
            is_number = isinstance(value, Integral if is_integer else Real)
            if isinstance(value, bool) or not is_number or not minimum <= value <= maximum:
                type_name = "an integer" if is_integer else "a number"
                raise ValueError(
                    f"{setting.name} must be {type_name} from {minimum} to {maximum}, not {value!r}"
                )
