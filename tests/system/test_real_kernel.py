"""The bundle and its service on Debian's arm64 kernel, with the virtual camera driver `vivid`.

The tests share one machine, since it takes minutes to boot and to install.
"""

import json
import shlex
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from disk_image import get_boot_directory
from virtual_machine import VirtualMachine

from support import collectors
from tools.bundle import BOARDS, Board, create_bundle
from tools.systems import SYSTEMS

pytestmark = pytest.mark.timeout(3600)
wait_until = partial(collectors.wait_until, timeout=600)

CONFIG = "/etc/edgetrack/edgetrack.toml"
PYTHON = "/opt/edgetrack/current/bin/python"
CGROUP = "/sys/fs/cgroup/system.slice/edgetrack.service"
SIZE = [320, 180]
BOX = [100, 25, 40, 40]
SERVICE_CONFIG = f"""
source = "/dev/video0"
size = {SIZE}
fps = 10
send = ["serial:///dev/ttyAMA0", "serial:///dev/ttyS0", "serial:///dev/ttyUSB0"]
control = ["udp://127.0.0.1:5006"]
"""
# vivid's 100% colour bars, as blue, green and red: white, yellow, cyan, green and so on.
BARS = 255 * np.array([[~index & 1, ~index >> 2 & 1, ~index >> 1 & 1] for index in range(8)])
MAX_LEVEL_ERROR = 8


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    directory = tmp_path_factory.mktemp("machine")
    board = Board((SYSTEMS["aarch64-cp311"],), BOARDS["pi-bookworm"].numpy, "usb")
    create_bundle(board, directory / "host/bundle")
    machine = VirtualMachine(directory, get_boot_directory())
    try:
        machine.start()
        machine("/mnt/host/bundle/install.sh")
        yield machine
    finally:
        machine.stop()
        (directory / "disk").unlink()


def get_property(machine, name):
    return machine(f"systemctl show edgetrack --value --property={name}")


def set_controls(machine, controls):
    machine(f"v4l2-ctl --device /dev/video0 --set-ctrl {controls}")


def read_results(machine, port_name="ttyAMA0.log"):
    """Returns the whole lines that a serial port has sent."""
    lines = (machine.directory / port_name).read_text().split("\n")[:-1]
    return [json.loads(line) for line in lines if line.count('{"v"') == 1 and line[0] == "{"]


def wait_for_results(machine, count=1, port_name="ttyAMA0.log", **fields):
    """Waits for `count` new results that have `fields`."""
    start = len(read_results(machine, port_name))

    def find_results():
        machine("sleep 0.1")
        results = read_results(machine, port_name)[start:]
        matches = [result for result in results if fields.items() <= result.items()]
        return matches[:count] if len(matches) >= count else None

    return wait_until(find_results)


def start_service(machine, extra_config=""):
    machine("systemctl stop edgetrack")
    set_controls(machine, "test_pattern=4,osd_text_mode=2,horizontal_movement=3")
    machine(f"echo {shlex.quote(SERVICE_CONFIG + extra_config)} > {CONFIG}")
    machine("journalctl --quiet --rotate --vacuum-time=1us; systemctl start edgetrack")
    wait_for_results(machine, state="idle")


def start_track(machine):
    machine(f"edgetrack command udp://127.0.0.1:5006 track --box {','.join(map(str, BOX))}")
    wait_for_results(machine, state="tracking")


def probe_camera(machine, cases):
    shutil.copy(Path(__file__).with_name("camera_probe.py"), machine.directory / "host")
    machine("systemctl stop edgetrack")
    output = machine(f"{PYTHON} /mnt/host/camera_probe.py {shlex.quote(json.dumps(cases))}")
    return [json.loads(line) for line in output.splitlines()]


def test_installed_service_reads_camera_with_default_config(machine):
    assert get_property(machine, "ActiveState") == "active"
    assert machine(f"stat -c %U /proc/{get_property(machine, 'MainPID')}") == "edgetrack"
    result = json.loads(machine("edgetrack listen udp://127.0.0.1:5005 | grep -m1 idle"))
    assert result["size"] == [640, 480]
    assert "gives 640x480 at 25 fps" in machine("journalctl -u edgetrack")
    second_runner = machine.run_unchecked("edgetrack run /dev/video0")
    assert second_runner.returncode == 1 and "it is in use" in second_runner.stderr
    machine("systemctl stop edgetrack")
    machine(f"{PYTHON} -c 'import onvif, periphery, edgetrack.mavlink.dialect'")


COLOUR_FORMATS = ["BGR3", "RGB3", "XR24", "AR24", "YUYV", "UYVY", "NV12", "NV21", "YU12", "YV12"]
COLOUR_FORMATS += ["BA81", "GBRG", "GRBG"]
COLOUR_CASES = [
    *({"fourcc": fourcc} for fourcc in COLOUR_FORMATS),
    # BT.709, full range and BT.2020.
    {"fourcc": "YUYV", "controls": {"y_cbcr_encoding": 2}},
    {"fourcc": "UYVY", "controls": {"quantization": 1}},
    {"fourcc": "NV12", "controls": {"y_cbcr_encoding": 6}},
    # The multi-planar API.
    {"device": "/dev/video1"},
    {"device": "/dev/video1", "fourcc": "YUYV", "controls": {"y_cbcr_encoding": 2}},
]
GREY_DEPTHS = {"GREY": 8, "Y10 ": 10, "Y12 ": 12, "Y16 ": 16, "Y16\xa0": 16}  # Last: big-endian.


@pytest.fixture(scope="module")
def format_reports(machine):
    cases = [*COLOUR_CASES, *({"fourcc": fourcc} for fourcc in GREY_DEPTHS)]
    reports = probe_camera(machine, [case | {"size": SIZE} for case in cases])
    return dict(zip(map(str, cases), reports, strict=True))


def get_valid_report(format_reports, case):
    report = format_reports[str(case)]
    expected = {"size": SIZE, "state": "tracking", "log": [], "shares_memory": False}
    assert {key: report.get(key) for key in expected} == expected, report
    assert report["has_driver_time"]
    return report


@pytest.mark.parametrize("case", COLOUR_CASES, ids=str)
def test_v4l2_reader_colour_format_has_true_colours(format_reports, case):
    bars = get_valid_report(format_reports, case)["bars"]
    assert np.abs(bars - BARS).max() <= MAX_LEVEL_ERROR, bars


@pytest.mark.parametrize("fourcc", GREY_DEPTHS)
def test_v4l2_reader_grey_format_keeps_depth(format_reports, fourcc):
    bars = get_valid_report(format_reports, {"fourcc": fourcc})["bars"]
    full_scale = 2 ** GREY_DEPTHS[fourcc]
    assert bars == sorted(set(bars), reverse=True)
    assert 0.9 * full_scale < bars[0] < full_scale


def test_v4l2_reader_negotiates_each_mode(machine):
    # The requested size and rate, and the granted ones.
    modes = [
        ((None, None), ([640, 480], 25)),
        (([320, 180], 60), ([320, 180], 60)),
        (([640, 360], None), ([640, 360], 30)),
        (([640, 480], 15), ([640, 480], 15)),
        (([1280, 720], 12.5), ([1280, 720], 12.5)),
        (([1280, 720], 30), ([1280, 720], 12.5)),
        (([1920, 1080], 5), ([1920, 1080], 5)),
        (([3840, 2160], 2), ([3840, 2160], 2)),
        (([700, 500], 10), ([640, 480], 10)),
    ]
    reports = probe_camera(machine, [{"size": size, "fps": fps} for (size, fps), _ in modes])
    for ((size, fps), granted), report in zip(modes, reports, strict=True):
        assert (report.get("size"), report.get("frame_rate")) == granted, report
        assert np.abs(report["bars"] - BARS).max() <= MAX_LEVEL_ERROR
        assert bool(report["log"]) == ((size or granted[0], fps or 30) != granted), report


def test_service_follows_moving_pattern_and_reports_on_each_serial_port(machine):
    start_service(machine)
    start_track(machine)
    set_controls(machine, "horizontal_movement=4")
    results = wait_for_results(machine, 15, "ttyS0.log")
    assert {result["state"] for result in results} == {"tracking"}
    steps = np.diff([result["box"][:2] for result in results], axis=0)
    assert steps[:, 0].min() > 0 and abs(steps[:, 1].sum()) < 4, results

    # The adapter is absent when the service starts, and is then plugged in twice.
    for name in ("first.log", "second.log"):
        machine.plug_usb_serial(name)
        wait_for_results(machine, 3, name)
        machine.unplug_usb_serial()
        machine("while [ -e /dev/ttyUSB0 ]; do sleep 0.1; done")
    assert get_property(machine, "NRestarts") == "0"


@pytest.mark.parametrize(
    "fault", ["disconnect=1", "inject_fatal_streaming_error=1", "percentage_of_dropped_buffers=100"]
)
def test_service_recovers_target_after_camera_fault(machine, fault):
    start_service(machine)
    start_track(machine)
    frame_index = wait_for_results(machine)[0]["frame"]
    machine.run_unchecked(f"v4l2-ctl --set-ctrl {fault}")
    if "dropped" in fault:
        wait_for_results(machine, 40, state="no_signal")
        set_controls(machine, "percentage_of_dropped_buffers=0")
    wait_until(lambda: "trying again" in machine("journalctl -u edgetrack | grep video0 || true"))
    [result] = wait_for_results(machine, state="tracking", target=1)
    assert result["frame"] > frame_index and result["box"] == pytest.approx(BOX, abs=5)
    assert get_property(machine, "NRestarts") == "0"


def test_service_survives_removal_of_camera_device(machine):
    start_service(machine)
    start_track(machine)
    machine("echo vivid.0 > /sys/bus/platform/drivers/vivid/unbind")
    wait_for_results(machine, 20, state="no_signal")
    machine("test ! -e /dev/video0; echo vivid.0 > /sys/bus/platform/drivers/vivid/bind")
    machine("udevadm settle")
    set_controls(machine, "test_pattern=4,osd_text_mode=2")
    wait_for_results(machine, state="tracking", target=1)
    assert get_property(machine, "NRestarts") == "0"


def test_watchdog_restarts_stopped_runner(machine):
    start_service(machine)
    machine(f"kill -STOP {get_property(machine, 'MainPID')}")
    wait_until(lambda: get_property(machine, "NRestarts") == "1")
    wait_for_results(machine, state="idle")
    assert "Watchdog timeout" in machine("journalctl -u edgetrack")


LEAKING_DETECTOR = """
import pathlib
blocks = []
def detect(image):
    while pathlib.Path("/var/lib/edgetrack/leak").exists():
        blocks.append(b"x" * 2**24)
"""


def test_memory_cap_ends_leak_and_service_restarts(machine):
    machine(f"echo {shlex.quote(LEAKING_DETECTOR)} > /etc/edgetrack/leak.py")
    start_service(machine, 'acquire = "/etc/edgetrack/leak.py:detect"')
    assert machine(f"cat {CGROUP}/memory.max") == str(512 * 2**20)
    pid = get_property(machine, "MainPID")
    machine(f"cd /var/lib/edgetrack; touch leak; while [ -e /proc/{pid} ]; do sleep 0.1; done")
    machine("rm /var/lib/edgetrack/leak")
    assert f"Memory cgroup out of memory: Killed process {pid}" in machine("dmesg")
    wait_until(lambda: get_property(machine, "NRestarts") == "1")
    wait_for_results(machine, state="idle")


def test_device_list_admits_servo_driver_and_blocks_disk(machine):
    # The machine has no I2C bus, so an open that is permitted fails in the kernel's driver.
    machine("mknod -m 666 /dev/i2c-0 c 89 0")
    start_service(machine, 'pan_tilt = "pca9685://0"')
    wait_until(lambda: "No such device" in machine("journalctl -u edgetrack"))
    process = machine.run_unchecked(f"echo $$ > {CGROUP}/cgroup.procs; head -c1 /dev/vda")
    assert "not permitted" in process.stderr


def test_reboot_restores_service_and_remembered_target(machine):
    start_service(
        machine, 'remember = "/var/lib/edgetrack/target"\nrecord = "/var/lib/edgetrack/{time}.mp4"'
    )
    start_track(machine)
    wait_for_results(machine, 20, state="tracking")
    recording = machine("ls /var/lib/edgetrack/*.mp4")
    machine.reboot()
    set_controls(machine, "test_pattern=4,osd_text_mode=2")
    wait_for_results(machine, state="tracking")
    assert get_property(machine, "NRestarts") == "0"
    assert "Failed with result" not in machine("journalctl --boot=-1 -u edgetrack")
    count_frames = "import av, sys; print(len(list(av.open(sys.argv[1]).decode())))"
    assert int(machine(f"{PYTHON} -c '{count_frames}' {recording}")) >= 20
