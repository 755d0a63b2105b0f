"""Sysroots of target systems, extracted without chroot, containers or root privileges."""

import asyncio
import os
import shutil
from pathlib import Path

import rattler

from tools.paths import get_cached_directory, run_command
from tools.systems import System

DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"


def get_debian_root(system: System, *packages: str) -> Path:
    """Returns a cached sysroot of `system` with `packages` and their dependencies."""

    def extract_packages(root: Path) -> None:
        run_command(
            "mmdebstrap",
            "--variant=extract",
            "--mode=chrootless",
            f"--keyring={DEBIAN_KEYS}",
            f"--architectures={system.processor.debian}",
            f"--include={','.join(packages)}",
            system.suite,
            root,
        )
        # qemu looks in the root first, and must find the host's own versions of these.
        for name in ("dev", "proc", "run", "sys", "tmp", "var"):
            shutil.rmtree(root / name, ignore_errors=True)
        for link in [path for path in root.rglob("*") if path.is_symlink()]:
            if (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))
        # From Debian 13 on, packages install under /usr alone and rely on this link.
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")

    return get_cached_directory(
        f"{system.suite}-{system.processor.debian}", packages, extract_packages
    )


def get_conda_prefix(system: System) -> Path:
    """Returns a cached conda prefix with the Python of `system`, a version that Debian lacks."""
    platform = f"linux-{system.processor.name}"

    async def install_python(prefix: Path) -> None:
        glibc = rattler.GenericVirtualPackage(
            rattler.PackageName("__glibc"), rattler.Version(system.glibc), rattler.BuildString("0")
        )
        records = await rattler.solve(
            ["conda-forge"],
            [f"python={system.python}"],
            platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
            virtual_packages=[glibc],
        )
        await rattler.install(
            records, prefix, platform=rattler.Subdir(platform), show_progress=False
        )

    return get_cached_directory(
        f"python-{system.name}", system.glibc, lambda prefix: asyncio.run(install_python(prefix))
    )


def get_python_include_directory(system: System) -> Path:
    """Returns the directory that contains pythonX.Y/Python.h."""
    if system.has_debian_python:
        return get_debian_root(system, "libpython3-dev") / "usr/include"
    return get_conda_prefix(system) / "include"
