"""Takes the screenshot of the preview page: `python -m tools.preview_screenshot`."""

import io
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import av
from PIL import Image, ImageDraw
from playwright.sync_api import Browser, expect, sync_playwright

from edgetrack.demo.scene import Scene
from edgetrack.video.encoding import Encoder, select_codec
from edgetrack.video.scaling import convert_to_i420
from tools.paths import CHECKOUT

_OUTPUT_PATH = CHECKOUT / "docs/images/preview.webp"
_SCENE_SIZE = (1920, 1080)
_DESKTOP, _PHONE = (1024, 740), (360, 740)
_VIDEO_TIME_SECONDS = 1.5
_PIXEL_RATIO = 2
_GAP, _CORNER_RADIUS = 48, 28


def write_demo_video(path: Path) -> str:
    """Writes the demo scene to `path`, and returns the first frame's box as a `--box` value."""
    scene = Scene(_SCENE_SIZE)
    with av.open(str(path), "w") as container:
        encoder = Encoder(container, select_codec(), _SCENE_SIZE, Scene.FRAME_RATE)
        for index in range(Scene.FRAME_COUNT):
            encoder.write(convert_to_i420(scene.render(index)[0]), index / Scene.FRAME_RATE)
        encoder.finish()
    return ",".join(map(str, scene.render(0)[1] or ()))


@contextmanager
def start_preview(video: Path, box: str) -> Iterator[str]:
    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    flags = ["--box", box, "--preview-address", address]
    command = [sys.executable, "-m", "edgetrack", "run", str(video), *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as runner:
        try:
            assert runner.stderr is not None
            runner.stderr.readline()  # The first log line follows the start of listening.
            yield f"http://{address}/"
        finally:
            runner.terminate()


def take_screenshot(browser: Browser, url: str, size: tuple[int, int], keys: str) -> Image.Image:
    page = browser.new_page(
        viewport={"width": size[0], "height": size[1]}, device_scale_factor=_PIXEL_RATIO
    )
    with closing(page):
        page.goto(url)
        expect(page.locator("#new")).to_be_enabled(timeout=60_000)
        page.locator("#position").fill(str(_VIDEO_TIME_SECONDS))
        expect(page.locator("#state")).to_have_text("tracking", timeout=60_000)
        page.locator("#view").focus()
        for key in keys:
            page.keyboard.press(key)
        page.wait_for_timeout(2500)  # Waits for the full-resolution refetch.
        return Image.open(io.BytesIO(page.screenshot()))


def concatenate_horizontally(screenshots: list[Image.Image]) -> Image.Image:
    width = sum(screenshot.width + _GAP for screenshot in screenshots) - _GAP
    composite, left = Image.new("RGBA", (width, screenshots[0].height)), 0
    for screenshot in screenshots:
        mask = Image.new("L", screenshot.size)
        ImageDraw.Draw(mask).rounded_rectangle((0, 0, *screenshot.size), _CORNER_RADIUS, 255)
        composite.paste(screenshot, (left, 0), mask)
        left += screenshot.width + _GAP
    return composite


def main() -> None:
    with TemporaryDirectory() as directory, sync_playwright() as playwright:
        video = Path(directory, "boat.mp4")
        box = write_demo_video(video)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with start_preview(video, box) as url:
            with closing(browser.new_page()) as page:
                page.goto(url)
                expect(page.locator("#state")).to_have_text("end of video", timeout=120_000)
            screenshots = [
                take_screenshot(browser, url, _DESKTOP, ""),
                take_screenshot(browser, url, _PHONE, "+++c"),
            ]
    concatenate_horizontally(screenshots).save(_OUTPUT_PATH, quality=85)


if __name__ == "__main__":
    main()
