import json
import os
import socket
import time
from types import SimpleNamespace

import pytest

from edgetrack.sinks import backlog_limiter
from edgetrack.sinks.backlog_limiter import BacklogLimiter
from support.collectors import UdpCollector
from support.process import EdgetrackProcess
from support.synthetic_video import BOX_FLAG, create_camera_source


@pytest.fixture
def create_writer(monkeypatch):
    """The writer writes numbered lines, at 30 per second of simulated time."""
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(backlog_limiter, "time", clock)

    def create_writer(descriptor):
        limiter = BacklogLimiter(descriptor)

        def write_lines(indices):
            for index in indices:
                clock.monotonic = lambda index=index: index / 30
                if limiter.admit_line(line := b"%d\n" % index):
                    os.write(descriptor, line)

        return write_lines

    return create_writer


@pytest.fixture
def pipe():
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor, "rb", 0) as reader, os.fdopen(write_descriptor, "wb", 0) as end:
        yield reader, end


def test_pipe_brief_stall_loses_nothing_and_long_stall_leaves_newest(pipe, create_writer):
    reader, writer = pipe
    write_lines = create_writer(writer.fileno())
    write_lines(range(4))
    assert reader.read(999) == b"0\n1\n2\n3\n"
    write_lines(range(4, 30))
    assert reader.read(999) == b"29\n"
    write_lines(range(30, 33))
    assert reader.read(999) == b"32\n"
    write_lines(range(200, 202))
    assert reader.read(999) == b"200\n201\n"


def test_pipe_partly_read_line_and_other_output_are_kept(pipe, create_writer):
    reader, writer = pipe
    write_lines = create_writer(writer.fileno())
    write_lines([100])
    assert reader.read(1) == b"1"
    writer.write(b"edgetrack: a log line\n")
    write_lines(range(101, 130))
    assert reader.read(999) == b"00\nedgetrack: a log line\n129\n"


def test_socket_backlog_is_bounded_and_closed_reader_is_detected(create_writer):
    reader, writer = socket.socketpair()
    with reader, writer:
        write_lines = create_writer(writer.fileno())
        write_lines(range(100))
        assert len(reader.recv(9999).split()) == 7
        write_lines(range(100, 110))
        assert reader.recv(9999) == b"100\n"
        reader.close()
        with pytest.raises(BrokenPipeError):
            write_lines([110])


def test_stdout_slow_reader_of_live_source_gets_fresh_results(tmp_path, pipe):
    reader, writer = pipe
    with UdpCollector() as udp:
        arguments = [create_camera_source(tmp_path), *BOX_FLAG, "--send", "-", "--send", udp.url]
        with EdgetrackProcess("run", *arguments, stdout=writer):
            udp.next(state="tracking")
            for _ in range(2):
                stall_time = time.time()
                udp.next(lambda result, start=stall_time: result["time"] > start + 1)
                assert json.loads(reader.readline())["time"] > stall_time + 0.3
