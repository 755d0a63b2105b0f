"""Runs one tracker over real frames under qemu and the counting plugin."""

import itertools
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgetrack.evaluation.datasets import find_sequences
from tools.paths import get_cached_directory, run_command
from tools.systems import Processor

SEQUENCE_STRIDE = 13
UPDATES_PER_SEQUENCE = 24


@dataclass(frozen=True)
class Block:
    """An executed basic block: `length` instructions from the offset `address` in `file`."""

    file: Path
    address: int
    length: int
    execution_count: int


@dataclass(frozen=True)
class ExecutionProfile:
    update_counts: list[int]  # the instructions of each update
    blocks: list[Block]


def get_clip_directory(root: Path) -> Path:
    """Returns a cache of the first frames of evenly spaced sequences, decoded outside qemu."""
    sequences = find_sequences(root)[::SEQUENCE_STRIDE]

    def decode_clips(directory: Path) -> None:
        for index, sequence in enumerate(sequences):
            frames = list(itertools.islice(sequence.read_frames(), 1 + UPDATES_PER_SEQUENCE))
            np.save(directory / f"{index}.npy", frames)
            np.savetxt(directory / f"{index}.txt", sequence.ground_truth[0])

    return get_cached_directory(
        "clips", ([sequence.name for sequence in sequences], UPDATES_PER_SEQUENCE), decode_clips
    )


def get_plugin_path(processor: Processor) -> Path:
    major = int(re.findall(r"\d+(?=\.)", run_command(processor.qemu, "--version"))[0])
    version = 1 if major < 9 else 2  # qemu 9 dropped calls that the plugin does not use
    source = Path(__file__).with_name("plugin.c")

    def compile_plugin(directory: Path) -> None:
        flags = ("-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={version}")
        run_command("cc", *flags, source, "-o", directory / "plugin.so")

    return (
        get_cached_directory("plugin", (version, source.read_text()), compile_plugin) / "plugin.so"
    )


def run_with_plugin(
    processor: Processor, python: Path, *arguments: str | Path
) -> tuple[str, list[list[str]]]:
    """Runs the emulated `python`. Returns its output, and the fields of each line of plugin.c's."""
    with tempfile.NamedTemporaryFile("r") as log:
        env = {
            "QEMU_PLUGIN": f"{get_plugin_path(processor)},out={log.name}",
            "OMP_NUM_THREADS": "1",
            "PYTHONHASHSEED": "0",
        }
        return run_command(python, *arguments, env=env), [line.split() for line in log]


def list_span_counts(lines: list[list[str]]) -> list[int]:
    """Returns the instruction count between each pair of markers in the plugin's `lines`."""
    return [int(line[1]) for line in lines if line[0] == "span"]


def count_instructions(
    processor: Processor, python: Path, tracker: str, clip_directory: Path
) -> ExecutionProfile:
    """Profiles the updates of `tracker`, a method or baseline name, in the emulated `python`."""
    memory_map, lines = run_with_plugin(
        processor, python, "-m", "tools.instructions.guest", tracker, clip_directory
    )
    extents: dict[Path, range] = {}
    for start, end, name in re.findall(r"^(\w+)-(\w+) .*? (/.*)$", memory_map, re.MULTILINE):
        base = extents[Path(name)].start if Path(name) in extents else int(start, 16)
        extents[Path(name)] = range(base, int(end, 16))
    blocks = []
    for address, length, execution_count in (
        map(int, line[1:]) for line in lines if line[0] == "block"
    ):
        file = next((file for file in extents if address in extents[file]), None)
        if file:
            blocks.append(Block(file, address - extents[file].start, length, execution_count))
    return ExecutionProfile(list_span_counts(lines), blocks)
