"""A page object for the preview, in a real browser."""

import shutil
import sys
from contextlib import contextmanager

import cv2
import numpy as np
from playwright.sync_api import expect, sync_playwright

from support import fake_camera
from support.collectors import TIMEOUT, find_free_port, has_frame
from support.preview_client import PreviewProcess
from support.process import EdgetrackProcess
from support.tcp_proxy import ThrottlingProxy

DESKTOP = {"viewport": {"width": 1000, "height": 600}}
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=TIMEOUT * 1000)


@contextmanager
def launch_chromium():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    assert executable, "Chromium is not installed"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        yield browser
        browser.close()


class PreviewPage:
    def __init__(self, page):
        self.page = page
        self._cdp_session = page.context.new_cdp_session(page)

    def expect_element(self, selector):
        """Waits one animation frame first, so that the page has rendered the last input."""
        self.page.evaluate("new Promise(requestAnimationFrame)")
        return expect(self.page.locator(selector))

    def assert_state(self, state, hint=""):
        self.expect_element("#state").to_have_text(state)
        self.expect_element("#hint").to_contain_text(hint)

    def wait_until_selectable(self):
        self.expect_element("#new").to_be_enabled()

    def apply_box(self):
        self.expect_element("#apply").to_be_enabled()
        self.press_keys("Enter")

    def get_model_value(self, path):
        return self.page.evaluate(f"import('./model.js').then(({{model}}) => model.{path})")

    def get_view_bounds(self):
        return self.page.locator("#view").bounding_box()

    def to_screen_coordinates(self, x, y):
        script = "point => import('./view.js').then((view) => view.toScreenPoint(point))"
        bounds = self.get_view_bounds()
        return np.add(self.page.evaluate(script, [x, y]), (bounds["x"], bounds["y"]), dtype=float)

    def take_screenshot(self):
        self.expect_element("#view").to_be_visible()
        return cv2.imdecode(np.frombuffer(self.page.screenshot(), np.uint8), cv2.IMREAD_COLOR)

    def find_target(self):
        """Returns its corners in screen coordinates. It is the only red object in the frame."""
        top, height = int(self.get_view_bounds()["y"]), int(self.get_view_bounds()["height"])
        blue, _, red = cv2.split(self.take_screenshot()[top : top + height].astype(np.int16))
        rows, columns = np.nonzero(red - blue > 45)
        corners = [(columns.min(), rows.min()), (columns.max() + 1, rows.max() + 1)]
        return np.add(corners, (0.0, top))

    def dispatch_touch(self, event_type, *points):
        touch_points = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(points)]
        self._cdp_session.send(
            "Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points}
        )

    def perform_touch_gesture(self, *steps):
        """Each step lists the positions of all touch points."""
        self.dispatch_touch("touchStart", *steps[0])
        for step in steps[1:]:
            self.dispatch_touch("touchMove", *step)
        self.page.wait_for_timeout(120)  # A fling would make the browser ignore the next tap.
        self.dispatch_touch("touchEnd")

    def begin_drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)

    def drag_box(self, box):
        """`box` is (x, y, w, h) in frame pixels."""
        x, y, w, h = box
        self.begin_drag(self.to_screen_coordinates(x, y), self.to_screen_coordinates(x + w, y + h))
        self.page.mouse.up()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)


@contextmanager
def open_preview_page(browser, address, device):
    errors = []
    with browser.new_context(**device) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: address in request.url or errors.append(request.url))
        page.goto(f"http://{address}/")
        yield PreviewPage(page)
        expect(page.locator("#stop")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.body.scrollWidth") == device["viewport"]["width"]
    assert errors == []


@contextmanager
def start_preview_runner(source, *flags, port=None, env=None, until=has_frame):
    """For a live `source`: waits for a result that satisfies `until`."""
    with PreviewProcess(source, *flags, port=port, env=env) as runner:
        runner.results.next(until)
        yield runner, runner.address


@contextmanager
def start_throttled_runner(target_size, speed):
    port = find_free_port()
    program = [sys.executable, fake_camera.__file__]
    with (
        EdgetrackProcess(port, target_size, speed, program=program) as runner,
        ThrottlingProxy(port) as proxy,
    ):
        runner.results.next(state="idle")
        yield runner, proxy
