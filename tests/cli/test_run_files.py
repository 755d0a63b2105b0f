import json
import time

import cv2
import numpy as np
import pytest

from edgetrack import Tracker
from support import synthetic_video
from support.collectors import UdpCollector, find_free_udp_url, has_frame
from support.process import EdgetrackProcess, assert_one_line_error, run_edgetrack
from support.synthetic_video import BOX, BOX_FLAG, get_box, is_near

KEYS = ["v", "frame", "time", "latency_ms", "size", "state", "confidence", "box", "offset"]
KEYS += ["velocity", "video_time", "angles", "target", "label", "score", "position"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return synthetic_video.write_video(tmp_path_factory.mktemp("video") / "clip 100%d é.mp4")


def run_and_get_results(*arguments):
    process = run_edgetrack("run", *arguments)
    assert process.returncode == 0, process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


def test_run_file_sends_documented_message_for_each_frame(video):
    before = time.time()
    results = run_and_get_results(video, *BOX_FLAG)
    assert [result["frame"] for result in results] == list(range(30))
    assert results[0]["box"] == list(BOX) and results[0]["velocity"] == [0, 0]
    for result in results:
        assert list(result) == KEYS
        assert result["video_time"] == pytest.approx(result["frame"] / 30, abs=1e-4)
        assert (result["v"], result["size"], result["state"]) == (1, [320, 240], "tracking")
        assert before <= result["time"] <= time.time() and result["latency_ms"] >= 0
        assert is_near(result["box"], get_box(result["frame"]))
        x, y, w, h = result["box"]
        centre = [(x + w / 2) / 160 - 1, (y + h / 2) / 120 - 1]
        assert result["offset"] == pytest.approx(centre, abs=1e-3)
    velocity = np.mean([result["velocity"] for result in results[5:]], axis=0)
    assert velocity == pytest.approx([2 * 30 / 160, 0.5 * 30 / 120], abs=0.04)


def test_run_boxes_match_library(video):
    first, *rest = synthetic_video.read_i420(video)
    tracker = Tracker("plct", seed=7)
    expected = [
        tracker.init(first, BOX, "i420").box,
        *(tracker.update(frame).box for frame in rest),
    ]
    results = run_and_get_results(video, *BOX_FLAG, "--method", "PLCT", "--seed", 7)
    np.testing.assert_allclose([result["box"] for result in results], expected, atol=1e-3)


def test_run_without_target_is_idle(video):
    results = run_and_get_results(video)
    assert len(results) == 30
    assert {
        (result["state"], result["box"], result["offset"], result["velocity"]) for result in results
    } == {("idle", None, None, None)}


def test_run_image_directory_uses_natural_order(tmp_path):
    for index in range(12):
        cv2.imwrite(str(tmp_path / f"Shot{index}.PNG"), synthetic_video.render_frame(3 * index))
    results = run_and_get_results(tmp_path, *BOX_FLAG)
    assert len(results) == 12
    assert all(is_near(result["box"], get_box(3 * result["frame"])) for result in results)


def test_run_non_live_pipeline_tracks_every_frame(tmp_path):
    video = synthetic_video.write_video(tmp_path / "clip.mp4")
    results = run_and_get_results(f"gst:filesrc location={video} ! decodebin", *BOX_FLAG)
    assert [result["frame"] for result in results] == list(range(30))
    assert is_near(results[-1]["box"], get_box(29))


def test_run_several_sinks_get_same_messages(video, tmp_path):
    log = tmp_path / "results.jsonl"
    with UdpCollector() as udp:
        printed = run_and_get_results(
            video, *BOX_FLAG, "--send", "-", "--send", log, "--send", udp.url
        )
        received = udp.take(30)
    assert [json.loads(line) for line in log.read_text().splitlines()] == printed
    assert all(
        sent.items() <= actual.items() for sent, actual in zip(printed, received, strict=True)
    )


def test_listen_prints_results_of_run(tmp_path):
    url = find_free_udp_url()
    with EdgetrackProcess(
        "run", synthetic_video.create_camera_source(tmp_path), *BOX_FLAG, "--send", url
    ):
        process = run_edgetrack("listen", url, "--count", 30)
    assert process.returncode == 0 and len(process.stdout.splitlines()) == 30
    *_, last = filter(has_frame, map(json.loads, process.stdout.splitlines()))
    assert is_near(last["box"], BOX)


def test_record_draws_the_box_on_every_frame(video, tmp_path):
    results = run_and_get_results(video, *BOX_FLAG, "--record", tmp_path / "out.mp4")
    frames = list(synthetic_video.read_video(tmp_path / "out.mp4"))
    assert len(frames) == 30
    for frame, result in zip(frames, results, strict=True):
        x, y, w, _ = map(round, result["box"])
        blue, green, red = frame[y, x : x + w].mean(axis=0)
        assert green > 170 and green > max(blue, red) + 30


def test_run_fractional_partly_outside_box_is_unchanged(video):
    assert run_and_get_results(video, "--box", "-10.25, 200.5, 40, 60")[0]["box"] == [
        -10.25,
        200.5,
        40,
        60,
    ]


def test_run_unreadable_image_is_reported_and_keeps_indices(tmp_path):
    for index in range(6):
        cv2.imwrite(str(tmp_path / f"{index}.png"), synthetic_video.render_frame(index))
    (tmp_path / "3.png").write_bytes(b"")
    process = run_edgetrack("run", tmp_path, *BOX_FLAG)
    assert [json.loads(line)["frame"] for line in process.stdout.splitlines()] == [0, 1, 2, 4, 5]
    assert process.returncode == 1 and "3.png: not an image" in process.stderr


def test_run_corrupt_video_tracks_to_end_and_exits_1(tmp_path):
    path = synthetic_video.encode_video(tmp_path / "a.mp4", "-g 10 -bf 0")
    synthetic_video.zero_packet(path, 19)
    process = run_edgetrack("run", path, *BOX_FLAG)
    results = [json.loads(line) for line in process.stdout.splitlines()]
    assert [result["frame"] for result in results] == [index for index in range(60) if index != 19]
    assert is_near(results[-1]["box"], get_box(59))
    assert process.returncode == 1 and process.stderr.endswith("is damaged: frame 19 is lost\n")


@pytest.mark.parametrize("source", ["{}", "gst:filesrc location={} ! decodebin"])
def test_run_variable_frame_rate_gives_true_velocity(tmp_path, source):
    path = synthetic_video.encode_video(tmp_path / "a.mp4", synthetic_video.VARIABLE_RATE)
    results = run_and_get_results(source.format(path), *BOX_FLAG)
    assert [
        round(30 * result["video_time"]) for result in results
    ] == synthetic_video.VARIABLE_FRAMES
    for result_range in (results[5:20], results[-8:]):
        assert np.mean([result["velocity"][0] for result in result_range]) == pytest.approx(
            2 * 30 / 160, rel=0.1
        )


def test_run_grey16_is_tracked_and_recorded(tmp_path):
    for index in range(20):
        cv2.imwrite(str(tmp_path / f"{index}.png"), synthetic_video.render_thermal_frame(index))
    results = run_and_get_results(tmp_path, *BOX_FLAG, "--record", tmp_path / "out.mp4")
    assert all(is_near(result["box"], get_box(result["frame"])) for result in results)
    assert next(synthetic_video.read_video(tmp_path / "out.mp4"))[60:].std() > 10


def test_run_plugin_output_goes_to_standard_error():
    source = "gst:videotestsrc num-buffers=3 ! tee name=t ! queue ! checksumsink t. ! queue"
    process = run_edgetrack("run", source, *BOX_FLAG, "--send", "/dev/stdout")
    assert [json.loads(line)["frame"] for line in process.stdout.splitlines()] == [0, 1, 2]
    assert process.stderr.count("0:00:00.") == 3


def test_run_failed_start_creates_and_truncates_no_file(video, tmp_path):
    old, new = tmp_path / "old.jsonl", tmp_path / "new.mp4"
    old.write_text("existing content")
    flags = ["--box", "900,900,9,9", "--send", old, "--record", new, "--overwrite"]
    assert "entirely outside" in assert_one_line_error(run_edgetrack("run", video, *flags), 1)
    assert old.read_text() == "existing content" and not new.exists()


@pytest.mark.parametrize(("flag", "suffix"), [("--send", "jsonl"), ("--record", "mp4")])
def test_run_existing_output_requires_overwrite(video, tmp_path, flag, suffix):
    path = tmp_path / f"existing.{suffix}"
    path.write_text("existing content" * 50000)
    assert "--overwrite" in assert_one_line_error(
        run_edgetrack("run", video, *BOX_FLAG, flag, path), 1
    )
    assert path.read_text() == "existing content" * 50000
    assert run_edgetrack("run", video, *BOX_FLAG, flag, path, "--overwrite").returncode == 0
    assert b"existing content" not in path.read_bytes()
