import json
import os
import select
import termios
import time
from contextlib import ExitStack

import pytest

from edgetrack.sinks.fifo_writer import FifoWriter
from support import synthetic_video
from support.collectors import TIMEOUT
from support.process import EdgetrackProcess
from support.synthetic_video import BOX_FLAG, create_camera_source


@pytest.fixture
def create_port(tmp_path):
    """Create a pseudo-terminal at tmp_path/port, and return its (controller, port) ends."""
    with ExitStack() as stack:

        def create_port():
            controller, port = (
                stack.enter_context(os.fdopen(end, "r+b", 0)) for end in os.openpty()
            )
            (tmp_path / "port").unlink(missing_ok=True)
            (tmp_path / "port").symlink_to(os.ttyname(port.fileno()))
            return controller, port

        yield create_port


def read_line(stream):
    assert select.select([stream], [], [], TIMEOUT)[0]
    return stream.readline()


@pytest.mark.parametrize("name", ["serial://{}?baud=9600", "{}"])
def test_serial_slow_port_is_raw_fresh_and_reopened(tmp_path, create_port, name):
    def create_9600_baud_port():
        controller, port = create_port()
        if name == "{}":
            mode = termios.tcgetattr(port)
            termios.tcsetattr(port, termios.TCSANOW, [*mode[:4], *[termios.B9600] * 2, mode[6]])
        return controller, port

    controller, port = create_9600_baud_port()
    with EdgetrackProcess(
        "run", create_camera_source(tmp_path), *BOX_FLAG, "--send", name.format(tmp_path / "port")
    ) as runner:
        read_line(controller)
        assert termios.tcgetattr(port)[5] == termios.B9600
        controller.write(b"\x13hello\n")
        lines = [read_line(controller) for _ in range(5)]
        assert all(line.endswith(b"}\n") for line in lines)
        # A queue would give results 1/30 s apart, though each takes 0.2 s to send.
        first, *_, last = map(json.loads, lines)
        assert last["time"] - first["time"] > 0.4
        old_controller, (controller, _) = controller, create_9600_baud_port()
        old_controller.close()
        assert json.loads(read_line(controller))["v"] == 1
        assert runner.stop() == 0


def test_serial_file_source_delivers_every_result(tmp_path, create_port):
    (controller, _), video = create_port(), synthetic_video.write_video(tmp_path / "clip.mp4")
    with EdgetrackProcess("run", video, *BOX_FLAG, "--send", f"serial://{tmp_path}/port") as runner:
        assert [json.loads(read_line(controller))["frame"] for _ in range(30)] == list(range(30))
        assert runner.wait() == 0


def test_fifo_late_or_stalled_reader_gets_fresh_results(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with EdgetrackProcess(
        "run", create_camera_source(tmp_path), *BOX_FLAG, "--send", pipe, "--send", "-"
    ) as runner:
        for _ in range(2):
            runner.results.skip_existing().take(3)
            with pipe.open("rb", 0) as reader:
                read_line(reader)
                stall_time = time.time()
                runner.results.next(lambda result, since=stall_time: result["time"] > since + 0.8)
                assert json.loads(read_line(reader))["time"] > stall_time + 0.2
        assert runner.stop() == 0


def test_fifo_partly_read_line_stays_complete(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    pipe = FifoWriter(str(tmp_path / "pipe"))
    pipe.write_line(b"one\n")
    pipe.write_line(b"two\n")
    assert os.read(reader, 1) == b"t"
    pipe.write_line(b"six\n")
    assert os.read(reader, 99) == b"wo\n"
    pipe.close()
    os.close(reader)
