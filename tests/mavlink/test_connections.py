"""The real command line, over UDP, TCP and a pseudo-terminal, and with independent clients."""

import hashlib
import os
import pty
import socket
import subprocess
import sys
import time
import tty
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from support import synthetic_video
from support.autopilot import CAMERA, STATION, SYSTEM, Autopilot, AutopilotThread, PacketEncoder
from support.collectors import TIMEOUT, MessageCollector, find_free_port, has_frame, wait_until
from support.process import EdgetrackProcess, Process, assert_one_line_error, run_edgetrack

X, Y, W, H = synthetic_video.BOX
CORNERS = [
    float(coordinate) for coordinate in np.array([X, Y, X + W, Y + H]) / (synthetic_video.SIZE * 2)
]
STATUS = "CAMERA_TRACKING_IMAGE_STATUS"
PASSPHRASE = "a passphrase for the tests"


def start_runner(directory, url, *flags, **options):
    return EdgetrackProcess(
        "run", synthetic_video.create_camera_source(directory), "--mavlink", url, *flags, **options
    )


def is_on_target(status):
    names = ("rec_top_x", "rec_top_y", "rec_bottom_x", "rec_bottom_y")
    return np.allclose([status[name] for name in names], CORNERS, atol=0.04)


@contextmanager
def connect_autopilot(port, autopilot):
    with socket.socket(type=socket.SOCK_DGRAM) as connection:
        connection.connect(("127.0.0.1", port))
        with AutopilotThread(autopilot, connection.fileno()) as autopilot_thread:
            yield autopilot_thread


def select_target(runner, autopilot_thread, key=None):
    packets = autopilot_thread.autopilot.received_packets
    runner.results.skip_existing().next(has_frame)
    packets.next(type_="HEARTBEAT", **{"from": CAMERA})
    assert (
        autopilot_thread.send_command(PacketEncoder(STATION, key).encode_command(2005, *CORNERS))
        == 0
    )
    assert is_on_target(packets.next(type_=STATUS, tracking_status=1))


def test_serial_signed_steers_and_releases_at_exit(tmp_path):
    master, slave = pty.openpty()
    tty.setraw(slave)
    key, url = (
        hashlib.sha256(PASSPHRASE.encode()).digest(),
        f"serial://{os.ttyname(slave)}?baud=57600",
    )
    autopilot, env = Autopilot("PX4", key=key), {"EDGETRACK_MAVLINK_KEY": PASSPHRASE}
    with (
        start_runner(tmp_path, url, "--gimbal", "--fov", 60, env=env) as runner,
        AutopilotThread(autopilot, master) as autopilot_thread,
    ):
        select_target(runner, autopilot_thread, key)
        wait_until(lambda: autopilot.yaw < -5)
        autopilot_thread.write(PacketEncoder(STATION).encode_command(2010))
        runner.wait_for_log("unsigned")
        assert runner.results.skip_existing().take(5, has_frame)[-1]["state"] != "idle"
        assert runner.stop() == 0
        wait_until(lambda: autopilot.owner == (0, 0))
    assert not autopilot.get_setpoints()[-1]["flags"] & 16  # Yaw is unlocked.
    os.close(master), os.close(slave)


def test_tcp_absent_or_closed_reconnects(tmp_path):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(TIMEOUT)
        with start_runner(tmp_path, f"tcp://127.0.0.1:{server.getsockname()[1]}") as runner:
            runner.wait_for_log("trying again")
            server.listen()
            for _ in range(2):
                with (
                    server.accept()[0] as connection,
                    AutopilotThread(Autopilot(), connection.fileno()) as autopilot_thread,
                ):
                    select_target(runner, autopilot_thread)
            assert runner.stop() == 0


def test_serial_absent_or_unplugged_reopens(tmp_path):
    port = tmp_path / "port"
    with start_runner(tmp_path, f"serial://{port}") as runner:
        runner.wait_for_log("trying again")
        for _ in range(2):
            master, slave = pty.openpty()
            tty.setraw(slave)
            port.symlink_to(os.ttyname(slave))
            with AutopilotThread(Autopilot(), master) as autopilot_thread:
                select_target(runner, autopilot_thread)
            port.unlink()
            os.close(master), os.close(slave)


def test_udp_flood_of_invalid_packets_keeps_tracking(tmp_path):
    port, station = find_free_port(socket.SOCK_DGRAM), PacketEncoder(STATION)
    random = np.random.default_rng(0)
    with (
        start_runner(tmp_path, f"udpin://127.0.0.1:{port}") as runner,
        connect_autopilot(port, Autopilot()) as autopilot_thread,
    ):
        select_target(runner, autopilot_thread)
        noise = [b"", b"\xfd" * 3000, station.encode_command(2010, to=(SYSTEM, 101)) * 20]
        for _ in range(2000):
            for data in (*noise, random.bytes(300), station.encode_command(512, 259)):
                autopilot_thread.write(data)
        autopilot_thread.autopilot.received_packets.skip_existing().take(
            15, type_=STATUS, tracking_status=1
        )
        wait_until(
            lambda: (
                autopilot_thread.write(station.encode_command(2010))
                or runner.results.all[-1]["state"] == "idle"
            )
        )
        assert runner.stop() == 0


def test_mavsdk_finds_the_camera_and_tracks(tmp_path):
    from mavsdk import ComponentType, Configuration, Mavsdk
    from mavsdk.plugins.camera import Camera
    from mavsdk.plugins.mavlink_direct import MavlinkDirect

    port, stream = find_free_port(socket.SOCK_DGRAM), f"rtsp://127.0.0.1:{find_free_port()}/live"
    flags = ["--stream", stream, "--stream-size", "160x120", "--fov", 48]
    with (
        Mavsdk(Configuration.create_with_component_type(ComponentType.GROUND_STATION)) as sdk,
        start_runner(tmp_path, f"udpout://127.0.0.1:{port}", *flags) as runner,
    ):
        runner.results.next(has_frame)
        sdk.add_any_connection(f"udpin://127.0.0.1:{port}")
        [system] = wait_until(sdk.get_systems)
        camera, direct, statuses, streams = (
            Camera(system),
            MavlinkDirect(system),
            MessageCollector(),
            [],
        )
        direct.subscribe_message(STATUS, lambda message, _: statuses.add(message.fields_json))
        camera.subscribe_video_stream_info(lambda update, _: streams.append(update))
        [camera_info] = wait_until(lambda: camera.camera_list().cameras)
        assert (camera_info.component_id, camera_info.model_name) == (100, "edgetrack")
        video = wait_until(lambda: streams)[0].video_stream_info.settings
        assert (video.uri, video.horizontal_resolution_pix, video.horizontal_fov_deg) == (
            stream,
            160,
            48,
        )
        camera.track_rectangle(100, *CORNERS)
        assert is_on_target(statuses.next(tracking_status=1))
        camera.track_stop(100)
        statuses.next(tracking_status=0)
        camera.track_point(100, (X + W / 2) / 320, (Y + H / 2) / 240, 0.05)
        assert statuses.next(tracking_status=1)["point_x"] == pytest.approx(0.25, abs=0.04)
        assert runner.stop() == 0


class MavProxy(Process):
    def __init__(self, directory, port):
        self._output = directory / "mavproxy.txt"
        command = [sys.executable, "-u", Path(sys.executable).with_name("mavproxy.py"), "--mav20"]
        command += [
            f"--master=udpin:127.0.0.1:{port}",
            "--default-modules=connection,camera,cmdlong",
        ]
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                command,
                cwd=directory,
                env=os.environ | {"HOME": str(directory)},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                text=True,
            )

    def send_line(self, line):
        print(line, file=self.process.stdin, flush=True)

    def has_output(self, text):
        return text in self._output.read_text()

    def repeat_until_output(self, line, text):
        wait_until(lambda: self.has_output(text) or self.send_line(line) or time.sleep(0.2))


def test_mavproxy_finds_the_camera_and_tracks(tmp_path):
    port, stream = find_free_port(socket.SOCK_DGRAM), "rtsp://camera.local:8554/main"
    with (
        MavProxy(tmp_path, port) as station,
        connect_autopilot(port, Autopilot()),
        start_runner(
            tmp_path,
            f"udpout://127.0.0.1:{port}",
            "--mavlink-stream-url",
            stream,
            "--mavlink-system",
            SYSTEM,
        ) as runner,
    ):
        # MAVProxy shows no status if its target is changed before the first autopilot heartbeat.
        wait_until(lambda: station.has_output("online system"))
        station.repeat_until_output("camera streams", stream)
        station.send_line("set target_component 100")
        station.send_line("long CAMERA_TRACK_RECTANGLE " + " ".join(map(str, CORNERS)))
        assert synthetic_video.is_near(
            runner.results.next(state="tracking")["box"], synthetic_video.BOX
        )
        station.repeat_until_output(f"status {STATUS}", "tracking_status : 1")
        assert station.has_output("rec_top_x : 0.1")
        station.send_line("long CAMERA_STOP_TRACKING")
        runner.results.next(state="idle")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--mavlink udpin://0.0.0.0:14550 --check", "needs signing"),
        ("--mavlink udp://127.0.0.1:14550", "udpout://HOST:PORT"),
        ("--mavlink udpout://127.0.0.1:14550 --gimbal", "needs a lens"),
        ("--mavlink udpout://127.0.0.1:14550 --landing-target", "needs a lens"),
        ("--mavlink udpout://127.0.0.1:14550 --follow", "needs a lens"),
        ("--pad-size 1", "needs --landing-target"),
        ("--gimbal --fov 60", "needs --mavlink"),
        ("--mavlink serial:///nowhere --send serial:///nowhere", "both MAVLink and JSON"),
        ("--fov 200", "0.1 to 170"),
        ("--stream rtsp://127.0.0.1:8554", "needs a path"),
        ("--stream rtsp://pilot@127.0.0.1:8554/live", "needs a password"),
        ("--stream rtp://127.0.0.1:5600 --stream-size 641x360", "multiple of 2"),
    ],
)
def test_options_invalid_exit_with_the_cause(flags, cause):
    assert cause in assert_one_line_error(
        run_edgetrack("run", "gst:videotestsrc", *flags.split()), 2
    )


def test_check_without_pymavlink_names_the_package(tmp_path):
    (tmp_path / "pymavlink.py").write_text("raise ImportError")
    flags = ["--mavlink", "udpout://127.0.0.1:14550", "--check"]
    done = run_edgetrack(
        "run",
        synthetic_video.create_camera_source(tmp_path),
        *flags,
        env={"PYTHONPATH": str(tmp_path)},
    )
    assert "pip install pymavlink" in assert_one_line_error(done, 1)
