"""Checks that need no installation; tests/install runs the installer and the service."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from edgetrack.runtime import config

DEPLOY = Path(__file__).parents[2] / "deploy"
SOURCES = {"picam": "picam", "jetson": "jetson", "usb": "/dev/video0", "rtsp": "rtsp://"}


@pytest.mark.parametrize("camera", SOURCES)
def test_example_config_loads_with_loopback_addresses(camera):
    loaded_config = config.load_config(DEPLOY / "configs" / f"{camera}.toml")
    assert loaded_config.source.startswith(SOURCES[camera])
    assert loaded_config.send == ("udp://127.0.0.1:5005",)
    assert [address.host for address in loaded_config.listen_addresses] == ["127.0.0.1"]


@pytest.mark.parametrize("camera", SOURCES)
def test_example_config_uncommented_keys_are_valid(camera, tmp_path):
    text = (DEPLOY / "configs" / f"{camera}.toml").read_text()
    (tmp_path / "all.toml").write_text(re.sub(r"^# (\w+ = )", r"\1", text, flags=re.MULTILINE))
    assert config.load_config(tmp_path / "all.toml").preview


@pytest.mark.parametrize("camera", SOURCES)
def test_drone_config_each_camera_has_password_and_no_default_lens(camera, tmp_path):
    [function] = re.findall(
        r"^print_initial_config\(\).*?^}", (DEPLOY / "install.sh").read_text(), re.S | re.M
    )
    env = os.environ | {"HERE": str(DEPLOY), "camera": camera, "drone": "true"}
    text = subprocess.check_output(
        ["sh", "-c", f"{function}; print_initial_config"], env=env, text=True
    )
    (path := tmp_path / "drone.toml").write_text(text)
    loaded_config = config.load_config(path)
    assert (
        loaded_config.source.startswith(SOURCES[camera])
        and loaded_config.mavlink
        and loaded_config.stream
    )
    assert loaded_config.stream_password_file and loaded_config.announce_stream_password
    assert (loaded_config.fov, loaded_config.gimbal) == (None, False)
    path.write_text(re.sub(r"^# (\w+ = )", r"\1", text, flags=re.MULTILINE))
    assert config.load_config(path).gimbal


@pytest.mark.parametrize("drop_in", [None, "jetson.conf"])
def test_unit_passes_systemd_verify(tmp_path, drop_in):
    unit = tmp_path / "edgetrack.service"
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("/opt/edgetrack/current/bin/edgetrack", sys.executable))
    if drop_in:
        (tmp_path / "edgetrack.service.d").mkdir()
        (tmp_path / "edgetrack.service.d" / drop_in).write_text((DEPLOY / drop_in).read_text())
    verify = ["systemd-analyze", "verify", "--recursive-errors=no", unit]
    process = subprocess.run(verify, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


def test_installer_stream_password_is_random_private_and_kept(tmp_path):
    script = (DEPLOY / "install.sh").read_text()
    [function] = re.findall(r"^create_stream_password\(\).*?^}", script, re.S | re.M)
    command = function.replace("-g edgetrack", f"-g {os.getgid()}") + "; create_stream_password"
    passwords = []
    for name in ("first", "first", "second"):
        env = os.environ | {"STREAM_PASSWORD": str(tmp_path / name), "python": sys.executable}
        subprocess.run(["sh", "-ec", command], env=env, check=True)
        passwords.append((tmp_path / name).read_text().strip())
    assert len(passwords[0]) == 32 and passwords[0] == passwords[1] != passwords[2]
    assert (tmp_path / "first").stat().st_mode & 0o777 == 0o640


def test_unit_names_only_groups_of_jetpack_4():
    text = (DEPLOY / "edgetrack.service").read_text() + (DEPLOY / "jetson.conf").read_text()

    def get_values(key):
        return set(" ".join(re.findall(rf"^{key}=~?(.*)", text, re.MULTILINE)).split())

    systemd_237_groups = (
        "clock cpu-emulation debug module mount obsolete privileged raw-io reboot swap"
    )
    assert get_values("SystemCallFilter") == {f"@{name}" for name in systemd_237_groups.split()}
    assert get_values("SupplementaryGroups") == {"video", "dialout"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--camera", "webcam"], "not 'webcam'"),
        (["--purge"], "goes with --uninstall"),
        (["--bogus"], "Usage"),
        ([], "run the copy in a bundle"),
    ],
)
def test_installer_invalid_arguments_exit_before_any_change(arguments, cause):
    process = subprocess.run([DEPLOY / "install.sh", *arguments], capture_output=True, text=True)
    assert process.returncode and cause in process.stderr
