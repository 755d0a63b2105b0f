"""Reads what OpenCV does not expose of an ONNX file: its input shape and its class names."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

# Field numbers in onnx.proto.
_MODEL_GRAPH, _MODEL_METADATA = 7, 14
_GRAPH_INITIALIZER, _GRAPH_INPUT = 5, 11
_TENSOR_NAME, _VALUE_NAME = 8, 1
_ENTRY_KEY, _ENTRY_VALUE = 1, 2
_VALUE_DIMENSIONS_PATH = (2, 1, 2, 1)  # type, tensor_type, shape, dim
_DIMENSION_VALUE = 1
# Protocol Buffers wire types.
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class ModelMetadata(NamedTuple):
    """`input_shapes` has one entry per input, in which 0 is a dynamic dimension."""

    input_shapes: list[tuple[int, ...]]
    class_names: dict[int, str]


def parse_metadata(content: bytes) -> ModelMetadata:
    """Parses the ONNX file `content`. Raises ValueError if it is not one."""
    model = memoryview(content)
    try:
        (graph,) = _find_messages(model, _MODEL_GRAPH)
        weights = {_get_text(t, _TENSOR_NAME) for t in _find_messages(graph, _GRAPH_INITIALIZER)}
        input_shapes = [
            tuple(map(_get_dimension, _find_messages(value, *_VALUE_DIMENSIONS_PATH)))
            for value in _find_messages(graph, _GRAPH_INPUT)
            if _get_text(value, _VALUE_NAME) not in weights
        ]
        properties = {
            _get_text(entry, _ENTRY_KEY): _get_text(entry, _ENTRY_VALUE)
            for entry in _find_messages(model, _MODEL_METADATA)
        }
    except (LookupError, ValueError):
        raise ValueError("it is not an ONNX model, or is truncated") from None
    return ModelMetadata(input_shapes, _parse_class_names(properties.get("names", "{}")))


def _parse_class_names(text: str) -> dict[int, str]:
    """Ultralytics stores the `repr` of a dict, and some other exporters a list or JSON."""
    try:
        names = ast.literal_eval(text)
        items = enumerate(names) if isinstance(names, list) else names.items()
        return {int(class_id): str(name) for class_id, name in items}
    except (AttributeError, SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        raise ValueError(f"its `names` metadata is not a list or dict: {text[:40]!r}") from None


def _get_dimension(dimension: memoryview) -> int:
    value = dict(_iterate_fields(dimension)).get(_DIMENSION_VALUE)
    return value if isinstance(value, int) and value < 1 << 63 else 0


def _get_text(message: memoryview, field_number: int) -> str:
    return b"".join(_find_messages(message, field_number)).decode(errors="replace")


def _find_messages(message: memoryview, *path: int) -> Iterator[memoryview]:
    """Yields the nested length-delimited fields that the field numbers in `path` lead to."""
    for number, value in _iterate_fields(message):
        if number == path[0] and isinstance(value, memoryview):
            yield from _find_messages(value, *path[1:]) if path[1:] else (value,)


def _iterate_fields(message: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    offset = 0
    while offset < len(message):
        tag, offset = _read_varint(message, offset)
        if tag & 7 not in (_VARINT, _LENGTH_DELIMITED):
            offset += _FIXED_BYTES[tag & 7]
            continue
        value, offset = _read_varint(message, offset)
        if tag & 7 == _VARINT:
            yield tag >> 3, value
        elif (offset := offset + value) > len(message):
            raise ValueError("a field is truncated")
        else:
            yield tag >> 3, message[offset - value : offset]


def _read_varint(message: memoryview, offset: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        value |= (message[offset + index] & 0x7F) << 7 * index
        if message[offset + index] < 0x80:
            return value, offset + index + 1
    raise ValueError("a varint is longer than 10 bytes")
