"""Builds the trackers to evaluate from method names and `--set` assignments."""

import itertools
import json
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

from edgetrack import Tracker
from edgetrack.evaluation.runner import TrackerSpec
from edgetrack.settings.parsing import parse_settings

MAX_VARIANTS = 64


def parse_assignments(assignments: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Expands NAME=VALUE strings into settings tables, one for each combination of values.

    A table's key is a suffix for the method's name, such as "[caution=1]", that lists the settings
    with several values. An empty VALUE is the default. Raises ValueError.
    """
    texts_by_name: dict[str, dict[str, None]] = {}  # each inner dict is an ordered set
    for assignment in assignments:
        name, separator, text = map(str.strip, assignment.partition("="))
        if not separator:
            raise ValueError(f"--set takes NAME=VALUE, not {assignment!r}")
        texts_by_name.setdefault(name, {})[text] = None
    if (variant_count := math.prod(map(len, texts_by_name.values()))) > MAX_VARIANTS:
        raise ValueError(f"--set gives {variant_count} combinations; the limit is {MAX_VARIANTS}")
    tables = {}
    for texts in itertools.product(*texts_by_name.values()):
        pairs = [(name, text) for name, text in zip(texts_by_name, texts, strict=True) if text]
        label = ",".join(f"{name}={text}" for name, text in pairs if len(texts_by_name[name]) > 1)
        tables[label and f"[{label}]"] = {name: _parse_value(text) for name, text in pairs}
    return tables


def create_tracker_specs(
    methods: Iterable[str], seed_count: int, assignments: Iterable[str] = ()
) -> list[TrackerSpec]:
    """Returns a spec for each method, variant of `assignments` and seed, in that order.

    Raises ValueError unless every variant is valid for every method.
    """
    tables, specs = parse_assignments(assignments), []
    for method, (suffix, table) in itertools.product(dict.fromkeys(methods), tables.items()):
        create_tracker = partial(Tracker, method, settings=parse_settings(method, table))
        create_tracker()  # reports an invalid weights file now, and not once per sequence
        specs += [
            TrackerSpec(method + suffix, seed, partial(create_tracker, seed))
            for seed in range(seed_count)
        ]
    return specs


def _parse_value(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError:
        return text
