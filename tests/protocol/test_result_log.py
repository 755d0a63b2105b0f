import csv
import io
import json
import re

import pytest

from edgetrack.protocol import result_store
from edgetrack.protocol.csv_format import CSV_HEADER, format_csv_rows
from edgetrack.protocol.messages import decode_message, encode
from edgetrack.protocol.result_store import read_result_log
from support.process import run_edgetrack
from support.results import create_crowd_message, create_message, create_track
from support.synthetic_video import get_box, write_video

MESSAGES = [
    create_message(
        index,
        create_track(2, (1234.5, 22.265, 40, 40), label='=café; "1,5"', score=0.5),
        create_track(1, label="1.5", position=(51.1234567, -0.125, 12.5)),
    )
    for index in range(3)
]
CSV_TEXT = b"\n".join([CSV_HEADER, *map(format_csv_rows, MESSAGES), b""]).decode()
HEADER, *ROWS = csv.reader(CSV_TEXT.splitlines())


def format_table(rows=ROWS, header=HEADER, format_number=str, **dialect):
    output = io.StringIO()
    writer = csv.writer(output, **dialect)
    writer.writerow(header)
    for row in rows:
        writer.writerow(
            cell if column in ("state", "label") or not cell else format_number(cell)
            for column, cell in zip(HEADER, row, strict=True)
        )
    return output.getvalue()


def format_decimal_comma(cell):
    return cell.translate(str.maketrans(".,", ",."))


def format_grouped(cell):
    return f"{float(cell):,}".removesuffix(".0")


def load_log(directory, content):
    (path := directory / "log").write_bytes(content.encode() if type(content) is str else content)
    return read_result_log(path)


SPREADSHEET_VARIANTS = {
    "original": CSV_TEXT,
    "semicolons": format_table(delimiter=";", format_number=format_decimal_comma),
    "quoted-decimal-commas": format_table(format_number=format_decimal_comma),
    "thousands": format_table(format_number=format_grouped, quoting=csv.QUOTE_ALL),
    "thousands-points": format_table(
        delimiter=";", format_number=lambda cell: format_decimal_comma(format_grouped(cell))
    ),
    "time-as-text": format_table(
        format_number=lambda cell: cell if cell.startswith("1798") else format_decimal_comma(cell)
    ),
    "floats": format_table(format_number=float),
    "utf-16-tabs": format_table(delimiter="\t").encode("utf-16"),
    "bom-and-title": ("sep=;\nFlight 7, state of tests\n;;\n" + format_table(delimiter=";")).encode(
        "utf-8-sig"
    ),
    "header-case": format_table(header=[f" {name.replace('_', ' ').title()}" for name in HEADER]),
    "blank-rows": format_table(lineterminator="\r,,,\r"),
    "reversed": format_table(ROWS[::-1]).rstrip(),
    "truncated": CSV_TEXT + "3,17988",
}


@pytest.mark.parametrize("content", SPREADSHEET_VARIANTS.values(), ids=SPREADSHEET_VARIANTS)
def test_csv_saved_by_spreadsheet_gives_original_results(tmp_path, content):
    assert list(map(decode_message, load_log(tmp_path, content))) == MESSAGES


INVALID_LOGS = {
    "not UTF-8": CSV_TEXT.encode("cp1252"),
    "sort the file by frame": format_table(ROWS[::2] + ROWS[1::2]),
    "decimal separator": CSV_TEXT.replace("1798876802.25", "179.887.680.225"),
    "differ in video_time": CSV_TEXT.replace(",0.25,", ",,", 1),
    "lacks the column h": CSV_TEXT.replace(",h,", ",height,"),
    "cells": CSV_TEXT.replace("51.1234567", "51,1234567"),
    "line 7": CSV_TEXT.rstrip().replace("\n2,", "\nx,").replace("\nx,", "\n2,", 1),
    "1,234 is ambiguous": "frame;time;state\n0;1,234;idle\n",
}


@pytest.mark.parametrize(("cause", "content"), INVALID_LOGS.items(), ids=INVALID_LOGS)
def test_csv_ambiguous_or_corrupt_is_rejected_with_cause(tmp_path, cause, content):
    with pytest.raises(ValueError, match=re.escape(cause)):
        load_log(tmp_path, content)


def test_csv_with_64_targets_loads_every_target(tmp_path):
    message = create_crowd_message(0)
    store = load_log(tmp_path, CSV_HEADER + b"\n" + format_csv_rows(message))
    assert store.find_result(0, 0.0, 30) == message


def test_first_release_log_is_matched_by_frame_index(tmp_path):
    states = ["tracking", "no_signal", "lost", "idle", "tracking"]
    fields = {"v": 1, "time": 1.5, "latency_ms": 1.9, "size": [320, 240], "confidence": 0.9}
    fields |= {"box": [1, 2, 3, 4], "offset": [0.1, 0.2], "velocity": [0.0, 0.0]}
    lines = [
        json.dumps(fields | {"frame": index, "state": state})
        for index, state in zip([0, 0, 1, 2, 4], states, strict=True)
    ]
    store = load_log(tmp_path, "\n".join(lines))
    results = [store.find_result(index, index / 8, 30) for index in range(5)]
    assert results.pop(3) is None
    assert [(result.state, result.target, result.video_time) for result in results] == [
        ("tracking", 1, 0),
        ("lost", 1, 0.125),
        ("idle", None, 0.25),
        ("tracking", 2, 0.5),
    ]


def test_show_log_first_release_log_gives_each_frame_its_box(tmp_path):
    fields = {"v": 1, "time": 1.5, "latency_ms": 1.9, "size": [320, 240], "state": "tracking"}
    boxes = [list(get_box(index)) for index in range(6)]
    lines = [json.dumps(fields | {"frame": index, "box": box}) for index, box in enumerate(boxes)]
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    flags = ["--show-log", tmp_path / "log.jsonl", "--record", tmp_path / "overlay.mp4"]
    process = run_edgetrack("run", write_video(tmp_path / "video.mp4", 6), *flags)
    assert process.returncode == 0, process.stderr
    assert [json.loads(line)["box"] for line in process.stdout.splitlines()] == boxes


def test_live_log_without_recording_is_rejected(tmp_path):
    message = create_message(0)
    message.video_time = None
    with pytest.raises(ValueError, match="video_time"):
        load_log(tmp_path, encode(message))


def test_result_store_is_limited_in_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(result_store, "MAX_STORE_BYTES", 100_000)
    lines = [encode(create_crowd_message(index)) + b"\n" for index in range(4)]
    assert len(load_log(tmp_path, b"".join(lines[:3] * 3))) == 3
    with pytest.raises(ValueError, match=r"limited to 0\.1 MB"):
        load_log(tmp_path, b"".join(lines))
