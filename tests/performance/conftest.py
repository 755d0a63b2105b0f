import ctypes
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest

MEASUREMENTS = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--slack", type=float, default=1.0, help="multiply the time budgets by this")
    parser.addoption("--record", action="store_true", help="rewrite each method's time budget")


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("measurements")
    for line in config.stash.get(MEASUREMENTS, []):
        terminalreporter.line(line)


@pytest.fixture(scope="session")
def budget_multiplier(request):
    return request.config.getoption("--slack")


@pytest.fixture
def report_measurement(request, benchmark):
    """Adds a named value to the terminal summary and to --benchmark-json, and returns it."""

    def report_measurement(name, value):
        benchmark.extra_info[name] = float(value)
        request.config.stash.setdefault(MEASUREMENTS, []).append(f"{value:10.3f}  {name}")
        return value

    return report_measurement


@pytest.fixture(scope="session")
def run_reference(tmp_path_factory):
    """Runs the reference workload once, without the GIL."""
    library = tmp_path_factory.mktemp("reference") / "reference.so"
    source = Path(__file__).with_name("reference.c")
    subprocess.run(["cc", "-O3", "-shared", "-fPIC", source, "-o", library], check=True)
    return partial(ctypes.CDLL(library).reference, np.random.default_rng(0).bytes(1 << 16))
