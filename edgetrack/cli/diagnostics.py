"""The checks of `edgetrack doctor`."""

import importlib
import importlib.metadata
import os
import platform
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

# By module: its purpose, its install command, and whether it is essential.
_LIBRARIES = {
    "numpy": ("tracking", "pip install numpy", True),
    "msgspec": ("messages and config", "pip install msgspec", True),
    "av": ("files, network video, recording", "pip install av", True),
    "cv2": ("images, V4L2, preview, recording", "pip install opencv-python-headless", True),
    "yaml": ("--calibration", "pip install pyyaml", False),
    "serial": ("serial ports", "pip install pyserial", False),
    "scipy": ("several targets", "pip install scipy", False),
    "paho.mqtt": ("MQTT", "pip install 'paho-mqtt>=2'", False),
    "pymavlink": ("--mavlink", "pip install pymavlink", False),
    "onvif": ("--pan-tilt onvif://", "pip install onvif-zeep-async", False),
    "periphery": ("--pan-tilt with servos", "pip install python-periphery", False),
    "skimage": ("the method oot", "pip install scikit-image", False),
}
# All of these install the module cv2. The most complete comes first.
_OPENCV_DISTRIBUTIONS = (
    "opencv-contrib-python",
    "opencv-python",
    "opencv-contrib-python-headless",
    "opencv-python-headless",
)
_ELEMENTS = {
    "appsink": ("every pipeline", "sudo apt install gstreamer1.0-plugins-base"),
    "videoconvert": ("every pipeline", "sudo apt install gstreamer1.0-plugins-base"),
    "v4l2src": ("USB cameras in a pipeline", "sudo apt install gstreamer1.0-plugins-good"),
    "rtspsrc": ("RTSP in a pipeline", "sudo apt install gstreamer1.0-plugins-good"),
    "h264parse": ("H.264 in a pipeline", "sudo apt install gstreamer1.0-plugins-bad"),
    "avdec_h264": ("H.264 in a pipeline or srt://", "sudo apt install gstreamer1.0-libav"),
    "rtph264pay": ("--stream", "sudo apt install gstreamer1.0-plugins-good"),
    "srtsrc": ("srt://", "sudo apt install gstreamer1.0-plugins-bad"),
    "libcamerasrc": ("picam, on a Raspberry Pi", "sudo apt install gstreamer1.0-libcamera"),
    "nvarguscamerasrc": ("jetson, on a Jetson", "sudo apt install nvidia-l4t-gstreamer"),
    "nvvidconv": ("jetson, on a Jetson", "sudo apt install nvidia-l4t-gstreamer"),
}


class DiagnosticResult(NamedTuple):
    subject: str
    detail: str
    remedy: str | None = None
    essential: bool = False


def run_diagnostics() -> Iterator[DiagnosticResult]:
    yield DiagnosticResult("Python", f"{platform.python_version()} on {platform.machine()}")
    yield _check_core()
    yield from _check_libraries()
    yield from check_opencv_installations(sys.path)
    yield from check_cameras(Path("/dev"), Path("/sys/class/video4linux"))
    yield from check_serial_ports(Path("/dev"))
    yield from _check_gstreamer()
    yield check_memory_limit(Path("/sys/fs/cgroup"))


def _check_core() -> DiagnosticResult:
    try:
        from edgetrack_core.base.base_tracker import get_vector_path
    except ImportError as error:
        return DiagnosticResult(
            "core", str(error), "pip install . (in edgetrack's directory)", essential=True
        )
    if get_vector_path() == "scalar":
        remedy = "on ARM, install a wheel from `make wheels`, which uses NEON"
        return DiagnosticResult("vector path", "scalar, which is several times slower", remedy)
    return DiagnosticResult("vector path", get_vector_path())


def _check_libraries() -> Iterator[DiagnosticResult]:
    for name, (purpose, remedy, essential) in _LIBRARIES.items():
        try:
            version = getattr(importlib.import_module(name), "__version__", "installed")
        except ImportError:
            yield DiagnosticResult(name, f"for {purpose}", remedy, essential)
        else:
            yield DiagnosticResult(name, version)


def check_opencv_installations(search_paths: list[str]) -> Iterator[DiagnosticResult]:
    """Reports OpenCV packages that overwrite each other, and one that shadows another."""
    locations = [
        path
        for path in dict.fromkeys(map(os.path.realpath, search_paths))
        if (spec := PathFinder.find_spec("cv2", [path])) and spec.origin
    ]
    if not locations:
        return
    names = [
        name
        for name in _OPENCV_DISTRIBUTIONS
        if any(importlib.metadata.distributions(name=name, path=locations[:1]))
    ]
    if len(names) > 1:
        yield DiagnosticResult(
            "two OpenCVs",
            f"{' and '.join(names)} overwrite each other's cv2, which can remove imshow and CSRT",
            f"pip uninstall -y {' '.join(names)} && pip install {names[0]}",
        )
    if len(locations) > 1:
        yield DiagnosticResult(
            "two OpenCVs",
            f"cv2 in {locations[0]} shadows the one in {locations[1]}",
            f"to use that one instead: pip uninstall -y {' '.join(names)}" if names else None,
        )


def check_cameras(device_directory: Path, sysfs_directory: Path) -> Iterator[DiagnosticResult]:
    device_paths = sorted(
        device_directory.glob("video[0-9]*"), key=lambda path: (len(path.name), path.name)
    )
    if not device_paths:
        remedy = "plug in a USB camera; for a CSI one, see `rpicam-hello --list-cameras`"
        yield DiagnosticResult("camera", f"there is no {device_directory}/video*", remedy)
    for device in device_paths:
        name_file = sysfs_directory / device.name / "name"
        name = (
            name_file.read_text(errors="replace").strip() if name_file.exists() else "V4L2 device"
        )
        if os.access(device, os.R_OK | os.W_OK):
            yield DiagnosticResult(str(device), name)
        else:
            remedy = "sudo usermod -aG video $USER, then log in again"
            yield DiagnosticResult(str(device), f"{name}: no permission", remedy)


def check_serial_ports(device_directory: Path) -> Iterator[DiagnosticResult]:
    """Checks access to the serial ports that an autopilot typically uses."""
    for pattern in ("serial[0-9]", "ttyAMA*", "ttyTHS*", "ttyACM*", "ttyUSB*"):
        for port in sorted(device_directory.glob(pattern)):
            if os.access(port, os.R_OK | os.W_OK):
                yield DiagnosticResult(str(port), "serial port")
            else:
                remedy = "sudo usermod -aG dialout $USER, then log in again"
                yield DiagnosticResult(str(port), "serial port: no permission", remedy)


def check_memory_limit(cgroup_directory: Path) -> DiagnosticResult:
    """Pi OS disables the kernel's memory controller, and systemd then ignores MemoryMax."""
    controllers = cgroup_directory / "cgroup.controllers"
    if (cgroup_directory / "memory").is_dir() or (
        controllers.exists() and "memory" in controllers.read_text().split()
    ):
        return DiagnosticResult("memory cap", "the kernel can enforce the service's")
    remedy = "on a Pi, add cgroup_enable=memory to the line in /boot/firmware/cmdline.txt; reboot"
    return DiagnosticResult("memory cap", "the kernel's memory controller is off", remedy)


def _check_gstreamer() -> Iterator[DiagnosticResult]:
    try:
        from edgetrack.sources.gstreamer import INSTALL_BINDINGS, load_gstreamer
    except ImportError:
        return  # It needs a library that is already reported.
    try:
        gst = load_gstreamer()[0]
    except OSError:
        yield DiagnosticResult(
            "PyGObject", "for gst:, srt://, picam, jetson and --stream", INSTALL_BINDINGS
        )
        return
    yield DiagnosticResult("GStreamer", gst.version_string().removeprefix("GStreamer "))
    for name, (purpose, remedy) in _ELEMENTS.items():
        yield DiagnosticResult(
            name, f"for {purpose}", None if gst.ElementFactory.find(name) else remedy
        )
    yield from _check_stream()


def _check_stream() -> Iterator[DiagnosticResult]:
    try:
        from edgetrack.video import stream_encoders, stream_outputs
    except ImportError:
        return  # It needs a library that is already reported.
    if backend := stream_encoders.find_working_backend():
        encoder_type = "hardware" if backend in stream_encoders.HARDWARE else "software"
        yield DiagnosticResult("stream encoder", f"{backend.name}, in {encoder_type}")
    else:
        yield DiagnosticResult("stream encoder", "for --stream", stream_encoders.INSTALL_ENCODER)
    remedy = None
    try:
        stream_outputs.load_rtsp_server()
    except OSError:
        remedy = stream_outputs.INSTALL_RTSP_SERVER
    yield DiagnosticResult("RTSP server", "for --stream rtsp://", remedy)
