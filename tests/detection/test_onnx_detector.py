"""`--acquire MODEL.onnx`, on FastestDet and on generated models with each YOLO output layout."""

import json

import numpy as np
import pytest

from edgetrack.detection.onnx_detector import OnnxDetector
from support.process import run_edgetrack
from support.synthetic_video import read_video, write_video

INPUT_SIZE = 64
CELL_COUNT = 8**2 + 4**2 + 2**2
IMAGE = np.zeros((240, 320, 3), np.uint8)
# The image is scaled by 0.2 and padded with 8 rows, so this input box is EXPECTED_BOX.
CENTRE_BOX, CORNER_BOX, EXPECTED_BOX = (16, 32, 8, 8), (12, 28, 20, 36), (60, 100, 40, 40)


def encode_varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode_varint(value >> 7)


def encode_message(*fields):
    """Encodes (field number, value) pairs as a Protocol Buffers message."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += encode_varint(number << 3) + encode_varint(value)
        else:
            content = value.encode() if isinstance(value, str) else value
            encoded += encode_varint(number << 3 | 2) + encode_varint(len(content)) + content
    return encoded


def encode_value_info(name, shape):
    dimensions = [(1, encode_message((2 if isinstance(d, str) else 1, d))) for d in shape]
    tensor_type = encode_message((1, 1), (2, encode_message(*dimensions)))
    return encode_message((1, name), (2, encode_message((1, tensor_type))))


def encode_tensor(name, array):
    data_type = {"float32": 1, "int64": 7}[array.dtype.name]
    dimensions = [(1, size) for size in array.shape]
    return encode_message(*dimensions, (2, data_type), (8, name), (9, array.tobytes()))


def write_model(path, output, names=None, input_shape=(1, 3, INPUT_SIZE, INPUT_SIZE)):
    """Writes a model that returns `output` for any image."""
    output = np.float32(output)[None]
    nodes = [
        ("GlobalAveragePool", ["image"], "pooled"),
        ("Flatten", ["pooled"], "features"),
        ("Gemm", ["features", "weights", "bias"], "values"),
        ("Reshape", ["values", "shape"], "output"),
    ]
    graph = encode_message(
        *[
            (1, encode_message(*[(1, name) for name in inputs], (2, result), (4, operator)))
            for operator, inputs, result in nodes
        ],
        (2, "graph"),
        (5, encode_tensor("weights", np.zeros((3, output.size), np.float32))),
        (5, encode_tensor("bias", output.ravel())),
        (5, encode_tensor("shape", np.int64(output.shape))),
        (11, encode_value_info("image", input_shape)),
        (12, encode_value_info("output", output.shape)),
    )
    metadata = [(14, encode_message((1, "names"), (2, repr(names))))] if names else []
    path.write_bytes(encode_message((1, 8), (7, graph), (8, encode_message((2, 13))), *metadata))
    return path


def create_rows(row_count, class_count, has_objectness, class_id=2):
    """Returns an object with a score of 0.9, a duplicate of it, and one with a score of 0.1."""
    rows = np.zeros((row_count, 4 + has_objectness + class_count))
    rows[:, 4] = has_objectness
    rows[:3, :4] = CENTRE_BOX, CENTRE_BOX, (48, 32, 8, 8)
    rows[:3, 4 + has_objectness + class_id] = 0.9, 0.8, 0.1
    return rows


NAMES = {0: "hen", 1: "duck", 2: "fox"}
END_TO_END_ROWS = [(*CORNER_BOX, 0.9, 2), (44, 28, 52, 36, 0.1, 2)] + [(0,) * 6] * 298


@pytest.mark.parametrize(
    ("output", "names", "expected_label"),
    [
        (create_rows(CELL_COUNT, 3, False).T, NAMES, "fox"),
        (create_rows(CELL_COUNT, 3, False).T, None, "2"),
        (create_rows(CELL_COUNT, 80, False).T, None, "car"),
        (create_rows(CELL_COUNT, 3, False), NAMES, "fox"),
        (create_rows(3 * CELL_COUNT, 3, True), list(NAMES.values()), "fox"),
        (create_rows(3 * CELL_COUNT, 80, True), None, "car"),
        (create_rows(3 * CELL_COUNT, 1, True, class_id=0), None, "0"),
        (END_TO_END_ROWS, NAMES, "fox"),
    ],
    ids=["v8", "v8 unnamed", "v8 COCO", "v8 rows", "v5", "v5 COCO", "v5 one class", "v10"],
)
def test_yolo_layout_gives_box_score_and_label(tmp_path, output, names, expected_label):
    path = write_model(tmp_path / "model.onnx", output, names)
    ((box, score, label),) = OnnxDetector(path).detect(IMAGE)
    assert (*box, score) == pytest.approx((*EXPECTED_BOX, 0.9)) and label == expected_label
    assert len(OnnxDetector(path, min_score=0.05).detect(IMAGE)) == 2
    assert OnnxDetector(path, min_score=0.95).detect(IMAGE) == []


def test_dynamic_input_size_defaults_to_640(tmp_path):
    shape = ("batch", 3, "height", "width")
    path = write_model(tmp_path / "model.onnx", END_TO_END_ROWS, input_shape=shape)
    ((box, _, _),) = OnnxDetector(path).detect(IMAGE)
    assert box == pytest.approx((6, -26, 4, 4))


def test_unusable_model_reports_cause(tmp_path):
    path = tmp_path / "model.onnx"
    with pytest.raises(ValueError, match=r"model\.onnx: No such file"):
        OnnxDetector(path)
    for output in (np.ones(1000), np.full((CELL_COUNT, 85), -0.5)):
        with pytest.raises(ValueError, match=r"output layout, \(1, .*is unknown"):
            OnnxDetector(write_model(path, output))
    with pytest.raises(ValueError, match=r"input layout, \(1, 64, 64, 3\), is unknown"):
        OnnxDetector(write_model(path, END_TO_END_ROWS, input_shape=(1, 64, 64, 3)))
    for content in (path.read_bytes()[:500], b"<html>Not found</html>", b""):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not an ONNX model, or is truncated"):
            OnnxDetector(path)


def test_fastestdet_reproduces_reference_detections(data_directory):
    directory = data_directory / "crowds/mot15_TUD-Campus"
    reference = np.loadtxt(directory / "det.txt", delimiter=",")
    detector = OnnxDetector(data_directory / "peer-models/fastestdet.onnx")
    detections = detector.detect(next(iter(read_video(directory / "video.mp4"))))
    actual = sorted((*box, score) for box, score, label in detections if label == "person")
    expected = sorted(reference[reference[:, 0] == 1, 2:7].tolist())
    np.testing.assert_allclose(actual, expected, atol=1.5)


def test_run_on_file_detects_from_first_frame_and_is_repeatable(tmp_path):
    def run_tracker(*flags):
        lines = run_edgetrack("run", video, "--acquire", model, *flags).stdout.splitlines()
        return [(m["state"], m["label"], m["box"]) for m in map(json.loads, lines)]

    video = write_video(tmp_path / "video.mp4", 8)
    model = write_model(tmp_path / "model.onnx", END_TO_END_ROWS, NAMES)
    results = run_tracker()
    assert len(results) == 8 and results[0] == ("tracking", "fox", list(EXPECTED_BOX))
    assert run_tracker() == results
    assert run_tracker("--min-score", 0.95) == [("idle", None, None)] * 8
