import math

import msgspec
import pytest

from edgetrack.protocol.events import EventGenerator
from edgetrack.protocol.zones import Zone, ZoneMap
from edgetrack.runtime.config import load_config
from support.results import create_message, create_track

DRIVEWAY = Zone("driveway", ((100, 0), (200, 0), (200, 240), (100, 240)))
STREET = Zone("street", ((250, 0), (320, 0), (320, 240), (250, 240)), ignore=True)
LOST = create_track(1, None, "lost")


def create_track_at(anchor_x, state="tracking"):
    return create_track(1, (anchor_x - 20, 100, 40, 40), state)


def generate_events(tracks, zones=()):
    generator = EventGenerator(zones)
    messages = [create_message(index, track) for index, track in enumerate(tracks)]
    events = [event for message in messages for event in generator.generate_events(message)]
    return events + generator.generate_exit_events()


def summarise(events):
    return [(event.event, event.frame) for event in events]


def test_start_and_found_have_the_box_of_their_own_frame():
    tracks = [LOST, create_track_at(30, "coasting"), create_track_at(40), LOST]
    events = generate_events([*tracks, create_track_at(90, "coasting")])
    assert [(event.event, event.frame, event.box_frame, event.box[0]) for event in events] == [
        ("start", 1, 1, 10),
        ("lost", 3, 2, 20),
        ("found", 4, 4, 70),
        ("end", 4, 4, 70),
    ]


def test_target_that_never_has_a_box_generates_no_event():
    assert generate_events([LOST, LOST]) == []


@pytest.mark.parametrize(("score", "expected"), [(0.5, 0.5), (None, 0.75)])
def test_event_score_is_detector_score_or_confidence(score, expected):
    assert generate_events([create_track(1, score=score)])[0].score == expected


def test_zone_boundary_jitter_generates_one_enter_and_one_leave():
    events = generate_events(map(create_track_at, [90, 101, 98, 102, 97, 95, 99]), [DRIVEWAY])
    assert summarise(events) == [("start", 0), ("enter", 1), ("leave", 5), ("end", 6)]
    assert [event.zone for event in events] == [None, "driveway", "driveway", None]


def test_zone_is_left_on_loss_and_end_but_not_by_prediction():
    tracks = [create_track_at(150), create_track_at(230, "coasting"), LOST, create_track_at(150)]
    assert summarise(generate_events(tracks, [DRIVEWAY])) == [
        *[("start", 0), ("enter", 0), ("leave", 2), ("lost", 2)],
        *[("found", 3), ("enter", 3), ("leave", 3), ("end", 3)],
    ]


def test_ignored_zone_hides_target_while_it_is_inside():
    events = generate_events(map(create_track_at, [260, 248, 230, 260, 230]), [STREET])
    assert summarise(events) == [("start", 2), ("lost", 3), ("found", 4), ("end", 4)]


def test_zone_map_clips_anchor_to_frame():
    assert ZoneMap([STREET]).is_ignored((310, 230, 40, 40), (320, 240))
    assert not ZoneMap([STREET, DRIVEWAY]).is_ignored((130, 230, 40, 40), (320, 240))


def test_config_zones_are_loaded(tmp_path):
    (path := tmp_path / "config.toml").write_text(
        'source = "0"\n[[zones]]\nname = "street"\nignore = true\n'
        "polygon = [[250, 0], [320, 0], [320, 240], [250, 240]]\n"
    )
    assert load_config(path).zones == (STREET,)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"polygon": [[0, 0], [0.5, 0], [1, 1]]}, "normalised"),
        ({"polygon": [[0, 0], [5, 5]]}, ">= 3"),
        ({"polygon": [[0, 0], [5, 5], [9, 9]]}, "collinear"),
        ({"polygon": [[0, 0], [5, math.nan], [9, 9]]}, "exceeds"),
        ({"name": "Street"}, "two zones"),
        ({"ignored": True}, "ignored"),
    ],
)
def test_config_invalid_zone_is_rejected_with_cause(fields, cause):
    zones = [msgspec.to_builtins(STREET), msgspec.to_builtins(DRIVEWAY) | fields]
    with pytest.raises(ValueError, match=cause):
        load_config(None, source="0", zones=zones)
