"""Downloads the wheels of edgetrack's dependencies for a target system."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from tools.paths import CHECKOUT, get_cached_directory, run_module
from tools.systems import ARMV7, System
from tools.wheels import OLDEST_GLIBC, audit_wheel, compile_wheel

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# A board's system may supply these, and on 32-bit ARM it has to: PyPI has no wheels.
SYSTEM_PROVIDED = ("numpy", "opencv-python-headless", "pyyaml", "scikit-image", "scipy")
# The newest release of these may have no 32-bit wheel for a given Python, so pip chooses one.
UNPINNED_ON_ARMV7 = ("av", "pymavlink", "lxml", "fastcrc")
# These publish no 32-bit wheel at all.
COMPILED_ON_ARMV7 = ("msgspec", "ciso8601")


def get_requirements(*, system_provided: bool, extras: Iterable[str] = ("mavlink",)) -> list[str]:
    """Returns the dependencies, with those of `extras`, that are or are not SYSTEM_PROVIDED."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    optional = [line for extra in extras for line in project["optional-dependencies"][extra]]
    declared = [*project["dependencies"], *optional]
    return [
        line for line in declared if (Requirement(line).name in SYSTEM_PROVIDED) == system_provided
    ]


def get_pip_options(system: System) -> list[str]:
    """Returns the pip options that select wheels for `system`, and not for the host."""
    glibc_minors = range(OLDEST_GLIBC, int(system.glibc.split(".")[1]) + 1)
    policies = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in glibc_minors)]
    return [
        "--no-deps",
        "--only-binary=:all:",
        f"--python-version={system.python}",
        *(f"--platform={policy}_{system.processor.name}" for policy in policies),
    ]


def resolve_versions(system: System, requirements: Iterable[str]) -> list[str]:
    """Returns pinned versions. Uses uv, since pip evaluates markers for the host's Python."""
    # uv does not support 32-bit ARM, and nothing here depends on the word size.
    processor = "aarch64" if system.processor is ARMV7 else system.processor.name
    glibc = min(system.glibc, "2.39").replace(".", "_")
    return run_module(
        *("uv", "pip", "compile", "-", "--no-annotate", "--no-header", "--only-binary=:all:"),
        f"--python={sys.executable}",
        f"--python-version={system.python}",
        f"--python-platform={processor}-manylinux_{glibc}",
        input_text="\n".join(requirements),
    ).split()


def download_wheels(system: System, requirements: Sequence[str], output_directory: Path) -> None:
    """Downloads `requirements` and their dependencies for `system` into `output_directory`."""
    pins = resolve_versions(system, requirements)
    if system.processor is ARMV7:
        unpinned = [name for pin in pins if (name := Requirement(pin).name) in UNPINNED_ON_ARMV7]
        requirements_by_name = {Requirement(line).name: line for line in requirements}
        pins = [pin for pin in pins if Requirement(pin).name not in unpinned]
        pins += [requirements_by_name.get(name, name) for name in unpinned]
        pins += ["future"] if "pymavlink" in unpinned else []  # required by its last pure wheel
        for pin in [pin for pin in pins if Requirement(pin).name in COMPILED_ON_ARMV7]:
            pins.remove(pin)
            shutil.copytree(build_from_source(system, pin), output_directory, dirs_exist_ok=True)
    run_module("pip", "download", *get_pip_options(system), f"--dest={output_directory}", *pins)


def build_from_source(system: System, pin: str) -> Path:
    """Returns a cached directory with a wheel of `pin`, which publishes none for `system`."""
    name = pin.partition("==")[0]

    def build_wheel(directory: Path) -> None:
        audit_wheel(
            compile_wheel(
                system, f"--no-binary={name}", pin, abi3=False, output_directory=directory, env={}
            )
        )

    return get_cached_directory(f"{name}-{system.name}", pin, build_wheel)
