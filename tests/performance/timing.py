"""Timing helpers that are robust to a noisy machine."""

import sys
import time
from pathlib import Path

import numpy as np

from edgetrack.settings import FusionSettings

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

BUDGETS_FILE = Path(__file__).with_name("budgets.toml")
BUDGETS = tomllib.loads(BUDGETS_FILE.read_text())
# For a baseline of "one update": the networks run on each frame, however easy the scene is.
FULL_UPDATES = FusionSettings(keyframes=False)


def time_call(function, *arguments):
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def measure_minimum(benchmark, measure_round, rounds):
    """Returns the element-wise minimum of `rounds` results of `measure_round`.

    A tracker does the same work on a frame in every round, and noise only ever adds to its time.
    So a slow frame stays slow here, and an interrupted one does not.
    """
    samples = []
    benchmark.pedantic(lambda: samples.append(measure_round()), rounds=rounds)
    return np.min(samples, axis=0)


def time_updates(tracker, frames, box, pixel_format=None):
    tracker.init(frames[0], box, pixel_format)
    return [time_call(tracker.update, frame) for frame in frames[1:]]


def measure_cpu_seconds_per_frame(*readers):
    """For processes that print a line per frame; measured concurrently, so noise affects all."""

    def read_counters(reader):
        tasks = Path(f"/proc/{reader.process.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9, len(
            reader.results.all
        )

    def measure_interval():
        before = np.array([*map(read_counters, readers)])
        for reader in [process.results.skip_existing() for process in readers]:
            reader.take(10)
        cpu_seconds, frames = (np.array([*map(read_counters, readers)]) - before).T
        return cpu_seconds / frames

    for reader in readers:
        reader.results.take(30, lambda line: line.get("state") != "no_signal")
    return np.median([measure_interval() for _ in range(5)], axis=0)


def read_memory_bytes(runner, field):
    status = Path(f"/proc/{runner.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024
