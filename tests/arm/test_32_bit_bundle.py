import json
import os
import subprocess

import pytest

from tools.bundle import BOARDS, create_bundle
from tools.emulator import create_emulated_python
from tools.systems import ARMV7

# pip reads the ABI from the interpreter's file, which under emulation is only a script.
RUN_PIP = """
import runpy, sys
sys.executable = f"{sys.prefix}/bin/python3"
sys.path.insert(0, sys.argv.pop(1))
runpy.run_module("pip", run_name="__main__")
"""


@pytest.mark.parametrize("board", ["pi-bookworm", "pi-trixie"])
def test_bundle_on_32_bit_python_with_64_bit_kernel_selects_32_bit_wheels(board, tmp_path):
    bundle = create_bundle(BOARDS[board], tmp_path / "bundle")
    [system] = [system for system in BOARDS[board].systems if system.processor is ARMV7]
    python = create_emulated_python(system, tmp_path / "guest", None)
    [pip] = bundle.glob("wheels/pip-*.whl")
    command = [python, "-c", RUN_PIP, pip, "--isolated", "install", "--dry-run", "-q", "--report=-"]
    command += ["--no-index", "--find-links", bundle / "wheels", "--ignore-installed", "--no-deps"]
    command += ["--break-system-packages", "edgetrack", "-r", bundle / "requirements.txt"]
    # The platform that Python derives from `uname` on a Pi 4 or 5 with 32-bit Pi OS.
    env = {**os.environ, "_PYTHON_HOST_PLATFORM": "linux-aarch64"}
    report = json.loads(subprocess.check_output(command, env=env, cwd=tmp_path))
    urls = {item["metadata"]["name"]: item["download_info"]["url"] for item in report["install"]}
    assert urls["edgetrack"].endswith("armv7l.whl")
    assert urls["av"].endswith("armv7l.whl")
    assert urls["msgspec"].endswith("armv7l.whl")
