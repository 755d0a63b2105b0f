"""Connects the runner's components to the stand-in autopilot by MAVLink, in simulated time.

The results therefore do not depend on the machine's load.
"""

import math
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np

from edgetrack import Box, Result, State
from edgetrack.mavlink.camera import CameraServer
from edgetrack.mavlink.codec import Codec
from edgetrack.mavlink.component import Component
from edgetrack.mavlink.node import Node
from edgetrack.mavlink.rate_limits import MessageRates
from edgetrack.mavlink.video_capture import VideoCapture
from edgetrack.protocol.command_queue import CommandChannel, CommandQueue
from edgetrack.runtime.config import load_config
from edgetrack.runtime.dispatcher import Dispatcher
from edgetrack.runtime.frame_history import FrameHistory
from edgetrack.runtime.live_loop import create_frame_output
from edgetrack.runtime.mavlink_factory import create_mavlink_options
from edgetrack.runtime.message_builder import MessageBuilder
from edgetrack.runtime.session import TrackingSession
from edgetrack.runtime.sink_factory import create_sink_context
from edgetrack.runtime.source_factory import create_camera_state
from edgetrack.sinks.sink import FrameOutput
from edgetrack.sources.frame import create_frame_from_image
from edgetrack.tracking.track_manager import TrackManager
from edgetrack.utils.threads import ThreadGroup
from support import synthetic_video
from support.autopilot import STATION, PacketEncoder

FRAME_RATE = 30
FOV = 40
SIZE = (640, 360)
FOCAL_LENGTH = SIZE[0] / 2 / math.tan(math.radians(FOV / 2))
_TICKS_PER_FRAME = 4
_TICK_SECONDS = 1 / FRAME_RATE / _TICKS_PER_FRAME
_BLANK_IMAGE = np.zeros(SIZE[::-1], np.uint8)


class FlightSimulator:
    """`keys` are config keys. `yaw_rate` turns the vehicle, in degrees a second."""

    def __init__(self, autopilot, baud=None, get_stream_info=None, **keys):
        self.autopilot, self.station = autopilot, PacketEncoder(STATION)
        self.now, self.frame_index, self.is_connected, self.yaw_rate = 100.0, 0, True, 0.0
        self.workers, command_queue = ThreadGroup(), CommandQueue()
        keys = {"source": "0", "mavlink": "udpout://127.0.0.1:14550", "fov": FOV} | keys
        config = load_config(None, **keys)
        self._focal_length = SIZE[0] / 2 / math.tan(math.radians(config.fov / 2))
        options = create_mavlink_options(config)
        self._codec = Codec("test", options.component, None)
        node = Node(options, MessageRates.for_baud_rate(baud), self._write_packet)
        context = create_sink_context(config, True, command_queue, self.workers)
        capture = VideoCapture(options.capture_path, context, overlay=False)
        self._channel = channel = CommandChannel(command_queue)
        camera = CameraServer(
            node, channel, options.video_delay, get_stream_info, capture, has_overlay=False
        )
        self.component = Component(options, node, camera, sends_first=False)
        self.camera_state = create_camera_state(config)
        self.camera_state.get_attitude = self.component.get_attitude
        self.camera_state.get_geo_pose = self.component.get_geo_pose
        tracks = TrackManager(auto_select=True, has_spare=True)
        session = TrackingSession(
            tracks, history=FrameHistory(None), camera_state=self.camera_state
        )
        self.dispatcher = Dispatcher(session, command_queue)
        self._message_builder = MessageBuilder()

    def _write_packet(self, packet, system):
        if self.is_connected:
            self.autopilot.handle_packet(self._codec.encode(packet, system), self.now)

    def receive_bytes(self, data):
        if data and self.is_connected:
            for packet in self._codec.decode(data, is_complete=True):
                self.component.handle_packet(packet, self.now)

    def advance_frames(self, frame_count=1):
        for _ in range(frame_count * _TICKS_PER_FRAME):
            self.now += _TICK_SECONDS
            self.autopilot.heading += self.yaw_rate * _TICK_SECONDS
            self.receive_bytes(self.autopilot.step(self.now))
            self.component.handle_tick(self.now)

    def submit_command(self, command):
        self._channel.submit(command, lambda _: None)

    def create_frame(self, image=_BLANK_IMAGE):
        self.frame_index += 1
        frame = create_frame_from_image(image, FRAME_RATE, self.now)
        return replace(frame, capture_time=self.now, index=self.frame_index)

    def track_image(self, image):
        """Run one frame through the real tracker, and return its message."""
        frame = self.create_frame(image)
        track = self.dispatcher.process_frame(frame)
        message = self._message_builder.build_frame_message(frame, track, None)
        self.component.handle_output(create_frame_output(message, frame, 0, track), self.now)
        self.dispatcher.run_deferred_work(seconds=0)
        self.advance_frames()
        return message

    def play_results(
        self,
        state,
        frame_count=1,
        *,
        at=(10, 5),
        size=(40, 20),
        target=1,
        is_user_selected=True,
        label=None,
    ):
        """Send scripted results, with the target `at` degrees right of and below the axis."""
        x, y = np.divide(SIZE, 2) + self._focal_length * np.tan(np.radians(at))
        for _ in range(frame_count):
            frame = None if state == "no_signal" else self.create_frame()
            if frame is None:
                message = self._message_builder.build_no_signal_message()
            else:
                self.camera_state.attach_pose(frame)
                box = Box(x - size[0] / 2, y - size[1] / 2, *size)
                result = None if state == "idle" else Result(box, 1, State(state))
                message = self._message_builder.build_result_message(frame, result, target)
            message.label, self.latest_message = label, message
            target_id = None if state == "idle" else target
            output = FrameOutput(
                message, b"", frame, 0, target=target_id, is_user_selected=is_user_selected
            )
            self.component.handle_output(output, self.now)
            self.advance_frames()
        return self

    def observe_target(self, direction, **options):
        """Send one exact result for a target in a north, east, down `direction`.

        Returns its degrees from the optical axis, or infinity if it is outside the image.
        """
        forward, right, down = self.autopilot.get_camera_attitude().inverse.rotate_ray(direction)
        max_x, max_y = (forward * size / 2 / self._focal_length for size in SIZE)
        if abs(right) > max_x or abs(down) > max_y:
            self.play_results("lost", **options)
            return math.inf
        angles = np.degrees(np.arctan2([right, down], forward))
        self.play_results("tracking", at=angles, **options)
        return math.degrees(math.atan2(math.hypot(right, down), forward))

    def measure_axis_motion(self, start_attitude):
        """Return the degrees that the optical axis has moved since `start_attitude`."""
        rotation = start_attitude.inverse @ self.autopilot.get_camera_attitude()
        return math.degrees(math.acos(min(rotation.rotate_ray((1, 0, 0))[0], 1)))


def start_flight(autopilot, **keys):
    """Return a flight, by default with `gimbal`, that has read the parameters and set the rates."""
    return FlightSimulator(autopilot, **{"gimbal": True} | keys).play_results("idle", 70)


def create_rotation_matrix(yaw, pitch):
    """Return a camera's right, down and forward axes, as columns in those of a level camera."""
    rotation = cv2.Rodrigues(np.radians([0.0, yaw, 0.0]))[0]
    return rotation @ cv2.Rodrigues(np.radians([pitch, 0.0, 0.0]))[0]


def create_camera_matrix(size, focal_length):
    return np.array([[focal_length, 0, size[0] / 2], [0, focal_length, size[1] / 2], [0, 0, 1]])


class SimulatedScene:
    """A video as the scene of a virtual camera. It drifts, as seen from a passing aircraft."""

    FRAME_COUNT = 300
    OCCLUDED_FRAMES = range(150, 168)

    def __init__(self, sequence_directory):
        self._ground_truth = np.loadtxt(sequence_directory / "groundtruth_rect.txt", delimiter=",")
        self._images = islice(
            synthetic_video.read_video(sequence_directory / "video.mp4"), self.FRAME_COUNT
        )
        self._index = -1

    def advance_frame(self):
        self._index += 1
        self._image = next(self._images)
        if self._index in self.OCCLUDED_FRAMES:
            boxes = self._ground_truth[self.OCCLUDED_FRAMES]
            left, top = np.maximum(boxes[:, :2].min(0) - 30, 0).astype(int)
            right, bottom = ((boxes[:, :2] + boxes[:, 2:]).max(0) + 30).astype(int)
            occluder = self._image[top:bottom, left:right]
            occluder[...] = synthetic_video.create_texture(
                5, occluder.shape[1::-1], (20,) * 3, (70,) * 3
            )

    def get_drift(self):
        seconds = self._index / FRAME_RATE
        return np.array([5 * seconds + 4 * math.sin(seconds), -1.5 * seconds])

    def render_view(self, yaw, pitch):
        """Return the image, and the target's corners in normalised coordinates."""
        source = create_camera_matrix(self._image.shape[1::-1], FOCAL_LENGTH)
        rotation = create_rotation_matrix(yaw, pitch).T @ create_rotation_matrix(*self.get_drift())
        warp = create_camera_matrix(SIZE, FOCAL_LENGTH) @ rotation @ np.linalg.inv(source)
        x, y, w, h = self._ground_truth[self._index]
        corners = cv2.perspectiveTransform(np.array([[[x, y], [x + w, y + h]]]), warp)[0]
        image = cv2.warpPerspective(self._image, warp, SIZE, borderMode=cv2.BORDER_REPLICATE)
        return image, corners / SIZE

    def get_bearing(self):
        """Return the yaw and pitch that centre the target in the first frame."""
        x, y, w, h = self._ground_truth[0]
        right, down = [x + w / 2, y + h / 2] - np.divide(self._image.shape[1::-1], 2)
        return np.degrees(
            [math.atan2(right, FOCAL_LENGTH), -math.atan2(down, math.hypot(right, FOCAL_LENGTH))]
        )
