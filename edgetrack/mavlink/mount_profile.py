"""How a mount behaves, by the firmware, its version and its parameters."""

import math
from enum import Enum, auto
from typing import NamedTuple

from edgetrack.control.pointing_controller import UNLIMITED
from edgetrack.mavlink.dialect import mavlink
from edgetrack.mavlink.node import Firmware
from edgetrack.mavlink.parameters import ParameterCache

YAW_LOCK: int = mavlink.GIMBAL_MANAGER_FLAGS_YAW_LOCK
_ALL_LOCKS: int = (
    mavlink.GIMBAL_MANAGER_FLAGS_ROLL_LOCK | mavlink.GIMBAL_MANAGER_FLAGS_PITCH_LOCK | YAW_LOCK
)
_MIN_VERSIONS = {Firmware.ARDUPILOT: (4, 5), Firmware.PX4: (1, 14)}
_ARDUPILOT_SERVO, _ARDUPILOT_MAVLINK = 1, 6  # MNT1_TYPE
_PX4_GIMBAL_V2_INPUTS = (0, 4)  # MNT_MODE_IN
_PX4_AUX, _PX4_MAVLINK_V1, _PX4_MAVLINK_V2 = 0, 1, 2  # MNT_MODE_OUT
_PX4_STABILISE_ALL, _PX4_STABILISE_YAW, _PX4_STABILISE_PITCH = 1, 2, 3  # MNT_DO_STAB


class ReportFrame(Enum):
    """The reference frame of GIMBAL_DEVICE_ATTITUDE_STATUS."""

    EARTH = auto()  # Level, with yaw from north.
    HEADING = auto()  # Level, with yaw from the vehicle's heading.
    BODY = auto()  # Joint angles, which tilt with the vehicle.
    # Either of the first two while yaw is locked: the firmware has replaced the device's flags.
    AMBIGUOUS = auto()


class MountProfile(NamedTuple):
    report_frame: ReportFrame | None = None  # None if the report's own flags are correct.
    lock_flags: int = _ALL_LOCKS  # The axes that the mount can hold in the earth frame.
    yaw_limits: tuple[float, float] = UNLIMITED  # In degrees.
    pitch_limits: tuple[float, float] = UNLIMITED
    filter_seconds: float = 0.0  # The time constant of the firmware's output filter.
    refusal: str | None = None  # Why the mount must not be steered.
    warning: str | None = None


def read_mount_profile(firmware: Firmware, cache: ParameterCache) -> MountProfile:
    """Return the first mount's profile. Raises MissingValueError until `cache` has its inputs."""
    if firmware not in _MIN_VERSIONS:
        return MountProfile(refusal="needs ArduPilot or PX4")
    if (version := cache.get_version()) < (minimum := _MIN_VERSIONS[firmware]):
        return MountProfile(refusal=f"needs {firmware.value} {minimum[0]}.{minimum[1]} or later")
    read_profile = _read_px4_profile if firmware is Firmware.PX4 else _read_ardupilot_profile
    return read_profile(version, cache)


def _read_ardupilot_profile(version: tuple[int, int], cache: ParameterCache) -> MountProfile:
    [mount_type] = cache.get_parameters("MNT1_TYPE")
    if not mount_type:
        return MountProfile(refusal="MNT1_TYPE is 0")
    min_yaw, max_yaw, min_pitch, max_pitch, rc_rate = cache.get_parameters(
        "MNT1_YAW_MIN", "MNT1_YAW_MAX", "MNT1_PITCH_MIN", "MNT1_PITCH_MAX", "MNT1_RC_RATE"
    )
    report_frame = ReportFrame.HEADING
    if mount_type == _ARDUPILOT_SERVO and version >= (4, 6):
        report_frame = ReportFrame.BODY
    elif mount_type == _ARDUPILOT_MAVLINK:
        report_frame = ReportFrame.AMBIGUOUS
    return MountProfile(
        report_frame,
        yaw_limits=(min_yaw, max(min_yaw, max_yaw)),
        pitch_limits=(min_pitch, max(min_pitch, max_pitch)),
        warning=None if rc_rate > 0 else "MNT1_RC_RATE is 0: a stick will snap the gimbal",
    )


def _read_px4_profile(version: tuple[int, int], cache: ParameterCache) -> MountProfile:
    input_mode, output_mode = cache.get_parameters("MNT_MODE_IN", "MNT_MODE_OUT")
    if output_mode == _PX4_MAVLINK_V2:
        profile = _read_px4_device_profile(cache)
    elif output_mode in (_PX4_AUX, _PX4_MAVLINK_V1):
        profile = _read_px4_open_loop_profile(version, output_mode == _PX4_AUX, cache)
    else:
        return MountProfile(refusal="MNT_MODE_OUT must be 0, 1 or 2")
    if input_mode not in _PX4_GIMBAL_V2_INPUTS:
        return profile._replace(refusal="MNT_MODE_IN must be 0 or 4")
    return profile


def _read_px4_device_profile(cache: ParameterCache) -> MountProfile:
    """PX4 has limits only if the device has reported them."""
    if (info := cache.get_message(mavlink.MAVLINK_MSG_ID_GIMBAL_MANAGER_INFORMATION)) is None:
        return MountProfile()
    yaw_limits, pitch_limits = (
        (math.degrees(low), math.degrees(high)) if low < high else UNLIMITED
        for low, high in ((info.yaw_min, info.yaw_max), (info.pitch_min, info.pitch_max))
    )
    return MountProfile(yaw_limits=yaw_limits, pitch_limits=pitch_limits)


def _read_px4_open_loop_profile(
    version: tuple[int, int], is_aux: bool, cache: ParameterCache
) -> MountProfile:
    """The limits come from parameters: GIMBAL_MANAGER_INFORMATION has them in the wrong unit."""
    stabilisation, yaw_range = cache.get_parameters("MNT_DO_STAB", "MNT_RANGE_YAW")
    if version >= (1, 18):
        min_pitch, max_pitch, filter_seconds = cache.get_parameters(
            "MNT_MIN_PITCH", "MNT_MAX_PITCH", "MNT_TAU"
        )
    else:
        [pitch_range] = cache.get_parameters("MNT_RANGE_PITCH")
        min_pitch, max_pitch, filter_seconds = -pitch_range / 2, pitch_range / 2, 0.0
    # Unless PX4 stabilises roll and pitch, the gimbal is taken to level itself.
    report_frame = ReportFrame.BODY if stabilisation == _PX4_STABILISE_ALL else ReportFrame.HEADING
    # A lock on an axis that is not stabilised gives a wrong angle, and from 1.18 none at all.
    lock_flags = {_PX4_STABILISE_ALL: _ALL_LOCKS, _PX4_STABILISE_YAW: YAW_LOCK}
    return MountProfile(
        None if is_aux and version >= (1, 18) else report_frame,
        lock_flags.get(round(stabilisation), 0),
        (-abs(yaw_range) / 2, abs(yaw_range) / 2),
        (min(min_pitch, max_pitch), max(min_pitch, max_pitch)),
        max(filter_seconds, 0.0),
        "MNT_DO_STAB 3 reports no yaw" if stabilisation == _PX4_STABILISE_PITCH else None,
    )
