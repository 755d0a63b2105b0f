"""When the gimbal is acquired, stopped, yielded and refused, against the stand-in autopilot."""

import math

import pytest

from support.autopilot import (
    AUTOPILOT,
    CAMERA,
    FIRMWARES,
    MAVLINK_TARGETING,
    RC_TARGETING,
    RETRACT,
    RETRACT_CHANNEL,
    STATION,
    STICK_CHANNEL,
    SYSTEM,
    Autopilot,
    PacketEncoder,
)
from support.flight_simulator import FRAME_RATE, FlightSimulator, start_flight

SMALL_ERROR = (2, 1)


@pytest.fixture(params=FIRMWARES)
def flight(request):
    return start_flight(Autopilot(request.param, delay=0.1))


def start_steering(firmware="ArduPilot", version=None, **parameters):
    flight = start_flight(Autopilot(firmware, version, delay=0.1, **parameters))
    assert flight.play_results("tracking", 15, at=SMALL_ERROR).autopilot.get_setpoints()
    return flight, flight.autopilot


def test_gimbal_selected_target_acquires_control_and_turns(flight):
    autopilot = flight.autopilot
    assert autopilot.owner == (0, 0) and not autopilot.get_setpoints()
    flight.play_results("tracking", 10, at=(10, 5))
    assert autopilot.owner == CAMERA and autopilot.yaw > -autopilot.pitch > 1


def test_gimbal_option_off_sends_no_setpoint():
    autopilot = FlightSimulator(Autopilot()).play_results("tracking", 3 * FRAME_RATE).autopilot
    assert not autopilot.get_setpoints() and autopilot.owner == (0, 0)


def test_gimbal_any_state_sends_no_vehicle_command_and_no_rate(flight):
    for state in ("tracking", "coasting", "lost", "tracking", "idle"):
        flight.play_results(state, 20)
    autopilot = flight.autopilot
    commands = {packet["command"] for packet in autopilot.get_packets("COMMAND_LONG")}
    assert commands == {511, 512, 1001}
    assert {packet["type_"] for packet in autopilot.received_packets.all} == {
        *("HEARTBEAT", "COMMAND_LONG", "PARAM_REQUEST_READ"),
        *("CAMERA_TRACKING_IMAGE_STATUS", "GIMBAL_MANAGER_SET_ATTITUDE"),
    }
    # PX4 up to 1.17 accumulates the vehicle's tilt while the quaternion is NaN.
    for setpoint in autopilot.get_setpoints():
        assert math.isfinite(sum(setpoint["q"])) and math.isnan(setpoint["angular_velocity_z"])


@pytest.mark.parametrize("state", ["lost", "no_signal"])
def test_gimbal_no_target_sends_nothing_and_keeps_control(flight, state):
    start_time = flight.play_results("tracking", 20).now
    flight.play_results(state, FRAME_RATE)
    assert not flight.autopilot.get_setpoints(start_time) and flight.autopilot.owner == CAMERA


@pytest.mark.parametrize("is_exit", [False, True])
def test_gimbal_stop_or_exit_releases_it_following_the_heading(flight, is_exit):
    autopilot = flight.play_results("tracking", 20, at=SMALL_ERROR).autopilot
    yaw = autopilot.yaw
    if is_exit:
        flight.component.close(flight.now)
    flight.play_results("tracking" if is_exit else "idle", 10)
    autopilot.heading += 40
    flight.advance_frames(10)
    assert autopilot.owner == (0, 0) and autopilot.yaw == pytest.approx(yaw, abs=2)


@pytest.mark.parametrize("at", [(19, 10), (3, 0), (0.5, 0)])
@pytest.mark.parametrize("frame_step", [1, 6, 12])
def test_gimbal_coasting_moves_at_most_15_degrees(at, frame_step):
    flight = start_flight(Autopilot(delay=0.1))
    start = flight.play_results("tracking", FRAME_RATE, at=at).autopilot.get_camera_attitude()
    for _ in range(5 * FRAME_RATE // frame_step):
        flight.play_results("coasting", at=(19, 10)).advance_frames(frame_step - 1)
    assert 5 < flight.measure_axis_motion(start) <= 15


@pytest.mark.parametrize(
    ("firmware", "parameters", "movement"),
    [("ArduPilot", {}, 11), ("ArduPilot", {"RC6_DZ": 25}, -26), ("PX4", {}, 126)],
)
def test_stick_smallest_obeyed_movement_wins_until_next_selection(firmware, parameters, movement):
    flight, autopilot = start_steering(firmware, **parameters)
    autopilot.pulses[STICK_CHANNEL] += movement - (1 if movement > 0 else -1)
    flight.play_results("tracking", 10, at=SMALL_ERROR)
    assert autopilot.mount_mode == MAVLINK_TARGETING and not autopilot.get_status_texts()
    autopilot.pulses[STICK_CHANNEL] = 1500 + movement
    yield_time = flight.play_results("tracking", 9, at=SMALL_ERROR).now
    flight.play_results("tracking", FRAME_RATE).play_results("lost", 5).play_results("tracking", 5)
    flight.play_results("tracking", 5, target=2, is_user_selected=False)
    assert autopilot.mount_mode == RC_TARGETING and not autopilot.get_setpoints(yield_time)
    assert autopilot.get_status_texts() == ["Tracker leaves the gimbal to the pilot"]
    flight.play_results("tracking", 15, target=3)
    assert (autopilot.owner, autopilot.mount_mode) == (CAMERA, MAVLINK_TARGETING)


def test_stick_just_after_a_stop_still_wins():
    flight, autopilot = start_steering()
    flight.play_results("idle")
    autopilot.pulses[STICK_CHANNEL] += 20
    assert flight.play_results("idle", 15).autopilot.mount_mode == RC_TARGETING


def test_stick_on_arducopter_45_without_pan_axis_keeps_heading():
    flight, autopilot = start_steering(version=(4, 5), MNT1_YAW_MIN=0, MNT1_YAW_MAX=0)
    autopilot.heading = 120
    autopilot.pulses[STICK_CHANNEL] += 200
    flight.play_results("tracking", 15)
    assert (autopilot.heading, autopilot.mount_mode) == (120, RC_TARGETING)


def test_stick_in_angle_mode_is_reported():
    assert "MNT1_RC_RATE is 0" in start_steering(MNT1_RC_RATE=0)[1].get_status_texts()[0]


@pytest.mark.parametrize("phase", [0, 1, 2])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_retract_switch_wins_even_over_a_new_selection(is_reversed, phase):
    autopilot = Autopilot(delay=0.1, RC7_REVERSED=int(is_reversed), RC_OPTIONS=128)
    deployed, retracted = (2000, 1000) if is_reversed else (1000, 2000)
    autopilot.pulses[RETRACT_CHANNEL] = deployed
    flight = start_flight(autopilot).play_results("tracking", 15 + phase)
    assert autopilot.mount_mode == MAVLINK_TARGETING
    autopilot.pulses[RETRACT_CHANNEL] = retracted
    retract_time = flight.play_results("tracking", 3).now
    autopilot.pulses[RETRACT_CHANNEL] = 1500
    autopilot.pulses[STICK_CHANNEL] += 200
    flight.play_results("tracking", 15).play_results("tracking", 15, target=2)
    assert autopilot.mount_mode == RETRACT and not autopilot.get_setpoints(retract_time)
    autopilot.pulses[RETRACT_CHANNEL] = deployed
    flight.play_results("idle", 5).play_results("tracking", 15, target=3)
    assert autopilot.mount_mode == MAVLINK_TARGETING


def test_retract_switch_lost_mode_command_is_repeated():
    flight, autopilot = start_steering()
    handle_packet, lost_packets = autopilot.handle_packet, []

    def drop_first_mode_commands(data, now):
        packet = PacketEncoder(STATION).mavlink.decode(bytearray(data))
        if getattr(packet, "command", None) == 204 and len(lost_packets) < 2:
            lost_packets.append(packet)
        else:
            handle_packet(data, now)

    autopilot.handle_packet = drop_first_mode_commands
    autopilot.pulses[RETRACT_CHANNEL] = 2000
    flight.play_results("tracking", 2 * FRAME_RATE)
    commands = [packet["command"] for packet in autopilot.get_packets("COMMAND_LONG")]
    assert autopilot.mount_mode == RETRACT and 1 <= commands.count(204) <= 2


def test_retracted_gimbal_is_deployed_only_by_a_user_selection():
    flight = start_flight(autopilot := Autopilot(delay=0.1))
    autopilot.handle_packet(flight.station.encode_command(204, RETRACT, to=AUTOPILOT), flight.now)
    flight.play_results("idle", 10).play_results("tracking", 10, is_user_selected=False)
    assert autopilot.mount_mode == RETRACT
    assert flight.play_results("tracking", 20, target=2).autopilot.mount_mode == MAVLINK_TARGETING


@pytest.mark.parametrize("new_owner", [STATION, (SYSTEM, 191)])
@pytest.mark.parametrize("next_state", ["tracking", "idle"])
def test_gimbal_taken_by_another_component_stays_with_it(flight, new_owner, next_state):
    """With `idle`, the release crosses the takeover."""
    autopilot = flight.play_results("tracking", 15).autopilot
    takeover = PacketEncoder(new_owner).encode_command(1001, *new_owner, to=AUTOPILOT)
    autopilot.handle_packet(takeover, flight.now)
    yield_time = flight.play_results(next_state, 6).now
    flight.play_results(next_state, 15).play_results("idle", 5).component.close(flight.now)
    flight.advance_frames(10)
    assert not autopilot.get_setpoints(yield_time) and autopilot.owner == new_owner


def test_gimbal_foreign_setpoint_without_acquisition_yields(flight):
    flight.play_results("tracking", 15)
    flight.receive_bytes(flight.station.encode_command(1000, -30, 0, to=AUTOPILOT))
    yield_time = flight.now
    assert not flight.play_results("tracking", 15).autopilot.get_setpoints(yield_time)


def test_gimbal_automatic_target_leaves_an_owned_gimbal(flight):
    flight.autopilot.owner = STATION
    flight.play_results("idle", 15).play_results("tracking", 15, is_user_selected=False)
    assert not flight.autopilot.get_setpoints() and flight.autopilot.owner == STATION


def test_gimbal_autopilot_restart_acquires_again(flight):
    flight.play_results("tracking", 15).autopilot.owner = (0, 0)
    assert flight.play_results("tracking", FRAME_RATE).autopilot.owner == CAMERA


@pytest.mark.parametrize(
    ("firmware", "version", "parameters", "muted_id", "reason"),
    [
        ("ArduPilot", (4, 4), {}, None, "needs ArduPilot 4.5 or later"),
        ("ArduPilot", None, {"MNT1_TYPE": 0}, None, "MNT1_TYPE is 0"),
        ("ArduPilot", None, {"RC6_DZ": math.nan}, None, "cannot read RC6_DZ"),
        ("ArduPilot", None, {}, 148, "cannot read AUTOPILOT_VERSION"),
        ("ArduPilot", None, {}, 65, "no RC_CHANNELS"),
        ("ArduPilot", None, {}, 30, "no vehicle attitude"),
        ("PX4", None, {}, 285, "no gimbal attitude"),
        ("PX4", (1, 13), {}, None, "needs PX4 1.14 or later"),
        ("PX4", None, {"MNT_MODE_IN": -1}, None, "MNT_MODE_IN must be 0 or 4"),
        (
            "PX4",
            (1, 18),
            {"MNT_MODE_OUT": 0, "MNT_DO_STAB": 3},
            None,
            "MNT_DO_STAB 3 reports no yaw",
        ),
    ],
)
def test_gimbal_unsafe_setup_is_refused_with_reason(
    firmware, version, parameters, muted_id, reason
):
    autopilot = Autopilot(firmware, version, **parameters)
    autopilot.muted_ids.add(muted_id)
    start_flight(autopilot).play_results("tracking", 70).play_results("idle")
    assert autopilot.get_status_texts() == [f"Gimbal refused: {reason}"]
    assert not autopilot.get_setpoints() and autopilot.owner == (0, 0)


def test_parameter_changed_in_flight_is_read_again():
    flight, autopilot = start_steering("PX4")
    autopilot.parameters["MNT_MODE_IN"] = 1
    flight.play_results("tracking", 6 * FRAME_RATE, at=(0, 0))
    assert autopilot.get_status_texts() == ["Gimbal refused: MNT_MODE_IN must be 0 or 4"]


@pytest.mark.parametrize("firmware", FIRMWARES)
def test_rate_limits_57600_baud_use_under_half_the_link(firmware):
    autopilot = Autopilot(firmware)
    autopilot.point_gimbal(0, -85)
    flight = FlightSimulator(autopilot, baud=57600, gimbal=True, landing_target=True)
    flight.receive_bytes(flight.station.encode_command(511, 275, 1000, to=(1, 100)))
    for _ in range(10 * FRAME_RATE):
        flight.play_results("tracking", at=(0, 0), label="pad")
        flight.receive_bytes(flight.station.encode_command(512, 259) * 5)
    assert len(autopilot.get_packets("LANDING_TARGET")) > 80 and len(autopilot.get_setpoints()) > 60
    assert sum(packet["bytes"] for packet in autopilot.received_packets.all) / 10 < 5760 / 2
