"""Parses a calibration file's YAML, JSON or XML into dictionaries, lists and strings."""

from typing import Any
from xml.etree import ElementTree

import yaml

# OpenCV writes a malformed YAML directive, and comments in JSON.
_IGNORED_LINE_PREFIXES = ("%YAML", "//")


def parse_document(content: bytes) -> dict[str, Any]:
    """Returns the top-level mapping of the first document. Every scalar stays a string."""
    document, cause = None, "it has no keys"
    try:
        text = yaml.reader.Reader(content).buffer.strip("\ufeff\0")
        if text.lstrip().startswith("<"):
            document = _convert_element(ElementTree.fromstring(text.lstrip()))
        else:
            lines = text.expandtabs().splitlines()
            text = "\n".join(
                "" if line.lstrip().startswith(_IGNORED_LINE_PREFIXES) else line for line in lines
            )
            # JSON is YAML. BaseLoader ignores tags, such as !!opencv-matrix, and runs no code.
            document = next(yaml.load_all(text, yaml.BaseLoader), None)
    except yaml.reader.ReaderError:
        cause = "it is not UTF-8 or UTF-16 text"
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = f"line {line_number}: {error.problem}"
    except ElementTree.ParseError as error:
        cause = str(error)
    except RecursionError:
        cause = "it is nested too deeply"
    if not isinstance(document, dict):
        raise ValueError(f"it is not a calibration in YAML, XML or JSON: {cause}")
    return document


def _convert_element(element: ElementTree.Element) -> Any:
    if len(element) == 0:
        return (element.text or "").strip().strip('"')
    if element[0].tag == "_":  # OpenCV's tag for a list item.
        return [_convert_element(child) for child in element]
    return {child.tag: _convert_element(child) for child in element}
