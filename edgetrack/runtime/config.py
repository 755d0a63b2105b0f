"""The configuration of `edgetrack run`, loaded from flags and from a TOML file."""

import os
from pathlib import Path
from typing import Any

import msgspec

from edgetrack.runtime.options.option import OptionField, PathResolver, get_option_fields
from edgetrack.runtime.options.pan_tilt import PanTiltOptions
from edgetrack.runtime.options.preview import apply_preview_default
from edgetrack.utils.addresses import is_url
from edgetrack.utils.log import log

_MAX_FILE_BYTES = 1 << 20


class Config(PanTiltOptions, frozen=True, kw_only=True):
    """Every option, validated. Field names are stored keys: a key never changes its meaning."""


OPTION_FIELDS = get_option_fields(Config)


def load_config(path: str | Path | None, **flags: Any) -> Config:
    """Returns the config in the TOML file at `path`, if any, with `flags` overriding its keys.

    Raises ValueError, naming the key, if a key is unknown or a value is invalid.
    """
    values = {} if path is None else _read_config_file(Path(path))
    for key in flags.keys() & OPTION_FIELDS.keys():
        if (overridden_key := OPTION_FIELDS[key].option.overrides) is not None:
            values.pop(overridden_key, None)
    values |= _add_implied_keys(flags)
    apply_preview_default(values)
    try:
        if "source" not in values:
            msgspec.convert({**values, "source": "0"}, Config)  # Report a misspelt key first.
            raise ValueError("no source: name one, or set `source` in the config")
        return msgspec.convert(values, Config)
    except msgspec.ValidationError as error:
        message = _format_validation_error(error)
        raise ValueError(message if path is None else f"{path}: {message}") from None


def _add_implied_keys(values: dict[str, Any]) -> dict[str, Any]:
    implied_keys = (field.option.implies for key, field in OPTION_FIELDS.items() if key in values)
    return {key: True for key in implied_keys if key is not None} | values


def _read_config_file(path: Path) -> dict[str, Any]:
    def resolve_path(name: Any) -> Any:
        if not isinstance(name, str) or name in ("", "-") or is_url(name):
            return name
        return str(path.absolute().parent / os.path.expanduser(name))  # noqa: PTH111 (never raises)

    values = _read_toml(path)
    if values.pop("assist", None) is not None:
        log.warning("assist is retired and is ignored")
    if isinstance(table := values.get("tracker"), dict) and "weights" in table:
        table["weights"] = resolve_path(table["weights"])
    for key in values.keys() & OPTION_FIELDS.keys():
        values[key] = _convert_file_value(values[key], OPTION_FIELDS[key], resolve_path)
    return _add_implied_keys(values)


def _read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise ValueError(f"{path}: a config is at most {_MAX_FILE_BYTES} bytes")
    try:
        values: dict[str, Any] = msgspec.toml.decode(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path}: not UTF-8 text, which TOML requires") from None
    except msgspec.DecodeError as error:
        raise ValueError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise ValueError(f"{path}: its lists or tables are nested too deeply") from None
    return values


def _convert_file_value(value: Any, field: OptionField, resolve_path: PathResolver) -> Any:
    option = field.option
    if field.is_list and isinstance(value, str):
        value = list(option.split_list(value))
    if option.choices and isinstance(value, str):
        value = value.lower()
    if option.is_path:
        value = list(map(resolve_path, value)) if isinstance(value, list) else resolve_path(value)
    return value if option.convert is None else option.convert(value, resolve_path)


def _format_validation_error(error: msgspec.ValidationError) -> str:
    """Returns msgspec's message, with the key first and in TOML's terms."""
    cause, _, key = str(error).partition(" - at `$.")
    cause = cause.replace("Object contains unknown field", "unknown key").replace(" | null", "")
    return f"{key.rstrip('`')}: {cause}" if key else cause
