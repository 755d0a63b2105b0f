"""Writes results as CSV: one row per frame, and one more for each unselected target."""

from itertools import chain
from pathlib import PurePath
from typing import Any

from msgspec import structs

from edgetrack.protocol.messages import Message, get_unselected_results

# Maps each message field to its stored column names, in file order. Append new ones.
COLUMNS_BY_FIELD = {
    "frame": ("frame",),
    "time": ("time",),
    "video_time": ("video_time",),
    "state": ("state",),
    "confidence": ("confidence",),
    "box": ("x", "y", "w", "h"),
    "offset": ("offset_x", "offset_y"),
    "velocity": ("velocity_x", "velocity_y"),
    "size": ("frame_width", "frame_height"),
    "latency_ms": ("latency_ms",),
    "angles": ("angle_right", "angle_down"),
    "target": ("target",),
    "label": ("label",),
    "selected": ("selected",),  # Not a message field: 1 or 0, or empty with no target.
    "score": ("score",),
    "position": ("latitude", "longitude", "altitude"),
}
CSV_HEADER = ",".join(chain(*COLUMNS_BY_FIELD.values())).encode()
# A label with one of these prefixes is escaped with an apostrophe, against formula injection.
_ESCAPED_PREFIXES = ("=", "+", "-", "@", "'", " ")


def is_csv_path(path: str) -> bool:
    """Return whether `path` ends in .csv, in any letter case."""
    return PurePath(path).suffix.lower() == ".csv"


def format_csv_rows(message: Message) -> bytes:
    """Return the UTF-8 rows for `message`, with no trailing newline."""
    fields = structs.asdict(message)
    rows = [_format_row(fields | {"selected": None if message.target is None else 1})]
    for track in get_unselected_results(message):
        rows.append(_format_row(fields | structs.asdict(track) | {"selected": 0}))
    return "\n".join(rows).encode()


def _format_row(fields: dict[str, Any]) -> str:
    if label := fields["label"]:
        label = "'" * label.startswith(_ESCAPED_PREFIXES) + label
        fields["label"] = '"' + label.replace('"', '""') + '"'
    cells: list[object] = []
    for field, columns in COLUMNS_BY_FIELD.items():
        value = fields[field]
        cells += [""] * len(columns) if value is None else value if len(columns) > 1 else [value]
    return ",".join(map(str, cells))
