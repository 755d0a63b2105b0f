"""Cross-build manylinux2014 wheels with zig, and audit them."""

import json
import shlex
import tempfile
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

import click

from tools.paths import CHECKOUT, run_module
from tools.sysroots import get_python_include_directory
from tools.systems import SYSTEMS, X86_64, System

ZIG = files("ziglang") / "zig"
OLDEST_GLIBC = 17
BUILD_SYSTEMS = {system.build_system.name: system.build_system for system in SYSTEMS.values()}


def compile_wheel(
    system: System, *pip_arguments: str, abi3: bool, output_directory: Path, env: Mapping[str, str]
) -> Path:
    """Cross-builds the setuptools project in `pip_arguments` for `system`; returns the wheel."""
    processor, headers = system.processor, shlex.quote(str(get_python_include_directory(system)))
    target = f"{processor.triple}.2.{OLDEST_GLIBC}"
    zig = f"{shlex.quote(str(ZIG))} cc -target {target} {processor.zig_flags}"
    suffix = f".cpython-{system.python_tag[2:]}-{processor.triple}.so"
    platforms = f"manylinux2014_{processor.name}.manylinux_2_{OLDEST_GLIBC}_{processor.name}"
    with tempfile.TemporaryDirectory() as temporary_directory:
        # A new build directory, or setuptools would package the files of an earlier build.
        options = Path(temporary_directory, "setup.cfg")
        options.write_text(f"[build]\nbuild_base = {temporary_directory}/build\n")
        cross_env = {
            "CC": zig,
            "LDSHARED": f"{zig} -shared",
            "CFLAGS": f"-O2 -DNDEBUG -I{headers}/python{system.python} -idirafter {headers}",
            "DIST_EXTRA_CONFIG": str(options),
            "SETUPTOOLS_EXT_SUFFIX": ".abi3.so" if abi3 else suffix,
            "_PYTHON_HOST_PLATFORM": f"linux-{processor.name}",
        }
        pip_wheel = [
            "pip",
            "wheel",
            "--no-deps",
            "--no-cache-dir",
            f"--wheel-dir={temporary_directory}",
        ]
        run_module(*pip_wheel, *pip_arguments, env={**cross_env, **env})
        [built_wheel] = Path(temporary_directory).glob("*.whl")
        name = run_module(
            *("wheel", "tags", f"--python-tag={system.python_tag}"),
            f"--abi-tag={'abi3' if abi3 else system.python_tag}",
            f"--platform-tag={platforms}",
            built_wheel,
        ).strip()
        output_directory.mkdir(parents=True, exist_ok=True)
        (output_directory / name).write_bytes(Path(temporary_directory, name).read_bytes())
    return output_directory / name


def build_wheel(
    system: System, output_directory: Path, *, with_debug_lines: bool = False, project: str = "."
) -> Path:
    """Builds `project` for `system`. `with_debug_lines` adds line numbers to the same code."""
    system = system.build_system
    runtime = (
        f"-O2 -fPIC {shlex.quote(str(CHECKOUT))}/tools/x86_features.c"
        if system.processor is X86_64
        else ""
    )
    env = {
        "EDGETRACK_ABI3": str(int(system.has_abi3)),
        "LDFLAGS": f"{runtime} {'' if with_debug_lines else '-s'}",
        "EDGETRACK_CFLAGS": f"{system.processor.core_flags} {'-g' if with_debug_lines else '-g0'}",
    }
    return compile_wheel(
        system,
        "--no-build-isolation",
        project,
        abi3=system.has_abi3,
        output_directory=output_directory,
        env=env,
    )


def audit_wheel(wheel: Path) -> None:
    """Exits unless `wheel` complies with its platform and ABI tags."""
    platform_tag = json.loads(run_module("auditwheel", "show", "--json", wheel))["overall_tag"]
    if (
        not platform_tag.startswith("manylinux_2_")
        or int(platform_tag.split("_")[2]) > OLDEST_GLIBC
    ):
        raise SystemExit(
            f"{wheel.name} has the platform tag {platform_tag} according to auditwheel"
        )
    if "-abi3-" in wheel.name:
        run_module("abi3audit", "--strict", wheel)


@click.command(help=__doc__)
@click.argument("systems", nargs=-1, type=click.Choice(list(BUILD_SYSTEMS)))
def main(systems: tuple[str, ...]) -> None:
    for name in systems or BUILD_SYSTEMS:
        wheel = build_wheel(BUILD_SYSTEMS[name], CHECKOUT / "dist")
        audit_wheel(wheel)
        click.echo(wheel.relative_to(CHECKOUT))


if __name__ == "__main__":
    main()
