"""A target system's Python, run by qemu-user, with edgetrack's wheel installed."""

import shlex
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from tools.dependencies import download_wheels, get_pip_options, get_requirements
from tools.paths import create_empty_directory, get_cached_directory, run_module
from tools.sysroots import get_conda_prefix, get_debian_root
from tools.systems import System

DEBIAN_PYTHON_PACKAGES = (
    "numpy",
    "opencv",
    "scipy",
    "skimage",
    "yaml",
    "pytest",
    "pytest-timeout",
    "hypothesis",
)
TEST_TOOLS = ("pytest", "pytest-timeout", "hypothesis")


def install_wheel(system: System, wheels: Iterable[Path], output_directory: Path) -> None:
    """Unpacks `wheels`, built for `system`, into `output_directory`."""
    run_module(
        "pip",
        "install",
        *get_pip_options(system),
        "--no-compile",
        f"--target={output_directory}",
        *wheels,
    )


def get_pypi_site_directory(system: System, requirements: Sequence[str]) -> Path:
    def install_packages(site_directory: Path) -> None:
        with tempfile.TemporaryDirectory() as wheels:
            download_wheels(system, requirements, Path(wheels))
            install_wheel(system, Path(wheels).glob("*.whl"), site_directory)

    return get_cached_directory(f"packages-{system.name}", requirements, install_packages)


def _create_root_with_cpuinfo(root: Path, mirror: Path, cpuinfo: str) -> Path:
    (mirror / "proc").mkdir(parents=True)
    (mirror / "proc/cpuinfo").write_text(cpuinfo)
    for entry in root.iterdir():
        (mirror / entry.name).symlink_to(entry)
    return mirror


def create_emulated_python(
    system: System, directory: Path, wheel: Path | None, *extras: str, cpuinfo: str | None = None
) -> Path:
    """Creates and returns `directory`/python, a script that runs the interpreter of `system`.

    `wheel` is installed in `directory`/site. `extras` are PyPI packages that shadow the system's.
    `cpuinfo` replaces the host's /proc/cpuinfo, which qemu otherwise exposes.
    """
    processor, requirements = system.processor, [*get_requirements(system_provided=False), *extras]
    if system.has_debian_python:
        root = get_debian_root(system, *(f"python3-{name}" for name in DEBIAN_PYTHON_PACKAGES))
        home = root / "usr"
    else:
        root, home = (
            get_debian_root(system, "libc6", "libstdc++6", "zlib1g"),
            get_conda_prefix(system),
        )
        requirements += [*get_requirements(system_provided=True), *TEST_TOOLS]
    site_directory = create_empty_directory(directory) / "site"
    if wheel:
        install_wheel(system, [wheel], site_directory)

    # Debian's maintainer scripts did not run, so BLAS and LAPACK are not on the library path.
    libraries = root / "usr/lib" / processor.triple
    variables = {
        "LD_LIBRARY_PATH": f"{libraries}/blas:{libraries}/lapack",
        "PYTHONHOME": home,
        "PYTHONPATH": f"{site_directory}:{get_pypi_site_directory(system, requirements)}",
        "PYTHONNOUSERSITE": 1,
    }
    if cpuinfo is not None:
        root = _create_root_with_cpuinfo(root, directory / "root", cpuinfo)
    script = directory / "python"
    command = [processor.qemu, "-cpu", processor.baseline_cpu, "-L", str(root), "-0", str(script)]
    command += ["-U", "PYTHONDONTWRITEBYTECODE"]  # recompiling imports is slow under qemu
    for name, value in variables.items():
        command += ["-E", f"{name}={value}"]
    command.append(str(home / "bin" / f"python{system.python}"))
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    return script
