"""Optimal one-to-one matching, by SciPy's linear sum assignment."""

import functools
import importlib.machinery
import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


@functools.cache
def load_solver() -> Any:
    """Returns `scipy.optimize.linear_sum_assignment`, from its extension module alone.

    Importing all of `scipy.optimize` would stall the frame loop, and take 50 MB.
    """
    scipy_spec = importlib.util.find_spec("scipy")
    assert scipy_spec is not None and scipy_spec.origin is not None, "SciPy is not installed"
    directory = str(Path(scipy_spec.origin).with_name("optimize"))
    spec = importlib.machinery.PathFinder.find_spec("scipy.optimize._lsap", [directory])
    assert spec is not None and spec.loader is not None, f"there is no _lsap in {directory}"
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.linear_sum_assignment


def solve_assignment(gains: Mapping[int, Mapping[int, float]]) -> dict[int, int]:
    """Returns the one-to-one map from rows to columns that has the greatest sum of gains.

    `gains[row][column]` is positive, and absent for a pair that may not match. Rows and columns
    are non-negative indices. A row may stay unmatched.
    """
    best_columns = {row: max(edges, key=edges.__getitem__) for row, edges in gains.items() if edges}
    if len(set(best_columns.values())) == len(best_columns):  # No column is contested.
        return best_columns
    column_count = 1 + max(column for edges in gains.values() for column in edges)
    costs = np.zeros((1 + max(gains), column_count))
    for row, edges in gains.items():
        for column, gain in edges.items():
            costs[row, column] = -gain
    rows, columns = load_solver()(costs)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return {row: column for row, column in pairs if costs[row, column] < 0}
