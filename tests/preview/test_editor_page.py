"""The keyframe editor for recorded video, through the page in a real browser."""

import csv
import json
import shutil
import signal
from contextlib import contextmanager

import pytest

from support.browser import DESKTOP, open_preview_page
from support.collectors import UdpCollector, wait_until
from support.preview_client import PreviewProcess
from support.process import run_edgetrack
from support.synthetic_video import (
    BOX,
    BOX_FLAG,
    OTHER_BOX,
    encode_video,
    get_box,
    is_near,
    read_video,
    render_two_target_frame,
)

BACKGROUND_BOX = (20, 170, 50, 50)


@pytest.fixture(scope="module")
def encoded_video(tmp_path_factory):
    path = tmp_path_factory.mktemp("editor") / "flight ü.mp4"
    return encode_video(path, render=render_two_target_frame)


@pytest.fixture
def video(encoded_video, tmp_path):
    """A copy, so that each test has its own edit journal."""
    return tmp_path / shutil.copy(encoded_video, tmp_path)


@contextmanager
def open_editor(browser, video, *flags):
    with (
        PreviewProcess(video, *flags) as runner,
        open_preview_page(browser, runner.address, DESKTOP) as preview,
    ):
        preview.wait_until_selectable()
        yield runner, preview


def seek_to_frame(preview, frame_index):
    preview.expect_element("#position").to_be_enabled()
    preview.page.locator("#position").fill(f"{frame_index / 30 + 0.01:.3f}".rstrip("0"))
    wait_until(lambda: preview.get_model_value("displayed.result.frame") == frame_index)
    preview.page.focus("#view")


@contextmanager
def expect_edit(preview):
    """Waits until the page has sent an edit, and shows its outcome."""

    def is_edit(response):
        command = response.request.post_data_json
        return bool(command) and command["command"] not in ("seek", "pause", "play")

    with preview.page.expect_response(is_edit) as exchange:
        yield
    assert exchange.value.json() == {"ok": True}
    wait_until(lambda: not preview.get_model_value("isSending"))


def correct_box(preview, frame_index, box):
    seek_to_frame(preview, frame_index)
    preview.page.click("#adjust")
    preview.page.evaluate(
        "box => import('./model.js').then(({model}) => { model.draft.box = box; })", box
    )
    with expect_edit(preview):
        preview.apply_box()


def click_edit_button(preview, selector):
    with expect_edit(preview):
        preview.page.click(selector)


def get_boxes(results, target_id):
    """Returns the target's box in each frame, or None."""
    return [
        next(
            (
                track["box"]
                for track in result.get("targets", [result])
                if track["target"] == target_id
            ),
            None,
        )
        for result in results
    ]


def test_editor_after_correction_downloads_caught_up_csv(browser, video):
    with open_editor(browser, video) as (_, preview):
        preview.assert_state("idle", "timeline")
        preview.press_keys(".")
        preview.expect_element("#time").to_have_text("0:00.03")
        preview.drag_box(BACKGROUND_BOX)
        preview.assert_state("end of video", "Download")
        seek_to_frame(preview, 30)
        preview.page.click("#adjust")
        preview.drag_box(get_box(30))
        click_edit_button(preview, "#apply")
        preview.assert_state("tracking", "Paused")
        seek_to_frame(preview, 55)
        wait_until(lambda: preview.get_model_value("displayed.result.state") == "tracking")
        assert is_near(preview.get_model_value("displayed.result.box"), get_box(55))
        preview.page.click("#download")
        with preview.page.expect_download() as download:
            preview.page.click("[data-format=csv]")
        assert download.value.suggested_filename == "flight ü.csv"
        rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [int(row["frame"]) for row in rows] == list(range(60)) and rows[0]["state"] == "idle"
    for index, row in enumerate(rows[1:], 1):
        expected = BACKGROUND_BOX if index < 30 else get_box(index)
        assert is_near([float(row[key]) for key in "xywh"], expected)


def test_editor_with_one_target_keeps_ids_and_later_keyframes(browser, video):
    with open_editor(browser, video, *BOX_FLAG) as (runner, preview):
        preview.assert_state("end of video")
        seek_to_frame(preview, 40)
        with expect_edit(preview):
            preview.drag_box(OTHER_BOX)
        correct_box(preview, 25, get_box(25))
        initial_results = runner.download_results()
        correct_box(preview, 10, BACKGROUND_BOX)
        preview.press_keys("Space")
        preview.assert_state("end of video")
        results = runner.download_results()
    assert [result["target"] for result in results] == [1] * 40 + [2] * 20
    assert all(is_near(result["box"], BACKGROUND_BOX) for result in results[10:25])
    assert (results[:10], results[25:]) == (initial_results[:10], initial_results[25:])


def test_editor_during_replay_ignores_stop_and_tap_and_undoes_edits(browser, video):
    with open_editor(browser, video, *BOX_FLAG) as (runner, preview):
        preview.assert_state("end of video")
        initial_results = runner.download_results()
        background_point = preview.to_screen_coordinates(40, 200)
        for interrupt in (
            lambda: preview.page.click("#stop"),
            lambda: preview.page.mouse.click(*background_point),
        ):
            runner.execute_command("play", speed=0.05)
            preview.expect_element("#play").to_have_attribute("aria-label", "Pause")
            interrupt()
            preview.assert_state("tracking", "Paused")
            assert runner.download_results() == initial_results
        seek_to_frame(preview, 20)
        click_edit_button(preview, "#stop")
        ended_results = runner.download_results()
        assert [result["target"] for result in ended_results] == [1] * 20 + [None] * 40
        with expect_edit(preview):
            preview.page.mouse.click(*background_point)
        click_edit_button(preview, "#undo")
        with expect_edit(preview):
            preview.press_keys("Control+z")
        assert runner.download_results() == initial_results
        click_edit_button(preview, "#redo")
        assert runner.download_results() == ended_results
        click_edit_button(preview, "#remove-keyframe")
        assert runner.download_results() == initial_results


def test_editor_with_several_targets_corrects_selects_and_removes_one(browser, video):
    with open_editor(browser, video, *BOX_FLAG, "--max-targets", 3) as (runner, preview):
        preview.assert_state("end of video")
        seek_to_frame(preview, 30)
        with expect_edit(preview):
            preview.drag_box(OTHER_BOX)
        other_boxes = get_boxes(runner.download_results(), 2)
        correct_box(preview, 10, BACKGROUND_BOX)
        results = runner.download_results()
        assert get_boxes(results, 2) == other_boxes and is_near(other_boxes[59], OTHER_BOX)
        assert all(is_near(box, BACKGROUND_BOX) for box in get_boxes(results, 1)[10:])
        seek_to_frame(preview, 35)
        runner.execute_command("play", speed=0.05)
        preview.expect_element("#play").to_have_attribute("aria-label", "Pause")
        with expect_edit(preview):
            preview.page.mouse.click(*preview.to_screen_coordinates(45, 195))
        wait_until(lambda: preview.get_model_value("playback.playing && model.result.target === 1"))
        assert [runner.download_results()[index]["target"] for index in (30, 59)] == [2, 1]
        runner.execute_command("pause")
        click_edit_button(preview, "#remove-target")
        results = runner.download_results()
    assert (get_boxes(results, 1), get_boxes(results, 2)) == ([None] * 60, other_boxes)


def test_editor_after_kill_restores_edits_and_exports_each_frame_once(browser, video, tmp_path):
    with open_editor(browser, video) as (runner, preview):
        preview.drag_box(BACKGROUND_BOX)
        preview.assert_state("end of video")
        correct_box(preview, 30, get_box(30))
        saved_boxes = get_boxes(runner.download_results(), 1)
        runner.kill()
    log, recording = tmp_path / "out.jsonl", tmp_path / "out.mp4"
    with UdpCollector() as receiver:
        flags = ["--send", log, "--send", receiver.url, "--record", recording]
        with open_editor(browser, video, *flags) as (runner, preview):
            assert get_boxes(runner.download_results(), 1) == saved_boxes
            preview.press_keys("Space")
            preview.assert_state("end of video")
            correct_box(preview, 0, BOX)
            assert runner.stop(signal.SIGINT) == 0
        receiver.next(frame=59)
    for results in ([*map(json.loads, log.read_text().splitlines())], receiver.all):
        assert [result["frame"] for result in results] == list(range(60))
        assert all(is_near(result["box"], get_box(result["frame"])) for result in results)
    frames = list(read_video(recording))
    x, y, w, _ = map(round, results[10]["box"])
    assert len(frames) == 60 and frames[10][y, x : x + w, 1].mean() > 170


def test_editor_on_flight_log_keeps_ids_other_targets_and_frame_indices(browser, video, tmp_path):
    log = tmp_path / "flight.jsonl"
    flown = [
        *map(
            json.loads,
            run_edgetrack("run", video, *BOX_FLAG, "--max-targets", 2).stdout.splitlines(),
        )
    ]
    for result in flown:
        other_track = {"target": 9, "label": "car", "state": "tracking", "box": list(OTHER_BOX)}
        result["targets"] = [result["targets"][0] | {"target": 7}, other_track]
        result |= {"target": 7, "frame": 20 + 2 * result["frame"]}
    log.write_text(log_text := "".join(json.dumps(result) + "\n" for result in flown))
    with open_editor(browser, video, "--show-log", log) as (runner, preview):
        correct_box(preview, 30, BACKGROUND_BOX)
        results = runner.download_results()
    assert [(result["frame"], result["target"]) for result in results] == [
        (index, 7) for index in range(60)
    ]
    assert get_boxes(results, 9) == get_boxes(flown, 9)
    assert get_boxes(results, 7)[:30] == get_boxes(flown, 7)[:30]
    assert all(is_near(box, BACKGROUND_BOX) for box in get_boxes(results, 7)[30:])
    assert log.read_text() == log_text


def test_editor_with_rapid_steps_loses_none(browser, video):
    with open_editor(browser, video) as (_, preview):
        preview.page.evaluate(
            "keys => [...keys].forEach((key) =>"
            " document.body.dispatchEvent(new KeyboardEvent('keydown', { key, bubbles: true })))",
            "." * 25 + "," * 4,
        )
        preview.expect_element("#time").to_have_text("0:00.70")
