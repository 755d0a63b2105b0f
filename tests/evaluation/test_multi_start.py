import csv
import dataclasses
import json
import shutil

import numpy as np
import pytest
from annotated_clips import write_otb_sequence

from edgetrack.evaluation.datasets import find_sequences
from edgetrack.evaluation.runner import create_batches, run_batches
from edgetrack.evaluation.sequence import select_start_indices
from edgetrack.evaluation.standard_errors import estimate_mean, estimate_paired_difference
from edgetrack.evaluation.tracker_specs import create_tracker_specs, parse_assignments
from edgetrack.tracking.weights import WEIGHTS_DIRECTORY
from support.process import run_edgetrack


@pytest.fixture
def dataset_directory(tmp_path):
    for name, frame_count in (("a", 12), ("b", 9), ("c", 2)):
        write_otb_sequence(tmp_path / "data" / name, frame_count)
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("start_count", "expected"), [(1, [0]), (3, [0, 5, 7]), (100, [0, 1, 5, 6, 7, 8])]
)
def test_select_start_indices_skips_absent_frames_and_duplicates(start_count, expected):
    ground_truth = np.ones((9, 4))
    ground_truth[2:5] = np.nan
    assert select_start_indices(ground_truth, start_count) == expected


def test_paired_standard_error_excludes_variance_between_sequences():
    assert estimate_mean([0.2, 0.8]) == pytest.approx((0.5, 0.3))
    assert estimate_paired_difference([0.21, 0.83], [0.2, 0.8]) == pytest.approx((0.02, 0.01))
    assert estimate_mean([0.5]) == (0.5, None)


def test_run_from_later_start_equals_run_on_trimmed_sequence(dataset_directory):
    [sequence], specs = find_sequences(dataset_directory / "a"), create_tracker_specs(["fusion"], 1)
    trimmed = dataclasses.replace(sequence, first_frame=6, ground_truth=sequence.ground_truth[6:])
    [_, run], _ = run_batches(create_batches([sequence], specs, 1, start_count=2), 1)
    [expected], _ = run_batches(create_batches([trimmed], specs, 1), 1)
    assert (run.start_frame, run.metrics.values) == (6, expected.metrics.values)


def test_eval_starts_reports_standard_errors_over_sequences(dataset_directory, tmp_path):
    process = run_edgetrack(
        *("eval", dataset_directory, "--starts", 3, "--method", "fusion", "--method", "fct"),
        *("--jobs", 1, "--json", "-", "--csv", tmp_path / "out.csv"),
    )
    report = json.loads(process.stdout)

    def get_values(method, sequence, key):
        rows = report["sequences"]
        return [row[key] for row in rows if (row["method"], row["sequence"]) == (method, sequence)]

    start_frames = [get_values("fct", name, "start_frame") for name in "abc"]
    assert start_frames == [[0, 4, 8], [0, 3, 6], [0, 1]]
    fusion_aucs, fct_aucs = (
        np.array([np.mean(get_values(method, name, "auc")) for name in "abc"])
        for method in ("fusion", "fct")
    )
    fusion, fct = report["overall"]
    assert (fusion["baseline"], fusion["auc_difference"], fct["baseline"]) == (None, None, "fusion")
    for key, expected in {
        "auc": fct_aucs.mean(),
        "auc_se": fct_aucs.std(ddof=1) / 3**0.5,
        "auc_difference": (fct_aucs - fusion_aucs).mean(),
        "auc_difference_se": (fct_aucs - fusion_aucs).std(ddof=1) / 3**0.5,
    }.items():
        assert fct[key] == pytest.approx(expected, abs=2e-4)
    *_, csv_row = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert float(csv_row["auc_difference_se"]) == fct["auc_difference_se"] > 0
    assert "paired standard error  fct - fusion" in process.stderr


def test_eval_identical_weights_files_have_zero_paired_difference(dataset_directory, tmp_path):
    shutil.copy(WEIGHTS_DIRECTORY / "tracking.weights", tmp_path / "copy.weights")
    # A wrong label makes one sequence score lower, however well the tracker does.
    labels_path = dataset_directory / "a" / "groundtruth_rect.txt"
    labels_path.write_text("\n".join([*labels_path.read_text().splitlines()[:-1], "60,30,24,24"]))
    options = "--set", "weights=", "--set", "weights=copy.weights", "--jobs", 1, "--json", "-"
    process = run_edgetrack("eval", dataset_directory, "--starts", 2, *options, cwd=tmp_path)
    _, row = json.loads(process.stdout)["overall"]
    assert (row["method"], row["baseline"]) == ("fusion[weights=copy.weights]", "fusion")
    assert row["auc_difference"] == row["auc_difference_se"] == 0 < row["auc_se"]


def test_parse_assignments_labels_only_varying_settings():
    assert parse_assignments(["search=False", "caution=0", "caution=1", "caution=0"]) == {
        "[caution=0]": {"search": False, "caution": 0},
        "[caution=1]": {"search": False, "caution": 1},
    }
    with pytest.raises(ValueError, match="65 combinations"):
        parse_assignments(f"coast_frames={count}" for count in range(65))


def test_run_batches_drops_every_run_of_a_sequence_with_a_failed_batch(dataset_directory):
    sequences = find_sequences(dataset_directory, ["a", "b"])
    sequences[0].ground_truth[6] = 500, 500, 24, 24
    batches = create_batches(sequences, create_tracker_specs(["fct"], 1), 4, start_count=2)
    runs, [error] = run_batches(batches, 1)
    assert [run.sequence for run in runs] == ["b", "b"]
    assert "data/a, frame 6" in error
