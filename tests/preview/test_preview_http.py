import hmac
import json
import socket
from contextlib import ExitStack
from urllib.parse import quote, unquote

import cv2
import numpy as np
import pytest

from support.collectors import has_frame
from support.preview_client import JSON_HEADERS, PreviewProcess
from support.synthetic_video import BOX, BOX_FLAG, create_camera_source, is_near, render_frame

SECRET = "sécret of some length"
STOP = '{"command": "stop"}'


def start_live_runner(directory, env=None, **source_options):
    return PreviewProcess(create_camera_source(directory, **source_options), *BOX_FLAG, env=env)


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    with start_live_runner(tmp_path_factory.mktemp("preview")) as runner:
        runner.results.next(state="tracking")
        yield runner


def test_get_frame_with_large_frame_returns_half_size_and_result(tmp_path):
    with start_live_runner(tmp_path, zoom=4, pixel_format="NV12") as runner:
        runner.results.take(5, state="tracking")
        status, jpeg, headers = runner.send_request("/frame")
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert (status, image.shape) == (200, (480, 640, 3))
    assert np.abs(cv2.resize(image, (320, 240)).astype(int) - render_frame(0)).mean() < 8
    assert json.loads(headers["X-Result"])["size"] == [1280, 960]


@pytest.mark.parametrize(
    ("path", "body", "headers", "expected_status"),
    [
        ("/command", STOP, JSON_HEADERS | {"Origin": "http://other.test"}, 403),
        ("/command", STOP, JSON_HEADERS | {"Origin": "null"}, 403),
        (
            "/command",
            STOP,
            JSON_HEADERS | {"Host": "other.test", "Origin": "http://other.test"},
            403,
        ),
        ("/frame", None, {"Host": "127.0.0.1.other.test"}, 403),
        ("/command", STOP, {"Content-Type": "text/plain"}, 415),
        ("/command", STOP, JSON_HEADERS | {"Content-Length": "60001"}, 413),
        ("/command", STOP, JSON_HEADERS | {"Content-Length": "-1"}, 413),
        ("/command", None, {}, 404),
        ("/../server.py", None, {}, 404),
        ("/service.py", None, {}, 404),
        ("/results.csv", None, {}, 404),
        ("/frame?region=1,2,3", None, {}, 400),
        ("/frame?pixels=99999999", None, {}, 400),
        ("/command", '{"command": "pause"}', JSON_HEADERS, 200),
        ("/command", '{"command": "undo"}', JSON_HEADERS, 200),
    ],
    ids=range(15),
)
def test_request_invalid_or_cross_origin_is_rejected(runner, path, body, headers, expected_status):
    status, reply, _ = runner.send_request(path, body, headers)
    assert (status, json.loads(reply)["ok"]) == (expected_status, False)
    assert is_near(runner.results.skip_existing().take(2, has_frame)[-1]["box"], BOX)


def test_content_security_policy_forbids_framing_and_other_origins(runner):
    policy = runner.send_request("/")[2]["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in policy and "default-src 'self'" in policy


def test_server_with_many_idle_connections_serves_client(runner):
    with ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(socket.create_connection(("127.0.0.1", runner.port)))
        assert runner.send_request("/frame")[0] == 200


def test_server_with_secret_requires_bearer_token_or_unused_signature(tmp_path):
    with start_live_runner(tmp_path, env={"EDGETRACK_SECRET": SECRET}) as runner:
        runner.results.next(state="tracking")
        nonce = runner.send_request("/frame")[2]["X-Nonce"]
        key = hmac.new(SECRET.encode(), b"edgetrack preview", "sha256").hexdigest()
        signature = hmac.new(key.encode(), f"{nonce} /frame ".encode(), "sha256").hexdigest()
        signed_headers = {"Authorization": f"Signature {signature} {nonce}"}
        assert runner.send_request("/frame?pixels=0", None, signed_headers)[0] == 401
        assert runner.send_request("/frame", None, signed_headers)[0] == 200
        for headers in ({}, {"Authorization": "Bearer wrong"}, signed_headers):
            for path in ("/frame", "/timeline", "/results.csv"):
                assert runner.send_request(path, None, headers)[0] == 401
            assert runner.send_request("/command", STOP, JSON_HEADERS | headers)[0] == 401
        assert runner.results.skip_existing().take(2, has_frame)[-1]["state"] == "tracking"
        headers = JSON_HEADERS | {"Authorization": f"Bearer {quote(SECRET)}"}
        assert runner.send_request("/command", STOP, headers)[1] == b'{"ok":true}'
        runner.results.next(state="idle")
    assert SECRET not in "".join(runner.log)


@pytest.mark.parametrize("pixel_format", ["NV12", "YUY2"])
def test_get_frame_with_region_returns_native_resolution(tmp_path, pixel_format):
    with start_live_runner(tmp_path, zoom=4, pixel_format=pixel_format) as runner:
        runner.results.next(state="tracking")
        _, jpeg, headers = runner.send_request("/frame?region=221,381,199,9999&pixels=999999")
    assert json.loads(unquote(headers["X-Frame-Metadata"]))["region"] == [220, 380, 200, 580]
    image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    expected = cv2.resize(render_frame(0), None, fx=4, fy=4)[380:, 220:420]
    assert np.abs(image.astype(int) - expected).mean() < 6


def test_command_out_of_sequence_is_rejected(tmp_path):
    with start_live_runner(tmp_path) as runner:
        runner.results.next(state="tracking")
        assert runner.send_command("stop", "?viewer=a&command_sequence=2")["ok"]
        reply = runner.send_command("track", "?viewer=a&command_sequence=1", box=BOX)
        assert "out of order" in reply["error"]
        assert runner.send_command("track", "?viewer=b&command_sequence=1", box=BOX)["ok"]
