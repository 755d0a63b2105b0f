import functools

import pytest

from tools import wheels
from tools.emulator import create_emulated_python, install_wheel
from tools.systems import SYSTEMS


def pytest_collection_modifyitems(items):
    for item in items:  # the first test on a system waits for its download and build
        item.add_marker(pytest.mark.timeout(1800))


@pytest.fixture(scope="session")
def get_wheel(tmp_path_factory):
    @functools.cache
    def build_and_audit_wheel(build_system):
        wheel = wheels.build_wheel(build_system, tmp_path_factory.mktemp("wheel"))
        wheels.audit_wheel(wheel)
        return wheel

    return lambda system: build_and_audit_wheel(system.build_system)


@pytest.fixture(scope="session", params=SYSTEMS)
def system(request):
    return SYSTEMS[request.param]


@pytest.fixture(scope="session")
def get_python(get_wheel, tmp_path_factory):
    """Returns a system's emulated interpreter, with the wheel and the tests' probes installed."""

    @functools.cache
    def create_python(system):
        directory = tmp_path_factory.mktemp(system.name)
        script = create_emulated_python(system, directory, get_wheel(system))
        probes_directory = tmp_path_factory.mktemp("probes")
        probes = wheels.build_wheel(system, probes_directory, project="./tests/probes")
        install_wheel(system, [probes], script.with_name("site"))
        return script

    return create_python


@pytest.fixture(scope="session")
def python(system, get_python):
    return get_python(system)
