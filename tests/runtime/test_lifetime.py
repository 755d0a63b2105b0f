import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest

from support import synthetic_video
from support.collectors import TIMEOUT, find_free_port, find_free_udp_url, wait_until
from support.process import EdgetrackProcess
from support.servers import Mosquitto, Subscriber
from support.synthetic_video import BOX_FLAG, create_camera_source


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_signal_leaves_playable_recording_and_offline_status(tmp_path, signal_number):
    with Mosquitto(tmp_path).start() as broker, Subscriber(broker) as subscriber:
        flags = ["--send", broker.url, "--send", "-", "--record", tmp_path / "out.mp4"]
        flags += [
            "--control",
            find_free_udp_url(),
            "--preview-address",
            f"127.0.0.1:{find_free_port()}",
        ]
        with EdgetrackProcess("run", create_camera_source(tmp_path), *BOX_FLAG, *flags) as runner:
            subscriber.result.take(10, state="tracking")
            assert runner.stop(signal_number) == 0
        subscriber.status.next(status="offline")
        # The last result may be among those already consumed.
        wait_until(lambda: subscriber.result.all[-1]["frame"] == runner.results.all[-1]["frame"])
    assert len(list(synthetic_video.read_video(tmp_path / "out.mp4"))) >= 4


def test_stop_flushes_pipeline(tmp_path):
    # filesink writes its buffer out only on an orderly shutdown.
    buffered = (
        f"filesink location={tmp_path}/buffered buffer-mode=full buffer-size=100000000 async=false"
    )
    source = f"{create_camera_source(tmp_path)} ! tee name=t ! queue ! {buffered} t. ! queue"
    with EdgetrackProcess("run", source, *BOX_FLAG) as runner:
        runner.results.take(3, state="tracking")
        assert (tmp_path / "buffered").stat().st_size == 0
        assert runner.stop() == 0
    assert (tmp_path / "buffered").stat().st_size > 0


def has_sigterm_handler(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    caught_mask = next(line for line in lines if line.startswith("SigCgt"))
    return int(caught_mask.split()[1], 16) >> (signal.SIGTERM - 1) & 1


@pytest.mark.parametrize("delay", [0, 0.03, 0.08, 0.12, 0.16, 0.22])
def test_signal_during_startup_exits_with_zero(tmp_path, delay):
    with EdgetrackProcess("run", create_camera_source(tmp_path), *BOX_FLAG) as runner:
        wait_until(lambda: has_sigterm_handler(runner.process.pid))
        time.sleep(delay)
        assert runner.stop(signal.SIGINT) == 0
    assert runner.log == []


def test_signal_handlers_precede_slow_imports():
    script = "import sys, edgetrack.cli; sys.exit(bool({'numpy', 'click'} & set(sys.modules)))"
    with EdgetrackProcess(program=[sys.executable, "-c", script]) as python:
        assert python.wait() == 0


@pytest.mark.parametrize(
    ("thread", "method"),
    [
        ("capture", "sources.capture.StaleFrameFilter.is_stale"),
        ("writer", "sinks.file_sink.FileSink._write_results"),
        ("mqtt", "sinks.mqtt.connection.Connection._open_socket"),
    ],
)
def test_worker_thread_failure_ends_process(tmp_path, thread, method):
    module = method.rsplit(".", 2)[0]
    script = (
        f"import edgetrack.{module}, edgetrack.cli\n"
        f"edgetrack.{method} = lambda *_: 1 / 0\n"
        "edgetrack.cli.main()"
    )
    with Mosquitto(tmp_path).start() as broker:
        flags = [create_camera_source(tmp_path), *BOX_FLAG, "--send", "-", "--send", broker.url]
        with EdgetrackProcess("run", *flags, program=[sys.executable, "-c", script]) as runner:
            assert runner.wait() == 1
    assert len(runner.log) == 1 and f"the {thread} thread died" in runner.log[0]


def test_argus_timeout_under_systemd_ends_process(tmp_path):
    script = (
        "import edgetrack.cli, edgetrack.runtime.factory as factory\n"
        "factory._ARGUS_SILENCE_SECONDS = 0.3\n"
        "edgetrack.cli.main()"
    )
    source = "gst:videotestsrc name=nvarguscamerasrc is-live=true ! valve drop=true"
    env = {"NOTIFY_SOCKET": str(tmp_path / "notify")}
    with EdgetrackProcess(
        "run", source, *BOX_FLAG, env=env, program=[sys.executable, "-c", script]
    ) as run:
        assert run.wait() == 1
    assert "to be restarted" in run.log[-1]


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_receives_readiness_and_watchdog_pings_without_signal(tmp_path, abstract):
    name = f"@edgetrack-test-{os.getpid()}" if abstract else "notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name.replace("@", "\0") if abstract else str(tmp_path / name))
        systemd.settimeout(TIMEOUT)
        source = "gst:videotestsrc is-live=true" + (" ! valve drop=true" if abstract else "")
        env = {
            "NOTIFY_SOCKET": name if abstract else str(tmp_path / name),
            "WATCHDOG_USEC": "99999",
        }
        with EdgetrackProcess("run", source, *BOX_FLAG, env=env) as runner:
            notifications = [systemd.recv(256) for _ in range(6)]
            runner.process.terminate()
            while systemd.recv(256) != b"STOPPING=1":
                pass
    assert notifications[0] == b"READY=1" and notifications.count(b"WATCHDOG=1") >= 3
