"""Maps executed blocks to the core's disassembly, and classifies instructions as NEON or not."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tools.instructions.counter import ExecutionProfile
from tools.paths import run_command
from tools.systems import AARCH64, ARMV7, Processor

# Full-vector operations. Single-lane moves and scalar floats in vector registers are excluded.
NEON = {
    AARCH64: re.compile(r"\bv\d+\.\d+[bhsd]\b|\bq\d+\b"),
    ARMV7: re.compile(
        r"^v.*\bq\d+\b|^v(ld|st)[1-4]\S*\s+\{[^[]*\}|^v(?!mov\.)\w+\.(?!f64)\w+\s+d\d+, d\d+"
    ),
}
CYTHON_PREFIX = re.compile(r"^__pyx_\w*?edgetrack_core_\d+[a-z]+_\d+")


class Instruction(NamedTuple):
    function: str
    line: str
    text: str


@dataclass
class InstructionCounts:
    """Executed instructions by function or source line: all of them, and the NEON ones."""

    by_location: Counter[str] = field(default_factory=Counter)
    neon: Counter[str] = field(default_factory=Counter)

    def add(self, location: str, execution_count: int, *, is_neon: bool) -> None:
        self.by_location[location] += execution_count
        self.neon[location] += execution_count * is_neon


@cache
def disassemble(processor: Processor, file: Path) -> tuple[list[Instruction], dict[int, int]]:
    """Returns the instructions of `file` in order, and a map from address to index."""
    instructions: list[Instruction] = []
    indices = {}
    function = line = "?"
    listing = run_command(f"{processor.triple}-objdump", "-dl", "--no-show-raw-insn", file)
    for row in listing.splitlines():
        if match := re.fullmatch(r" +(\w+):\t(.*)", row):
            indices[int(match[1], 16)] = len(instructions)
            instructions.append(Instruction(function, line, match[2]))
        elif match := re.fullmatch(r"\w+ <(.*)>:", row):
            function = CYTHON_PREFIX.sub("", match[1])
        elif match := re.match(r".*/([^/]+:\d+)", row):
            line = match[1]
    return instructions, indices


def iterate_executed_instructions(
    processor: Processor, profile: ExecutionProfile
) -> Iterator[tuple[Instruction, int]]:
    """Yields each instruction with its count. Code outside the core is attributed to its file."""
    for block in profile.blocks:
        if "edgetrack_core" in block.file.parts:
            instructions, indices = disassemble(processor, block.file)
            start = indices[block.address]
            yield from (
                (instruction, block.execution_count)
                for instruction in instructions[start : start + block.length]
            )
        else:
            library_name = f"({block.file.name})"
            yield Instruction(library_name, library_name, ""), block.execution_count * block.length


def aggregate_counts(
    processor: Processor, profile: ExecutionProfile
) -> tuple[InstructionCounts, InstructionCounts]:
    """Returns the counts by function and by source line."""
    functions, lines = InstructionCounts(), InstructionCounts()
    for instruction, execution_count in iterate_executed_instructions(processor, profile):
        is_neon = bool(NEON[processor].search(instruction.text))
        functions.add(instruction.function, execution_count, is_neon=is_neon)
        lines.add(instruction.line, execution_count, is_neon=is_neon)
    return functions, lines


def format_listing(processor: Processor, profile: ExecutionProfile, function: str) -> Iterator[str]:
    """Yields the executed instructions of `function`, each with its mean count per update."""
    for file in {block.file for block in profile.blocks if "edgetrack_core" in block.file.parts}:
        instructions, indices = disassemble(processor, file)
        execution_count: Counter[int] = Counter()
        for block in (block for block in profile.blocks if block.file == file):
            start = indices[block.address]
            execution_count.update(
                dict.fromkeys(range(start, start + block.length), block.execution_count)
            )
        for index in sorted(execution_count):
            if (instruction := instructions[index]).function.endswith(function):
                mean_count = execution_count[index] / len(profile.update_counts)
                yield f"{mean_count:9.1f}  {instruction.line:28}{instruction.text}"
