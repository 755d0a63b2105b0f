import csv
import json
import os
import pty
import subprocess
from contextlib import closing, suppress

import cv2
import numpy as np
import pytest

from edgetrack.protocol.messages import decode_message
from edgetrack.protocol.result_store import read_result_log
from edgetrack.runtime import config
from edgetrack.sources.player import Player
from edgetrack.sources.readers import Source
from edgetrack.sources.trim_rotate import SourceTransform
from edgetrack.utils.threads import ThreadGroup
from edgetrack.video.scaling import resize_frame
from support import synthetic_video
from support.collectors import find_free_udp_url
from support.process import EDGETRACK, assert_one_line_error, run_edgetrack
from support.synthetic_video import BOX_FLAG, get_box, is_near, render_frame


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return synthetic_video.encode_video(tmp_path_factory.mktemp("recorded") / "clip.mp4")


def read_frames(source):
    frames, next_index = [], 0
    with closing(source.create_opener()()) as reader, suppress(EOFError):
        while True:
            if (frame := reader.read()) is not None:
                frame.index = next_index + frame.skipped_frame_count
                next_index = frame.index + 1
                frames.append(frame)
    return frames


def get_fingerprint(frame):
    return frame.index, round(frame.timestamp_seconds, 4), int(frame.planes[0].sum())


@pytest.mark.parametrize(
    ("name", "options", "fps"),
    [
        ("a.mp4", "", None),
        ("a.mp4", synthetic_video.VARIABLE_RATE, None),
        ("a.mp4", synthetic_video.VARIABLE_RATE, 25),
        ("a.mp4", "-x264-params open-gop=1:b-adapt=0", None),
        ("a.mp4", "-x264-params open-gop=1:b-adapt=0", 25),
        ("a.mp4", "-movflags +negative_cts_offsets", None),
        ("a.mp4", "-movflags frag_keyframe+empty_moov", None),
        ("a.mov", "-c:v libx265 -x265-params log-level=none:pools=none", None),
        ("trimmed.mp4", "-x264-params open-gop=1:b-adapt=0", None),
        ("a.mkv", "-x264-params open-gop=1", None),
        ("a.ts", "", None),
        ("a.avi", "-bf 0", None),
        ("a.avi", "", None),
        ("a.h264", "", None),
        ("images", None, None),
    ],
)
def test_seek_and_trim_match_sequential_decoding(tmp_path, monkeypatch, name, options, fps):
    monkeypatch.setattr("edgetrack.sources.player._MAX_CACHED_FRAMES", 3)
    path = tmp_path / name
    if options is None:
        path.mkdir()
        for index in range(60):
            cv2.imwrite(str(path / f"{index}.bmp"), render_frame(index))
    elif name == "trimmed.mp4":
        untrimmed_path = synthetic_video.encode_video(tmp_path / "uncut.mp4", options, frames=80)
        synthetic_video.run_ffmpeg("-ss", 0.65, "-i", untrimmed_path, "-c", "copy", path)
    else:
        synthetic_video.encode_video(path, options)
    source = Source(str(path), fps=fps)
    all_frames = read_frames(source)
    trimmed_source = Source(
        str(path),
        fps=fps,
        transform=SourceTransform(
            all_frames[33].timestamp_seconds, all_frames[38].timestamp_seconds
        ),
    )
    assert list(map(get_fingerprint, read_frames(trimmed_source))) == list(
        map(get_fingerprint, all_frames[33:38])
    )
    with closing(Player(source.clip, SourceTransform(), ThreadGroup())) as player:
        for index in (35, 3, 30, 15, 38, 16):
            frame = player.get_frame_at(round(all_frames[index].timestamp_seconds, 4))
            actual = frame, player.get_next_frame(frame), player.get_previous_frame(frame)
            expected = all_frames[index], all_frames[index + 1], all_frames[index - 1]
            assert list(map(get_fingerprint, actual)) == list(map(get_fingerprint, expected))
        assert get_fingerprint(player.get_frame_at(1e6)) == get_fingerprint(all_frames[-1])
        assert player.get_next_frame(all_frames[-1]) is None and player.decode_error is None


def test_seekable_video_opens_at_preceding_key_frame(clip):
    with closing(Source(str(clip)).clip.open(1.7)) as reader:
        assert reader.read().skipped_frame_count == 45


@pytest.mark.parametrize("pixel_format", ["NV12", "I420", "YUY2", "BGRx"])
def test_rotate_live_source_rotates_clockwise(tmp_path, pixel_format):
    camera = synthetic_video.create_camera_source(tmp_path, pixel_format=pixel_format)
    for degrees in (90, 180, 270):
        with closing(
            Source(camera, transform=SourceTransform(rotate=degrees)).create_opener()()
        ) as reader:
            while (frame := reader.read()) is None:
                pass
            expected = np.rot90(render_frame(0), -degrees // 90)
            assert np.abs(resize_frame(frame, frame.size).astype(int) - expected).mean() < 6


def test_run_trimmed_rotated_file_writes_csv_and_recording(clip, tmp_path):
    def rotate_box(x, y, w, h):
        return synthetic_video.SIZE[1] - y - h, x, h, w

    x, y, w, h = rotate_box(*get_box(21))
    flags = f"--point {x + w / 2},{y + h / 2} --start 0.7 --end 1.5 --rotate 90".split()
    csv_path, video = tmp_path / "out.CSV", tmp_path / "out.mp4"
    process = run_edgetrack(
        "run", clip, *flags, "--send", csv_path, "--send", "-", "--record", video
    )
    assert (process.returncode, process.stderr) == (0, "")
    rows = list(csv.DictReader(csv_path.read_text().splitlines()))
    assert [int(row["frame"]) for row in rows] == list(range(21, 45))
    assert (rows[0]["video_time"], rows[0]["frame_width"]) == ("0.7", "240")
    assert is_near([float(rows[-1][key]) for key in "xywh"], rotate_box(*get_box(44)), 0.35)
    sent = [decode_message(line.encode()) for line in process.stdout.splitlines()]
    assert list(map(decode_message, read_result_log(csv_path))) == sent
    assert read_frames(Source(str(video)))[-1].timestamp_seconds == pytest.approx(23 / 30, abs=2e-3)


def test_show_log_draws_boxes_on_recording_without_overlay(clip, tmp_path):
    plain_path, log, overlay_path = (
        tmp_path / name for name in ("clean.mp4", "log.jsonl", "drawn.mp4")
    )
    run_edgetrack("run", clip, *BOX_FLAG, "--record", plain_path, "--no-overlay", "--send", log)
    logged_boxes = [json.loads(line)["box"] for line in log.read_text().splitlines()]
    log.write_text(log.read_text() + '{"v":1,"fra')
    process = run_edgetrack("run", plain_path, "--show-log", log, "--record", overlay_path)
    assert [json.loads(line)["box"] for line in process.stdout.splitlines()] == logged_boxes
    x, y, w, _ = map(round, logged_boxes[-1])
    for path, has_box in ((plain_path, False), (overlay_path, True)):
        *_, last_frame = synthetic_video.read_video(path)
        change = np.abs(last_frame.astype(int) - render_frame(59))[..., 1]
        assert (change[y, x : x + w].mean() > 60, change[:12, :40].mean() > 30) == (has_box,) * 2


def test_show_log_of_run_with_start_aligns_with_recording_and_source(clip, tmp_path):
    recording, log = tmp_path / "recording.mp4", tmp_path / "log.jsonl"
    box = ",".join(map(str, get_box(21)))
    run_edgetrack("run", clip, "--box", box, "--start", 0.69, "--record", recording, "--send", log)
    logged = [json.loads(line)["box"] for line in log.read_text().splitlines()]
    assert len(logged) == 39
    for video, expected in ((recording, logged), (clip, [None] * 21 + logged)):
        output = tmp_path / f"{video.stem}-overlay.mp4"
        process = run_edgetrack("run", video, "--show-log", log, "--record", output)
        assert [json.loads(line)["box"] for line in process.stdout.splitlines()] == expected


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"start": 2.0, "end": 1.0}, "must be after start"),
        ({"end": 0.0}, "must be after start"),
        ({"start": float("nan")}, "start"),
        ({"start": 1.0, "source": "0"}, "not to a live source"),
        ({"rotate": 45}, "rotate"),
        ({"point": (0.5, 0.5)}, "normalised"),
        ({"point": (9, 9), "box": (9, 9, 9, 9)}, "not as both"),
        ({"show_log": "a.csv", "send": ["./a.csv"]}, "cannot be written to"),
    ],
)
def test_load_config_invalid_playback_options_raise_cause(flags, cause):
    with pytest.raises(ValueError, match=cause):
        config.load_config(None, **{"source": "a.mp4"} | flags)


@pytest.mark.parametrize("flags", [BOX_FLAG, ["--preview"]])
def test_run_start_after_last_frame_fails(clip, flags):
    assert "last frame is at 1.967" in assert_one_line_error(
        run_edgetrack("run", clip, "--start", 9, *flags), 1
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no result in it has a video_time"),
        ("1,2,3,4\n", "line 1 is not a result"),
        ("frame,time,state,latency_ms,frame_width,frame_height\n0,1,<b>,0,9,9\n", "line 2 .*state"),
    ],
)
def test_read_result_log_invalid_file_raises_cause(tmp_path, text, cause):
    (tmp_path / "log").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_result_log(tmp_path / "log")


def test_run_file_on_terminal_shows_progress_and_summary(clip):
    pty_reader, terminal = pty.openpty()
    # With commands it plays in real time, so it takes two seconds on any machine.
    flags = [*BOX_FLAG, "--control", find_free_udp_url()]
    process = subprocess.run(
        [*EDGETRACK, "run", clip, *flags], stdout=subprocess.PIPE, stderr=terminal
    )
    os.close(terminal)
    terminal_output = b""
    with os.fdopen(pty_reader, "rb", 0) as output, suppress(OSError):
        while chunk := output.read(4096):
            terminal_output += chunk
    assert b"60 frames in " in terminal_output and b"tracking in 60 (100%)" in terminal_output
    assert b"]  100%" in terminal_output and len(process.stdout.splitlines()) == 60
