"""Count the ARM instructions of an update, for the working tree's methods and baseline trackers.

TRACKERS are methods, or on aarch64 mosse, kcf, csrt, nano3 and nano3-ort; by default, all of them.
The counts come from qemu: they are not cycles, and say nothing certain about a board's frame rate.
"""

import json
import os
from pathlib import Path

import click
import numpy as np

from edgetrack import METHODS
from tools import wheels
from tools.emulator import create_emulated_python
from tools.instructions.counter import count_instructions, get_clip_directory
from tools.instructions.disassembly import InstructionCounts, aggregate_counts, format_listing
from tools.paths import CHECKOUT, get_cached_directory, get_data_directory
from tools.systems import AARCH64, ARMV7, System

PROCESSORS = {"aarch64": AARCH64, "armv7": ARMV7}
COUNTED_BASELINES = ("mosse", "kcf", "csrt", "nano3", "nano3-ort")
OPENCV_PACKAGE = "opencv-contrib-python-headless==5.1.*"
RUNTIME_PACKAGE = "onnxruntime==1.32.*"
# ONNX Runtime selects kernels from /proc/cpuinfo, and crashes on that of an x86 host.
CORTEX_A53 = "".join(
    f"processor : {core}\nFeatures : fp asimd evtstrm crc32 cpuid\nCPU implementer : 0x41\n"
    "CPU architecture: 8\nCPU variant : 0x0\nCPU part : 0xd03\nCPU revision : 4\n\n"
    for core in range(os.cpu_count() or 1)
)


def get_baseline_counts(name: str, wheel: Path, clip_directory: Path) -> list[int]:
    """Returns the instruction count of each update. Cached, since CSRT takes minutes."""
    packages = (OPENCV_PACKAGE, RUNTIME_PACKAGE) if name == "nano3-ort" else (OPENCV_PACKAGE,)

    def write_counts(directory: Path) -> None:
        system, guest_directory = System(AARCH64), wheel.parent / "baselines"
        python = create_emulated_python(
            system, guest_directory, wheel, *packages, cpuinfo=CORTEX_A53
        )
        (directory / "updates.json").write_text(
            json.dumps(count_instructions(AARCH64, python, name, clip_directory).update_counts)
        )

    cached_path = (
        get_cached_directory(f"count-{name}", (*packages, clip_directory), write_counts)
        / "updates.json"
    )
    return list(json.loads(cached_path.read_text()))


def format_hotspots(
    title: str, counts: InstructionCounts, update_count: int, row_count: int
) -> str:
    rows = [f"  {title:52}{'per update':>10}{'total':>7}{'NEON':>6}"]
    for location, execution_count in counts.by_location.most_common(row_count):
        fraction, neon = (
            execution_count / counts.by_location.total(),
            counts.neon[location] / execution_count,
        )
        rows.append(
            f"  {location:52}{execution_count // update_count:10,}{fraction:7.1%}{neon:6.0%}"
        )
    return "\n".join(rows)


@click.command(help=__doc__)
@click.argument("trackers", nargs=-1, type=click.Choice([*METHODS, *COUNTED_BASELINES]))
@click.option(
    "--on",
    "architecture",
    type=click.Choice(list(PROCESSORS)),
    default="aarch64",
    show_default=True,
)
@click.option(
    "--hot", "hotspot_count", default=0, metavar="N", help="List the N hottest functions and lines."
)
@click.option(
    "--show", "function_name", metavar="FUNCTION", help="Print the code that ran in this function."
)
@click.option("--json", "json_path", type=Path, help="Also write the table's values to this file.")
def main(
    trackers: tuple[str, ...],
    architecture: str,
    hotspot_count: int,
    function_name: str | None,
    json_path: Path | None,
) -> None:
    processor = PROCESSORS[architecture]
    has_baselines = processor is AARCH64
    if not has_baselines and set(trackers) & set(COUNTED_BASELINES):
        raise click.UsageError("the baselines' libraries have no wheels for armv7")
    system, directory = System(processor), CHECKOUT / "build" / f"instructions-{architecture}"
    wheel = wheels.build_wheel(system, directory, with_debug_lines=True)
    python = create_emulated_python(system, directory / "guest", wheel)
    clip_directory = get_clip_directory(get_data_directory() / "sequences")
    kcf_mean = (
        float(np.mean(get_baseline_counts("kcf", wheel, clip_directory))) if has_baselines else None
    )

    results = {}
    click.echo(
        f"{architecture:10}{'mean':>13}{'max':>13}{'NEON':>7}{'KCF / this' * has_baselines:>12}"
    )
    for name in trackers or (*METHODS, *COUNTED_BASELINES * has_baselines):
        neon, details = None, []
        if name in METHODS:
            profile = count_instructions(processor, python, name, clip_directory)
            update_counts = profile.update_counts
            functions, lines = aggregate_counts(processor, profile)
            neon = functions.neon.total() / functions.by_location.total()
            if hotspot_count:
                details.append(
                    format_hotspots("function", functions, len(update_counts), hotspot_count)
                )
                details.append(format_hotspots("line", lines, len(update_counts), hotspot_count))
            if function_name:
                details += format_listing(processor, profile, function_name)
        else:
            update_counts = get_baseline_counts(name, wheel, clip_directory)
        mean = round(np.mean(update_counts))
        results[name] = {"mean": mean, "max": max(update_counts), "neon": neon}
        fraction, ratio = (
            f"{neon:.0%}" if neon else "",
            f"{kcf_mean / mean:.1f}" if kcf_mean else "",
        )
        click.echo(
            "\n".join(
                [f"{name:10}{mean:13,}{max(update_counts):13,}{fraction:>7}{ratio:>12}", *details]
            )
        )
    if json_path:
        json_path.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
