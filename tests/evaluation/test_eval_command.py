import csv
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import pytest
from annotated_clips import write_otb_sequence

from edgetrack.evaluation.sot_metrics import METRIC_NAMES
from support.process import EDGETRACK, run_edgetrack


def run_eval(*arguments):
    return run_edgetrack("eval", *arguments)


def parse_csv(text):
    return list(csv.DictReader(text.splitlines()))


@pytest.fixture
def dataset_directory(tmp_path):
    write_otb_sequence(tmp_path / "data/day/=cmd", 12)
    write_otb_sequence(tmp_path / "data/night/b", 8)
    return tmp_path / "data"


def test_eval_multiple_methods_and_seeds_writes_consistent_outputs(dataset_directory, tmp_path):
    files = {suffix: tmp_path / f"out.{suffix}" for suffix in ("csv", "json", "png")}
    process = run_eval(
        *(dataset_directory, "--method", "fusion", "--method", "FCT", "--seeds", 2, "--jobs", 2),
        *("--csv", files["csv"], "--json", files["json"], "--plot", files["png"]),
    )
    assert process.returncode == 0, process.stderr
    table = {tuple(line.split()[:2]): line.split()[2:] for line in process.stdout.splitlines()}
    assert {("night/b", "fct"), ("day", "fusion"), ("overall", "fct")} <= set(table)

    rows, report = parse_csv(files["csv"].read_text()), json.loads(files["json"].read_text())
    assert [row["scope"] for row in rows] == ["sequence"] * 8 + ["overall"] * 2
    assert rows[0]["sequence"] == "'=cmd"
    assert report["sequences"][0]["sequence"] == "=cmd"
    fusion = report["overall"][0]
    assert fusion["auc"] == float(rows[8]["auc"]) > 0.6
    assert fusion["auc"] == pytest.approx(float(table["overall", "fusion"][0]), abs=6e-4)
    assert fusion["auc"] == pytest.approx(sum(fusion["success"]) / 21, abs=1e-4)
    assert fusion["p99_ms"] >= fusion["mean_ms"] > 0
    assert cv2.imread(str(files["png"])).std() > 10


def test_eval_metrics_are_independent_of_job_count(dataset_directory):
    def get_metric_rows(jobs):
        process = run_eval(
            dataset_directory, "--method", "fct", "--seeds", 3, "--jobs", jobs, "--csv", "-"
        )
        return [
            [row[key] for key in ("seed", "sequence", *METRIC_NAMES)]
            for row in parse_csv(process.stdout)
        ]

    assert len(expected := get_metric_rows(1)) == 7
    assert get_metric_rows(4) == expected


def test_eval_metrics_match_reference_scorer(data_directory, tmp_path):
    for name in ("otb/Deer", "mixed/tld_pedestrian3"):  # the second has absent frames
        directory = tmp_path / name
        directory.mkdir(parents=True)
        for file in (data_directory / "sequences" / name).iterdir():
            (directory / file.name).symlink_to(file)
    reference_command = [
        sys.executable,
        data_directory / "yardstick.py",
        "accuracy",
        "edgetrack",
        "edgetrack:fct",
    ]
    subprocess.run(
        [*reference_command, "--root", tmp_path, "--csv", tmp_path / "expected.csv"], check=True
    )
    actual_rows = parse_csv(
        run_eval(tmp_path, "--method", "fusion", "--method", "fct", "--csv", "-").stdout
    )
    by_key = {(row["method"], row["sequence"]): row for row in actual_rows}
    expected_rows = parse_csv((tmp_path / "expected.csv").read_text())
    assert len(expected_rows) == 4
    for row in expected_rows:
        actual_row = by_key[row["tracker"].partition(":")[2] or "fusion", row["sequence"]]
        assert [actual_row[name] for name in METRIC_NAMES] == [row[name] for name in METRIC_NAMES]


def test_eval_set_changes_method_settings(dataset_directory):
    def get_centre_error(*options):
        process = run_eval(dataset_directory, *options, "--jobs", 1, "--json", "-")
        return json.loads(process.stdout)["overall"][0]["cle"]

    assert (
        get_centre_error("--set", "learning_rate=0.25", "--set", "keyframes = False")
        != get_centre_error()
    )


def test_eval_corrupt_sequence_still_reports_other_sequences(dataset_directory):
    (dataset_directory / "night/b/img/0005.jpg").write_bytes(b"corrupt")
    process = run_eval(dataset_directory, "--jobs", 2)
    assert process.returncode == 1
    assert "day/=cmd" in process.stdout
    assert "0005.jpg" in process.stderr and "Traceback" not in process.stderr


def test_eval_existing_output_requires_overwrite(dataset_directory, tmp_path):
    (csv_path := tmp_path / "kept.csv").write_text("existing")
    process = run_eval(dataset_directory, "--csv", csv_path)
    assert (process.returncode, csv_path.read_text()) == (2, "existing")
    assert (
        run_eval(dataset_directory, "--csv", csv_path, "--overwrite", "--jobs", 1).returncode == 0
    )
    assert csv_path.read_text().startswith("scope,")


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--csv", "nowhere/out.csv", "directory is missing"),
        ("--plot", "out.doc", "ending in"),
        ("--only", "nothing", "matches"),
        ("--set", "x", "NAME=VALUE"),
        ("--tracks", "tracks", "only to MOTChallenge"),
        ("--set", "=1", "unknown key"),
    ],
)
def test_eval_invalid_option_is_rejected_before_tracking(dataset_directory, option, value, message):
    process = run_eval(dataset_directory, option, dataset_directory / value)
    assert process.returncode and not process.stdout
    assert message in process.stderr and "Traceback" not in process.stderr


def test_eval_sigterm_terminates_workers(tmp_path):
    for name in "ab":
        write_otb_sequence(tmp_path / name, 300)
    command = [*EDGETRACK, "eval", tmp_path, "--method", "all", "--seeds", "100", "--jobs", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while len(children.read_text().split()) < 3:  # two workers and the resource tracker
            assert process.poll() is None
            time.sleep(0.02)
        time.sleep(1)
        process.send_signal(signal.SIGTERM)
        # The pipes close only when every process that inherited them has gone.
        output, errors = process.communicate(timeout=20)
    assert (process.returncode, output) == (0, b"")
    assert b"Traceback" not in errors
