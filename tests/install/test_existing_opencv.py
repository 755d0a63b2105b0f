"""The installation in docs/migrating.md preserves a user's own OpenCV."""

import os
import subprocess
import sys

import pytest

from support.manual import read_code_blocks
from support.synthetic_video import write_video
from tools.paths import CHECKOUT

pytestmark = pytest.mark.timeout(1200)

LIBRARY_SCRIPT = """
import numpy, edgetrack
frame = numpy.random.default_rng(0).integers(0, 255, (90, 90, 3), numpy.uint8)
tracker = edgetrack.OpenCVTracker()
tracker.init(frame, (9, 9, 30, 30))
assert tracker.update(frame)[0]
"""
OPENCV_SCRIPT = """
import cv2
cv2.TrackerCSRT_create()
print(cv2.__file__, cv2.getBuildInformation())
"""


@pytest.fixture
def run_in_venv(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run(["git", "clone", "--quiet", CHECKOUT, tmp_path / "clone"], check=True)
    env = {**os.environ, "PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}", "PYTHONPATH": ""}

    def run_in_venv(*command, cwd=tmp_path):
        return subprocess.check_output(command, cwd=cwd, env=env, text=True)

    return run_in_venv


def test_install_without_dependencies_preserves_contrib_opencv(run_in_venv, tmp_path):
    install_library, install_dependencies = read_code_blocks(
        "migrating.md", "Installing beside your own OpenCV", "sh"
    )
    run_in_venv("pip", "install", "numpy", "opencv-contrib-python")
    original_opencv = run_in_venv("python", "-c", OPENCV_SCRIPT)

    run_in_venv(*install_library.split(), cwd=tmp_path / "clone")
    run_in_venv("python", "-c", f"import sys; sys.modules['cv2'] = None\n{LIBRARY_SCRIPT}")
    write_video(tmp_path / "clip.mp4")
    run_in_venv("python", "-c", read_code_blocks("migrating.md", "From OpenCV", "python")[0])

    run_in_venv(*install_dependencies.split())
    assert "300 of 300 results" in run_in_venv("edgetrack", "demo")
    assert run_in_venv("python", "-c", OPENCV_SCRIPT) == original_opencv
    assert run_in_venv("pip", "freeze").count("opencv") == 1
