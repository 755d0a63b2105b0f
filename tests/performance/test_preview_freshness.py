"""The preview frame's age on a slow connection, and the delay of the stale-frame warning."""

import time

import numpy as np

from support.browser import PHONE, launch_chromium, open_preview_page, start_throttled_runner
from support.collectors import wait_until

SAMPLE_AGES_SCRIPT = """async () => {
  const { getFrameAge } = await import("./status.js");
  const ages = [];
  while (ages.push(getFrameAge()) < 80) await new Promise((resume) => setTimeout(resume, 50));
  return ages;
}"""


def test_preview_frame_age_and_stale_warning_delay_are_within_budget(
    benchmark, report_measurement, budget_multiplier
):
    with (
        launch_chromium() as browser,
        start_throttled_runner(100, 6) as (_, proxy),
        open_preview_page(browser, proxy.address, PHONE) as page,
    ):
        page.wait_until_selectable()
        proxy.bits_per_second = 256_000
        wait_until(lambda: page.get_model_value("displayed.image.width < 400"))
        page.assert_state("idle")
        ages = benchmark.pedantic(page.page.evaluate, (SAMPLE_AGES_SCRIPT,))
        proxy.drops_packets, disconnect_time = True, time.monotonic()
        page.page.wait_for_function("() => !document.getElementById('age').hidden")
        warning_delay = time.monotonic() - disconnect_time
    assert (
        report_measurement(
            "the preview at 256 kbit/s: p95 of the frame's age, s", np.percentile(ages, 95)
        )
        <= budget_multiplier
    )
    assert (
        report_measurement(
            "the preview on a dead connection: seconds until the warning", warning_delay
        )
        <= 1.2 * budget_multiplier
    )
