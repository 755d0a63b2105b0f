"""Extracts the examples of the manual."""

import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def read_code_blocks(page_name, heading, language):
    """Returns the fenced `language` blocks in the level-2 section `heading` of a docs page."""
    section = (DOCS_DIRECTORY / page_name).read_text().split(f"\n## {heading}\n")[1]
    return re.findall(rf"(?s)```{language}\n(.*?)```", section.split("\n## ")[0])
