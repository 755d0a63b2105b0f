"""The editor through the preview's HTTP interface. tests/preview has its tests in a browser."""

import json

import pytest

from support.collectors import wait_until
from support.preview_client import PreviewProcess
from support.synthetic_video import BOX, OTHER_BOX, encode_video, get_box, is_near


@pytest.fixture
def video(tmp_path):
    return encode_video(tmp_path / "clip.mp4")


def get_target_ids(runner):
    return [
        [track["target"] for track in result["targets"]] for result in runner.download_results()
    ]


def test_editor_with_acquisition_keeps_distinct_ids_across_restart(video):
    flags = "--acquire", "motion", "--max-targets", 2
    with PreviewProcess(video, *flags) as runner:
        runner.wait_until_ended()
        assert is_near(runner.download_results()[-1]["box"], get_box(59), 0.3)
        runner.execute_command("track", box=OTHER_BOX, frame=0)
        target_ids = get_target_ids(runner)
        assert (target_ids[0], target_ids[-1]) == ([2], [1, 2])
    with PreviewProcess(video, *flags) as runner:
        assert get_target_ids(runner) == target_ids
        runner.execute_command("remove", target=1)
        assert get_target_ids(runner) == [[2]] * 60


def test_editor_with_invalid_command_names_cause_and_saves_nothing(video):
    with PreviewProcess(video) as runner:
        for command, fields, cause in [
            ("correct", {"box": BOX}, "no target to correct in frame 0"),
            ("select", {"target": 3}, "no target 3"),
            ("remove", {"target": 1, "frame": 0}, "no keyframe"),
            ("track", {"box": BOX, "frame": 99}, "frame 99"),
            ("track", {"box": (900, 900, 9, 9)}, "outside"),
            ("detections", {"detections": []}, "do not apply"),
            ("undo", {}, "no edit to undo"),
        ]:
            assert cause in runner.send_command(command, **fields)["error"]
        assert runner.stop() == 0
    assert list(video.parent.glob("state/**/*.jsonl")) == []


def test_editor_with_start_after_keyframe_tracks_from_keyframe(video):
    with PreviewProcess(video) as runner:
        runner.execute_command("track", box=BOX)
        expected = [result["box"] for result in runner.download_results()[30:45]]
    with PreviewProcess(video, "--start", 1, "--end", 1.5) as runner:
        assert [result["box"] for result in runner.download_results()] == expected


def test_timeline_lists_state_spans_and_keyframes(video):
    with PreviewProcess(video) as runner:
        runner.execute_command("step", frames=15)
        runner.execute_command("track", box=get_box(15))
        runner.execute_command("pause")
        runner.execute_command("seek", video_time=1.5)
        runner.execute_command("stop")
        runner.download_results()
        timeline = json.loads(runner.send_request("/timeline")[1])
    assert timeline["keyframe_times"] == pytest.approx([0.5, 1.5])
    spans = [(round(start, 2), state) for start, _, state in timeline["spans"]]
    assert spans == [(0, "idle"), (0.5, "tracking"), (1.5, "idle")]


def test_editor_with_unusable_state_directory_reports_error(video):
    with PreviewProcess(video, env={"XDG_STATE_HOME": str(video)}) as runner:
        runner.execute_command("track", box=BOX)
        assert "will be lost" in wait_until(lambda: runner.get_displayed_result()["error"])
