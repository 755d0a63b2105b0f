"""Parses the rows of a CSV result log, as written by the runner or saved by a spreadsheet."""

import csv
import re
from typing import Any

import msgspec

from edgetrack.protocol.csv_format import COLUMNS_BY_FIELD
from edgetrack.protocol.messages import Message

_DELIMITERS = ",;\t|"
_TEXT_FIELDS = ("state", "label")
_REQUIRED_COLUMNS = {"frame", "state"}
_KNOWN_COLUMNS = {column for columns in COLUMNS_BY_FIELD.values() for column in columns}
_OTHER_SEPARATOR = {".": ",", ",": "."}
_PLAIN_NUMBERS = re.compile(r"-?\d*(?:\.\d+)?(?:;-?\d*(?:\.\d+)?)*")
# 1,234 is either a decimal fraction or an integer with a thousands separator.
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# A Unix time is unambiguous, and a spreadsheet may keep it as text while it reformats the rest.
_UNIX_TIME = re.compile(r"\d{10}[.,]\d+")
_GROUPED_INTEGER = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
# Whitespace and apostrophes are thousands separators, and U+2212 is the minus sign.
_NUMBER_TRANSLATION = str.maketrans("\u2212", "-", " \xa0\u202f'\u2019")


class CsvRowParser:
    """Parses the data rows that follow a header with these `columns` and this `delimiter`."""

    def __init__(self, columns: list[str], delimiter: str) -> None:
        for column in _KNOWN_COLUMNS:
            if columns.count(column) > 1:
                raise ValueError(f"the header has the column {column} more than once")
        self._columns, self._delimiter = columns, delimiter
        self._column_indices = {
            field: [columns.index(column) for column in field_columns]
            for field, field_columns in COLUMNS_BY_FIELD.items()
            if _has_field(columns, field_columns)
        }
        self._numeric_indices = [
            index
            for field, indices in self._column_indices.items()
            if field not in _TEXT_FIELDS
            for index in indices
        ]
        self._decimal_separator: str | None = None

    @classmethod
    def from_header(cls, line: str) -> "CsvRowParser | None":
        """Return a parser if `line` is the header of a result log, and otherwise None."""
        if "state" in line.lower():
            for delimiter in _DELIMITERS:
                cells = _split_line(line.replace("\ufeff", ""), delimiter)
                columns = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
                if _REQUIRED_COLUMNS.issubset(columns):
                    return cls(columns, delimiter)
        return None

    def is_incomplete(self, line: str) -> bool:
        """Return whether `line` has fewer cells than the header."""
        return len(_split_line(line, self._delimiter)) < len(self._columns)

    def parse_row(self, line: str) -> tuple[Message, bool]:
        """Return the result in `line`, and whether it is an unselected target's.

        Raises ValueError or msgspec.ValidationError.
        """
        cells = _split_line(line, self._delimiter)
        if any(cells[len(self._columns) :]):
            raise ValueError(f"it has {len(cells)} cells, but the header has {len(self._columns)}")
        cells += [""] * (len(self._columns) - len(cells))
        self._normalise_numbers(cells)
        fields: dict[str, Any] = {}
        for field, indices in self._column_indices.items():
            if any(values := [cells[index] for index in indices]):
                fields[field] = values if len(values) > 1 else values[0]
        fields["state"] = fields.get("state", "").lower()
        fields["label"] = fields.get("label", "").removeprefix("'") or None
        is_unselected = float(fields.pop("selected", 1)) == 0
        return msgspec.convert(fields, Message, strict=False), is_unselected

    def _normalise_numbers(self, cells: list[str]) -> None:
        """Rewrite the numeric `cells` in JSON's notation."""
        numbers = [cells[index] for index in self._numeric_indices]
        if self._decimal_separator == "." and _PLAIN_NUMBERS.fullmatch(";".join(numbers)):
            return
        numbers = [number.translate(_NUMBER_TRANSLATION) for number in numbers]
        for number in numbers:
            self._update_decimal_separator(number)
        for index, number in zip(self._numeric_indices, numbers, strict=True):
            if self._decimal_separator is None and _AMBIGUOUS_NUMBER.fullmatch(number):
                raise ValueError(f"{number} is ambiguous: save it with no thousands separators")
            separator = (
                number[10] if _UNIX_TIME.fullmatch(number) else self._decimal_separator or "."
            )
            integer, point, fraction = number.partition(separator)
            if _GROUPED_INTEGER.fullmatch(integer):
                integer = integer.replace(_OTHER_SEPARATOR[separator], "")
            cells[index] = integer.removeprefix("+") + "." * len(point) + fraction

    def _update_decimal_separator(self, number: str) -> None:
        separators = re.findall("[.,]", number)
        if not separators or _AMBIGUOUS_NUMBER.fullmatch(number) or _UNIX_TIME.fullmatch(number):
            return
        separator = separators[-1]
        if separators.count(separator) > 1:
            separator = _OTHER_SEPARATOR[separator]
        if self._decimal_separator not in (None, separator):
            raise ValueError(
                f"{number} does not use the decimal separator '{self._decimal_separator}' of the"
                " numbers before it: import the original log with '.' as the decimal separator"
            )
        self._decimal_separator = separator


def _has_field(columns: list[str], field_columns: tuple[str, ...]) -> bool:
    missing = [column for column in field_columns if column not in columns]
    if 0 < len(missing) < len(field_columns):
        raise ValueError(f"the header lacks the column {missing[0]}")
    return not missing


def _split_line(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(str(error)) from None
    return [cell.strip() for cell in cells]
