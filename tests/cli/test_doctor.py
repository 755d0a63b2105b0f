import sys

from edgetrack.cli.diagnostics import (
    check_cameras,
    check_memory_limit,
    check_opencv_installations,
    check_serial_ports,
)
from edgetrack_core.base.base_tracker import get_vector_path
from support.process import run_edgetrack


def test_doctor_reports_vector_path_and_fix_for_each_failure():
    process = run_edgetrack("doctor")
    lines = process.stdout.splitlines()
    assert process.returncode == 0
    assert any(line.split() == ["ok", "vector", "path", get_vector_path()] for line in lines)
    assert any(line.split()[:2] == ["ok", "appsink"] for line in lines)
    for subject in ("pymavlink", "stream encoder", "RTSP server"):
        assert any(line.startswith(f"ok     {subject}") for line in lines)
    failure_indices = [index for index, line in enumerate(lines) if line.startswith("lacks")]
    assert failure_indices and all("fix: " in lines[index + 1] for index in failure_indices)


def test_doctor_missing_essential_library_exits_1(tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError")
    process = run_edgetrack("doctor", env={"PYTHONPATH": ":".join([str(tmp_path), *sys.path])})
    assert process.returncode == 1 and "pip install opencv-python-headless" in process.stdout


def install_opencv(directory, *distributions):
    (directory / "cv2").mkdir(parents=True)
    (directory / "cv2" / "__init__.py").touch()
    for name in distributions:
        (metadata_directory := directory / f"{name.replace('-', '_')}-4.10.dist-info").mkdir()
        (metadata_directory / "METADATA").write_text(f"Name: {name}\nVersion: 4.10\n")
    return str(directory)


def test_check_opencv_installations_reports_overwritten_and_shadowed(tmp_path):
    headless, contrib = "opencv-python-headless", "opencv-contrib-python"
    single = install_opencv(tmp_path / "single", headless)
    assert not list(check_opencv_installations([single, single, str(tmp_path)]))
    (result,) = check_opencv_installations([install_opencv(tmp_path / "both", headless, contrib)])
    assert result.remedy == f"pip uninstall -y {contrib} {headless} && pip install {contrib}"
    (result,) = check_opencv_installations([single, install_opencv(tmp_path / "system")])
    assert "shadows" in result.detail and result.remedy.endswith(f"pip uninstall -y {headless}")


def test_check_memory_limit_without_controller_gives_remedy(tmp_path):
    (tmp_path / "cgroup.controllers").write_text("cpuset cpu io pids\n")
    assert "cgroup_enable=memory" in check_memory_limit(tmp_path).remedy
    (tmp_path / "cgroup.controllers").write_text("cpuset cpu io memory pids\n")
    assert check_memory_limit(tmp_path).remedy is None


def test_check_serial_ports_lists_autopilot_ports(tmp_path):
    for name in ("tty1", "ttyACM0", "serial0"):
        (tmp_path / name).touch()
    actual = [result.subject for result in check_serial_ports(tmp_path)]
    assert actual == [str(tmp_path / "serial0"), str(tmp_path / "ttyACM0")]


def test_check_cameras_lists_names_in_numeric_order(tmp_path):
    assert [result.remedy is not None for result in check_cameras(tmp_path, tmp_path)] == [True]
    for name in ("video10", "video2"):
        (tmp_path / name).touch()
        (tmp_path / "sys" / name).mkdir(parents=True)
        (tmp_path / "sys" / name / "name").write_text(f"Webcam {name}\n")
    actual = [
        (result.detail, result.remedy) for result in check_cameras(tmp_path, tmp_path / "sys")
    ]
    assert actual == [("Webcam video2", None), ("Webcam video10", None)]
