"""`edgetrack run` on files, as whole processes, each relative to a minimal baseline script."""

import compileall
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from timing import measure_minimum, time_call

import edgetrack
from support.collectors import find_free_port
from support.process import EDGETRACK
from support.servers import Mosquitto

CLIPS = {"720p": "aerial/uav123_group2_1", "240p": "otb/Dog1"}
MAX_DECODING_RATIO = {"720p": 1.0, "240p": 1.4}
MAX_NUMPY_IMPORT_RATIO = 2.0

DECODE = """
import sys, cv2
video = cv2.VideoCapture(sys.argv[1])
while video.read()[0]: pass
"""
DECODE_AND_TRACK = """
import sys, cv2, edgetrack
video, tracker = cv2.VideoCapture(sys.argv[1]), edgetrack.Tracker()
tracker.init(video.read()[1], map(float, sys.argv[2].split(",")))
while (read := video.read())[0]: tracker.update(read[1])
"""
TRANSCODE = """
import sys, cv2
video = cv2.VideoCapture(sys.argv[1])
size = int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
writer = cv2.VideoWriter(sys.argv[2], cv2.VideoWriter_fourcc(*"mp4v"), 30, size)
while (read := video.read())[0]: writer.write(read[1])
"""
READ_IMAGES = """
import sys, pathlib, cv2
for path in pathlib.Path(sys.argv[1]).iterdir(): cv2.imread(str(path))
"""
PLAY = """
import sys, numpy, gi
gi.require_version("Gst", "1.0")
from gi.repository import Gst
Gst.init([])
pipeline = Gst.parse_launch(sys.argv[1] + " ! fakesink")
pipeline.set_state(Gst.State.PLAYING)
pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS)
"""

execute = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def build_python_command(script, *arguments):
    return [sys.executable, "-c", script, *arguments]


def time_commands(benchmark, commands, rounds):
    return measure_minimum(
        benchmark, lambda: [time_call(execute, item) for item in commands], rounds
    )


@pytest.fixture(autouse=True)
def equalise_startup(monkeypatch):
    """Compiles edgetrack's bytecode, as pip does, and gives the baselines one BLAS thread too."""
    compileall.compile_dir(edgetrack.__path__[0], quiet=1)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(params=CLIPS)
def clip(request, data_directory):
    directory = data_directory / "sequences" / CLIPS[request.param]
    box = (directory / "groundtruth_rect.txt").read_text().split()[0]
    return request.param, directory / "video.mp4", box


def test_video_run_time_for_each_sink_is_within_budget(
    clip, tmp_path, benchmark, report_measurement, budget_multiplier
):
    name, video, box = clip
    with Mosquitto(tmp_path).start() as broker:
        sinks = {
            "standard output": "-",
            "a file": tmp_path / "results.jsonl",
            "UDP": f"udp://127.0.0.1:{find_free_port()}",
            "MQTT": broker.url,
        }
        run = [*EDGETRACK, "run", video, "--box", box, "--overwrite", "--send"]
        baselines = [
            build_python_command(DECODE, video),
            build_python_command(DECODE_AND_TRACK, video, box),
        ]
        commands = baselines + [[*run, sink] for sink in sinks.values()]
        decoding, script, *runs = time_commands(benchmark, commands, rounds=3)
    report_measurement(
        f"{name} video: a plain loop of decoding and updates, over decoding", script / decoding
    )
    for sink, duration in zip(sinks, runs, strict=True):
        report_measurement(f"{name} video into {sink}, over decoding", duration / decoding)
    assert np.median(runs) <= MAX_DECODING_RATIO[name] * decoding * budget_multiplier
    # At 240p the updates and the start-up dominate, so the baseline there includes them.
    assert max(runs) <= budget_multiplier * (1.2 * decoding if name == "720p" else 1.4 * script)


def test_image_pipeline_and_recording_run_time_is_within_budget(
    clip, tmp_path, benchmark, report_measurement, budget_multiplier
):
    name, video, box = clip
    images, output = tmp_path / "images", tmp_path / "out.mp4"
    images.mkdir()
    execute(["ffmpeg", "-i", video, "-q", "3", images / "%d.jpg"])
    pipeline = f"filesrc location={video} ! qtdemux ! avdec_h264"
    run = [*EDGETRACK, "run", "--box", box, "--overwrite"]
    pairs = {
        "image directory, over reading it": (
            [*run, images],
            build_python_command(READ_IMAGES, images),
        ),
        "pipeline, over the bare pipeline": (
            [*run, f"gst:{pipeline}"],
            build_python_command(PLAY, pipeline),
        ),
        "recording, over decoding and encoding": (
            [*run, video, "--record", output],
            build_python_command(TRANSCODE, video, output),
        ),
    }
    times = time_commands(
        benchmark, [command for pair in pairs.values() for command in pair], rounds=2
    )
    for case_name, (duration, baseline) in zip(pairs, times.reshape(-1, 2), strict=True):
        assert (
            report_measurement(f"{name} {case_name}", duration / baseline)
            <= 2.5 * budget_multiplier
        )


def test_startup_time_is_within_budget(
    data_directory, tmp_path, benchmark, report_measurement, budget_multiplier
):
    video, pipeline = tmp_path / "one.mp4", "videotestsrc num-buffers=1"
    full_video = data_directory / "sequences" / CLIPS["720p"] / "video.mp4"
    execute(["ffmpeg", "-i", full_video, "-frames", "1", "-c", "copy", video])
    run = [*EDGETRACK, "run", "--box", "100,100,50,50"]
    commands = [
        build_python_command("import numpy"),
        build_python_command(DECODE, video),
        build_python_command(PLAY, pipeline),
    ]
    commands += [[*run, video], [*run, f"gst:{pipeline}"]]
    numpy, decoding, playing, video_seconds, pipeline_seconds = time_commands(
        benchmark, commands, rounds=7
    )
    report_measurement("one frame of a video, start to exit, in ms", video_seconds * 1e3)
    for name, duration in (("video", video_seconds), ("pipeline", pipeline_seconds)):
        ratio = report_measurement(f"one frame of a {name}, over importing NumPy", duration / numpy)
        assert ratio <= MAX_NUMPY_IMPORT_RATIO * budget_multiplier
    assert (
        report_measurement("one frame of a video, over decoding it", video_seconds / decoding)
        <= 1.6 * budget_multiplier
    )
    assert (
        report_measurement("one frame of a pipeline, over playing it", pipeline_seconds / playing)
        <= 1.6 * budget_multiplier
    )
