import numpy as np
import pytest
from annotated_clips import (
    decode_frame_index,
    get_box,
    write_ground_truth,
    write_images,
    write_otb_sequence,
    write_video,
)

from edgetrack.evaluation.datasets import find_sequences
from edgetrack.evaluation.groundtruth import DatasetError
from support import synthetic_video


def read_frame_indices(root, *patterns):
    return {
        sequence.name: [decode_frame_index(frame) for frame in sequence.read_frames()]
        for sequence in find_sequences(root, patterns)
    }


def test_find_sequences_ignores_archive_metadata_and_symlink_loops(tmp_path):
    write_otb_sequence(tmp_path / "otb/Boy", 3)
    write_otb_sequence(tmp_path / "otb/deep/Girl", 2)
    write_ground_truth(tmp_path / "__MACOSX/Boy/groundtruth_rect.txt", range(1))
    (tmp_path / "otb/Boy/img/._0001.jpg").write_bytes(b"fork")
    (tmp_path / "otb/loop").symlink_to(tmp_path)
    assert read_frame_indices(tmp_path) == {"Boy": [0, 1, 2], "Girl": [0, 1]}
    assert read_frame_indices(tmp_path / "otb/Boy") == {"Boy": [0, 1, 2]}
    assert read_frame_indices(tmp_path, "deep/g*") == {"Girl": [0, 1]}


def test_otb_partial_annotation_uses_frame_range(tmp_path):
    write_images(tmp_path / "David/img", 770)
    write_ground_truth(tmp_path / "David/groundtruth_rect.txt", range(299, 770))
    write_images(tmp_path / "Football1/img", 81)
    write_ground_truth(tmp_path / "Football1/groundtruth_rect.txt", range(74))
    frame_indices = read_frame_indices(tmp_path)
    assert frame_indices["David"] == [index % 25 for index in range(299, 770)]
    assert frame_indices["Football1"] == [index % 25 for index in range(74)]


def test_otb_numbered_targets_are_separate_sequences(tmp_path):
    write_images(tmp_path / "Human4/img", 2)
    (tmp_path / "Human4/groundtruth_rect.1.txt").write_text("\n")
    write_ground_truth(tmp_path / "Human4/groundtruth_rect.2.txt", range(2))
    write_ground_truth(tmp_path / "Human4/groundtruth_rect.3.txt", range(2))
    assert list(read_frame_indices(tmp_path)) == ["Human4.2", "Human4.3"]


@pytest.mark.parametrize("images", ["color", "."])
def test_vot_polygons_become_axis_aligned_boxes(tmp_path, images):
    write_images(tmp_path / "bag" / images, 2, "{:08}.jpg")
    (tmp_path / "bag/groundtruth.txt").write_text("5,0,10,5,5,10,0,5\n" * 2)
    (tmp_path / "list.txt").write_text("bag\n")
    [sequence] = find_sequences(tmp_path)
    assert sequence.ground_truth.tolist() == [[0, 0, 10, 10]] * 2
    assert [decode_frame_index(frame) for frame in sequence.read_frames()] == [0, 1]


def test_got10k_absence_label_masks_boxes(tmp_path):
    directory = tmp_path / "val/GOT-10k_Val_000001"
    write_images(directory, 3, "{:08}.jpg")
    write_ground_truth(directory / "groundtruth.txt", range(3))
    (directory / "absence.label").write_text("0\n1\n0\n")
    [sequence] = find_sequences(tmp_path)
    assert np.isnan(sequence.ground_truth[:, 0]).tolist() == [False, True, False]


def test_lasot_absence_files_mask_boxes(tmp_path):
    directory = tmp_path / "airplane/airplane-1"
    write_images(directory / "img", 4, "{:08}.jpg")
    write_ground_truth(directory / "groundtruth.txt", range(4))
    (directory / "full_occlusion.txt").write_text("0,1,0,0")
    (directory / "out_of_view.txt").write_text("0,0,0,1\n")
    [sequence] = find_sequences(tmp_path)
    assert np.isnan(sequence.ground_truth[:, 0]).tolist() == [False, True, False, True]


def test_read_frames_with_lost_frame_raises(tmp_path):
    synthetic_video.zero_packet(
        synthetic_video.encode_video(tmp_path / "clip.mp4", "-bf 0", frames=20), 14
    )
    write_ground_truth(tmp_path / "clip.txt", range(20))
    with pytest.raises(DatasetError, match="frame 14 is lost"):
        read_frame_indices(tmp_path)


def test_uav123_recordings_are_split_by_config(tmp_path):
    write_images(tmp_path / "data_seq/UAV123/bird1", 12, "{:06}.jpg")
    write_images(tmp_path / "data_seq/UAV123/car1_s", 2, "{:06}.jpg")
    write_ground_truth(tmp_path / "anno/UAV123/bird1_1.txt", range(3))
    write_ground_truth(tmp_path / "anno/UAV123/bird1_2.txt", range(6, 10))
    write_ground_truth(tmp_path / "anno/UAV123/car1_s.txt", range(2))
    write_ground_truth(tmp_path / "anno/UAV123/att/bird1_1.txt", range(1))
    write_ground_truth(tmp_path / "anno/UAV20L/bird1.txt", range(12))
    with pytest.raises(DatasetError, match=r"12 frames, but .*bird1_2.txt has 4 boxes"):
        find_sequences(tmp_path)
    (tmp_path / "configSeqs.m").write_text(
        "seqUAV123={struct('name','bird1_1','path','D:\\bird1\\','startFrame',1,'endFrame',3),...\n"
        "struct('name','bird1_2','path','D:\\bird1\\','startFrame',7,'endFrame',10,'nz',6)};\n"
    )
    assert read_frame_indices(tmp_path) == {
        "bird1_1": [0, 1, 2],
        "bird1_2": [6, 7, 8, 9],
        "car1_s": [0, 1],
        "bird1": list(range(12)),
    }


def test_find_sequences_pairs_video_with_adjacent_ground_truth(tmp_path):
    write_video(tmp_path / "flights/Morning.MP4", 3)
    write_ground_truth(tmp_path / "flights/morning.csv", range(3))
    write_video(tmp_path / "flights/unlabelled.mp4", 1)
    write_video(tmp_path / "walk/anything.avi", 2)
    write_images(tmp_path / "walk", 1, "thumbnail.jpg")
    write_ground_truth(tmp_path / "walk/GroundTruth.TXT", range(2))
    assert read_frame_indices(tmp_path) == {"Morning": [0, 1, 2], "walk": [0, 1]}


def test_find_sequences_accepts_non_utf8_name(tmp_path):
    write_video(tmp_path / "clip.mp4", 2)
    (tmp_path / "clip.mp4").rename(tmp_path / "caf\udce9.mp4")
    write_ground_truth(tmp_path / "caf\udce9.txt", range(2))
    assert read_frame_indices(tmp_path) == {"caf\udce9": [0, 1]}


def test_sequence_starts_at_first_visible_frame(tmp_path):
    write_video(tmp_path / "clip.mp4", 3)
    (tmp_path / "clip.txt").write_text("0,0,0,0\n11,20,24,24\n12,20,24,24\n")
    assert read_frame_indices(tmp_path) == {"clip": [1, 2]}
    assert find_sequences(tmp_path)[0].ground_truth[0].tolist() == get_box(1)


def test_find_sequences_error_lists_every_invalid_sequence(tmp_path):
    write_otb_sequence(tmp_path / "a", 5)
    write_ground_truth(tmp_path / "a/groundtruth_rect.txt", range(4))
    write_video(tmp_path / "b/video.mp4", 6)
    write_ground_truth(tmp_path / "b/groundtruth.txt", range(7))
    write_ground_truth(tmp_path / "c/groundtruth.txt", range(2))
    (tmp_path / "c/video.mp4").write_bytes(b"not video")
    write_ground_truth(tmp_path / "d/groundtruth.txt", range(0))
    with pytest.raises(DatasetError) as raised:
        find_sequences(tmp_path)
    a, b, c, d = str(raised.value).splitlines()
    assert "has 5 frames" in a and "has 4 boxes" in a
    assert "has 6 frames" in b and "has 7 boxes" in b
    assert "not a video" in c
    assert "contains no box" in d


def test_find_sequences_without_match_raises(tmp_path):
    with pytest.raises(DatasetError, match="no sequence under"):
        find_sequences(tmp_path)
    write_otb_sequence(tmp_path / "Boy", 1)
    with pytest.raises(DatasetError, match="matches 'Girl'"):
        find_sequences(tmp_path, ["Boy", "Girl"])
