import json
import socket
from pathlib import Path

import pytest

from edgetrack.protocol.signing import sign_command
from edgetrack.runtime import config
from edgetrack.utils.secrets import read_control_secret, redact_secrets
from support import synthetic_video
from support.collectors import UdpCollector, find_free_udp_url, has_frame
from support.process import EdgetrackProcess, assert_one_line_error, run_edgetrack
from support.synthetic_video import BOX, BOX_FLAG, create_camera_source, get_box, is_near

SECRET = "a secret of some length"


def test_udp_track_correct_and_stop_work_from_cli(tmp_path):
    url = find_free_udp_url()
    with EdgetrackProcess("run", create_camera_source(tmp_path), "--control", url) as runner:
        runner.results.next(state="idle")
        command_process = run_edgetrack("command", url, "correct", *BOX_FLAG)
        assert (
            command_process.returncode == 1
            and "no target" in json.loads(command_process.stdout)["error"]
        )
        assert run_edgetrack("command", url, "track", "--point", "80,120").stdout == '{"ok":true}\n'
        assert is_near(runner.results.next(state="tracking")["box"], BOX, 0.3)
        assert run_edgetrack("command", url, "correct", *BOX_FLAG).returncode == 0
        assert is_near(runner.results.skip_existing().next(has_frame)["box"], BOX, 0.1)
        assert run_edgetrack("command", url, "stop").returncode == 0
        assert runner.results.next(state="idle")["box"] is None
    assert "no answer" in assert_one_line_error(run_edgetrack("command", url, "stop"), 1)


def test_udp_late_command_catches_up_with_moving_target(tmp_path):
    url, video = find_free_udp_url(), synthetic_video.write_video(tmp_path / "clip.mp4", frames=80)
    with EdgetrackProcess("run", video, "--control", url) as runner, UdpCollector() as client:
        runner.results.next(frame=30)
        command = {"command": "track", "box": get_box(5), "frame": 5, "id": 9}
        assert client.send_command(command, url) == {"ok": True, "id": 9}
        assert runner.wait() == 0
    assert [result["frame"] for result in runner.results.all] == list(range(80))
    assert all(is_near(r["box"], get_box(r["frame"])) for r in runner.results.all if r["box"])
    assert runner.results.all[-1]["state"] == "tracking"


def test_udp_invalid_and_excess_commands_do_not_change_track(tmp_path):
    url = find_free_udp_url()
    with (
        EdgetrackProcess(
            "run", create_camera_source(tmp_path), *BOX_FLAG, "--control", url
        ) as runner,
        UdpCollector() as client,
    ):
        runner.results.next(state="tracking")
        out_of_frame_command = {"command": "track", "box": [900, 900, 9, 9]}
        for payload in (b"", b"{", b'{"command":"stop"}' + b" " * 60000, out_of_frame_command):
            assert client.send_command(payload, url)["ok"] is False
        for index in range(3000):
            client.send(out_of_frame_command if index % 2 else b"\xff" * 900, url)
        client.next(lambda reply: "too many" in reply["error"])
        runner.results.skip_existing().take(10)
    assert all(is_near(r["box"], BOX) for r in filter(has_frame, runner.results.all))
    assert runner.log == []


def test_udp_with_secret_executes_only_fresh_signed_commands(tmp_path):
    url, secret_environment = find_free_udp_url(), {"EDGETRACK_SECRET": SECRET}
    (tmp_path / "secret").write_text(SECRET + "\n")
    flags = ["--control", url, "--secret-file", tmp_path / "secret"]
    with (
        EdgetrackProcess("run", create_camera_source(tmp_path), *flags) as runner,
        UdpCollector() as client,
    ):
        runner.results.next(state="idle")
        nonce = client.send_command({"command": "stop"}, url)["ticket"]
        signed_datagram = sign_command(SECRET, nonce, b'{"command":"stop"}')
        assert client.send_command(signed_datagram, url)["ok"]
        assert (
            run_edgetrack("command", url, "track", *BOX_FLAG, env=secret_environment).returncode
            == 0
        )
        runner.results.next(state="tracking")
        assert not client.send_command(signed_datagram, url)["ok"]
        assert "signed" in run_edgetrack("command", url, "stop").stdout
        wrong_environment = {"EDGETRACK_SECRET": SECRET[::-1]}
        assert (
            "secrets differ" in run_edgetrack("command", url, "stop", env=wrong_environment).stdout
        )
        assert runner.results.skip_existing().take(3, has_frame)[-1]["state"] == "tracking"


def test_documented_client_signs_correctly(tmp_path):
    page = (Path(__file__).parents[2] / "docs/security.md").read_text()
    example, url = {}, find_free_udp_url()
    exec(page.partition("```python")[2].partition("```")[0], example)
    with EdgetrackProcess(
        "run", create_camera_source(tmp_path), "--control", url, env={"EDGETRACK_SECRET": SECRET}
    ) as runner:
        runner.results.next(state="idle")
        address = ("127.0.0.1", int(url.rpartition(":")[2]))
        assert example["send"](address, SECRET.encode(), {"command": "track", "box": BOX})["ok"]
        runner.results.next(state="tracking")


def test_udp_control_port_in_use_is_an_error(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        url = f"udp://127.0.0.1:{bound_socket.getsockname()[1]}"
        assert "in use" in assert_one_line_error(
            run_edgetrack("run", create_camera_source(tmp_path), "--control", url), 1
        )


@pytest.mark.parametrize(
    "flags",
    [
        {"control": ["udp://0.0.0.0:5006"]},
        {"control": ["udp://[::]:5006"]},
        {"preview": True, "preview_address": "0.0.0.0:8080"},
    ],
)
def test_listening_off_loopback_needs_secret(flags, monkeypatch):
    public_config = config.load_config(None, source="0", **flags)
    monkeypatch.setenv("EDGETRACK_SECRET", "")
    with pytest.raises(ValueError, match="needs a secret"):
        public_config.check_secret()
    monkeypatch.setenv("EDGETRACK_SECRET", "short")
    with pytest.raises(ValueError, match="at least 16"):
        public_config.check_secret()
    monkeypatch.setenv("EDGETRACK_SECRET", SECRET)
    public_config.check_secret()
    assert redact_secrets(f"saw {read_control_secret(None)}") == "saw ***"


def test_preview_default_address_is_loopback():
    assert (
        config.load_config(None, source="0", preview=True).listen_addresses[0].host == "127.0.0.1"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp://me:pw@cam/1 failed", "rtsp://me:***@cam/1 failed"),
        ("rtsp://me:p@w/#:x@cam:554/1", "rtsp://me:***@cam:554/1"),
        ("rtsp://me:two words@cam", "rtsp://me:***@cam"),
        ("rtsp://cam/live?user=me&password=pw&x=1", "rtsp://cam/live?user=me&password=***&x=1"),
        ("rtspsrc user-pw='a b' ! x", "rtspsrc user-pw=*** ! x"),
        ("rtsp://cam:554/1: refused", "rtsp://cam:554/1: refused"),
        ("mqtt://cam:1883: write mqtt://USER@HOST", "mqtt://cam:1883: write mqtt://USER@HOST"),
    ],
)
def test_redact_secrets_hides_passwords(text, expected):
    assert redact_secrets(text) == expected
