"""Parses a single-object ground-truth file: one box or polygon per line."""

import csv
import math
import re
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# x, y, w and h for each frame; all NaN where the target is absent.
Boxes: TypeAlias = NDArray[np.float64]

MAX_FILE_BYTES = 100_000_000
# Accepted column names for each quantity, in x and in y, after _normalise_column_name.
_COLUMN_NAMES = {
    "start": ("x left x1 xmin minx xtl tlx topleftx", "y top y1 ymin miny ytl tly toplefty"),
    "centre": ("cx xc xcenter xcentre centerx centrex", "cy yc ycenter ycentre centery centrey"),
    "end": ("right x2 xmax maxx xbr brx bottomrightx", "bottom y2 ymax maxy ybr bry bottomrighty"),
    "size": ("w width", "h height"),
}
_QUANTITIES = {
    name: (quantity, axis)
    for quantity, axes in _COLUMN_NAMES.items()
    for axis, names in enumerate(axes)
    for name in names.split()
}
# In order of precedence: beside corner columns, `width` and `height` are often the image size.
_BOX_FORMATS = (("start", "end"), ("start", "size"), ("centre", "size"))
_POLYGON_COLUMNS = [f"{axis}{corner}" for corner in "1234" for axis in "xy"]
_FRAME_COLUMN_NAMES = {"frame", "frameid", "frameno", "framenumber", "frameindex", "frameidx"}
# Maps the name of an absence column to the value that means absent.
_ABSENCE_FLAGS = {"lost": 1, "outside": 1, "absent": 1, "outofview": 1, "visible": 0, "exist": 0}
COMMENT_PATTERN = re.compile(
    r"\s*#(?![A-Z/0]+[!?]?[,;\t])"
)  # but not a spreadsheet's #N/A or #REF!
# Excludes 1,234, in which the comma may be a thousands separator.
_UNAMBIGUOUS_DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d+,\d+")
_ABSENT_BOX = [math.nan] * 4


class DatasetError(Exception):
    """Annotated video that cannot be scored. The message names the file and the cause."""


class Header(NamedTuple):
    box_format: tuple[str, ...]  # one of _BOX_FORMATS, or empty for a polygon
    box_columns: list[int]
    absence_flags: dict[int, int]  # column index -> the value that means absent
    frame_column: int | None
    column_names: list[str]  # normalised
    delimiter: str


def read_lines(path: Path) -> list[str]:
    """Returns the lines of a UTF-8 file of at most MAX_FILE_BYTES. Raises DatasetError."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DatasetError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB")
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise DatasetError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise DatasetError(f"cannot read {path}: {error.strerror}") from None


def read_boxes(path: Path) -> Boxes:
    """Returns shape (frames, 4). Skips blank lines, comments and titles above the first box."""
    boxes: list[list[float]] = []
    header, title, previous_frame = None, [], None
    for line_number, line in enumerate(read_lines(path), 1):
        try:
            fields = split_fields(line, header and header.delimiter)
            if boxes and COMMENT_PATTERN.match(line):
                continue
            if not any(fields):
                if (
                    header is not None
                    and header.frame_column is None
                    and len(fields) == len(header.column_names)
                ):
                    boxes.append(_ABSENT_BOX)
            elif not boxes and (is_title(fields, header) or COMMENT_PATTERN.match(line)):
                header = parse_header(line) or header
                title = [] if COMMENT_PATTERN.match(line) else fields
            elif header is None:
                if not boxes and len(title) == len(fields) >= 4:
                    raise ValueError(_describe_unknown_columns(title))
                boxes.append(_parse_box(fields))
            else:
                boxes.append(_parse_row(fields, header))
                previous_frame = _parse_frame_number(fields, header, previous_frame)
        except (ValueError, csv.Error) as error:
            raise DatasetError(f"{path}, line {line_number}: {error}") from None
    return np.array(boxes, dtype=np.float64).reshape(-1, 4)


def _detect_delimiter(line: str) -> str:
    return next((delimiter for delimiter in ";\t," if delimiter in line.strip()), " ")


def split_fields(line: str, header_delimiter: str | None) -> list[str]:
    """Under a header a blank cell keeps its index. Without one, repeated tabs are alignment."""
    line = line.strip(" ") if header_delimiter else line.strip()
    delimiter = _detect_delimiter(line)
    if header_delimiter and header_delimiter in line and header_delimiter != " ":
        delimiter = header_delimiter  # a label may contain any other delimiter
    [fields] = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    fields = [field.strip(" ,\t") for field in fields]
    # Spreadsheets that write decimal commas separate by semicolons or tabs, or quote the cells.
    fields = [
        field.replace(",", ".")
        if delimiter == ";" or _UNAMBIGUOUS_DECIMAL_COMMA.fullmatch(field)
        else field
        for field in fields
    ]
    if header_delimiter:
        return fields
    while fields and not fields[-1]:
        fields.pop()
    return [field for field in fields if field or delimiter != "\t"]


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def is_title(fields: list[str], header: Header | None) -> bool:
    """Whether a row above the first box is text, given the `header` read so far."""
    if header is not None and len(fields) > max(header.box_columns):
        cells = [fields[column] for column in header.box_columns]
        return not (any(map(_is_number, cells)) or not any(cells))
    has_words = not re.fullmatch(r"[\d\s.]+", "".join(fields))
    return has_words and sum(map(_is_number, fields)) < min(3, len(fields))


def _describe_unknown_columns(title: list[str]) -> str:
    return (
        f"the columns are {', '.join(title)}, but a box is x, y, w, h, "
        "or x1, y1, x2, y2, or cx, cy, w, h"
    )


def parse_header(line: str) -> Header | None:
    """Returns None for a title that names no box column. Raises ValueError for an unknown box."""
    line = re.sub(r"^\s*# +", "", line)
    title = split_fields(line, delimiter := _detect_delimiter(line))
    if not title:
        return None
    names = [_normalise_column_name(name) for name in title]
    absence_flags = {
        column: _ABSENCE_FLAGS[name] for column, name in enumerate(names) if name in _ABSENCE_FLAGS
    }
    frame_column = next(
        (column for column, name in enumerate(names) if name in _FRAME_COLUMN_NAMES), None
    )
    if set(_POLYGON_COLUMNS) <= set(names):
        return Header(
            (),
            [names.index(name) for name in _POLYGON_COLUMNS],
            absence_flags,
            frame_column,
            names,
            delimiter,
        )
    quantities = [_QUANTITIES.get(name) for name in names]
    for box_format in _BOX_FORMATS:
        required = [(quantity, axis) for quantity in box_format for axis in (0, 1)]
        if all(item in quantities for item in required):
            if any(quantities.count(item) > 1 for item in required):
                raise ValueError(f"the columns {', '.join(title)} name more than one box")
            return Header(
                box_format,
                list(map(quantities.index, required)),
                absence_flags,
                frame_column,
                names,
                delimiter,
            )
    if len(set(quantities) - {None}) >= 2:
        raise ValueError(_describe_unknown_columns(title))
    return None


def _normalise_column_name(name: str) -> str:
    return re.sub(r"^(bbox|box|bb|gt)|(px|pixels)$", "", re.sub(r"[\W_]", "", name.lower()))


def parse_numbers(fields: list[str]) -> list[float]:
    """Raises a ValueError that names the first field that is not a number."""
    try:
        return [float(field) for field in fields]
    except ValueError:
        invalid_field = next(field for field in fields if not _is_number(field))
        raise ValueError(f"{invalid_field[:40]!r} is not a number") from None


def _parse_row(fields: list[str], header: Header) -> list[float]:
    if len(fields) == 1 and not (header.frame_column == 0 and _is_number(fields[0])):
        return _parse_box(fields)
    if any(fields[len(header.column_names) :]):
        raise ValueError(f"{len(fields)} cells, but the header has {len(header.column_names)}")
    fields = fields + [""] * (len(header.column_names) - len(fields))
    cells = [fields[column] for column in header.box_columns]
    booleans = {"true": "1", "false": "0"}
    flag_values = {
        column: booleans.get(fields[column].lower(), fields[column])
        for column in header.absence_flags
    }
    if not any(cells) or any(
        value and bool(parse_numbers([value])[0]) == header.absence_flags[column]
        for column, value in flag_values.items()
    ):
        return _ABSENT_BOX
    return _mask_invalid_box(convert_box(cells, header)) if header.box_format else _parse_box(cells)


def convert_box(cells: list[str], header: Header) -> list[float]:
    """Converts four cells in `header.box_format` to x, y, w, h. Raises ValueError."""
    x, y, width, height = parse_numbers(cells)
    if header.box_format == ("start", "end"):
        width, height = width - x, height - y
    elif header.box_format == ("centre", "size"):
        x, y = x - width / 2, y - height / 2
    return [x, y, width, height]


def _parse_frame_number(
    fields: list[str], header: Header, previous_frame: float | None
) -> float | None:
    """Returns the row's frame number, if any. Rows map to frames by order, so gaps are errors."""
    if header.frame_column is None or not _is_number(
        "".join(fields[header.frame_column : header.frame_column + 1])
    ):
        return None
    frame = float(fields[header.frame_column])
    if previous_frame is not None and frame != previous_frame + 1:
        raise ValueError(
            f"frame {frame:g} follows {previous_frame:g}, but each needs one line, in order"
        )
    return frame


def _parse_box(fields: list[str]) -> list[float]:
    if fields[0].startswith("m") and _is_number(fields[0][1:]):
        raise ValueError("this is a segmentation mask; only boxes and polygons can be scored")
    values = parse_numbers(fields)
    if len(values) == 8:
        xs, ys = values[::2], values[1::2]
        bounds = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
        return _mask_invalid_box(bounds) if math.isfinite(sum(values)) else _ABSENT_BOX
    if len(values) == 4:
        return _mask_invalid_box(values)
    if len(values) == 1 and (values[0] == 0 or math.isnan(values[0])):
        return _ABSENT_BOX
    raise ValueError(f"{len(values)} numbers, where a box has 4 and a polygon 8")


def _mask_invalid_box(box: list[float]) -> list[float]:
    return box if math.isfinite(sum(box)) and box[2] > 0 and box[3] > 0 else _ABSENT_BOX
