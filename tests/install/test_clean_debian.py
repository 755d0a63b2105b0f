"""The bundle, the installer and the service, in a new Debian that systemd boots with no network."""

import json
import os
import platform
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

from support import collectors
from support.guest_shell import GuestShell
from tools.bundle import BOARDS, Board, create_bundle
from tools.paths import get_cached_directory, run_command
from tools.sysroots import DEBIAN_KEYS
from tools.systems import SYSTEMS

pytestmark = [
    pytest.mark.timeout(1200),
    pytest.mark.skipif(os.geteuid() != 0, reason="booting a container needs root"),
]

CONFIG = "/etc/edgetrack/edgetrack.toml"
PYTHON = "/opt/edgetrack/current/bin/python"
VERSIONS = "-c 'import numpy, cv2; print(numpy.__file__, numpy.__version__, cv2.__file__)'"


wait_until = partial(collectors.wait_until, timeout=60)


class DebianContainer(GuestShell):
    def __init__(self, root, bundle, packages):
        self.root = root
        include = ",".join(["python3", "systemd-sysv", "dbus", *packages])
        options = ["--variant=apt", f"--keyring={DEBIAN_KEYS}", f"--include={include}"]
        cached_root = get_cached_directory(
            "clean",
            options,
            lambda directory: run_command("mmdebstrap", *options, "bookworm", directory),
        )
        run_command("cp", "--archive", cached_root, root)
        shutil.copytree(bundle, root / "srv/a bundle")

    def boot(self):
        options = ["--quiet", "--register=no", "--private-network", "--link-journal=no"]
        if not Path("/run/systemd/system").is_dir():
            options.append("--keep-unit")
        command = ["systemd-nspawn", *options, "--console=passive", "--boot", "-D", self.root]
        self.container = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(
            lambda: self.run_unchecked("test -S /run/dbus/system_bus_socket").returncode == 0
        )
        self.run_unchecked("systemctl is-system-running --wait")

    def shut_down(self):
        self.container.terminate()
        self.container.wait(60)

    def run_unchecked(self, script):
        pid = self.container.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            # Only once the child is inside the container, so that nothing runs on the host.
            child_root = Path(f"/proc/{child}/root")
            if child_root.exists() and child_root.samefile(self.root):
                shell = ["env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "sh", "-ec", script]
                command = ["nsenter", "--all", "--target", child, *shell]
                return subprocess.run(command, capture_output=True, text=True)
        return subprocess.CompletedProcess(script, 1, "", "the container is not running")

    def install(self, options=""):
        return self(f"'/srv/a bundle/install.sh' {options}")

    def get_service_property(self, name):
        return self(f"systemctl show edgetrack --value --property={name}")

    def receive_result(self):
        return json.loads(self("timeout 20 edgetrack listen udp://127.0.0.1:5005 | head -n1"))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    system = SYSTEMS[f"{platform.machine()}-cp311"]
    board = Board((system,), BOARDS["pi-bookworm"].numpy, "usb")
    return create_bundle(board, tmp_path_factory.mktemp("bundle"))


@pytest.fixture
def debian(request, bundle, tmp_path):
    debian = DebianContainer(tmp_path / "root", bundle, request.param)
    debian.boot()
    yield debian
    debian.shut_down()
    shutil.rmtree(debian.root)


@pytest.mark.parametrize("debian", [[]], indirect=True, ids=["bare"])
def test_installer_supports_install_upgrade_reboot_and_uninstall(debian):
    debian.install("--camera rtsp")
    debian("systemd-analyze verify --recursive-errors=no edgetrack.service")
    assert debian.get_service_property("ActiveState") == "active"
    assert debian(f"stat -c %U /proc/{debian.get_service_property('MainPID')}") == "edgetrack"
    assert debian(f"stat -c '%a %U:%G' {CONFIG}") == "640 root:edgetrack"
    assert debian.receive_result()["state"] == "no_signal"
    debian("cd /tmp; edgetrack demo; edgetrack bench --frames 5")

    # An upgrade keeps the config, replaces the program and leaves one copy of it.
    debian(f"echo '# mine' >> {CONFIG}")
    old = debian("readlink /opt/edgetrack/current"), debian.get_service_property("MainPID")
    debian.install("--camera usb")
    assert debian(f"tail -n1 {CONFIG}") == "# mine"
    current = debian("readlink /opt/edgetrack/current")
    assert debian("ls -d /opt/edgetrack/venv.*") == current != old[0]
    assert debian.get_service_property("MainPID") != old[1]

    # An upgrade that rejects the config changes nothing.
    debian(f"echo 'misspelt = 1' >> {CONFIG}")
    rejected_upgrade = debian.run_unchecked("'/srv/a bundle/install.sh'")
    assert rejected_upgrade.returncode == 1 and "misspelt" in rejected_upgrade.stderr
    assert debian("ls -d /opt/edgetrack/venv.*") == current
    debian(f"sed -i /misspelt/d {CONFIG}")

    debian.shut_down()
    debian.boot()
    assert debian.receive_result()["state"] == "no_signal"

    # The watchdog detects a stopped runner and restarts the service.
    stopped_pid = debian.get_service_property("MainPID")
    debian(f"kill -STOP {stopped_pid}")
    wait_until(lambda: debian.get_service_property("MainPID") not in (stopped_pid, "0"))
    assert debian.receive_result()["state"] == "no_signal"

    debian.install("--uninstall")
    debian(f"test ! -e /opt/edgetrack; test ! -L /usr/local/bin/edgetrack; test -e {CONFIG}")
    assert debian.get_service_property("LoadState") == "not-found"
    debian.install("--uninstall --purge")
    assert debian.run_unchecked("test -e /etc/edgetrack || id edgetrack").returncode

    # With its camera unplugged, the service logs the error and restarts.
    debian.install()
    wait_until(lambda: int(debian.get_service_property("NRestarts")) > 1)
    assert "/dev/video0: no such camera" in debian("journalctl -u edgetrack")


PI_OS_PACKAGES = [
    "python3-numpy",
    "python3-opencv",
    "python3-gi",
    "gir1.2-gst-plugins-base-1.0",
    "gstreamer1.0-plugins-base",
    "gstreamer1.0-plugins-good",
    "gir1.2-gst-rtsp-server-1.0",
]


@pytest.mark.parametrize("debian", [PI_OS_PACKAGES], indirect=True, ids=["with-opencv"])
def test_service_tracks_with_system_numpy_opencv_and_gstreamer(debian):
    before = debian(f"python3 {VERSIONS}"), debian("dpkg-query --show")
    source = "gst:videotestsrc is-live=true pattern=ball ! video/x-raw,format=NV12"
    debian(
        f"mkdir /etc/edgetrack; sed '/^size\\|^fps\\|^source/d' /srv/*/configs/usb.toml > {CONFIG}"
    )
    debian(f"echo 'source = \"{source}\"' >> {CONFIG}")
    stream = "rtsp://127.0.0.1:8554/live"
    debian(f"echo 'stream = \"{stream}\"' >> {CONFIG}")
    debian(f"echo 'mavlink = \"udpin://127.0.0.1:14550\"' >> {CONFIG}")
    debian.install("--drone")
    assert (debian(f"{PYTHON} {VERSIONS}"), debian("dpkg-query --show")) == before

    wait_until(lambda: debian.receive_result()["state"] == "idle")
    debian("edgetrack command udp://127.0.0.1:5006 track --box 100,80,120,80")
    assert debian.receive_result()["state"] in ("tracking", "coasting", "lost")
    debian(f"{PYTHON} -c 'import av; next(av.open(\"{stream}\").decode(video=0))'")
    assert debian.get_service_property("NRestarts") == "0"
