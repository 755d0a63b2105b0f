"""A textured square on a textured background, as frames, files and live pipelines."""

import functools
import subprocess

import av
import cv2
import numpy as np

SIZE = (320, 240)
TARGET_SIZE = 40
BOX = (60, 100, TARGET_SIZE, TARGET_SIZE)
BOX_FLAG = ("--box", ",".join(map(str, BOX)))
VARIABLE_RATE = r"-vf select=lt(n\,30)+not(mod(n\,3)) -fps_mode vfr"
VARIABLE_FRAMES = [*range(30), *range(30, 60, 3)]


@functools.cache
def create_texture(seed, size, low, high):
    coarse = np.random.default_rng(seed).integers(low, high, (size[1] // 5, size[0] // 5, 3))
    return cv2.resize(coarse.astype(np.uint8), size, interpolation=cv2.INTER_CUBIC)


def create_target_texture(seed=1):
    return create_texture(seed, (TARGET_SIZE, TARGET_SIZE), (0, 0, 150), (90, 200, 255))


def get_box(index):
    return (BOX[0] + 2 * index, BOX[1] + index // 2, TARGET_SIZE, TARGET_SIZE)


def render_frame(index):
    frame = create_texture(0, SIZE, (90, 70, 30), (150, 120, 70)).copy()
    x, y, w, h = get_box(index)
    frame[y : y + h, x : x + w] = create_target_texture()
    return frame


def render_thermal_frame(index):
    """Like a radiometric camera's frame: every pixel has the same high byte."""
    return cv2.cvtColor(render_frame(index), cv2.COLOR_BGR2GRAY).astype(np.uint16) + 0x7400


def run_ffmpeg(*arguments, **options):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    subprocess.run(command, check=True, **options)


def encode_video(path, options="", frames=60, render=render_frame):
    """Encodes with the ffmpeg program, as H.264 unless `options` override that."""
    images = [render(index) for index in range(frames)]
    pixel_format = "gray16le" if images[0].dtype == np.uint16 else "bgr24"
    height, width = images[0].shape[:2]
    input_options = f"-f rawvideo -pix_fmt {pixel_format} -s {width}x{height} -r 30 -i -"
    default_options = (
        "-c:v libx264 -preset veryfast -pix_fmt yuv420p -g 15 -threads 1 -movflags +faststart"
    )
    run_ffmpeg(
        *f"{input_options} {default_options} {options}".split(),
        path,
        input=b"".join(map(np.ndarray.tobytes, images)),
    )
    return path


def list_packets(path):
    """Returns the byte offset and size of each video packet."""
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def zero_packet(path, index):
    position, size = list_packets(path)[index]
    with path.open("r+b") as file:
        file.seek(position)
        file.write(bytes(size))


def read_i420(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray() for frame in container.decode(video=0)]


def write_video(path, frames=30):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), 30, SIZE)
    for index in range(frames):
        writer.write(render_frame(index))
    writer.release()
    return path


def read_video(path):
    video = cv2.VideoCapture(str(path))
    while (read := video.read())[0]:
        yield read[1]


def build_still_pipeline(directory, zoom=1, pixel_format="I420", rate=30, render=render_frame):
    """Returns a live GStreamer pipeline that repeats frame 0."""
    path = directory / f"still{zoom}.png"
    cv2.imwrite(str(path), cv2.resize(render(0), None, fx=zoom, fy=zoom))
    return (
        f"filesrc location={path} ! pngdec ! videoconvert ! video/x-raw,format={pixel_format} "
        f"! imagefreeze is-live=true ! video/x-raw,framerate={rate}/1"
    )


def create_camera_source(directory, **options):
    return "gst:" + build_still_pipeline(directory, **options)


def is_near(box, expected, tolerance=0.2):
    """Whether each edge is within `tolerance` times the larger side of `expected`."""
    edges = [np.array([x, y, x + w, y + h]) for x, y, w, h in (box, expected)]
    return np.abs(edges[0] - edges[1]).max() <= tolerance * max(expected[2:])


OTHER_BOX = (220, 30, 50, 50)


def render_two_target_frame(index):
    """Adds a second, stationary square."""
    frame, (x, y, w, h) = render_frame(index), OTHER_BOX
    frame[y : y + h, x : x + w] = create_texture(2, (w, h), (0, 150, 0), (120, 255, 120))
    return frame
