"""The wheels, on the oldest CPU that each supports."""

import dataclasses
import json
import socket
import subprocess
import sys

import numpy as np
import pytest

from edgetrack.evaluation.datasets import find_sequences
from edgetrack.evaluation.sot_metrics import compute_ious
from support.synthetic_video import read_video
from tools.emulator import create_emulated_python
from tools.paths import CHECKOUT
from tools.systems import AARCH64, X86_64, System

SEQUENCE_NAMES = ("Bird2", "Dancer2", "Man", "Coupon", "uav123_building5")
# The files in tests/core that compare the vector kernels with reference implementations.
KERNEL_TEST_SUFFIXES = ("_kernels", "_equations", "_layers", "_patch")


@pytest.fixture
def run_checked(tmp_path):
    def run_checked(*command):
        # Outside the checkout, so that the wheel is what gets imported.
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run_checked


@pytest.mark.quick
def test_core_import_preserves_floating_point_mode(system, python, run_checked):
    script = """
import importlib, json, pkgutil, sys
import edgetrack_core
for module in pkgutil.walk_packages(edgetrack_core.__path__, "edgetrack_core."):
    importlib.import_module(module.name)
subnormal = sys.float_info.min / 4
has_subnormals = subnormal > 0 and subnormal * 4 == sys.float_info.min
import cv2, numpy
from edgetrack_core.base.base_tracker import get_vector_path
versions = numpy.__version__, cv2.__version__
print(json.dumps([has_subnormals, edgetrack_core.__file__, get_vector_path(), *versions]))
"""
    has_subnormals, file, vector_path, numpy, opencv = json.loads(run_checked(python, "-c", script))
    assert has_subnormals
    assert file.startswith(str(python.parent))
    assert vector_path == ("sse2" if system.processor is X86_64 else "neon")
    if system.has_debian_python and system.suite == "bookworm":
        assert numpy.startswith("1.24.") and opencv.startswith("4.6.")


def test_x86_wheel_on_haswell_uses_avx2(get_wheel, run_checked, tmp_path):
    system = System(dataclasses.replace(X86_64, baseline_cpu="Haswell"))
    python = create_emulated_python(system, tmp_path / "haswell", get_wheel(System(X86_64)))
    script = (
        "from edgetrack_core.base.base_tracker import get_vector_path; print(get_vector_path())"
    )
    assert run_checked(python, "-c", script) == "avx2\n"


@pytest.mark.quick
def test_convolution_kernels_pass_on_each_supported_cpu(system, python, run_checked):
    """On aarch64, uses a Cortex-A76, which has the dot-product instructions."""
    script = python.with_name("newer")
    script.write_text(python.read_text().replace("-cpu cortex-a53", "-cpu cortex-a76"))
    script.chmod(0o755)
    output = run_checked(
        script,
        "-m",
        "pytest",
        "-v",
        "-p",
        "no:cacheprovider",
        CHECKOUT / "tests/core/test_layers.py",
    )
    assert ("[dotprod-" in output) == (system.processor is AARCH64)


@pytest.mark.parametrize(
    "has_kernel_tests",
    [pytest.param(True, marks=pytest.mark.quick, id="kernels"), pytest.param(False, id="other")],
)
def test_core_tests_pass_under_emulation(python, run_checked, has_kernel_tests):
    tests = CHECKOUT / "tests"
    paths = [
        path
        for path in sorted(tests.glob("core/test_*.py"))
        if path.stem.endswith(KERNEL_TEST_SUFFIXES) == has_kernel_tests
    ]
    options = ["-q", "-p", "no:cacheprovider", "--timeout=0", "-o", f"pythonpath={tests}"]
    assert " passed" in run_checked(python, "-m", "pytest", *options, *paths)


@pytest.mark.quick
def test_run_on_real_video_sends_every_result_over_udp(
    python, run_checked, data_directory, tmp_path
):
    [clip] = find_sequences(data_directory / "sequences/otb/Man")
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        receiver.settimeout(5)
        run_checked(
            *(python, "-m", "edgetrack", "run", clip.frame_source),
            *("--box", ",".join(map(str, clip.ground_truth[0]))),
            *("--send", f"udp://127.0.0.1:{receiver.getsockname()[1]}"),
            *("--record", tmp_path / "out.mp4"),
        )
        messages = [json.loads(receiver.recv(4096)) for _ in clip.ground_truth]
    assert [message["frame"] for message in messages] == list(range(len(clip.ground_truth)))
    boxes = np.array([message["box"] or [0, 0, 0, 0] for message in messages])
    assert compute_ious(boxes, clip.ground_truth).mean() > 0.6
    assert len(list(read_video(tmp_path / "out.mp4"))) == len(clip.ground_truth)


def test_emulated_accuracy_matches_native_build(python, run_checked, data_directory):
    def compute_aucs(interpreter):
        filters = [f"--only={name}" for name in SEQUENCE_NAMES]
        report = run_checked(
            interpreter, "-m", "edgetrack", "eval", data_directory, *filters, "--jobs=1", "--json=-"
        )
        return np.array([row["auc"] for row in json.loads(report)["sequences"]])

    native, emulated = compute_aucs(sys.executable), compute_aucs(python)
    print(f"auc: native {native}, emulated {emulated}")
    assert len(native) == len(SEQUENCE_NAMES)
    assert np.median(np.abs(emulated - native)) <= 0.015
    assert emulated.mean() == pytest.approx(native.mean(), abs=0.015)
