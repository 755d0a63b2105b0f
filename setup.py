"""Builds the Cython core; the rest of the packaging is in pyproject.toml."""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCES = Path(os.path.relpath(Path(__file__).parent / "cython_src"))
# Float sums vectorise only if they may be reordered. NaN keeps its meaning, unlike in -ffast-math.
FLAGS = [
    "-O3",
    "-fno-wrapv",
    "-fno-math-errno",
    "-fassociative-math",
    "-fno-signed-zeros",
    "-fno-trapping-math",
    # Unlike CFLAGS, these stay off the link line, where -ffast-math sets the whole process's mode.
    *os.environ.get("EDGETRACK_CFLAGS", "-g0").split(),
]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}

# One abi3 build serves Python 3.11 and newer. A cross build says which it wants: EDGETRACK_ABI3.
HAS_ABI3 = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")
ABI3 = bool(int(os.environ.get("EDGETRACK_ABI3", HAS_ABI3)))


def build(package: Path) -> None:
    """Compiles every .pyx in a package. The tests' probes are built by this too."""
    extensions = [
        Extension(
            ".".join(source.relative_to(package.parent).with_suffix("").parts),
            [str(source)],
            include_dirs=[str(SOURCES / "edgetrack_core/base")],
            depends=[str(header) for header in package.rglob("*.h")],
            extra_compile_args=FLAGS,
            libraries=["m"],
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
            py_limited_api=ABI3,
        )
        for source in sorted(package.rglob("*.pyx"))
    ]
    setup(
        ext_modules=cythonize(
            extensions,
            build_dir="build",
            include_path=[str(SOURCES)],
            compiler_directives=DIRECTIVES,
            emit_linenums=True,  # so that profilers name lines of Cython, not of the generated C
        ),
        options={
            "build_ext": {"parallel": os.cpu_count()},
            "bdist_wheel": {"py_limited_api": "cp311"} if ABI3 and HAS_ABI3 else {},
        },
    )


if __name__ == "__main__":
    build(Path("cython_src/edgetrack_core"))
