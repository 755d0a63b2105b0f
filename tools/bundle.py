"""Create the directory to copy to a board: edgetrack, its dependencies and deploy/."""

import shutil
from pathlib import Path
from typing import NamedTuple

import click

from tools import wheels
from tools.dependencies import download_wheels, get_requirements
from tools.paths import CHECKOUT, create_empty_directory
from tools.systems import AARCH64, ARMV7, SYSTEMS, System


class Board(NamedTuple):
    systems: tuple[System, ...]
    # The system's NumPy minor version, or the nearest supported one. The other wheels are resolved
    # against it, so that pip does not install a newer NumPy that shadows the system's.
    numpy: str
    camera: str


EXTRAS = ("mavlink", "onvif", "servo")
BOARDS = {
    "pi-bookworm": Board((SYSTEMS["aarch64-cp311"], SYSTEMS["armv7l-cp311"]), "1.24", "picam"),
    "pi-trixie": Board((SYSTEMS["aarch64-cp313"], SYSTEMS["armv7l-cp313"]), "2.2", "picam"),
    "jetpack4-5": Board((System(AARCH64, glibc="2.17"),), "1.26", "usb"),
    "jetpack6": Board((SYSTEMS["aarch64-cp310"],), "1.26", "jetson"),
    "jetpack7": Board((SYSTEMS["aarch64-cp312"],), "1.26", "jetson"),
    "pc-bookworm": Board((SYSTEMS["x86_64-cp311"],), "1.24", "usb"),
}


def create_bundle(board: Board, directory: Path) -> Path:
    """Replaces `directory` with the bundle for `board`, and returns it."""
    shutil.copytree(
        CHECKOUT / "deploy",
        create_empty_directory(directory),
        ignore=shutil.ignore_patterns("__pycache__"),
        dirs_exist_ok=True,
    )
    base_requirements = get_requirements(system_provided=False, extras=EXTRAS)
    (directory / "requirements.txt").write_text("\n".join([*base_requirements, ""]))
    (directory / "default-camera").write_text(f"{board.camera}\n")
    for system in board.systems:
        wheels.audit_wheel(wheels.build_wheel(system, directory / "wheels"))
        requirements = ["pip", *base_requirements]
        if system.processor is not ARMV7:
            requirements += [f"numpy=={board.numpy}.*", *get_requirements(system_provided=True)]
        download_wheels(system, requirements, directory / "wheels")
    return directory


@click.command(help=__doc__)
@click.argument("board", type=click.Choice(list(BOARDS)))
def main(board: str) -> None:
    directory = create_bundle(BOARDS[board], CHECKOUT / "dist" / f"edgetrack-{board}")
    click.echo(
        f"Copy {directory.relative_to(CHECKOUT)} to the board, and there run its install.sh."
    )


if __name__ == "__main__":
    main()
