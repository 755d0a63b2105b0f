"""The processors and systems that wheels are built for and emulated on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Processor:
    name: str  # as in a wheel's platform tag
    debian: str
    triple: str
    qemu: str
    baseline_cpu: str  # the oldest supported CPU; qemu emulates it, so newer instructions crash
    zig_flags: str = ""
    core_flags: str = ""


AARCH64 = Processor("aarch64", "arm64", "aarch64-linux-gnu", "qemu-aarch64", "cortex-a53")
X86_64 = Processor("x86_64", "amd64", "x86_64-linux-gnu", "qemu-x86_64", "Nehalem")
ARMV7 = Processor(
    "armv7l",
    "armhf",
    "arm-linux-gnueabihf",
    "qemu-arm",
    "cortex-a7",
    zig_flags="-mcpu=cortex_a7",
    # 32-bit NEON flushes subnormals to zero, so only this lets floats use it.
    core_flags="-ffast-math",
)


@dataclass(frozen=True)
class System:
    """A Python on a processor. Debian's NumPy and OpenCV come with Debian's own Python."""

    processor: Processor
    python: str = "3.11"
    glibc: str = "2.36"
    suite: str = "bookworm"

    @property
    def name(self) -> str:
        return f"{self.processor.name}-{self.python_tag}"

    @property
    def python_tag(self) -> str:
        return "cp" + self.python.replace(".", "")

    @property
    def has_debian_python(self) -> bool:
        return self.python == {"bookworm": "3.11", "trixie": "3.13"}[self.suite]

    @property
    def has_abi3(self) -> bool:
        return self.python != "3.10"

    @property
    def build_system(self) -> "System":
        """The system whose build of edgetrack this one installs."""
        return System(self.processor) if self.has_abi3 else self


SYSTEMS = {
    system.name: system
    for system in (
        System(AARCH64),
        System(ARMV7),
        System(X86_64),
        System(AARCH64, "3.10", "2.35"),
        System(AARCH64, "3.12", "2.39", "trixie"),
        System(AARCH64, "3.13", "2.41", "trixie"),
        System(ARMV7, "3.13", "2.41", "trixie"),
    )
}
