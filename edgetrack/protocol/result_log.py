"""Reads a result log: JSON Lines or CSV, as `--send` writes them."""

import io
import json
import math
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple, TextIO

import msgspec

from edgetrack.protocol.commands import check_label
from edgetrack.protocol.csv_parser import CsvRowParser
from edgetrack.protocol.messages import STATES, Message, decode_message, get_selected_result

_MAX_LINE_CHARACTERS = 1 << 17
_MAX_TITLE_LINES = 20
_MAX_ROWS_PER_FRAME = 1024
_MAX_COORDINATE = 1e6
_BLANK_ROW_CHARACTERS = ',;|" \t\0\n\xa0\ufeff'


class _Row(NamedTuple):
    message: Message
    is_unselected: bool
    line_number: int
    is_first_release: bool = False


def read_messages(path: Path) -> Iterator[tuple[Message, bool]]:
    """Yield the results in the file at `path`, in file order, with each frame's CSV rows merged.

    Each comes with a flag that is True if the first release wrote it, with no `video_time` key.
    Raises ValueError, with the line number, for a line that is not a valid result.
    """
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.peek(4)[:4])
        with io.TextIOWrapper(file, encoding, errors="surrogateescape") as text_file:
            yield from _merge_rows(_read_rows(text_file))


def _read_rows(file: TextIO) -> Iterator[_Row]:
    csv_parser: CsvRowParser | None = None
    title_line_numbers: list[int] = []
    is_json = False
    for line_number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_CHARACTERS), ""), 1):
        if not (text := line.strip(_BLANK_ROW_CHARACTERS)):
            continue
        try:
            if text.startswith("{"):
                is_json, is_first_release = True, '"video_time"' not in text
                row = _Row(decode_message(text.encode()), False, line_number, is_first_release)
            elif (new_parser := CsvRowParser.from_header(line)) is not None:
                is_json, csv_parser = False, new_parser
                continue
            elif csv_parser is not None:
                line.encode()  # Raises for bytes that could not be decoded.
                row = _Row(*csv_parser.parse_row(line), line_number)
            elif is_json:
                raise ValueError("it is not a JSON object")
            elif len(title_line_numbers) < _MAX_TITLE_LINES:
                title_line_numbers.append(line_number)
                continue
            else:
                break
            _validate_message(row.message)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            is_last = line_number > 1 and not line.endswith("\n") and not file.read(1)
            if is_last and (is_json or (csv_parser and csv_parser.is_incomplete(line))):
                return  # A power failure can truncate the last line.
            cause = (
                "it is not UTF-8: save it as UTF-8" if isinstance(error, UnicodeError) else error
            )
            raise ValueError(f"line {line_number} is not a result: {cause}") from None
        yield row
    if title_line_numbers and csv_parser is None and not is_json:
        raise ValueError(
            f"line {title_line_numbers[0]} is not a result: expected a JSON object, or a CSV"
            " header with the columns frame and state"
        )


def _get_frame_key(row: _Row) -> tuple[int, float, bool]:
    message = row.message
    return message.frame, message.time, message.state == "no_signal"


def _merge_rows(rows: Iterator[_Row]) -> Iterator[tuple[Message, bool]]:
    """Yield one message for each run of rows that belong to one frame."""
    has_primary_row: dict[int, bool] = {}  # By the hash of a frame's key, to save memory.
    for key, frame_rows in groupby(rows, _get_frame_key):
        message: Message | None = None
        unselected: list[Message] = []
        for row in frame_rows:
            if row.is_unselected:
                unselected.append(row.message)
            else:
                if message is not None:  # A later result for the same frame replaces it.
                    unselected = []
                message = row.message
            if len(unselected) > _MAX_ROWS_PER_FRAME:
                raise ValueError(f"frame {key[0]} has more than {_MAX_ROWS_PER_FRAME} rows")
        if hash(key) in has_primary_row and not (has_primary_row[hash(key)] and message):
            raise ValueError(
                f"line {row.line_number}: the rows of frame {key[0]} are not adjacent:"
                " sort the file by frame"
            )
        if row.message.video_time is not None:
            has_primary_row[hash(key)] = message is not None
        message = message or unselected.pop(0)
        if any(result.video_time != message.video_time for result in unselected):
            raise ValueError(f"the rows of frame {key[0]} differ in video_time")
        if unselected:
            message.targets = [
                get_selected_result(result)
                for result in (message, *unselected)
                if result.target is not None
            ]
        yield message, row.is_first_release


def _validate_message(message: Message) -> None:
    numbers = [message.video_time or 0, message.time, message.latency_ms]
    coordinates: list[float] = []
    for result in (message, *(message.targets or ())):
        if result.state not in STATES:
            raise ValueError(f"its state is not one of {', '.join(STATES)}")
        check_label(result.label)
        numbers += result.confidence, result.score or 0
        numbers += chain(result.offset or (), result.velocity or (), result.angles or ())
        numbers += result.position or ()
        coordinates += result.box or ()
    if not all(map(math.isfinite, numbers)):
        raise ValueError("a number in it is not finite")
    if not all(abs(value) <= _MAX_COORDINATE for value in coordinates):
        raise ValueError(f"a box coordinate in it exceeds {_MAX_COORDINATE:.0f}")
    if coordinates and min(message.size) <= 0:
        raise ValueError("it has a box, but no frame size")
