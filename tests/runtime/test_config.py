import json
import re

import pytest

from edgetrack.cli.run import command
from edgetrack.runtime import config
from support import synthetic_video
from support.process import run_edgetrack

CONFIG_TEXT = """
source = "clip.mp4"
box = [60, 100, 40, 40.5]
method = "PLCT"
send = ["-", "log.jsonl", "udp://127.0.0.1:5005"]
control = "udp://127.0.0.1:5006"
"""


def load_text(directory, text, **flags):
    path = directory / "edgetrack.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return config.load_config(path, **flags)


def test_every_flag_has_config_key():
    flags = {parameter.name for parameter in command.params} - {"config_path", "check"}
    assert flags == set(config.Config.__struct_fields__) - {"tracker", "zones"}


def test_load_config_resolves_paths_and_flags_override_file(tmp_path):
    loaded = load_text(tmp_path, CONFIG_TEXT, method="fct")
    assert (loaded.source, loaded.method) == (str(tmp_path / "clip.mp4"), "fct")
    assert loaded.send == ("-", str(tmp_path / "log.jsonl"), "udp://127.0.0.1:5005")
    assert load_text(tmp_path, CONFIG_TEXT).method == "plct"
    assert (loaded.box, loaded.control) == ((60, 100, 40, 40.5), ("udp://127.0.0.1:5006",))


def test_preview_address_implies_preview_unless_disabled(tmp_path):
    text = 'source = "0"\npreview_address = "127.0.0.1:9000"\n'
    assert (
        load_text(tmp_path, text).preview
        and not load_text(tmp_path, text + "preview = false").preview
    )


def test_load_config_bom_and_crlf_give_same_config(tmp_path):
    assert load_text(tmp_path, CONFIG_TEXT.replace("\n", "\r\n").encode("utf-8-sig")) == load_text(
        tmp_path, CONFIG_TEXT
    )


@pytest.mark.parametrize("source", ["0", '"0"'])
def test_load_config_camera_index_is_not_resolved_as_path(tmp_path, source):
    assert load_text(tmp_path, f"source = {source}").source == "0"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('source = "0"\nsned = "-"', "unknown key `sned`"),
        ('sorce = "0"', "unknown key `sorce`"),
        ("", "no source"),
        ('source = "0"\nseed = "one"', "seed: Expected `int`"),
        ('source = "0"\nseed = -1', "seed must be from 0"),
        ('source = "0"\nbox = [1, 2, 3]', "box: Expected `array` of length 4"),
        ('source = "0"\nbox = [1, 2, inf, 4]', "finite"),
        ('source = "0"\nhistory_mb = nan', "history_mb: Expected"),
        ('source = "0"\nmethod = "kcf"', "unknown method 'kcf'"),
        ('source = "a.mp4"\nsize = [640, 480]', "size applies only"),
        ('source = "0"\n[tracker]\nspeed = 3', "unknown key tracker.speed"),
        ('source = "0"\n[tracker]\nlearning_rate = 7', "learning_rate must be"),
        ('source = "0"\n[tracker]\nlearning_rate = "x"', "learning_rate must be"),
        ('source = "ftp://127.0.0.1/x"', "unknown scheme 'ftp'"),
        ('source = "0"\ncontrol = "127.0.0.1:5"', "no scheme"),
        ('source = "0"\nsend = "udp://:5"', "no host"),
        ('source = "0"\nsend = "udp:127.0.0.1:5"', "no host"),
        ('source = "0"\nsend = "127.0.0.1:5005"', "no scheme"),
        ('source = "0"\nsend = "udp://127.0.0.1:99999"', "port"),
        ('source = "0"\nsend = "mqtt://127.0.0.1/a/#"', "topic prefix"),
        ('source = "0"\nsend = "mqtt://me:pw@127.0.0.1"', "EDGETRACK_MQTT_PASSWORD"),
        ('source = "0"\nbox = [0.4, 0.3, 0.2, 0.3]', "looks normalised"),
        ('source = "0"\nsend = "serial://dev/ttyS0"', "a slash of its own"),
        ('source = "0"\nsend = "serial:///dev/ttyS0?baud=9601"', "not a standard speed"),
        ('source = "0"\nsend = "serial:///dev/ttyS0?speed=9600"', "its only option is baud"),
        ('source = "0"\ncontrol = "serial:///dev/ttyS0"', "results only"),
        ('source = "0"\nsend = "a.csv"\nremember = "./a.csv"', "the same file"),
        ('source = "0"\nsend = "clip.MP4"', "use --record"),
        ('source = "0"\nsend = ["mqtt://a/b", "mqtt://a/c"]\nmqtt_client_id = "x"', "one MQTT URL"),
        pytest.param("box = " + "[" * 5000 + "]" * 5000, "nested too deeply", id="lists"),
        pytest.param("a = " + "{a = " * 5000 + "1" + "}" * 5000, "nested too deeply", id="tables"),
        ("source = picam", "not valid TOML"),
        ('source = "0"'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_load_config_invalid_value_raises_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        load_text(tmp_path, text)


def test_run_config_tracker_settings_change_boxes(tmp_path):
    synthetic_video.write_video(tmp_path / "clip.mp4")

    def run_and_get_boxes(settings):
        (tmp_path / "a.toml").write_text(f'source="clip.mp4"\nbox=[60,100,40,40]\n{settings}')
        process = run_edgetrack("run", "--config", tmp_path / "a.toml")
        return [json.loads(line)["box"] for line in process.stdout.splitlines()]

    default_boxes, tuned_boxes = (
        run_and_get_boxes(""),
        run_and_get_boxes("[tracker]\nkeyframes = false"),
    )
    assert len(default_boxes) == len(tuned_boxes) == 30 and default_boxes != tuned_boxes


def test_run_config_retired_keys_are_logged_once(tmp_path):
    synthetic_video.write_video(tmp_path / "clip.mp4")
    text = 'source="clip.mp4"\nbox=[60,100,40,40]\nassist="models"\n[tracker]\ncolour=false'
    (tmp_path / "a.toml").write_text(text)
    process = run_edgetrack("run", "--config", tmp_path / "a.toml")
    assert process.returncode == 0 and len(process.stdout.splitlines()) == 30
    assert process.stderr.splitlines() == [
        "edgetrack: assist is retired and is ignored",
        "edgetrack: tracker.colour is retired and is ignored",
    ]


def test_load_config_resolves_weights_path(tmp_path):
    loaded = load_text(tmp_path, 'source = "0"\n[tracker]\nweights = "mine.weights"')
    assert str(loaded.tracker_settings.weights) == str(tmp_path / "mine.weights")
