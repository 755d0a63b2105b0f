"""The paths of the checkout, the download cache and the data, and subprocess helpers."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "edgetrack")


def get_cached_directory(name: str, cache_key: object, populate: Callable[[Path], object]) -> Path:
    """Returns a directory that `populate` has filled, now or earlier with the same `cache_key`."""
    directory = CACHE / f"{name}-{hashlib.sha256(repr(cache_key).encode()).hexdigest()[:8]}"
    marker_path = directory.with_name(f"{directory.name}.complete")
    if not (marker_path.exists() and directory.exists()):
        print(f"Preparing {directory}", file=sys.stderr)
        marker_path.unlink(missing_ok=True)
        populate(create_empty_directory(directory))
        marker_path.touch()
    return directory


def create_empty_directory(directory: Path) -> Path:
    """Creates `directory`, deleting any existing one, and returns it."""
    if directory.exists():
        shutil.rmtree(directory)
    directory.mkdir(parents=True)
    return directory


def run_command(
    *command: str | Path, env: Mapping[str, str] | None = None, input_text: str | None = None
) -> str:
    """Runs `command` in the checkout and returns its output. On failure, exits with the output."""
    process = subprocess.run(
        command,
        cwd=CHECKOUT,
        env={**os.environ, **(env or {})},
        input=input_text,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise SystemExit(f"{process.stdout}{process.stderr}Failed: {' '.join(map(str, command))}")
    return process.stdout


def run_module(
    *command: str | Path, env: Mapping[str, str] | None = None, input_text: str | None = None
) -> str:
    """`run_command` for `python -m`."""
    return run_command(sys.executable, "-m", *command, env=env, input_text=input_text)


def get_data_directory() -> Path:
    """Returns the directory that EDGETRACK_DATA names, or exits."""
    directory = os.environ.get("EDGETRACK_DATA")
    if not directory:
        raise SystemExit(
            "Set EDGETRACK_DATA to the directory that contains sequences/ and peer-models/."
        )
    return Path(directory).resolve()
