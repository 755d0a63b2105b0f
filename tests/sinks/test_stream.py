"""The stream, as the `ffmpeg` command receives it."""

import re
import select
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from edgetrack.runtime.message_builder import MessageBuilder
from edgetrack.sinks.sink import FrameOutput
from edgetrack.sinks.stream import StreamSink
from edgetrack.sources.frame import create_frame_from_image
from edgetrack.sources.gstreamer import load_gstreamer
from edgetrack.utils.threads import ThreadGroup
from edgetrack.video import stream_encoders
from edgetrack.video.encoding import PacketEncoder
from edgetrack.video.scaling import convert_to_i420
from edgetrack.video.stream_outputs import MAX_SESSIONS
from edgetrack.video.stream_settings import StreamSettings
from support import synthetic_video
from support.collectors import TIMEOUT, find_free_port, wait_until
from support.process import EdgetrackProcess, assert_one_line_error, run_edgetrack
from support.synthetic_video import BOX, BOX_FLAG, SIZE

PROC_LOOPBACK = "0100007F"


def start_client(url, *options, frames=5):
    command = ["ffmpeg", "-v", "error", "-probesize", "32", "-analyzeduration", "0", *options]
    command += ["-i", url, "-frames:v", str(frames), "-f", "rawvideo", "-pix_fmt", "bgr24", "-"]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=-1, stderr=-1)


def read_last_image(client, size):
    pixels, errors = client.communicate(timeout=TIMEOUT)
    assert client.returncode == 0, errors
    return np.frombuffer(pixels, np.uint8).reshape(5, size[1], size[0], 3)[-1]


def compute_pixel_error(image):
    expected = cv2.resize(synthetic_video.render_frame(0), image.shape[1::-1])
    return np.abs(image.astype(int) - expected).mean(axis=2)


def create_rtsp_url():
    return f"rtsp://127.0.0.1:{find_free_port()}/live"


def read_thread_names(runner):
    names = []
    for task in Path(f"/proc/{runner.process.pid}/task").glob("*/comm"):
        with suppress(OSError):
            names.append(task.read_text())
    return "".join(names)


def test_rtsp_encodes_only_while_clients_are_connected(tmp_path):
    url = create_rtsp_url()
    with EdgetrackProcess(
        "run", synthetic_video.create_camera_source(tmp_path), *BOX_FLAG, "--stream", url
    ) as runner:
        runner.results.take(3, state="tracking")
        assert "frames" not in read_thread_names(runner)
        for transports in (["tcp", "udp"], ["tcp"]):
            clients = [start_client(url, "-rtsp_transport", transport) for transport in transports]
            for client in clients:
                error = compute_pixel_error(read_last_image(client, SIZE))
                assert np.median(error) < 5
                assert error[BOX[1] - 1 : BOX[1] + 2, BOX[0] : BOX[0] + 30].max(axis=0).min() > 25
            wait_until(lambda: "frames" not in read_thread_names(runner))
        assert runner.stop() == 0


def open_udp_session(url):
    """Return the control connection of a session that is playing by UDP, or None if refused."""
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), TIMEOUT)

    def send_request(method, path, header):
        connection.sendall(f"{method} {url}{path} RTSP/1.0\r\nCSeq: 1\r\n{header}\r\n\r\n".encode())
        return connection.recv(4096).decode()

    port = find_free_port(socket.SOCK_DGRAM)
    transport = f"Transport: RTP/AVP;unicast;client_port={port}-{port}"
    session = re.search(r"Session: [^;\r]+", send_request("SETUP", "/stream=0", transport))
    if session is None or "200 OK" not in send_request("PLAY", "", session[0]):
        connection.close()
        return None
    return connection


def list_udp_hosts(runner):
    """Return the local host of each of the runner's UDP sockets, as /proc formats it."""
    directory, links = Path(f"/proc/{runner.process.pid}"), set()
    for descriptor in (directory / "fd").iterdir():
        with suppress(OSError):
            links.add(str(descriptor.readlink()))
    tables = [path.read_text() for path in (directory / "net").glob("udp*") if len(path.name) < 5]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    return {row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in links}


def test_rtsp_dropped_connections_free_their_sessions_and_bind_only_loopback(tmp_path):
    url = create_rtsp_url()
    source = synthetic_video.create_camera_source(tmp_path)
    with EdgetrackProcess("run", source, "--stream", url) as runner:
        runner.results.next(state="idle")
        connections = [open_udp_session(url) for _ in range(MAX_SESSIONS)]
        assert all(connections) and open_udp_session(url) is None
        assert list_udp_hosts(runner) == {PROC_LOOPBACK}
        for connection in connections:
            connection.close()
        # Well within the sessions' own timeout, which is a minute.
        wait_until(lambda: "frames" not in read_thread_names(runner), timeout=30)
        assert np.median(compute_pixel_error(read_last_image(start_client(url), SIZE))) < 5


def test_rtp_to_loopback_binds_only_loopback(tmp_path):
    source = synthetic_video.create_camera_source(tmp_path)
    url = f"rtp://127.0.0.1:{find_free_port(socket.SOCK_DGRAM)}"
    with EdgetrackProcess("run", source, "--stream", url) as runner:
        wait_until(lambda: "frames" in read_thread_names(runner))
        assert list_udp_hosts(runner) == {PROC_LOOPBACK}


def test_rtsp_stalled_client_is_disconnected():
    url, noise_source = create_rtsp_url(), "gst:videotestsrc is-live=true pattern=snow"
    with EdgetrackProcess("run", noise_source, "--stream", url, "--stream-kbps", 30_000) as runner:
        runner.results.next(state="idle")
        with start_client(
            url, "-rtsp_transport", "tcp", frames=10**6
        ) as stalled_client:  # Its pipe fills.
            try:
                wait_until(lambda: "frames" in read_thread_names(runner))
                runner.results.skip_existing().take(20, state="idle")
                wait_until(lambda: "frames" not in read_thread_names(runner))
                assert read_last_image(start_client(url), SIZE).std() > 30
            finally:
                stalled_client.kill()


def test_rtsp_password_is_required_and_not_logged(tmp_path):
    url, env = create_rtsp_url(), {"EDGETRACK_STREAM_PASSWORD": "open sesame"}
    flags = ["--stream", url.replace("//", "//pilot@"), "--stream-size", "162x120"]
    with EdgetrackProcess(
        "run",
        synthetic_video.create_camera_source(tmp_path),
        *flags,
        "--no-stream-overlay",
        env=env,
    ) as runner:
        runner.results.next(state="idle")
        address = "127.0.0.1", urlsplit(url).port
        idle_connections = [socket.create_connection(address) for _ in range(40)]
        wait_until(
            lambda: select.select(idle_connections, [], [], 0)[0]
        )  # The server has closed some.
        for credentials in ("", "pilot:wrong@"):
            assert (
                b"401"
                in start_client(url.replace("//", f"//{credentials}")).communicate(timeout=TIMEOUT)[
                    1
                ]
            )
        image = read_last_image(
            start_client(url.replace("//", "//pilot:open%20sesame@")), (162, 120)
        )
        assert np.percentile(compute_pixel_error(image), 99) < 25
        assert "sesame" not in "".join(runner.log)
        for connection in idle_connections:
            connection.close()


@pytest.mark.parametrize("backend", ["SOFTWARE", "SYSTEM_SOFTWARE"])
def test_rtp_each_backend_is_decodable(tmp_path, monkeypatch, backend):
    """x264enc is fed like a hardware encoder. An element that fails its probe is skipped."""
    broken = stream_encoders.EncoderBackend("identity", "identity error-after=1")
    monkeypatch.setattr(stream_encoders, "HARDWARE", (broken, getattr(stream_encoders, backend)))
    port, workers, size = find_free_port(socket.SOCK_DGRAM), ThreadGroup(), (162, 122)
    session = tmp_path / "stream.sdp"
    session.write_text(f"c=IN IP4 127.0.0.1\nm=video {port} RTP/AVP 96\na=rtpmap:96 H264/90000\n")
    settings = StreamSettings.parse(f"rtp://127.0.0.1:{port}")._replace(size=size, overlay=False)
    frame = create_frame_from_image(synthetic_video.render_frame(0), 30)
    output = FrameOutput(MessageBuilder().build_result_message(frame, None, None), b"", frame, 0)
    options = ["-protocol_whitelist", "file,rtp,udp", "-localaddr", "127.0.0.1", "-f", "sdp"]
    options += ["-max_error_rate", "1"]  # It joins between two key frames.
    with (
        closing(StreamSink(settings, None, workers)) as sink,
        start_client(session, *options) as client,
    ):
        with ThreadPoolExecutor(1) as pool:
            image = pool.submit(read_last_image, client, size)
            wait_until(lambda: sink.send(output) or time.sleep(0.025) or image.done())
        assert np.percentile(compute_pixel_error(image.result()), 99) < 25
    workers.join()
    workers.raise_failure()
    assert settings.get_uri(None) == str(port)


def test_encoder_noise_input_keeps_bit_rate():
    encoder, random = PacketEncoder(SIZE, 30, 300_000, 1), np.random.default_rng(0)
    noise = (random.integers(96, 160, (*SIZE[::-1], 3), np.uint8) for _ in range(90))
    packets = [
        encoder.encode(convert_to_i420(image), index / 30, key_frame=False)
        for index, image in enumerate(noise)
    ]
    assert all(packets) and 150_000 < sum(len(packet[0]) for packet in packets) * 8 / 3 < 330_000


def test_encoder_low_frame_rate_emits_key_frame_each_second():
    encoder, image = (
        PacketEncoder(SIZE, 120, 300_000, 1),
        convert_to_i420(synthetic_video.render_frame(0)),
    )
    packets = [encoder.encode(image, index / 4, key_frame=False)[0] for index in range(10)]
    assert [index for index, packet in enumerate(packets) if b"\0\0\1\x65" in packet] == [0, 4, 8]


def test_writer_frame_during_pipeline_start_has_no_future_timestamp():
    gst, backend = load_gstreamer()[0], stream_encoders.SOFTWARE
    pipeline = gst.parse_launch(
        f"{backend.describe_pipeline(300_000)} ! appsink name=end sync=false"
    )
    writer = stream_encoders.AppSrcWriter(
        pipeline.get_by_name("frames"), backend, SIZE, 30, 300_000
    )

    def write_if_ready():
        if writer.is_ready:
            writer.write(
                convert_to_i420(synthetic_video.render_frame(0)), time.monotonic(), key_frame=False
            )

    def handle_bus_message(_bus, message):
        if message.type == gst.MessageType.STATE_CHANGED and message.src.name == "pay0":
            write_if_ready()
        return gst.BusSyncReply.DROP

    pipeline.set_state(gst.State.PAUSED)
    pipeline.get_bus().set_sync_handler(handle_bus_message)
    start_time = time.monotonic()
    pipeline.set_state(gst.State.PLAYING)
    first = wait_until(
        lambda: write_if_ready() or pipeline.get_by_name("end").emit("try-pull-sample", 0)
    )
    assert first.get_buffer().pts / 1e9 <= time.monotonic() - start_time
    pipeline.get_bus().set_sync_handler(None)
    pipeline.set_state(gst.State.NULL)


def test_get_uri_wildcard_address_returns_reachable_host():
    wildcard_settings = StreamSettings.parse("rtsp://pilot:secret@0.0.0.0/live")
    assert wildcard_settings.get_uri("192.0.2.7") == "rtsp://192.0.2.7:8554/live"
    announced = wildcard_settings.get_uri("192.0.2.7", ("pilot", "a/b c"))
    assert announced == "rtsp://pilot:a%2Fb%20c@192.0.2.7:8554/live"
    assert "0.0.0.0" not in wildcard_settings.get_uri("0.0.0.0")


def test_rtsp_port_in_use_exits_with_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"rtsp://127.0.0.1:{listener.getsockname()[1]}/live"
        done = run_edgetrack("run", synthetic_video.create_camera_source(tmp_path), "--stream", url)
    assert "cannot listen" in assert_one_line_error(done, 1)
