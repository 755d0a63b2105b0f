"""The validation of `--pan-tilt` and its options."""

import pytest

from edgetrack.runtime.check import check_config
from edgetrack.runtime.config import load_config
from edgetrack.runtime.pan_tilt_factory import load_driver_settings
from edgetrack.utils.secrets import redact_secrets
from support.session_harness import SessionHarness
from support.synthetic_video import encode_video


def load_settings(**flags):
    return load_driver_settings(load_config(None, source="0", **flags))


def test_urls_have_defaults_and_parameters(tmp_path):
    servos = load_settings(pan_tilt="pca9685://", tilt_limits=(0, 0.8))
    assert (servos.bus, servos.address, servos.channels) == (1, 0x40, (0, 1))
    assert servos.limits == ((-0.5, 0.5), (0, 0.8))
    servos = load_settings(pan_tilt="PCA9685://7/?Address=0X41&pan=15&tilt=02")
    assert (servos.bus, servos.address, servos.channels) == (7, 0x41, (15, 2))
    assert load_settings(pan_tilt="pwm://2").outputs == ((2, 0), (2, 1))
    (password_path := tmp_path / "password").write_text("from a file\n")
    camera = load_settings(pan_tilt="onvif://a%40b@[::1]", camera_password_file=str(password_path))
    assert (*camera.address[1:], camera.user, camera.password) == ("::1", 80, "a@b", "from a file")


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ({"pan_tilt": "visca://127.0.0.1"}, "unknown scheme"),
        ({"pan_tilt": "onvif://admin:hunter2/x@127.0.0.1"}, "malformed"),
        ({"pan_tilt": "onvif://admin:hunter2@127.0.0.1/ptz"}, "it has a path"),
        ({"pan_tilt": "pca9685://1?pan=16"}, "pan must be an integer from 0 to 15"),
        ({"pan_tilt": "pca9685://1?address=40"}, "0x40 to 0x7f"),
        ({"pan_tilt": "pwm://0?pan=1"}, "both on channel 1"),
        ({"pan_tilt": "pwm://0?speed=1"}, "unknown parameter 'speed'"),
        ({"pan_tilt": "pwm://", "pan_limits": (0.5, -0.5)}, "pan_limits: MIN"),
        ({"pan_tilt": "pwm://", "home_position": (0, 0.6)}, "outside tilt_limits"),
        ({"pan_tilt": "pwm://", "mavlink": "udpout://127.0.0.1:14550"}, "--mount none"),
        ({"tilt_limits": (0, 1)}, "tilt_limits needs --pan-tilt"),
    ],
)
def test_invalid_option_is_named_without_the_password(flags, error):
    with pytest.raises(ValueError, match=error) as raised:
        load_settings(**flags)
    assert "hunter2" not in redact_secrets(str(raised.value))


def test_recording_as_source_is_rejected(tmp_path):
    encode_video(path := tmp_path / "clip.mp4", frames=2)
    with pytest.raises(ValueError, match="not a recording"):
        check_config(load_config(None, source=str(path), pan_tilt="pwm://"))


def test_move_without_head_is_rejected():
    harness = SessionHarness()
    harness.step_frames()
    assert "--pan-tilt" in harness.get_error("move", pan=1)
    assert "pan" in harness.get_error("move", pan=2)
