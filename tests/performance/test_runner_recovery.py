"""The runner's detection time and recovery time for each fault."""

import time

import numpy as np
import pytest

from support.process import EdgetrackProcess
from support.servers import Mosquitto, RtspCamera, Subscriber
from support.synthetic_video import BOX, BOX_FLAG, build_still_pipeline, create_camera_source

pytestmark = pytest.mark.quick


def test_camera_hang_is_reported_within_budget(
    tmp_path, benchmark, report_measurement, budget_multiplier
):
    with (
        RtspCamera().start(build_still_pipeline(tmp_path)) as rtsp,
        Mosquitto(tmp_path).start() as broker,
    ):
        flags = ["--send", "-", "--send", broker.url, "--record", tmp_path / "out.mp4"]
        with EdgetrackProcess("run", rtsp.url, *BOX_FLAG, *flags) as runner:
            runner.results.take(20, state="tracking")
            with rtsp.frozen(), broker.frozen():
                hang_time = time.time()
                receive_times = [
                    result["received"] for result in runner.results.take(8, state="no_signal")
                ]
                signal_time = time.time()
                assert benchmark.pedantic(runner.stop) == 0
                shutdown_seconds = time.time() - signal_time
    assert (
        report_measurement("a camera hangs: seconds to no_signal", receive_times[0] - hang_time)
        <= 1 * budget_multiplier
    )
    assert (
        report_measurement("a camera hangs: longest gap after that", np.diff(receive_times).max())
        <= 0.2 * budget_multiplier
    )
    assert (
        report_measurement("SIGTERM with camera and broker hung: seconds to exit", shutdown_seconds)
        <= 2 * budget_multiplier
    )


def test_broker_restart_is_recovered_within_budget(
    tmp_path, benchmark, report_measurement, budget_multiplier
):
    with Mosquitto(tmp_path) as broker:
        flags = [*BOX_FLAG, "--send", broker.url, "--send", "-", "--control", broker.url]
        with EdgetrackProcess("run", create_camera_source(tmp_path), *flags) as runner:
            runner.results.take(60)
            restart_time = time.time()
            with Subscriber(broker.start()) as subscriber:
                benchmark.pedantic(subscriber.result.next)
                subscriber.command({"command": "correct", "box": BOX})
                recovery_seconds = subscriber.reply.next(ok=True)["received"] - restart_time
    assert (
        report_measurement("a broker returns: seconds to results and commands", recovery_seconds)
        <= 5 * budget_multiplier
    )


def test_result_age_after_process_pause_is_within_budget(
    benchmark, report_measurement, budget_multiplier
):
    source = "gst:videotestsrc is-live=true ! video/x-raw,framerate=60/1"
    with EdgetrackProcess("run", source, *BOX_FLAG) as runner:

        def measure_age_after_pause():
            runner.results.skip_existing().take(20)
            resume_time = runner.pause(0.4)
            result = runner.results.next(lambda result: result["received"] > resume_time)
            return (result["received"] - result["time"]) * 1e3

        ages = benchmark.pedantic(lambda: [measure_age_after_pause() for _ in range(5)])
    assert (
        report_measurement("a pause of 400 ms: the next result's age in ms", np.median(ages))
        <= 50 * budget_multiplier
    )
