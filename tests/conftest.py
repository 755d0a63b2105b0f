import os
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def fail_if_skipped(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"--no-skips: {report.longrepr[-1]}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    fail_if_skipped((yield).get_result(), item.config)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    fail_if_skipped((yield).get_result(), collector.config)


@pytest.fixture(scope="session", autouse=True)
def state_directory(tmp_path_factory):
    """Keeps the edit journals of recorded video out of the user's own state directory."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def data_root():
    directory = os.environ.get("EDGETRACK_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip(
            "needs real video: set EDGETRACK_DATA to its directory (see docs/development.md)"
        )
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def data_directory(data_root):
    """For tests that need more than the public downloads contain."""
    if not (data_root / "test.txt").is_file():
        pytest.skip("needs the full data set, which is not published (see docs/development.md)")
    return data_root


@pytest.fixture(scope="session")
def sequences_by_name(data_root):
    """`sequences_by_name["Boy"]` returns that sequence, or skips the test."""
    # Imported here, so that the tests that run under emulation do not wait for it.
    from support.public_videos import PublicVideos

    return PublicVideos(data_root)
