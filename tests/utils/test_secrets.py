import pytest

from edgetrack.utils.secrets import redact_secrets
from support.process import assert_one_line_error, run_edgetrack


@pytest.mark.parametrize(
    "source",
    [
        "gst:rtspsrc location=rtsp://cam/1 user-pw=hun&ter2 ! decodebin",
        'gst:rtspsrc location=rtsp://cam/1 user-pw="hun \\" ter2" ! decodebin',
        "rtsp://cam/1?usr=me&psw=hun&ter2",
        "http://cam/video?loginuse=me&loginpas=hunter2",
        "rtsp://cam/user=me&password=hunter2&channel=1",
        "srt://cam:9000?passphrase=hunter2",
        "me:hunter2@cam/stream",
        "//me:hun/t@er2@cam:554/stream",
        "cam/video?psw=hunter2",
    ],
)
def test_redact_secrets_removes_password_and_keeps_host_and_cause(source):
    line = redact_secrets(f"{source}: Connection refused")
    assert "hun" not in line and "er2" not in line
    assert "cam" in line and line.endswith(": Connection refused")


def test_run_source_without_scheme_error_omits_password(tmp_path):
    (tmp_path / "a.toml").write_text('source = "me:hun//ter2@127.0.0.1/stream"')
    error = assert_one_line_error(run_edgetrack("run", "--config", tmp_path / "a.toml"), 2)
    assert "no scheme" in error and "hun" not in error and "ter2" not in error
