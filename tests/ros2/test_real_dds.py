"""Runs dds_scenarios.py with PyPI's rclpy and Fast DDS, in a network namespace."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.network_namespace import run_in_network_namespace
from tools.paths import get_cached_directory, run_module

REQUIREMENTS = ["ros-rclpy==9.1.2", "ros-rmw-fastrtps-cpp", "ros-sensor-msgs", "ros-geometry-msgs"]


def install_ros(directory):
    run_module(
        "uv", "pip", "install", "--python", sys.executable, "--prefix", directory, *REQUIREMENTS
    )


def run_scenarios(ros_directory):
    """Sets the variables that ROS's setup.bash would, so ROS stays outside this environment."""
    [site_directory] = Path(ros_directory).glob("lib/python*/site-packages")
    library_directories = [Path(ros_directory, "lib"), *site_directory.glob("ros_*.libs")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([*sys.path, str(site_directory)]),
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, library_directories)),
        "ROS_DOMAIN_ID": "0",
    }
    command = [sys.executable, "-m", "pytest", Path(__file__).with_name("dds_scenarios.py")]
    subprocess.run(command, env=environment, stdout=sys.stderr, check=True)


@pytest.mark.timeout(1200)
def test_scenarios_pass_over_real_dds():
    directory = get_cached_directory("ros2", (REQUIREMENTS, sys.version_info[:2]), install_ros)
    run_in_network_namespace(run_scenarios, directory)
