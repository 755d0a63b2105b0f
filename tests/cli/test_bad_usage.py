import re
import sys

import pytest

from edgetrack.cli.run import command as run_command
from support import synthetic_video
from support.process import EdgetrackProcess, assert_one_line_error, run_edgetrack


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    input_directory = tmp_path_factory.mktemp("inputs")
    video = synthetic_video.write_video(input_directory / "clip.mp4", frames=3)
    (input_directory / "cut.mp4").write_bytes(video.read_bytes()[:500])
    (input_directory / "notes.txt").write_text("not a video\n" * 500)
    (input_directory / "empty").mkdir()
    return input_directory


@pytest.mark.parametrize(
    ("arguments", "exit_code", "cause"),
    [
        ("run", 2, "no source"),
        ("fly", 2, "No such command"),
        ("run missing.mp4", 1, "missing.mp4: No such file"),
        ("run cut.mp4", 1, "not a video"),
        ("run notes.txt", 1, "not a video"),
        ("run empty", 1, "no images"),
        ("run 987", 1, "/dev/video987: no such camera"),
        ("run gst:nosuchsrc", 1, 'no element "nosuchsrc"'),
        ("run gst:videotestsrc!fakesink", 1, "no sink"),
        ("run gst:", 2, "pipeline is empty"),
        ("run clip.mp4 --box 1,2,3", 2, "not X,Y,W,H"),
        ("run clip.mp4 --box 1,2,0,4", 2, "empty"),
        ("run clip.mp4 --box nan,2,3,4", 2, "finite"),
        ("run clip.mp4 --send udp://127.0.0.1", 2, "no port"),
        ("run clip.mp4 --box 1,1,9,9 --send nowhere/log.jsonl", 1, "No such file"),
        ("run clip.mp4 --box 1,1,9,9 --record clip.mp4 --overwrite", 1, "is the source"),
        ("run clip.mp4 --box 1,1,9,9 --record out.txt", 1, ".mp4"),
        ("run clip.mp4 --send copy.mp4", 2, "use --record"),
        ("run rtsp://127.0.0.1:1/a --camera-ca-file notes.txt", 2, "applies only to an rtsps://"),
        ("run rtsps://127.0.0.1:1/a --camera-ca-file notes.txt", 1, "as PEM"),
        ("run --config missing.toml", 1, "missing.toml: No such file"),
        ("run clip.mp4 rtsp://me:hunter2@127.0.0.1/x", 2, "rtsp://me:***@127.0.0.1"),
        ("listen tcp://127.0.0.1:1", 2, "unknown scheme 'tcp'"),
        ("command udp://127.0.0.1:1 track", 2, "a box or a point"),
    ],
)
def test_cli_bad_input_prints_one_line_with_cause(input_directory, arguments, exit_code, cause):
    assert cause in assert_one_line_error(
        run_edgetrack(*arguments.split(), cwd=input_directory), exit_code
    )


def test_run_gstreamer_error_is_forwarded(input_directory):
    process = run_edgetrack(
        "run", "gst:filesrc location=absent.mp4 ! decodebin", cwd=input_directory
    )
    assert 'No such file "absent.mp4"' in assert_one_line_error(process, 1)


def test_run_without_pygobject_prints_install_command():
    script = "import sys; sys.modules['gi'] = None; from edgetrack.cli import main; main()"
    with EdgetrackProcess(
        "run", "gst:videotestsrc", program=[sys.executable, "-c", script]
    ) as runner:
        assert runner.wait() == 1
    assert len(runner.log) == 1 and "apt install python3-gi" in runner.log[0]


def test_run_help_groups_options_and_examples_are_valid():
    help_text = run_edgetrack("run", "--help").stdout
    assert len(re.findall(r"(?m)^[A-Z][\w ]+:\n  --", help_text)) >= 6
    assert "[default: 1; 1 to 64]" in " ".join(help_text.split())
    examples = re.findall(r"(?m)^  edgetrack run (.*)", help_text)
    assert len(examples) >= 3
    for example in examples:
        assert any(run_command.make_context("run", example.split()).params.values())


def test_help_lists_every_command():
    command_section = run_edgetrack("--help").stdout.partition("Commands:")[2]
    names = {line.split()[0] for line in command_section.strip().splitlines()}
    assert names == {"demo", "run", "listen", "command", "eval", "train", "bench", "doctor"}
