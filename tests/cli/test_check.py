import socket

import pytest

from edgetrack.runtime import config
from edgetrack.runtime.check import check_config
from edgetrack.utils.log import format_error
from support import synthetic_video
from support.process import assert_one_line_error, run_edgetrack

LIVE = "gst:videotestsrc is-live=true"


@pytest.fixture(autouse=True)
def unchanged_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    synthetic_video.write_video(tmp_path / "clip.mp4", frames=2)
    (tmp_path / "notes.txt").write_text("existing content")
    yield
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clip.mp4", "notes.txt"]
    assert (tmp_path / "notes.txt").read_text() == "existing content"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"source": "picamm"}, "picamm: No such file"),
        ({"source": "notes.txt"}, "not a video"),
        ({"source": "987"}, "no such camera"),
        ({"source": "gst:videotstsrc"}, 'no element "videotstsrc"'),
        ({"source": "gst:filesrc location=absent ! decodebin"}, "absent: No such file"),
        ({"source": "rtsp://me@127.0.0.1/a", "camera_password_file": "absent"}, "absent: No such"),
        ({"box": (900, 900, 9, 9)}, "entirely outside"),
        ({"source": LIVE, "record": "out.webm"}, "ends in .mp4"),
        ({"record": "absent/out.mp4"}, "No such file"),
        ({"source": LIVE, "send": ["notes.txt"]}, "--overwrite"),
        ({"send": ["serial:///dev/ttyAbsent"]}, "No such file"),
        ({"tracker": {"weights": "absent"}}, "absent"),
        ({"source": LIVE, "send": ["mqtts://127.0.0.1"], "mqtt_ca_file": "absent"}, "CA file"),
        ({"send": ["mqtts://127.0.0.1"], "mqtt_cert_file": "notes.txt"}, "must be PEM"),
        ({"control": ["mqtt://me@127.0.0.1"], "mqtt_password_file": "absent"}, "No such file"),
    ],
)
def test_check_config_invalid_config_raises_cause(flags, cause):
    with pytest.raises((OSError, ValueError)) as raised:
        check_config(config.load_config(None, **{"source": "clip.mp4"} | flags))
    assert cause in format_error(raised.value)


def test_check_config_recoverable_errors_only_warn(caplog):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        preview = {
            "preview": True,
            "preview_address": f"127.0.0.1:{occupied_socket.getsockname()[1]}",
        }
        check_config(config.load_config(None, source=LIVE, record="absent/out.mp4", **preview))
    assert "keep trying" in caplog.text and "in use" in caplog.text


def test_check_flag_returns_run_exit_code_and_writes_nothing():
    flags = ["--send", "notes.txt", "--overwrite", "--record", "out.mp4", "--check"]
    assert run_edgetrack("run", "clip.mp4", *flags).returncode == 0
    assert "No such file" in assert_one_line_error(run_edgetrack("run", "clip.mp5", *flags), 1)
