"""`edgetrack run --pan-tilt onvif://` against ipycam."""

import signal
from pathlib import Path

from support.collectors import wait_until
from support.ptz_camera import (
    PASSWORD,
    PtzCamera,
    run_with_multicast,
    start_runner,
    wait_for_head,
)


def read_child_titles(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [Path(f"/proc/{child}/cmdline").read_text() for child in children]


def check_following():
    camera = PtzCamera()
    with start_runner("--home-timeout", 0.3) as runner:
        (line,) = runner.wait_for_log("calibrated")
        assert "pan turns right" in line and "tilt turns up" in line
        camera.ptz.absolute_move(0.25, 0)  # Someone else's move.
        wait_for_head(runner, "yielding", lambda result: result["pan_tilt"]["position"][0] == 0.25)
        runner.results.take(5)
        assert camera.ptz.get_status()["pan"] == 0.25
        runner.execute_command("track", box=[60, 100, 40, 40])
        camera.move_target(600, 300)
        wait_for_head(runner, "following", lambda result: max(map(abs, result["offset"])) < 0.1)
        status = camera.ptz.get_status()
        assert status["pan"] > 0.3 and status["tilt"] > 0.15
        camera.target = None
        wait_for_head(runner, "homing")
        wait_until(lambda: camera.ptz.get_status()["pan"] < 0.25)
        (title,) = read_child_titles(runner.process)
        runner.stop(signal.SIGKILL)
        wait_until(lambda: not camera.is_moving())  # ipycam ignores a move's timeout.
        assert camera.ptz.get_status()["pan"] > -0.05
        assert PASSWORD not in title + "".join(runner.log)


def test_onvif_camera_calibrates_yields_follows_returns_home_and_stops_on_sigkill():
    run_with_multicast(check_following)
