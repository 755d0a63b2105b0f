import json
import os
import resource
import socket
import sys

from edgetrack.utils.output_file import OutputFile
from support import synthetic_video
from support.collectors import UdpCollector, find_free_port, wait_until
from support.process import EdgetrackProcess, run_edgetrack
from support.synthetic_video import BOX_FLAG, create_camera_source


def test_udp_sink_without_receiver_logs_once_and_recovers(tmp_path):
    port = find_free_port(socket.SOCK_DGRAM)
    sink_flags = ["--send", f"udp://127.0.0.1:{port}", "--send", "-"]
    with EdgetrackProcess("run", create_camera_source(tmp_path), *BOX_FLAG, *sink_flags) as runner:
        last_result = runner.results.take(10, state="tracking")[-1]
        with UdpCollector(port) as udp:
            assert udp.next()["frame"] > last_result["frame"]
        assert runner.stop() == 0
    assert len(runner.log) == 1 and "nothing is listening" in runner.log[0]


def test_file_sink_on_full_disk_does_not_stop_other_sinks(tmp_path):
    with EdgetrackProcess(
        "run", create_camera_source(tmp_path), *BOX_FLAG, "--send", "/dev/full", "--send", "-"
    ) as runner:
        runner.results.take(15, state="tracking")
        assert runner.stop() == 0
    assert len(runner.log) == 1 and "No space left" in runner.log[0]


def test_file_sink_with_lost_results_exits_1(tmp_path):
    video = synthetic_video.write_video(tmp_path / "clip.mp4")
    process = run_edgetrack("run", video, *BOX_FLAG, "--send", "/dev/full", "--send", "-")
    assert (process.returncode, len(process.stdout.splitlines()), process.stderr.count("\n")) == (
        1,
        30,
        1,
    )


def test_file_sink_after_full_disk_has_only_complete_lines(tmp_path):
    log = tmp_path / "log.jsonl"
    with EdgetrackProcess(
        "run", create_camera_source(tmp_path), *BOX_FLAG, "--send", log, "--send", "-"
    ) as runner:
        runner.results.next()
        pid, limit = runner.process.pid, resource.RLIMIT_FSIZE
        original_limit = resource.prlimit(pid, limit)
        resource.prlimit(pid, limit, (3001, original_limit[1]))
        runner.wait_for_log("dropping results")
        runner.results.skip_existing().take(3)
        wait_until(lambda: log.read_bytes().endswith(b"}\n"))
        resource.prlimit(pid, limit, original_limit)
        wait_until(lambda: log.stat().st_size > 4000)
        assert runner.stop() == 0
    frame_indices = [json.loads(line)["frame"] for line in log.read_text().splitlines()]
    assert frame_indices == sorted(frame_indices) and frame_indices[-1] >= len(frame_indices)


def test_file_sink_on_permanently_full_disk_leaves_no_partial_line(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3001, 3001))

    video, log = synthetic_video.write_video(tmp_path / "clip.mp4"), tmp_path / "log.jsonl"
    assert (
        run_edgetrack("run", video, *BOX_FLAG, "--send", log, preexec_fn=limit_file_size).returncode
        == 1
    )
    lines = log.read_bytes().splitlines(keepends=True)
    assert [json.loads(line)["frame"] for line in lines] == list(range(len(lines)))
    assert 3001 - log.stat().st_size < max(map(len, lines)) + 10


def test_sinks_unavailable_at_boot_are_retried(tmp_path):
    disk = tmp_path / "disk"
    # The name resolves, to loopback, once the disk is mounted.
    script = f"""
import os, socket, edgetrack.cli
getaddrinfo = socket.getaddrinfo
def resolve_late(host, *arguments, **options):
    if not os.path.exists({str(disk)!r}):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
    return getaddrinfo("127.0.0.1", *arguments, **options)
socket.getaddrinfo = resolve_late
edgetrack.cli.main()
"""
    with UdpCollector() as udp:
        flags = ["--send", "-", "--send", udp.url.replace("127.0.0.1", "controller.invalid")]
        flags += ["--send", disk / "log.jsonl", "--record", disk / "{time}.mkv", *BOX_FLAG]
        program = [sys.executable, "-c", script]
        with EdgetrackProcess(
            "run", create_camera_source(tmp_path), *flags, program=program
        ) as runner:
            assert runner.results.take(5, state="tracking")[-1]["video_time"] is None
            wait_until(lambda: sum("trying again" in line for line in runner.log) == 3)
            disk.mkdir()
            udp.next(state="tracking")
            runner.results.next(lambda result: result["video_time"])
            wait_until(lambda: sum(path.stat().st_size > 0 for path in disk.iterdir()) == 2)
            assert runner.stop() == 0
    assert list(synthetic_video.read_video(next(disk.glob("*.mkv"))))


def test_stdout_closed_does_not_stop_other_sinks(tmp_path):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with UdpCollector() as udp:
        sink_flags = ["--send", "-", "--send", udp.url]
        with EdgetrackProcess(
            "run", create_camera_source(tmp_path), *BOX_FLAG, *sink_flags, stdout=write_descriptor
        ) as runner:
            udp.take(40, state="tracking")
            assert runner.stop() == 0
        assert len(runner.log) == 1 and "standard output" in runner.log[0]
    with EdgetrackProcess(
        "run", create_camera_source(tmp_path), *BOX_FLAG, stdout=write_descriptor
    ) as runner:
        assert runner.wait() == 0
    os.close(write_descriptor)


def test_stdout_unread_blocks_neither_tracking_nor_shutdown(tmp_path):
    read_descriptor, write_descriptor = os.pipe()
    with UdpCollector() as udp:
        arguments = [
            create_camera_source(tmp_path, rate=1000),
            *BOX_FLAG,
            "--send",
            "-",
            "--send",
            udp.url,
        ]
        with EdgetrackProcess("run", *arguments, stdout=write_descriptor) as runner:
            udp.take(500, state="tracking")
            assert runner.stop() == 0
    os.close(read_descriptor)
    os.close(write_descriptor)


def test_output_file_with_time_placeholder_is_unique(tmp_path):
    paths = {OutputFile(f"{tmp_path}/log-{{time}}.jsonl", overwrite=False).path for _ in range(3)}
    assert len(paths) == 3 and all("{" not in path.name for path in paths)
