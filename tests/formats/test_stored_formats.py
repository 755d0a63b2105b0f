"""The files in this directory were written by release 0.1.0. Never regenerate or edit them."""

import csv
import json
import pickle
import shutil
from pathlib import Path

import pytest

from edgetrack import Tracker
from edgetrack.protocol.result_store import read_result_log
from edgetrack.settings import SETTINGS, FusionSettings
from edgetrack.tracking.serialization import FORMAT
from support.process import run_edgetrack
from support.synthetic_video import BOX, is_near, render_frame, write_video

DIRECTORY = Path(__file__).parent
STORED_SETTINGS = FusionSettings(
    learning_rate=0.03, caution=0.25, coast_frames=7, look_alikes=False
)


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def read_csv_header(path):
    return next(csv.reader(path.read_text().splitlines()))


def assert_redetects_target(tracker):
    result = [tracker.update(render_frame(0)) for _ in range(40)][-1]
    assert result.state == "tracking"
    assert is_near(result.box, BOX)


def test_config_1_runs_and_logs_keep_their_fields(tmp_path):
    write_video(tmp_path / "video.mp4", 4)
    process = run_edgetrack("run", "--config", shutil.copy(DIRECTORY / "config-1.toml", tmp_path))
    assert process.returncode == 0, process.stderr

    expected_messages = read_json_lines(DIRECTORY / "result-log-1.jsonl")
    messages = read_json_lines(tmp_path / "log.jsonl")
    for message, expected in zip(messages, expected_messages, strict=True):
        assert expected.keys() <= message.keys()
        assert is_near(message["box"], expected["box"])
        assert message["angles"] == pytest.approx(expected["angles"], abs=1)
    expected_columns = read_csv_header(DIRECTORY / "csv-log-1.csv")
    assert read_csv_header(tmp_path / "log.csv")[: len(expected_columns)] == expected_columns
    assert (tmp_path / "target.memory").is_file()


@pytest.mark.parametrize(
    ("file_name", "unstored_keys"), [("result-log-1.jsonl", set()), ("csv-log-1.csv", {"targets"})]
)
def test_result_log_loads_every_stored_field(file_name, unstored_keys):
    expected_messages = read_json_lines(DIRECTORY / "result-log-1.jsonl")
    messages = [json.loads(line) for line in read_result_log(DIRECTORY / file_name)]
    assert len(messages) == 4
    for message, expected in zip(messages, expected_messages, strict=True):
        for track, stored in zip(message.get("targets") or (), expected["targets"], strict=False):
            stored |= dict.fromkeys(track.keys() - stored.keys())  # later fields must be null
        for key in expected.keys() - unstored_keys:
            assert message[key] == expected[key], key


def test_eval_report_1_keeps_its_keys_and_column_order(tmp_path):
    sequence_directory = tmp_path / "data/day/square"
    sequence_directory.mkdir(parents=True)
    write_video(sequence_directory / "video.mp4", 2)
    (sequence_directory / "groundtruth_rect.txt").write_text("60,100,40,40\n62,100,40,40\n")
    outputs = "--json", tmp_path / "report.json", "--csv", tmp_path / "report.csv"
    process = run_edgetrack("eval", tmp_path / "data", "--method", "fct", "--jobs", 1, *outputs)
    assert process.returncode == 0, process.stderr

    expected = json.loads((DIRECTORY / "eval-report-1.json").read_text())
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["v"] == expected["v"]
    for section in ("overall", "sequences"):
        assert expected[section][0].keys() <= report[section][0].keys()
    expected_columns = read_csv_header(DIRECTORY / "eval-report-1.csv")
    assert read_csv_header(tmp_path / "report.csv")[: len(expected_columns)] == expected_columns


def test_saved_target_1_loads_and_saves_without_loss():
    data = (DIRECTORY / "saved-target-1.target").read_bytes()
    tracker = Tracker.load(data)
    assert tracker.settings == STORED_SETTINGS
    header, patches = FORMAT.unpack(data)
    header["settings"]["keyframes"] = True  # A setting that the file lacks has its default.
    assert FORMAT.unpack(tracker.save()) == (header, patches)
    assert_redetects_target(tracker)


def test_remembered_target_1_is_redetected_with_its_label(tmp_path):
    state_file = shutil.copy(DIRECTORY / "remembered-target-1.memory", tmp_path)
    video_path = write_video(tmp_path / "video.mp4", 40)
    process = run_edgetrack("run", video_path, "--remember", state_file, "--send", "-")
    assert process.returncode == 0, process.stderr
    message = json.loads(process.stdout.splitlines()[-1])
    assert (message["state"], message["label"]) == ("tracking", "square")


def test_pickled_tracker_with_target_loads():
    tracker = pickle.loads((DIRECTORY / "tracker-with-target.pickle").read_bytes())
    assert tracker.settings == STORED_SETTINGS
    assert_redetects_target(tracker)


def test_pickled_trackers_without_target_load():
    trackers = pickle.loads((DIRECTORY / "trackers-without-target.pickle").read_bytes())
    methods = [tracker.method for tracker in trackers]
    assert methods == ["fusion", "plct", "oot", "msct", "fct", "ct"]
    assert trackers[0].settings == STORED_SETTINGS
    for tracker in trackers:
        assert type(tracker.settings) is SETTINGS[tracker.method]
        tracker.init(render_frame(0), BOX)
        assert is_near(tracker.update(render_frame(1)).box, BOX)
