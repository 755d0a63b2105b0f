"""The camera's replies, selections, attitude and packet decoding, in simulated time."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgetrack.mavlink.camera_messages import VideoStreamInfo
from edgetrack.mavlink.codec import Codec
from support import synthetic_video
from support.autopilot import CAMERA, FIRMWARES, STATION, SYSTEM, Autopilot, PacketEncoder, mavlink
from support.flight_simulator import FOCAL_LENGTH, FRAME_RATE, SIZE, FlightSimulator, start_flight

NAN = math.nan
ACCEPTED, DENIED, UNSUPPORTED, FAILED = 0, 2, 3, 4


@pytest.fixture
def flight():
    return FlightSimulator(Autopilot()).play_results("idle", 3)


def get_results(flight, *commands):
    """Return the result of every acknowledgement of `commands`."""
    start_time = flight.now
    flight.receive_bytes(b"".join(commands))
    for _ in range(4):
        flight.track_image(synthetic_video.render_frame(0))
    return [packet["result"] for packet in flight.autopilot.get_packets("COMMAND_ACK", start_time)]


def test_heartbeat_two_vehicles_is_sent_each_second_for_the_first(flight):
    other_vehicle = Autopilot(system=9)
    for _ in range(5 * FRAME_RATE):
        flight.play_results("idle").receive_bytes(other_vehicle.step(flight.now))
    heartbeats = flight.autopilot.get_packets("HEARTBEAT")
    assert {(packet["from"], packet["type"]) for packet in heartbeats} == {(CAMERA, 30)}
    assert np.diff([packet["at"] for packet in heartbeats]) == pytest.approx(1, abs=0.02)


def test_stream_information_requested_early_is_sent_with_the_first_frame():
    def get_stream_info(frame):
        return VideoStreamInfo("rtsp://camera.local/main", frame.size, frame.frame_rate, 0, 0.0)

    flight = FlightSimulator(Autopilot(), get_stream_info=get_stream_info).play_results(
        "no_signal", 3
    )
    flight.receive_bytes(flight.station.encode_command(512, 259))
    assert not flight.play_results("no_signal", 3).autopilot.get_packets("VIDEO_STREAM_INFORMATION")
    [info] = flight.play_results("idle", 3).autopilot.get_packets("VIDEO_STREAM_INFORMATION")
    assert (info["resolution_h"], info["resolution_v"]) == SIZE


def test_system_id_option_ignores_other_vehicles():
    flight = FlightSimulator(Autopilot(), mavlink_system=9, mavlink_component=102, gimbal=True)
    packets = flight.play_results("tracking", FRAME_RATE).autopilot.received_packets.all
    assert {packet["from"] for packet in packets} == {
        (9, 102)
    } and not flight.autopilot.get_setpoints()


@pytest.mark.parametrize(
    ("command", "to", "expected"),
    [
        ((512, 259), CAMERA, [ACCEPTED]),
        ((521, 1), (0, 0), [ACCEPTED]),
        ((512, 269), CAMERA, [DENIED]),
        ((512, NAN), CAMERA, [DENIED]),
        ((2000,), CAMERA, [UNSUPPORTED]),
        ((1000,), CAMERA, [UNSUPPORTED]),
        ((400, 1), (SYSTEM, 0), []),
        ((512, 148), (SYSTEM, 0), []),
        ((2010,), (SYSTEM, 101), []),
        ((2010,), (8, 100), []),
        ((2010, 101), (SYSTEM, 0), []),
        ((2010, NAN), (SYSTEM, 0), [ACCEPTED]),
        ((2004, NAN, 0.5), CAMERA, [DENIED]),
        ((2004, 160, 120), CAMERA, [DENIED]),
        ((2005, 0, 0, math.inf, 1), CAMERA, [DENIED]),
    ],
)
def test_command_is_acknowledged_only_if_addressed_to_the_camera(flight, command, to, expected):
    assert get_results(flight, flight.station.encode_command(*command, to=to)) == expected


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 3, 0, 1]], ids=["down", "up"])
def test_track_rectangle_with_video_delay_applies_to_the_displayed_frame(order):
    flight = FlightSimulator(Autopilot(), video_delay_ms=500)
    for index in range(30):
        flight.track_image(synthetic_video.render_frame(index))
    x, y, w, h = synthetic_video.get_box(15)
    corners = (np.array([x, y, x + w, y + h]) / (synthetic_video.SIZE * 2))[order]
    flight.receive_bytes(flight.station.encode_command(2005, *corners))
    for index in range(30, 45):
        message = flight.track_image(synthetic_video.render_frame(index))
    assert synthetic_video.is_near(message.box, synthetic_video.get_box(44))
    # The acknowledgement was lost. The retry must not start a track at the stale coordinates.
    selected_track = flight.dispatcher.session.tracks.selected
    assert get_results(flight, flight.station.encode_command(2005, *corners, confirmation=1)) == [
        ACCEPTED
    ]
    assert flight.dispatcher.session.tracks.selected is selected_track


@pytest.mark.parametrize("command", [(2004, 0, 0), (2004, 1, 1), (2005, 0.25, 0.5, 0.25, 0.5)])
def test_track_command_corner_or_empty_rectangle_is_accepted_as_point(flight, command):
    get_results(flight), get_results(flight)
    assert get_results(flight, flight.station.encode_command(*command)) == [ACCEPTED]


def test_status_reports_the_state_at_the_requested_rate(flight):
    def get_statuses(state):
        start_time = flight.now
        return flight.play_results(state, FRAME_RATE).autopilot.get_packets(
            "CAMERA_TRACKING_IMAGE_STATUS", start_time
        )

    tracking = get_statuses("tracking")
    assert len(tracking) in (10, 11) and tracking[-1]["tracking_status"] == 1
    assert tracking[-1]["rec_bottom_x"] - tracking[-1]["rec_top_x"] == pytest.approx(40 / SIZE[0])
    assert get_statuses("coasting")[-1]["tracking_status"] == 9
    assert [packet["tracking_status"] for packet in get_statuses("lost")] == [0]
    flight.receive_bytes(flight.station.encode_command(511, 275, 500_000))
    assert len(get_statuses("tracking")) in (2, 3)
    flight.receive_bytes(flight.station.encode_command(511, 275, -1))
    assert not get_statuses("tracking")


def test_status_disabled_at_a_stop_resumes_with_the_next_track(flight):
    """QGroundControl 4.4 and 5.0 send this sequence."""
    encode_command = flight.station.encode_command
    get_results(flight, encode_command(2010), encode_command(511, 275, -1))
    start_time = flight.now
    assert get_results(flight, encode_command(2005, 0.2, 0.2, 0.4, 0.5)) == [ACCEPTED]
    statuses = flight.autopilot.get_packets("CAMERA_TRACKING_IMAGE_STATUS", start_time)
    assert statuses[-1]["tracking_status"] == 1


def test_rc_switch_edges_start_a_track_at_the_centre_and_stop_it():
    flight = FlightSimulator(autopilot := Autopilot(), rc_track_channel=9)
    x, y, w, h = synthetic_video.get_box(0)
    centre = np.divide(synthetic_video.SIZE, 2)
    shift = np.round(centre - [x + w / 2, y + h / 2]).astype(int)
    image = np.roll(synthetic_video.render_frame(0), shift, (1, 0))
    messages = []
    for pulse, frame_count in ((2000, 20), (1000, 9), (2000, 12), (1500, 9), (0, 9), (1000, 9)):
        autopilot.pulses[9] = pulse
        messages.append([flight.track_image(image) for _ in range(frame_count)][-1])
    assert [message.state for message in messages] == ["idle"] * 2 + ["tracking"] * 3 + ["idle"]
    assert messages[2].offset == pytest.approx((0, 0), abs=0.1)
    assert not autopilot.get_packets("COMMAND_ACK")


def test_video_capture_is_advertised_and_records_a_file_each_time(tmp_path):
    """QGroundControl 5.0 hides the tracking button of a camera that cannot capture."""
    flight = FlightSimulator(Autopilot(), capture=str(tmp_path / "{time}.mp4"))
    autopilot, encode_command = flight.autopilot, flight.station.encode_command
    assert get_results(flight.play_results("idle"), encode_command(512, 259)) == [ACCEPTED]
    flags = autopilot.get_packets("CAMERA_INFORMATION")[0]["flags"]
    assert flags & mavlink.CAMERA_CAP_FLAGS_CAPTURE_VIDEO and not any(tmp_path.iterdir())
    for command in (2500, 2500, 2501, 2500, 2501):
        assert get_results(flight, encode_command(command)) == [ACCEPTED]
    flight.workers.join()
    statuses = autopilot.get_packets("CAMERA_CAPTURE_STATUS")
    assert [status["video_status"] for status in statuses] == [1, 1, 0, 1, 0]
    images = [next(synthetic_video.read_video(path)) for path in tmp_path.iterdir()]
    errors = [
        np.abs(image - synthetic_video.render_frame(0).astype(int)).mean() for image in images
    ]
    assert len(errors) == 2 and max(errors) < 10


def test_video_capture_flood_of_starts_is_limited(tmp_path):
    flight = FlightSimulator(Autopilot(), capture=str(tmp_path / "{time}.mp4")).play_results("idle")
    commands = [flight.station.encode_command(command) for command in (2500, 2501) * 5]
    assert get_results(flight, *commands)[::2] == [ACCEPTED] * 3 + [FAILED] * 2
    flight.workers.join()


def test_video_capture_unwritable_path_fails_with_reason(tmp_path):
    flight = FlightSimulator(Autopilot(), capture=str(tmp_path / "missing/{time}.mp4"))
    assert get_results(flight.play_results("idle"), flight.station.encode_command(2500)) == [FAILED]
    assert flight.autopilot.get_status_texts()[0].startswith("Not recording")


@pytest.mark.parametrize("firmware", FIRMWARES)
@pytest.mark.parametrize(
    ("mount", "shift"), [("gimbal", (-1.5, -0.2)), ("forward", (-1, 0)), ("none", None)]
)
def test_attitude_reports_give_the_image_motion(firmware, mount, shift):
    """The vehicle turns 1 degree a frame, through south. The gimbal adds 0.5, and looks down."""
    flight, poses = FlightSimulator(Autopilot(firmware, motor_seconds=1e-6), mount=mount), []
    autopilot, step = flight.autopilot, flight.autopilot.step

    def step_turning(now):
        frame_count = (now - 103) * FRAME_RATE
        autopilot.heading = 180 + frame_count
        autopilot.point_gimbal(0.5 * frame_count, -0.2 * frame_count)
        return step(now)

    def create_pose():
        flight.camera_state.attach_pose(frame := flight.create_frame())
        return frame.pose

    autopilot.step = step_turning
    for _ in range(3 * FRAME_RATE + 5):
        poses.append(create_pose())
        flight.play_results("idle")
    centre = np.divide(SIZE, 2)
    for before, after in zip(poses[-11:], poses[-10:], strict=False):
        motion = after.compute_motion_since(before, near=centre)
        if shift is None:
            assert motion is None
        else:
            displacement = np.array(motion) @ [*centre, 1] - centre
            assert displacement == pytest.approx(FOCAL_LENGTH * np.tan(np.radians(shift)), abs=0.7)
    flight.now += 1
    assert create_pose().attitude is None


@settings(deadline=None, max_examples=25)
@given(
    st.lists(st.floats(width=32), min_size=7, max_size=7), st.sampled_from([511, 512, 2004, 2005])
)
def test_packets_with_arbitrary_floats_leave_setpoints_finite(numbers, command):
    flight = start_flight(Autopilot(), landing_target=True).play_results("tracking", 2, label="pad")
    flight.autopilot.mavlink.attitude_send(2**32 - 1, *numbers[:6])
    flight.autopilot.mavlink.gimbal_device_attitude_status_send(0, 0, 0, 0, numbers[:4], 0, 0, 0, 0)
    flight.receive_bytes(
        flight.autopilot.take_bytes() + flight.station.encode_command(command, *numbers)
    )
    flight.receive_bytes(flight.station.encode_command(511, 275, numbers[0]))
    setpoints = flight.play_results("tracking", 3, label="pad").autopilot.get_setpoints()
    assert np.isfinite([setpoint["q"] for setpoint in setpoints]).all()


@settings(deadline=None)
@given(
    st.binary(max_size=40), st.sampled_from([b"", b"\xfd\xff\0\0", b"\xfe\xff"]), st.integers(1, 50)
)
def test_codec_noise_in_stream_loses_no_packet(noise, spurious_marker, chunk_size):
    codec, stop = Codec("test", 100, None), PacketEncoder(STATION).encode_command(2010)
    data = noise + spurious_marker + stop + stop[:20] + stop
    chunks = [data[index : index + chunk_size] for index in range(0, len(data), chunk_size)]
    packets = [packet for chunk in chunks for packet in codec.decode(chunk, is_complete=False)]
    packets += codec.decode(b"", is_complete=True)
    assert [packet.command for packet in packets] == [2010, 2010]


def test_codec_skips_nested_packet_and_decodes_version_1():
    station, codec = PacketEncoder(STATION), Codec("test", 100, None)
    station.mavlink.log_data_send(1, 0, 90, station.encode_command(2010).ljust(90, b"\1"))
    station.mavlink.send(mavlink.MAVLink_heartbeat_message(6, 8, 0, 0, 0, 3), force_mavlink1=True)
    assert [
        packet.get_type() for packet in codec.decode(station.take_bytes(), is_complete=True)
    ] == ["HEARTBEAT"]


def test_codec_signing_rejects_replay_and_survives_invalid_signature():
    key = bytes(range(32))
    codec, valid_sender, invalid_sender = (
        Codec("test", 100, key),
        PacketEncoder(STATION, key),
        PacketEncoder(STATION, bytes(32)),
    )
    invalid_sender.mavlink.signing.timestamp += 10**10
    valid_packet = valid_sender.encode_command(2010)
    datagrams = [
        PacketEncoder(STATION).encode_command(2010),
        invalid_sender.encode_command(2010),
        valid_packet,
        valid_packet,
        valid_sender.encode_command(2010),
    ]
    assert [len(list(codec.decode(data, is_complete=True))) for data in datagrams] == [
        0,
        0,
        1,
        0,
        1,
    ]
