import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgetrack.protocol import signing
from edgetrack.protocol.command_queue import CommandChannel, CommandQueue
from edgetrack.protocol.commands import Correct, Detection, Reply, Stop, Track, decode_command
from edgetrack.protocol.messages import encode
from edgetrack.protocol.signing import Verifier, sign_command

SECRET = "0123456789abcdef"
STOP = b'{"command":"stop"}'


@pytest.mark.parametrize(
    ("payload", "command"),
    [
        (b'{"command":"track","box":[7,1,6,9],"frame":398}', Track(box=(7, 1, 6, 9), frame=398)),
        (b'{"command":"track","point":[732,228.5],"id":0}', Track(point=(732, 228.5), id=0)),
        (b'{"command":"correct","box":[7,1,6,9],"id":"a"}', Correct(box=(7, 1, 6, 9), id="a")),
        (b' {"command": "stop"}\r\n', Stop()),
    ],
)
def test_decode_command_documented_examples_are_parsed(payload, command):
    assert decode_command(payload) == command


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "truncated"),
        (b"\xff\xfe", "malformed"),
        (b'{"command":"\xff"}', "invalid command"),
        (b"[1]", "object"),
        (b'{"a":' + b"[" * 1000, "invalid command"),
        (b'{"command":"land"}', "land"),
        (b'{"command":"stop","now":true}', "now"),
        (b'{"command":"track"}', "a box or a point"),
        (b'{"command":"track","box":[1,2,3,4],"point":[1,2]}', "a box or a point"),
        (b'{"command":"track","box":[1,2,3]}', "box"),
        (b'{"command":"track","box":[1,2,3,NaN]}', "malformed"),
        (b'{"command":"track","box":[1,2,3,1e999]}', "range"),
        (b'{"command":"track","box":[1,2,3,' + b"9" * 400 + b"]}", "range"),
        (b'{"command":"correct","box":[1,2,3,4],"frame":-1}', "frame"),
        (STOP + b" " * 2000, "at most 1024 bytes"),
    ],
    ids=range(15),
)
def test_decode_command_malformed_payload_is_rejected_with_cause(payload, cause):
    reply = decode_command(payload)
    assert not reply.ok and cause in reply.error


def test_decode_command_error_reply_has_id():
    assert decode_command(b'{"command":"land","id":7}').id == 7


def decode_detections(*detections):
    return decode_command(json.dumps({"command": "detections", "detections": detections}).encode())


def test_detections_corner_rows_and_class_ids_are_converted():
    command = decode_detections([10, 20, 40, 60, 0.5, 2.0], {"box": [10, 20, 30, 40], "label": 0})
    box = (10, 20, 30, 40)
    assert command.parsed_detections == [Detection(box, 0.5, "2"), Detection(box, 1, "0")]


@pytest.mark.parametrize(
    "invalid", [{"box": [1, 2, 3]}, [[1, 2, 3, math.nan], 1, None], [[1, 2, 3, 4], 1, "a\n"], None]
)
def test_detections_invalid_item_is_skipped_unless_all_are_invalid(invalid):
    command = decode_detections(invalid, [[1, 2, 3, 4], 0.5, "car"])
    assert command.parsed_detections == [Detection((1, 2, 3, 4), 0.5, "car")]
    assert "detections[0]" in decode_detections(invalid).error


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, 60), st.binary(max_size=8))
def test_decode_command_corrupt_payload_never_raises(index, corrupt_bytes):
    payload = b'{"command":"track","box":[700,180,64,96],"frame":398,"id":"x"}'
    outcome = decode_command(
        payload[:index] + corrupt_bytes + payload[index + len(corrupt_bytes) :]
    )
    assert isinstance(outcome, Reply | Track) and encode(outcome)


def test_command_channel_over_limit_rejects_all_but_stop():
    command_queue, replies = CommandQueue(), []
    channel = CommandChannel(command_queue)
    for _ in range(200):
        channel.submit(Track(point=(1, 2)), replies.append)
    channel.submit(Stop(), replies.append)
    commands = [request.command for request in iter(command_queue.take, None)]
    assert len(commands) == 17 and commands[-1] == Stop()
    assert len(replies) == 184 and all("too many" in reply.error for reply in replies)


def test_verifier_accepts_datagram_once_and_in_one_run():
    verifier = Verifier(SECRET)
    datagram = sign_command(SECRET, verifier.create_nonce(), STOP)
    assert verifier.verify_datagram(datagram) == (STOP, None)
    assert "used before" in verifier.verify_datagram(datagram)[1]
    assert Verifier(SECRET).verify_datagram(datagram)[1] == signing.NONCE_REQUIRED


def test_verifier_rejects_expired_nonce(monkeypatch):
    verifier = Verifier(SECRET)
    datagram = sign_command(SECRET, verifier.create_nonce(), STOP)
    expiry_time = signing.time.monotonic() + signing.NONCE_LIFETIME_SECONDS + 1
    monkeypatch.setattr(signing.time, "monotonic", lambda: expiry_time)
    assert verifier.verify_datagram(datagram)[1] == signing.NONCE_REQUIRED


def test_verifier_rejects_modified_or_unsigned_datagram():
    verifier = Verifier(SECRET)
    datagram = sign_command(SECRET, verifier.create_nonce(), STOP)
    modified_datagrams = [datagram[:i] + b"~" + datagram[i + 1 :] for i in range(len(datagram))]
    unsigned_datagrams = [STOP, b"", sign_command("another secret", verifier.create_nonce(), STOP)]
    assert all(
        verifier.verify_datagram(invalid)[1] for invalid in modified_datagrams + unsigned_datagrams
    )
