"""Camera geometry: intrinsics, calibration files, rotations and the pose of each frame."""
