import numpy as np
import pytest

from edgetrack.evaluation import groundtruth
from edgetrack.evaluation.groundtruth import DatasetError, read_boxes

BOXES = [[1.5, 2, 30, 40], [5, 6, 70, 80.25]]


@pytest.fixture
def parse_boxes(tmp_path):
    def parse_boxes(content):
        path = tmp_path / "groundtruth.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_boxes(path)

    return parse_boxes


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,30,40\n5,6,70,80.25",
        "1.5\t2\t30\t40\r\n5\t6\t70\t80.25\r\n",
        " 1.5  2 30 40 \r5 6   70 80.25\r",
        "1.5, 2, 30, 40,\n5,\t6,\t70,\t80.25\n",
        "\ufeff1.5,2,30,40\n\n,,,\n5,6,70,80.25\n\n\n",
        "1,5;2;30;40\n5;6;70;80,25\n",
        "1,5\t2\t30\t40\n5\t6\t70\t80,25\n",
        '"1.5","2","30","40"\n"5","6","70","80.25"\n',
        "Flight 7, take 2\n\nX,Y,Width,Height\n1.5,2,30,40\n# occluded soon\n5,6,70,80.25\n",
        "frame,w,h,x,y\n1,30,40,1.5,2\n2,70,80.25,5,6\n",
        "# y x h w\n2 1.5 40 30\n6 5 80.25 70\n",
        "x1,y1,x2,y2,label\n1.5,2,31.5,42,\n5,6,75,86.25,\n",
        "frame,id,xmin,ymin,xmax,ymax,occluded,lost\n0,0,1.5,2,31.5,42,0,0\n1,0,5,6,75,86.25,1,0\n",
        "x,y,w,h,label\n1.5,2,30,40,a;b\n5,6,70,80.25,c\td\n",
        "cx,cy,w,h\n16.5,22,30,40\n40,46.125,70,80.25\n",
        "note\tbb_left\tbb_top\tbb_width\tbb_height\n\t1.5\t2\t30\t40\nhi\t5\t6\t70\t80.25\n",
        "file,width,height,xmin,ymin,xmax,ymax\na,640,480,1.5,2,31.5,42\nb,640,480,5,6,75,86.25\n",
        "#,X (px),Y (px),W (px),H (px)\n1,1.5,2,30,40\n2,5,6,70,80.25\n",
        "1.5e0,2,3e1,+40\n5,6,70,80.25\n",
        "1.5,2,31.5,2,31.5,42,1.5,42\n40,6,75,50,40,86.25,5,50\n",
    ],
)
def test_read_boxes_is_independent_of_csv_dialect(parse_boxes, text):
    np.testing.assert_array_equal(parse_boxes(text), BOXES)


@pytest.mark.parametrize(
    "line",
    ["NaN,NaN,NaN,NaN", "0,0,0,0", "5,5,0,9", "-1,-1,-1,-1", "0", "nan", "1,2,nan,4,5,6,7,8"],
)
def test_read_boxes_absence_marker_gives_nan(parse_boxes, line):
    boxes = parse_boxes(f"1,2,3,4\n{line}\n1,2,3,4")
    assert np.isnan(boxes).sum(axis=1).tolist() == [0, 4, 0]


@pytest.mark.parametrize("line", ["1,,,,,", "1", "1,1,2,3,4,1", "1,1,2,3,4,TRUE"])
def test_read_boxes_absence_under_header_gives_nan(parse_boxes, line):
    boxes = parse_boxes(f"frame,x,y,w,h,lost\n0,1,2,3,4,0\n{line}\n2,1,2,3,4,")
    assert np.isnan(boxes).sum(axis=1).tolist() == [0, 4, 0]


def test_read_boxes_blank_cells_mean_absence_without_frame_column(parse_boxes):
    assert np.isnan(parse_boxes("x,y,w,h\n1,2,3,4\n,,,\n\n1,2,3,4")[:, 0]).tolist() == [
        False,
        True,
        False,
    ]
    assert len(parse_boxes("frame,x,y,w,h\n0,1,2,3,4\n,,,,\n1,1,2,3,4")) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2,3,4\n1,2,3\n", "line 2: 3 numbers"),
        ("1,2,3,4\n\n1,2,3,4O\n", "line 3: '4O' is not a number"),
        ("1,2,3,4O\n", "line 1: '4O' is not a number"),
        ("1,2,3,4\n1,,3,4\n", "line 2: '' is not a number"),
        ("1,5 2,5 3,5 4,5\n", "'5 2' is not a number"),
        ("1,2,3,4\n#N/A,2,3,4\n", "line 2: '#N/A' is not a number"),
        ("x,y,radius,angle\n1,2,3,4\n", "a box is x, y, w, h"),
        ("a,b,c,d,e,f,g,i\n1,2,3,4,5,6,7,8\n", "a box is x, y, w, h"),
        ("x,y,w,h,x,y,w,h\n1,2,3,4,5,6,7,8\n", "more than one box"),
        ("x,y,w,h\n1,2,3,4,5,6,7,8\n", "8 cells, but the header has 4"),
        ("x,y,w,h,label\n1,,3,4,car\n", "line 2: '' is not a number"),
        ("frame,x,y,w,h\n0,1,2,3,4\n2,1,2,3,4\n", "line 3: frame 2 follows 0"),
        ("frame,x,y,w,h\n0,1,2,3,4\nend\n", "line 3: 'end' is not a number"),
        ("m10,20,3,2,0,6\n", "segmentation mask"),
        ("1,2,3,4".encode("utf-16"), "not UTF-8"),
    ],
)
def test_read_boxes_invalid_line_error_names_cause(parse_boxes, content, message):
    with pytest.raises(DatasetError, match=f"truth.txt.*{message}"):
        parse_boxes(content)


def test_read_boxes_oversized_file_raises(parse_boxes, monkeypatch):
    monkeypatch.setattr(groundtruth, "MAX_FILE_BYTES", 10)
    with pytest.raises(DatasetError, match="over the limit"):
        parse_boxes("1,2,3,4\n" * 2)
