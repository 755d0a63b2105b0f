"""Builds the probes just as the core is built."""

import runpy
from pathlib import Path

runpy.run_path("../../setup.py")["build"](Path("core_probes"))
