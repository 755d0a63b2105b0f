from collections import deque

import pytest
from timing import BUDGETS, measure_minimum, time_call

from edgetrack.evaluation.datasets import find_sequences
from edgetrack.evaluation.runner import create_batches, run_batches
from edgetrack.evaluation.tracker_specs import create_tracker_specs


@pytest.mark.quick
def test_eval_overhead_is_within_budget(
    data_directory, benchmark, report_measurement, budget_multiplier
):
    sequences = find_sequences(data_directory / "sequences", ["Bird2", "Deer", "Man"])
    batches = create_batches(sequences, create_tracker_specs(["fusion"], 1), 1)

    def measure_round():
        runs = []
        total = time_call(lambda: runs.extend(run_batches(batches, 1)[0]))
        decoding = sum(time_call(deque, sequence.read_frames(), 0) for sequence in sequences)
        return total, decoding, sum(run.metrics.update_seconds.sum() for run in runs)

    total, decoding, updates = measure_minimum(benchmark, measure_round, rounds=5)
    report_measurement("eval, over decoding alone", total / decoding)
    ratio = report_measurement("eval, over decoding and the updates", total / (decoding + updates))
    assert ratio <= BUDGETS["eval"]["overhead"] * budget_multiplier
