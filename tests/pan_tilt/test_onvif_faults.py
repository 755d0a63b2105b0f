"""The preview's controls, and faults, against ipycam. `make test-pan-tilt` runs these."""

import signal
import time

import pytest

from support.collectors import wait_until
from support.ptz_camera import PtzCamera, run_with_multicast, start_runner, wait_for_head


def check_manual_moves():
    from support.browser import PHONE, launch_chromium, open_preview_page

    camera = PtzCamera()
    get_status = camera.ptz.get_status
    with start_runner() as runner:
        with (
            launch_chromium() as browser,
            open_preview_page(browser, runner.address, PHONE) as preview,
        ):
            preview.expect_element("#head-home").to_be_enabled()
            preview.page.get_by_label("Pan left").hover()
            preview.page.mouse.down()
            wait_until(lambda: get_status()["pan"] < -0.15)
            preview.expect_element("#head-state").to_have_text("manual")
            preview.page.mouse.up()
            wait_until(lambda: not camera.is_moving())
            for key, axis, threshold in (("ArrowUp", "tilt", 0.15), ("PageUp", "zoom", 0.75)):
                preview.page.keyboard.down(key)
                wait_until(lambda: get_status()[axis] > threshold)  # noqa: B023
                preview.page.keyboard.up(key)
            preview.page.get_by_label("Stop tracking and return home").tap()
            preview.expect_element("#head-state").to_have_text("homing")
        camera.responds.clear()
        wait_for_head(runner, "offline")  # Results continue while the camera hangs.
        assert "not connected" in runner.send_command("move", pan=1)["error"]
        camera.responds.set()
        wait_until(lambda: runner.send_command("move", pan=1)["ok"] and camera.is_moving())
        assert runner.stop() == 0
        wait_until(lambda: not camera.is_moving())


def test_onvif_camera_moves_from_preview_recovers_from_hang_and_stops_on_exit():
    run_with_multicast(check_manual_moves)


def check_wrong_password():
    PtzCamera()
    with start_runner(login="admin:wrong%21secret") as runner:
        runner.wait_for_log("pan-tilt: Sender not authorized; trying again")
        wait_for_head(runner, "offline")
        assert runner.stop() == 0 and "wrong" not in "".join(runner.log)


def test_onvif_wrong_password_is_logged_without_the_password_and_tracking_continues():
    run_with_multicast(check_wrong_password)


def check_stop_latency(signal_name):
    camera = PtzCamera()
    with start_runner() as runner:
        wait_until(lambda: runner.send_command("move", pan=1)["ok"] and camera.is_moving())
        wait_for_head(runner, "manual")
        runner.execute_command("move", pan=-1)
        wait_until(lambda: camera.ptz.velocity.pan_speed < 0)
        assert ">PT1S<" in camera.requests["ContinuousMove"]
        start_time = time.monotonic()
        runner.process.send_signal(getattr(signal, signal_name))
        wait_until(lambda: not camera.is_moving())
        print(time.monotonic() - start_time)


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGTERM", "SIGSTOP"])
def test_onvif_camera_stops_within_a_second_of_a_signal(signal_name):
    seconds = float(run_with_multicast(check_stop_latency, signal_name))
    print(f"{signal_name}: {seconds * 1e3:.0f} ms")
    assert seconds < 1


def check_camera_without_status():
    camera = PtzCamera()
    camera.has_status = False
    with start_runner() as runner:
        runner.wait_for_log("reports no position")
        runner.execute_command("home")
        wait_until(lambda: camera.ptz.get_status()["zoom"] == 0)
        del camera.requests["Stop"]
        runner.execute_command("stop")
        wait_until(lambda: "Stop" in camera.requests)


def test_onvif_camera_without_status_uses_its_own_home_which_stop_interrupts():
    run_with_multicast(check_camera_without_status)


def check_zoom():
    camera = PtzCamera()
    camera.target_size = 60
    with start_runner() as runner:
        wait_for_head(runner, "idle")
        status = camera.ptz.get_status()
        runner.execute_command(
            "track", box=[130 - 320 * status["pan"], 90 + 240 * status["tilt"], 60, 60]
        )
        while camera.target_size < 100:
            runner.results.skip_existing().take(2)
            camera.target_size += 2
        wait_for_head(runner, "following", lambda result: result["box"][2] < 75)
        assert camera.ptz.get_status()["zoom"] < 0.5


def test_onvif_camera_zooms_out_from_an_approaching_target():
    run_with_multicast(check_zoom)
