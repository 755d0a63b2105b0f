"""The measurement steps. Each returns its section of docs/figures.json."""

import dataclasses
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from edgetrack import METHODS, Tracker
from edgetrack.evaluation.datasets import find_sequences
from edgetrack.evaluation.plots import draw_curves
from edgetrack.evaluation.report import get_metric_values
from edgetrack.evaluation.runner import create_batches, run_batches
from edgetrack.evaluation.sequence import Sequence
from edgetrack.evaluation.sot_metrics import METRIC_NAMES, compute_overall_metrics
from edgetrack.evaluation.standard_errors import compute_method_estimates
from tools.compare import create_specs, measure_runs, read_stored_runs
from tools.paths import CHECKOUT, get_data_directory, run_module

IMAGE_DIRECTORY = CHECKOUT / "docs" / "images"
FAST_TRACKERS = (*METHODS, "mosse")
SLOW_TRACKERS = ("lightfc", "nano3", "nano3-ort")  # their accuracy is read from BASELINE_CSV
BASELINE_CSV = "wide-baselines.csv"
FAST_TIMED_FRAME_COUNT, SLOW_TIMED_FRAME_COUNT = 60, 15


def find_test_sequences() -> list[Sequence]:
    """Returns the sequences listed in the data directory's test.txt, and those under hard/."""
    root = get_data_directory()
    names = [*(root / "test.txt").read_text().split(), "hard"]
    return [sequence for name in names for sequence in find_sequences(root / name)]


def measure_accuracy() -> dict[str, Any]:
    """Each tracker's mean metrics, and their paired differences from the default method's."""
    sequences = find_test_sequences()
    stored_runs = read_stored_runs(get_data_directory() / BASELINE_CSV, sequences, SLOW_TRACKERS)
    runs = measure_runs(sequences, create_specs(FAST_TRACKERS)) + stored_runs
    overall, estimates = compute_overall_metrics(runs), compute_method_estimates(runs)
    draw_curves(overall, IMAGE_DIRECTORY / "success-precision.png")
    return {
        name: {key: get_metric_values(metrics)[key] for key in METRIC_NAMES}
        | {
            "differences": {
                key: [round(number or 0, 4) for number in estimate]
                for key, estimate in estimates[name].differences.items()
            }
        }
        for name, metrics in overall.items()
    }


def measure_speed() -> dict[str, Any]:
    """Times one thread. The trackers alternate on each sequence, so clock drift affects all."""
    groups = (
        (create_specs(FAST_TRACKERS), FAST_TIMED_FRAME_COUNT),
        (create_specs(SLOW_TRACKERS), SLOW_TIMED_FRAME_COUNT),
    )
    batches = []
    for sequence in find_test_sequences():
        for specs, frame_count in groups:
            prefix = dataclasses.replace(sequence, ground_truth=sequence.ground_truth[:frame_count])
            batches += create_batches([prefix], specs, job_count=1)
    runs, errors = run_batches(batches, job_count=1)
    if errors:
        raise SystemExit("\n".join(errors))
    return {
        name: {key: get_metric_values(metrics)[key] for key in ("mean_ms", "p99_ms")}
        | {"memory_bytes": Tracker(name).memory_bytes if name in METHODS else None}
        for name, metrics in compute_overall_metrics(runs).items()
    }


def measure_limits() -> dict[str, Any]:
    """Includes the measurements of benchmarks that exceed their budgets."""
    tests = [f"tests/performance/test_{name}.py" for name in ("fusion_limits", "eval_speed")]
    with tempfile.TemporaryDirectory() as directory:
        json_path = Path(directory, "benchmarks.json")
        command = [sys.executable, "-m", "pytest", "-q", f"--benchmark-json={json_path}", *tests]
        subprocess.run(command, cwd=CHECKOUT, check=False)
        benchmarks = json.loads(json_path.read_text())["benchmarks"]
    return {
        name: round(value, 2)
        for benchmark in benchmarks
        for name, value in benchmark["extra_info"].items()
    }


def measure_instructions() -> dict[str, Any]:
    """Instructions per update under emulation, for each ARM architecture."""
    counts = {}
    with tempfile.NamedTemporaryFile("r") as file:
        for processor in ("aarch64", "armv7"):
            print(run_module("tools.instructions", "--on", processor, "--json", file.name))
            counts[processor] = json.loads(Path(file.name).read_text())
    return counts
