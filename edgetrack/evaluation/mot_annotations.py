"""Parses MOTChallenge's gt.txt and det.txt, and CVAT's labels.txt."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgetrack.evaluation.groundtruth import (
    COMMENT_PATTERN,
    Boxes,
    DatasetError,
    Header,
    convert_box,
    is_title,
    parse_header,
    parse_numbers,
    read_lines,
    split_fields,
)

# Columns of a parsed row. _SCORE is gt.txt's "consider" flag, and det.txt's confidence.
_FRAME, _ID, _BOX, _SIZE, _SCORE, _CLASS, _VISIBILITY = 0, 1, slice(2, 6), slice(4, 6), 6, 7, 8
_UNSPECIFIED = -1
_DEFAULT_ROW = (0, _UNSPECIFIED, 0, 0, 0, 0, 1, _UNSPECIFIED, _UNSPECIFIED)
_HEADER_NAMES = {
    _ID: ("id", "trackid", "track", "objectid", "targetid", "identity"),
    _SCORE: ("conf", "confidence", "score", "flag", "consider", "mark", "active", "notignored"),
    _CLASS: ("class", "classid", "category", "categoryid", "label", "labelid", "type"),
    _VISIBILITY: ("visibility", "vis", "visibilityratio"),
}
_MAX_MAGNITUDE = 1e7
# MOTChallenge's classes, from 1.
_STANDARD_CLASSES = (
    *("pedestrian", "person_on_vehicle", "car", "bicycle", "motorbike", "non_mot_vehicle"),
    *("static_person", "distractor", "occluder", "occluder_on_ground", "occluder_full"),
    *("reflection", "crowd"),
)
_PERSON_CLASSES = {"pedestrian", "pedestrians", "person", "persons", "people", "human"}
_DISTRACTOR_CLASSES = {"person_on_vehicle", "static_person", "distractor", "reflection"}


class Annotations(NamedTuple):
    """One row per object per frame, of every class."""

    frame_indices: NDArray[np.int64]  # from 0
    object_ids: NDArray[np.int64]
    boxes: Boxes
    visibilities: NDArray[np.float64]  # 0 to 1
    is_target: NDArray[np.bool_]  # of the scored class, and not flagged as ignored
    is_distractor: NDArray[np.bool_]  # a tracker's box that matches one of these is not scored

    @property
    def frame_count(self) -> int:
        """The number of frames up to the last annotated one."""
        return int(self.frame_indices.max()) + 1


class Detections(NamedTuple):
    """One row per detection."""

    frame_indices: NDArray[np.int64]  # from 0
    boxes: Boxes
    scores: NDArray[np.float64]  # 0 to 1


def read_annotations(path: Path, class_name: str | None, sequence_name: str) -> Annotations:
    """Reads the gt.txt at `path`, with the class names of a labels.txt beside it if there is one.

    `class_name` is the class to score, by name or number; None selects people, or the only class of
    a labels.txt. `sequence_name` identifies MOT20, which has one more distractor class.
    """
    rows = _read_rows(path)
    keys, counts = np.unique(rows[:, [_FRAME, _ID]], axis=0, return_counts=True)
    if (counts > 1).any():
        frame, object_id = keys[counts.argmax()]
        raise DatasetError(f"{path} has id {object_id:g} more than once in frame {frame:g}")

    labels_path = next(path.parent.glob("[Ll]abels.txt"), None)
    class_names = _read_class_names(labels_path) if labels_path else list(_STANDARD_CLASSES)
    class_ids = rows[:, _CLASS].astype(np.int64)
    names = dict(enumerate(class_names, 1))
    present = {
        class_id: names.get(class_id, str(class_id))
        for class_id in np.unique(class_ids[class_ids != _UNSPECIFIED]).tolist()
    }
    if labels_path and (unnamed := present.keys() - names.keys()):
        raise DatasetError(
            f"{path} has class {min(unnamed)}, but {labels_path} names classes 1 to {len(names)}"
        )
    target_ids = _select_classes(present, class_name)
    if labels_path and not class_name and len(present) == 1:
        target_ids = list(present)
    is_target = np.isin(class_ids, [*target_ids, _UNSPECIFIED]) & (rows[:, _SCORE] != 0)
    if not is_target.any():
        listing = ", ".join(f"{class_id} ({name})" for class_id, name in present.items())
        hint = f": its classes are {listing}; select one with --class" if present else ""
        raise DatasetError(f"{path} contains no {class_name or 'person'} to score{hint}")

    distractor_names = _DISTRACTOR_CLASSES | {"non_mot_vehicle" * ("MOT20" in sequence_name)}
    distractor_ids = [class_id for class_id, name in present.items() if name in distractor_names]
    return Annotations(
        rows[:, _FRAME].astype(np.int64) - 1,
        rows[:, _ID].astype(np.int64),
        rows[:, _BOX],
        np.where(rows[:, _VISIBILITY] < 0, 1, rows[:, _VISIBILITY]),
        is_target,
        np.isin(class_ids, distractor_ids) & ~is_target,
    )


def read_detections(path: Path) -> Detections:
    """Reads the det.txt at `path`. Scores outside 0 to 1, such as DPM's, are treated as logits."""
    rows = _read_rows(path)
    scores = rows[:, _SCORE]
    if (scores == _UNSPECIFIED).all():
        scores = np.ones(len(rows))
    elif scores.min() < 0 or scores.max() > 1:
        scores = (1 + np.tanh(scores / 2)) / 2
    return Detections(rows[:, _FRAME].astype(np.int64) - 1, rows[:, _BOX], scores)


def _normalise_class_name(name: str) -> str:
    return "_".join(name.lower().split())


def _read_class_names(path: Path) -> list[str]:
    return [_normalise_class_name(line) for line in read_lines(path) if line.strip()]


def _select_classes(class_names: dict[int, str], requested_name: str | None) -> list[int]:
    requested = {_normalise_class_name(requested_name or "person")}
    if requested & _PERSON_CLASSES:
        requested = _PERSON_CLASSES
    return [key for key, name in class_names.items() if requested & {name, str(key)}]


def _read_rows(path: Path) -> NDArray[np.float64]:
    """Returns shape (rows, 9), without empty boxes. Missing columns have their defaults."""
    rows = np.array(list(_parse_lines(path)), np.float64).reshape(-1, len(_DEFAULT_ROW))
    return np.asarray(rows[rows[:, _SIZE].min(axis=1) > 0])


def _parse_lines(path: Path) -> Iterator[list[float]]:
    header, column_count = None, None
    for line_number, line in enumerate(read_lines(path), 1):
        try:
            fields = split_fields(line, header and header.delimiter)
            is_comment = COMMENT_PATTERN.match(line)
            if column_count is None and any(fields) and (is_comment or is_title(fields, header)):
                header = parse_header(line) or header
            elif any(fields) and not is_comment:
                column_count = column_count or len(fields)
                if len(fields) != column_count:
                    raise ValueError(f"{len(fields)} columns, but earlier rows have {column_count}")
                row = _parse_named_row(fields, header) if header else _parse_positional_row(fields)
                yield _validate_row(row)
        except (ValueError, csv.Error) as error:
            raise DatasetError(f"{path}, line {line_number}: {error}") from None


def _parse_positional_row(fields: list[str]) -> list[float]:
    if not 6 <= len(fields) <= 10:
        raise ValueError(
            f"{len(fields)} columns, but expected frame, id, x, y, w, h and at most 4 more. "
            "Decimal commas need semicolons between the columns"
        )
    # With ten columns, as in MOT15 and det.txt, the last three are world coordinates.
    values = parse_numbers(fields[: 7 if len(fields) == 10 else 9])
    return [*values, *_DEFAULT_ROW[len(values) :]]


def _parse_named_row(fields: list[str], header: Header) -> list[float]:
    if header.frame_column is None or not header.box_format:
        raise ValueError("the header must name a frame column and a box, such as x, y, w, h")
    if len(fields) < len(header.column_names) or any(fields[len(header.column_names) :]):
        raise ValueError(f"{len(fields)} cells, but the header has {len(header.column_names)}")
    row = list(map(float, _DEFAULT_ROW))
    row[_BOX] = convert_box([fields[column] for column in header.box_columns], header)
    [row[_FRAME]] = parse_numbers([fields[header.frame_column]])
    for column, name in enumerate(header.column_names):
        index = next((index for index, names in _HEADER_NAMES.items() if name in names), None)
        if index is not None:
            [row[index]] = parse_numbers([fields[column]])
        elif (
            name and column < len(row) and column not in (header.frame_column, *header.box_columns)
        ):
            raise ValueError(f"unknown column {name!r}: expected id, conf, class or visibility")
    return row


def _validate_row(row: list[float]) -> list[float]:
    for value in row:
        if not abs(value) < _MAX_MAGNITUDE:
            raise ValueError(f"{value:g} is not a finite number under {_MAX_MAGNITUDE:g}")
    if row[_FRAME] < 1 or any(row[index] % 1 for index in (_FRAME, _ID, _CLASS)):
        raise ValueError(
            f"frame {row[_FRAME]:g}, id {row[_ID]:g} and class {row[_CLASS]:g} must be integers, "
            "with frames counted from 1"
        )
    return row
