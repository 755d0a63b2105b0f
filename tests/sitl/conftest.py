"""Flies the runner on ArduCopter SITL. `make test-sitl SITL=PATH` runs these tests."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from sitl.flight import Flight

_MEASUREMENTS = []


@pytest.fixture(scope="session")
def firmware_path():
    path = Path(os.environ.get("EDGETRACK_SITL", ""))
    if not (path.is_file() and os.access(path, os.X_OK)):
        pytest.exit(f"SITL must name an ArduCopter SITL executable, not {str(path)!r}", 2)
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        pytest.exit("SITL listens on every interface: run it by `make test-sitl`", 2)
    return path.resolve()


@pytest.fixture(scope="session")
def start_flight(firmware_path, tmp_path_factory):
    """`start_flight(mount, **parameters)` returns a `Flight` with no runner and no target.

    A boot takes 45 simulated seconds, so the last vehicle is reused if it has the same setup.
    """
    flights = {}

    def get_flight(mount, **parameters):
        if (key := (mount, *parameters.items())) not in flights:
            flights.clear()
            stack.close()
            directory = tmp_path_factory.mktemp("flight")
            flights[key] = Flight(firmware_path, directory, stack, mount, parameters)
        flights[key].reset()
        return flights[key]

    with ExitStack() as stack:
        yield get_flight


@pytest.fixture
def report(request):
    """`report(name=value)` adds measurements to the summary at the end of the run."""

    def add_measurements(**values):
        text = ", ".join(f"{name} {value:.2f}" for name, value in values.items())
        _MEASUREMENTS.append(f"{request.node.name}: {text}")

    return add_measurements


def pytest_collection_modifyitems(items):
    """Group the tests by mount, which lets them share a vehicle."""
    items.sort(key=lambda item: item.callspec.params["mount"] if hasattr(item, "callspec") else "")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("measurements")
    for line in _MEASUREMENTS:
        terminalreporter.line(line)
