import re
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from support import fake_camera
from support.browser import (
    DESKTOP,
    PHONE,
    open_preview_page,
    start_preview_runner,
    start_throttled_runner,
)
from support.collectors import (
    UdpCollector,
    find_free_port,
    find_free_udp_url,
    has_frame,
    wait_until,
)
from support.synthetic_video import (
    BOX,
    BOX_FLAG,
    OTHER_BOX,
    create_camera_source,
    is_near,
    render_two_target_frame,
)
from support.tcp_proxy import ThrottlingProxy


def test_page_with_mouse_and_keyboard_selects_cancels_corrects_and_stops(browser, tmp_path):
    x, y, w, h = BOX
    with (
        start_preview_runner(create_camera_source(tmp_path)) as (runner, address),
        open_preview_page(browser, address, DESKTOP) as preview,
    ):
        preview.assert_state("idle", "Tap the target")
        preview.expect_element("#edit-toolbar").to_be_hidden()
        preview.begin_drag(
            preview.to_screen_coordinates(200, 20), preview.to_screen_coordinates(260, 80)
        )
        preview.press_keys("Escape")
        preview.page.mouse.up()
        preview.begin_drag(
            preview.to_screen_coordinates(x + w, y + h), preview.to_screen_coordinates(x, y)
        )
        preview.page.mouse.up()
        assert is_near(runner.results.next(state="tracking")["box"], BOX, 0.1)
        preview.assert_state("tracking", "Correct")
        column, row = map(round, preview.to_screen_coordinates(x + w / 2, y))
        edge, green = np.s_[row - 9 : row + 9, column], np.array([110, 220, 60])
        wait_until(lambda: np.abs(preview.take_screenshot()[edge] - green).sum(1).min() < 60)

        def apply_and_get_command():
            with preview.page.expect_response("**/command*") as exchange:
                preview.apply_box()
            assert exchange.value.json()["ok"]
            return exchange.value.request.post_data_json

        preview.wait_until_selectable()
        preview.press_keys("+", "ArrowRight", "0", "n", *["ArrowLeft"] * 3)
        selection = apply_and_get_command()
        assert selection["command"] == "track"
        assert np.add(selection["box"][:2], np.divide(selection["box"][2:], 2)) == pytest.approx(
            (157, 120)
        )
        preview.expect_element("#adjust").to_be_enabled()
        preview.press_keys("c")
        x, y, w, h = preview.get_model_value("draft.box")
        preview.press_keys("ArrowDown", "Shift+ArrowRight")
        correction = apply_and_get_command()
        assert correction["command"] == "correct"
        assert correction["box"] == pytest.approx([x - 1, y + 1, w + 2, h])
        preview.press_keys("s")
        preview.assert_state("idle")


def test_page_on_pinch_zooms_to_full_resolution_and_selects_nothing(browser):
    box = fake_camera.get_box(0, 16, 0)
    with (
        start_throttled_runner(16, 0) as (runner, proxy),
        open_preview_page(browser, proxy.address, PHONE) as preview,
    ):
        preview.wait_until_selectable()
        for _ in range(2):
            point = preview.to_screen_coordinates(box[0] + 8, box[1] + 8)
            preview.perform_touch_gesture(
                *([np.subtract(point, (0, gap)), np.add(point, (0, gap))] for gap in (20, 40, 70))
            )
        point, shift = preview.to_screen_coordinates(box[0] + 8, box[1] + 8), np.array([-50, 0])
        preview.perform_touch_gesture([point, point + 40], [point + shift, point + 40 + shift])
        assert preview.to_screen_coordinates(box[0] + 8, box[1] + 8) == pytest.approx(
            point + shift, abs=12
        )
        wait_until(
            lambda: (
                preview.get_model_value("displayed.image.width")
                == preview.get_model_value("displayed.region[2]")
                < 400
            )
        )
        assert {result["state"] for result in filter(has_frame, runner.results.all)} == {"idle"}
        preview.assert_state("idle")
        preview.perform_touch_gesture(*([corner] for corner in preview.find_target()))
        assert is_near(runner.results.next(state="tracking")["box"], box, 0.2)

        preview.page.tap("#adjust")
        initial_box, point = (
            preview.get_model_value("draft.box"),
            preview.to_screen_coordinates(box[0] + 8, box[1] + 8),
        )
        preview.perform_touch_gesture(
            [point],
            [np.add(point, (20, 0))],
            [preview.to_screen_coordinates(box[0] + 18, box[1] + 8)],
        )
        preview.page.tap("[aria-label='Move down']")
        assert preview.get_model_value("draft.box") == pytest.approx(
            np.add(initial_box, (10, 1, 0, 0)), abs=0.5
        )
        preview.page.tap("#cancel")
        with preview.page.expect_request("**/command*") as exchange:
            preview.perform_touch_gesture([point], [point + 7])
        assert exchange.value.post_data_json["point"] == pytest.approx(np.add(box[:2], 8), abs=1)


def test_page_at_256_kbit_accepts_slow_drag_on_moving_target(browser):
    with (
        start_throttled_runner(100, 6) as (runner, proxy),
        open_preview_page(browser, proxy.address, DESKTOP) as preview,
    ):
        wait_until(lambda: preview.get_model_value("displayed?.image.width > 700"))
        proxy.bits_per_second = 256_000
        wait_until(lambda: preview.get_model_value("displayed.image.width < 400"))
        preview.assert_state("idle")
        x, y = 100, 100
        preview.page.mouse.move(*preview.to_screen_coordinates(x, y))
        preview.page.mouse.down()
        frozen_index = preview.get_model_value("displayed.result.frame")
        runner.results.next(
            lambda result: result["frame"] > frozen_index + 2 * fake_camera.FRAME_RATE
        )
        expect(preview.page.locator("#age")).to_contain_text("Frozen frame is")
        preview.page.mouse.move(*preview.to_screen_coordinates(x + 100, y + 100))
        with preview.page.expect_response("**/command*") as exchange:
            preview.page.mouse.up()
        assert (
            exchange.value.json()["ok"]
            and exchange.value.request.post_data_json["frame"] == frozen_index
        )
        runner.results.next(lambda result: result["target"])
        preview.page.click("#stop")
        runner.results.next(state="idle")
        preview.wait_until_selectable()

        # New box also freezes the frame, so the test can look up the target's box in it.
        preview.press_keys("n")
        frozen_index = preview.get_model_value("displayed.result.frame")
        x, y, w, h = fake_camera.get_box(frozen_index, 100, 6)
        preview.begin_drag(
            preview.to_screen_coordinates(x, y), preview.to_screen_coordinates(x + w, y + h)
        )
        preview.page.mouse.up()
        runner.results.next(
            lambda result: result["frame"] > frozen_index + 2 * fake_camera.FRAME_RATE
        )
        preview.apply_box()
        result = runner.results.next(state="tracking")
        assert is_near(result["box"], fake_camera.get_box(result["frame"], 100, 6))

        preview.assert_state("tracking")
        proxy.bits_per_second = None
        wait_until(lambda: preview.get_model_value("displayed.image.width > 700"))


# Each reading of the clock takes 20 ms here, so that the frame can become stale within a render.
GET_FIRST_STALE_STATUS = """() => new Promise((resolve) => {
    const readClock = performance.now.bind(performance);
    performance.now = () => {
        const endTime = readClock() + 20;
        while (readClock() < endTime);
        return endTime;
    };
    new MutationObserver((_, observer) => {
        if (document.getElementById("age").hidden) return;
        observer.disconnect();
        delete performance.now;
        const label = document.getElementById("state").textContent;
        resolve([label, document.body.classList.contains("stale")]);
    }).observe(document.body, { attributes: true, subtree: true });
})"""


def test_page_in_outage_marks_frame_stale_and_retries_stop(browser, tmp_path):
    port = find_free_port()
    with (
        start_preview_runner(create_camera_source(tmp_path), *BOX_FLAG, port=port) as (runner, _),
        ThrottlingProxy(port) as proxy,
        open_preview_page(browser, proxy.address, PHONE) as preview,
    ):
        preview.assert_state("tracking")
        bounds = preview.get_view_bounds()
        proxy.drops_packets = True
        label, is_greyscale = preview.page.evaluate(GET_FIRST_STALE_STATUS)
        assert label in ("delayed", "reconnecting")
        assert is_greyscale
        preview.assert_state("reconnecting", "Check the link")
        assert np.ptp(preview.take_screenshot()[200:400], axis=2).max() < 30
        preview.page.tap("#stop")
        preview.assert_state("stopping", "may still be tracking")
        expect(preview.page.locator("#age")).to_have_text(
            re.compile(r"Frame is (9\.\d|\d\d) s old")
        )
        preview.assert_state("stopping")
        assert runner.results.skip_existing().next(has_frame)["state"] == "tracking"
        assert preview.get_view_bounds() == bounds
        proxy.drops_packets = False
        runner.results.next(state="idle")
        preview.assert_state("idle")
        expect(preview.page.locator("#age")).to_be_hidden()


def test_page_after_restart_reports_changed_secret_and_no_signal(browser, tmp_path):
    port, secrets = find_free_port(), ["the first secret of all", "the sécond secret of all"]
    first, second = ({"EDGETRACK_SECRET": secret} for secret in secrets)

    def log_in(secret):
        preview.page.fill("#secret", secret)
        preview.page.tap("#login button")

    with (
        start_preview_runner(create_camera_source(tmp_path), *BOX_FLAG, port=port, env=first) as (
            runner,
            address,
        ),
        open_preview_page(browser, address, PHONE) as preview,
    ):
        preview.assert_state("locked", "needs its secret")
        bounds = preview.get_view_bounds()
        log_in("wrong")
        preview.assert_state("locked", "wrong")
        log_in(secrets[0])
        preview.assert_state("tracking")
        runner.kill()
        preview.assert_state("reconnecting")
        with start_preview_runner(create_camera_source(tmp_path), port=port, env=second):
            preview.assert_state("locked", "has changed")
            log_in(secrets[1])
            preview.assert_state("restarted", "has no target")
            preview.page.touchscreen.tap(*preview.to_screen_coordinates(80, 120))
            preview.assert_state("tracking")
        pipeline = "gst:videotestsrc is-live=true ! valve drop=true"
        with start_preview_runner(
            pipeline, port=port, env=second, until=lambda result: not has_frame(result)
        ):
            preview.assert_state("no signal", "Check its cable")
            assert preview.get_view_bounds() == bounds


def test_page_with_several_targets_draws_all_and_selects_on_tap(browser, tmp_path):
    url, (x, y, w, h) = find_free_udp_url(), OTHER_BOX
    flags = ["--max-targets", 3, "--control", url]
    source = create_camera_source(tmp_path, render=render_two_target_frame)
    with start_preview_runner(source, *flags) as (runner, address), UdpCollector() as detector:
        for box, label in ((OTHER_BOX, "<b>猫"), (BOX, None)):
            assert detector.send_command({"command": "track", "box": box, "label": label}, url)[
                "ok"
            ]
        with open_preview_page(browser, address, DESKTOP) as preview:
            preview.assert_state("tracking", "Tap another box")
            assert preview.get_model_value("result.targets[0].label") == "<b>猫"
            column, row = map(round, preview.to_screen_coordinates(x + w / 2, y + h))
            wait_until(
                lambda: preview.take_screenshot()[row - 9 : row + 9, column].min(1).max() > 150
            )
            preview.wait_until_selectable()
            runner.results.skip_existing()
            preview.page.mouse.click(*preview.to_screen_coordinates(x + w / 2, y + h / 2))
            assert len(runner.results.next(target=1)["targets"]) == 2


def test_page_with_secret_never_sends_it_and_ignores_stop_while_locked(browser, tmp_path):
    secret, source = (
        "a sécret that is longer than one block of SHA-256, which has 64 bytes",
        create_camera_source(tmp_path),
    )
    with (
        start_preview_runner(source, *BOX_FLAG, env={"EDGETRACK_SECRET": secret}) as (runner, _),
        ThrottlingProxy(runner.port) as proxy,
        open_preview_page(browser, proxy.address, DESKTOP) as preview,
    ):
        preview.assert_state("locked")
        preview.expect_element("#stop").to_be_disabled()
        preview.page.focus("#view")
        preview.press_keys("s")
        assert preview.get_model_value("pendingStop") is None
        preview.page.fill("#secret", secret)
        preview.press_keys("Enter")
        preview.assert_state("tracking")
        assert b"POST" not in proxy.client_bytes
        preview.page.reload()
        preview.assert_state("tracking")
        preview.page.click("#stop")
        runner.results.next(state="idle")
    assert (
        secret.encode() not in proxy.client_bytes
        and quote(secret).encode() not in proxy.client_bytes
    )


def test_page_after_long_outage_reports_lost_selection(browser, tmp_path):
    with (
        start_preview_runner(create_camera_source(tmp_path)) as (runner, _),
        ThrottlingProxy(runner.port) as proxy,
        open_preview_page(browser, proxy.address, DESKTOP) as preview,
    ):
        preview.wait_until_selectable()
        preview.page.route("**/command*", lambda route: route.abort())
        preview.page.mouse.move(*preview.to_screen_coordinates(80, 120))
        preview.page.mouse.down()
        proxy.drops_packets = True
        preview.page.mouse.up()
        preview.assert_state("reconnecting")
        # Advances the page's clock, in place of a minute's outage.
        preview.page.evaluate(
            "() => { const now = performance.now.bind(performance);"
            " performance.now = () => now() + 60_000; }"
        )
        proxy.drops_packets = False
        preview.assert_state("idle", "No reply to the track command")


def test_page_with_600_ms_round_trip_raises_stale_threshold(browser, tmp_path):
    is_stale_at_age = """async (age) => {
      const { model, getTime } = await import("./model.js");
      const { isDelayed } = await import("./status.js");
      model.displayed.captureTime = getTime() - age;
      return isDelayed();
    }"""
    with (
        start_preview_runner(create_camera_source(tmp_path), *BOX_FLAG) as (runner, _),
        ThrottlingProxy(runner.port) as proxy,
    ):
        proxy.round_trip_seconds = 0.6
        with open_preview_page(browser, proxy.address, DESKTOP) as preview:
            preview.assert_state("tracking")
            assert not preview.page.evaluate(is_stale_at_age, 1.5)
            assert preview.page.evaluate(is_stale_at_age, 2.1)


def test_page_with_small_target_takes_tight_drag_and_bounds_zoomed_tap(browser):
    x, y, w, h = box = fake_camera.get_box(0, 15, 0)
    with (
        start_throttled_runner(15, 0) as (runner, proxy),
        open_preview_page(
            browser, proxy.address, {"viewport": {"width": 700, "height": 600}}
        ) as preview,
    ):
        preview.wait_until_selectable()
        with preview.page.expect_request("**/command*") as exchange:
            preview.drag_box(box)  # Under 8 CSS pixels long.
        assert exchange.value.post_data_json["box"] == pytest.approx(box, abs=3)
        # The zoom is about the displayed frame's box, which arrives later than the state.
        wait_until(lambda: preview.get_model_value("displayed.result.state") == "tracking")
        preview.press_keys(*"+++++")
        preview.wait_until_selectable()
        with preview.page.expect_request("**/command*region*"):
            preview.page.mouse.click(*preview.to_screen_coordinates(x + 2, y + h - 2))
        assert max(runner.results.next(target=2)["box"][2:]) < 3 * w


def test_page_on_one_finger_swipe_keeps_target(browser, tmp_path):
    with (
        start_preview_runner(create_camera_source(tmp_path), *BOX_FLAG) as (runner, address),
        open_preview_page(browser, address, PHONE) as preview,
    ):
        preview.assert_state("tracking")
        start = preview.to_screen_coordinates(150, 30)
        preview.perform_touch_gesture([start], [np.add(start, (60, 8))], [np.add(start, (130, 15))])
        preview.assert_state("tracking", "swipe was ignored")
        preview.perform_touch_gesture(
            [start], [np.add(start, (50, 40))], [np.add(start, (100, 80))]
        )
        preview.expect_element("#apply").to_be_visible()
        assert runner.results.skip_existing().next(has_frame)["target"] == 1
        preview.page.tap("#apply")
        runner.results.next(target=2)
