import json
import runpy

import cv2
import numpy as np
import pytest
import trackeval

from edgetrack import MultiTracker
from edgetrack.evaluation.datasets import find_mot_sequences
from edgetrack.evaluation.groundtruth import DatasetError
from edgetrack.evaluation.mot_annotations import read_annotations, read_detections
from edgetrack.evaluation.mot_metrics import (
    compute_combined_idf1,
    compute_identity_metrics,
    score_tracks,
)
from edgetrack.evaluation.mot_runner import DETECTORS, Tracks, format_tracks
from support.process import assert_one_line_error, run_edgetrack
from support.synthetic_video import OTHER_BOX, get_box, render_two_target_frame

FRAME_COUNT = 20


@pytest.fixture
def sequence_directory(tmp_path):
    """Two people, a static person (class 7), and a person with a visibility of 0.1."""
    directory = tmp_path / "train/MOT-01"
    (directory / "img1").mkdir(parents=True)
    (directory / "gt").mkdir()
    rows = []
    for index in range(FRAME_COUNT):
        cv2.imwrite(str(directory / f"img1/{index + 1:06}.jpg"), render_two_target_frame(index))
        rows += [(index + 1, 1, *get_box(index), 1, 1, 1), (index + 1, 2, *OTHER_BOX, 1, 1, 0.9)]
        rows += [(index + 1, 3, 5, 5, 30, 30, 1, 7, 1), (index + 1, 4, 5, 190, 30, 30, 1, 1, 0.1)]
    np.savetxt(directory / "gt/gt.txt", rows, "%g", ",", "\r\n")
    (directory / "seqinfo.ini").write_text(f"[Sequence]\nframeRate=10\nseqLength={FRAME_COUNT}\n")
    return directory


@pytest.fixture
def read_ground_truth(tmp_path):
    def read_ground_truth(text, labels=None, class_name=None):
        (tmp_path / "gt.txt").write_text(text)
        if labels:
            (tmp_path / "labels.txt").write_text(labels)
        return read_annotations(tmp_path / "gt.txt", class_name, "sequence")

    return read_ground_truth


def run_trackeval(dataset_directory, tracks_directory, benchmark="MOT17"):
    """Returns TrackEval's identity metrics by sequence name, and under COMBINED_SEQ."""
    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(dataset_directory),
            "TRACKERS_FOLDER": str(tracks_directory.parent),
            "TRACKERS_TO_EVAL": [tracks_directory.name],
            "TRACKER_SUB_FOLDER": "",
            "SKIP_SPLIT_FOL": True,
            "BENCHMARK": benchmark,
            "SEQ_INFO": {path.stem: FRAME_COUNT for path in tracks_directory.iterdir()},
        }
    )
    outputs = ("PLOT_CURVES", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "LOG_ON_ERROR")
    evaluator = trackeval.Evaluator(dict.fromkeys(outputs))
    results, _ = evaluator.evaluate([dataset], [trackeval.metrics.Identity()])
    by_sequence = results["MotChallenge2DBox"][tracks_directory.name]
    return {name: result["pedestrian"]["Identity"] for name, result in by_sequence.items()}


def test_eval_without_detections_uses_delayed_oracle(sequence_directory):
    csv_path = sequence_directory / "out.csv"
    process = run_edgetrack("eval", sequence_directory.parent, "--json", "-", "--csv", csv_path)
    (row,) = json.loads(process.stdout)["sequences"]
    assert (row["sequence"], row["detector"]) == ("MOT-01", "oracle")
    # The first detections affect the results from frame 3 on.
    assert (row["idp"], row["idr"]) == (1, 17 / 20)
    assert "sequence,train,MOT-01,0.9189" in csv_path.read_text()


def test_eval_with_det_txt_matches_trackeval(sequence_directory, tmp_path):
    (sequence_directory / "det").mkdir()
    rows = [
        (index + 1, -1, *box, 0.95, -1, -1, -1)
        for index in range(FRAME_COUNT)
        for box in (get_box(index), (5, 5, 30, 30), (250, 170, 40, 40))
    ]
    np.savetxt(sequence_directory / "det/det.txt", rows, "%g", ",")
    arguments = "eval", sequence_directory, "--json", "-", "--tracks", tmp_path / "tracks"
    (row,) = json.loads(run_edgetrack(*arguments).stdout)["overall"]
    expected = run_trackeval(sequence_directory.parent, tmp_path / "tracks")["MOT-01"]
    assert row["detector"] == "real_every"
    assert 0.2 < row["idr"] < row["idp"] < 0.8
    for name in ("idf1", "idp", "idr"):
        assert row[name] == pytest.approx(expected[name.upper()], abs=1e-4)
    assert "--overwrite" in assert_one_line_error(run_edgetrack(*arguments), 2)


@pytest.mark.parametrize("benchmark_name", ["MOT17", "MOT20"])
def test_score_tracks_on_random_dense_scenes_matches_trackeval(tmp_path, benchmark_name):
    rng, metrics = np.random.default_rng(0), {}
    (tracks_directory := tmp_path / "tracks").mkdir()
    for name in (f"{benchmark_name}-0{number}" for number in range(3)):
        frames, ids = np.mgrid[:FRAME_COUNT, :12].reshape(2, -1)
        boxes = (rng.uniform(20, 60, (12, 4))[ids] + rng.normal(0, 2, (len(ids), 4))).round(1)
        classes = rng.choice([1, 1, 1, 1, 2, 3, 6, 7, 8, 12], 12)[ids]
        flags, visibilities = rng.random(len(ids)) > 0.1, rng.random(len(ids))
        (path := tmp_path / "data" / name / "gt/gt.txt").parent.mkdir(parents=True)
        np.savetxt(path, np.c_[frames + 1, ids + 1, boxes, flags, classes, visibilities], "%g", ",")

        mask = rng.random(len(ids)) > 0.2
        switched_ids = (ids + (frames > rng.integers(FRAME_COUNT))) % 12
        noisy_boxes = (boxes + rng.normal(0, 3, boxes.shape)).round(3)
        tracks = Tracks(frames[mask], switched_ids[mask], noisy_boxes[mask], 0)
        (tracks_directory / f"{name}.txt").write_text(format_tracks(tracks))
        metrics[name] = score_tracks(tracks, read_annotations(path, None, name), min_visibility=0)

    expected = run_trackeval(tmp_path / "data", tracks_directory, benchmark_name)
    for name, actual in metrics.items():
        assert actual.true_positive_count == expected[name]["IDTP"] > 0
        assert actual.reported_count == expected[name]["IDTP"] + expected[name]["IDFP"]
        assert actual.idf1 == pytest.approx(expected[name]["IDF1"])
    assert compute_combined_idf1(metrics.values()) == pytest.approx(
        expected["COMBINED_SEQ"]["IDF1"]
    )


@pytest.mark.parametrize("detector", DETECTORS)
def test_idf1_on_real_video_matches_reference_scorer(data_directory, detector, monkeypatch):
    monkeypatch.syspath_prepend(data_directory)
    compute_reference_idf1 = runpy.run_path(data_directory / "crowd_score.py")["idf1"]
    directory = data_directory / "crowds/mot15_TUD-Campus"
    [sequence] = find_mot_sequences(directory)
    expected = compute_reference_idf1(MultiTracker(32), directory, sequence.frame_rate, detector)
    actual = compute_identity_metrics(MultiTracker(32), sequence, detector).idf1
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--method", "ct"), "only fusion"),
        (("--starts", 2), "--starts"),
        (("--detector", "real_2hz"), "no det/det.txt"),
        (("--class", "car"), "1 (pedestrian), 7 (static_person)"),
    ],
)
def test_eval_rejects_inapplicable_option(sequence_directory, options, message):
    assert message in assert_one_line_error(run_edgetrack("eval", sequence_directory, *options), 1)


@pytest.mark.parametrize(
    "text",
    [
        "1,7,20.25,100.5,40,30,1,1,0.5\n2,7,22,100,40,30,1,1,1",
        "1;7;20,25;100,5;40;30;1;1;0,5\r\n;;;;;;;;\r\n2;7;22;100;40;30;1;1;1\r\n",
        "1\t7\t20,25\t100,5\t40\t30\t1\t1\t0,5\n2\t7\t22\t100\t40\t30\t1\t1\t1",
        '1,7,"20,25","100,5",40,30,1,1,"0,5",\n2,7,22,100,40,30,1,1,1,',
        "\ufeffCamera 2\n\n1 7 20.25 100.5 40 30 1 1 0.5\n# note\n2.0  7 22 100 40 30 1 1 1",
        "ID,Frame,x1,y1,x2,y2,Visibility\n7,1,20.25,100.5,60.25,130.5,0.5\n7,2,22,100,62,130,1",
    ],
)
def test_read_annotations_is_independent_of_csv_dialect(read_ground_truth, text):
    annotations = read_ground_truth(text)
    assert annotations.boxes.tolist() == [[20.25, 100.5, 40, 30], [22, 100, 40, 30]]
    assert annotations.frame_indices.tolist() == [0, 1]
    assert annotations.object_ids.tolist() == [7, 7]
    assert annotations.visibilities.tolist() == [0.5, 1]
    assert annotations.is_target.all()


@pytest.mark.parametrize(
    ("labels", "class_name", "expected"),
    [
        (None, None, [True, False, False]),
        (None, "car", [False, False, True]),
        (None, "2", [False, True, False]),
        ("car\nPerson\nbus\n", None, [False, True, False]),
        ("Sports Car\r\npedestrian\r\nperson", None, [False, True, True]),
        ("Sports Car\nperson\nbus", "sports car", [True, False, False]),
    ],
)
def test_read_annotations_selects_class_by_name(read_ground_truth, labels, class_name, expected):
    text = "".join(f"1,{class_id},5,5,9,9,1,{class_id},1\n" for class_id in (1, 2, 3))
    assert read_ground_truth(text, labels, class_name).is_target.tolist() == expected


def test_read_annotations_with_labels_scores_only_annotated_class(read_ground_truth):
    assert read_ground_truth("1,1,5,5,9,9,1,2,1", "person\nfish").is_target.all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [("car\nbus", r"1 \(car\), 2 \(bus\); select one with --class"), ("person", "has class 2")],
)
def test_read_annotations_rejects_ambiguous_labels(read_ground_truth, labels, message):
    with pytest.raises(DatasetError, match=message):
        read_ground_truth("1,1,5,5,9,9,1,1,1\n1,2,5,5,9,9,1,2,1", labels)


def test_read_annotations_ignores_mot15_world_coordinates(read_ground_truth):
    annotations = read_ground_truth("1,1,5,5,9,9,1,12.5,0.1,0\n\n2,1,5,5,9,9,0,-1,-1,-1\n")
    assert annotations.is_target.tolist() == [True, False]
    assert annotations.visibilities.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("scores", "expected"), [((0.25, 1), (0.25, 1)), ((-1, -1), (1, 1)), ((0, 2), (0.5, 0.8808))]
)
def test_read_detections_maps_scores_to_unit_interval(tmp_path, scores, expected):
    (path := tmp_path / "det.txt").write_text("".join(f"1,-1,5,5,9,9,{s}\n" for s in scores))
    assert read_detections(path).scores == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("gt/gt.txt", "1,1,5,5,9,9\n2,1,5,5,nan,9", "line 2: nan"),
        ("gt/gt.txt", "21,1,5,5,9,9", "20 frames"),
        ("gt/gt.txt", "0,1,5,5,9,9", "counted from 1"),
        ("gt/gt.txt", "", "no person"),
        ("gt/gt.txt", "1,1,5,5,9,9\n1,1,6,6,9,9", "id 1 more than once in frame 1"),
        ("gt/gt.txt", "1,1,20,25,100,5,40,25,40,5,1,1,1", "Decimal commas need semicolons"),
        ("gt/gt.txt", "1,1,20,100,40,40,1\n2,1,20,25,100,40,40,1", "line 2: 8 columns"),
        ("gt/gt.txt", "1\t1\t1,234\t5\t9\t9", "'1,234' is not a number"),
        ("det.txt", "21,-1,5,5,9,9,1", "det.txt has boxes for frame 21"),
        ("seqinfo.ini", "frameRate=0", "frameRate"),
    ],
)
def test_invalid_mot_file_error_names_cause(sequence_directory, file_name, text, message):
    (sequence_directory / file_name).write_text(text)
    with pytest.raises(DatasetError, match=message):
        _ = find_mot_sequences(sequence_directory)[0].detections
