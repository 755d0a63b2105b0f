"""Results with many targets, on transports of limited capacity."""

import json
import os
import socket
import time

import pytest

from edgetrack.protocol.command_queue import CommandQueue
from edgetrack.protocol.messages import decode_message, encode
from edgetrack.protocol.truncation import ResultTruncator
from edgetrack.sinks.endpoint import Credentials, SinkContext
from edgetrack.sinks.schemes import parse_endpoint
from edgetrack.utils.threads import ThreadGroup
from support.collectors import TIMEOUT, UdpCollector
from support.network_namespace import run_in_network_namespace
from support.results import LONGEST_LABEL, create_crowd_message, create_output


def open_live_sink(url, workers):
    context = SinkContext(CommandQueue(), workers, Credentials(), "", True, False)
    return next(parse_endpoint(url).open(context, sends=True, controls=False))


def test_truncator_lists_selected_target_first_and_others_round_robin():
    message, truncator = create_crowd_message(0, 20, "person"), ResultTruncator()
    payloads = [truncator.truncate_json(message, encode(message), 1400) for _ in range(7)]
    results = list(map(decode_message, payloads))
    assert max(map(len, payloads)) <= 1400
    for result in results:
        assert (result.box, result.targets[0]) == (message.box, message.targets[0])
        assert len(result.targets) + result.omitted_targets == 20
    assert {track.target for result in results for track in result.targets} == set(range(1, 21))


def test_serial_64_long_labels_fit_100_ms():
    controller, port = os.openpty()
    workers = ThreadGroup()
    with os.fdopen(controller, "rb") as reader, os.fdopen(port, "rb"):
        sink = open_live_sink(f"serial://{os.ttyname(port)}?baud=115200", workers)
        sink.send(create_output(create_crowd_message(0)))
        line = reader.readline()
        sink.close()
        workers.join()
    result = decode_message(line)
    assert len(line) * 10 / 115200 <= 0.1
    assert (result.target, result.label) == (64, LONGEST_LABEL)


def test_udp_max_bytes_limits_datagram():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(TIMEOUT)
        url = f"udp://127.0.0.1:{receiver.getsockname()[1]}?max_bytes=1024"
        sink = open_live_sink(url, ThreadGroup())
        sink.send(create_output(create_crowd_message(0)))
        sink.close()
        assert json.loads(receiver.recv(1024))["target"] == 64
    with pytest.raises(ValueError, match="max_bytes, 1024 to"):
        parse_endpoint("udp://127.0.0.1:5005?max_bytes=10")


def print_udp_results():
    """Print the frame index, lag in frames and target count of each result that arrives."""
    with UdpCollector() as receiver:
        sink = open_live_sink(receiver.url, ThreadGroup())
        rows = []
        for index in range(45):
            sink.send(create_output(create_crowd_message(index)))
            time.sleep(1 / 30)
            for result in receiver.all[len(rows) :]:
                rows.append((result["frame"], index - result["frame"], len(result["targets"])))
        sink.close()
    print(json.dumps(rows))


def test_udp_64_long_labels_arrive_complete_over_ethernet_mtu():
    setup = "ip link set lo mtu 1500 && tc qdisc add dev lo root tbf rate 100mbit burst 4k limit 1m"
    rows = json.loads(run_in_network_namespace(print_udp_results, setup=setup))
    assert len(rows) >= 30 and max(target_count for *_, target_count in rows) == 64


def test_udp_slow_network_delivers_selected_target_without_backlog():
    setup = "ip link set lo mtu 1500 && tc qdisc add dev lo root tbf rate 1mbit burst 2k limit 1m"
    rows = json.loads(run_in_network_namespace(print_udp_results, setup=setup))
    # Complete results would need 7 Mbit/s, so at most 3 of these 25 would arrive.
    steady_rows = [row for row in rows if row[0] >= 20]
    assert len(steady_rows) >= 15
    assert sorted(lag for _, lag, _ in steady_rows)[len(steady_rows) // 2] <= 1
