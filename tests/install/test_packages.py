"""The demo runs outside the checkout, after each kind of installation."""

import subprocess
import sys

import pytest

from tools.paths import CHECKOUT

pytestmark = pytest.mark.timeout(1200)


def build_wheel(clone, output_directory):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", output_directory, clone],
        check=True,
    )
    return next(output_directory.glob("*.whl"))


def build_sdist(clone, output_directory):
    subprocess.run(
        [sys.executable, "-m", "uv", "build", "--sdist", "-o", output_directory, clone], check=True
    )
    return next(output_directory.glob("*.tar.gz"))


def get_git_url(clone, output_directory):
    return f"git+{clone.as_uri()}"


@pytest.mark.parametrize("get_requirement", [build_wheel, build_sdist, get_git_url])
def test_installed_package_runs_demo(get_requirement, tmp_path):
    clone, venv = tmp_path / "clone", tmp_path / "venv"
    subprocess.run(["git", "clone", "--quiet", CHECKOUT, clone], check=True)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run(
        [venv / "bin/pip", "install", "-q", get_requirement(clone, tmp_path / "dist")], check=True
    )
    clone.rename(tmp_path / "moved-clone")

    (working_directory := tmp_path / "empty").mkdir()
    subprocess.run([venv / "bin/edgetrack", "demo"], cwd=working_directory, check=True)
    assert any(file.stat().st_size > 10_000 for file in working_directory.iterdir())
    assert list(venv.glob("lib/*/site-packages/edgetrack/preview/*.html"))
