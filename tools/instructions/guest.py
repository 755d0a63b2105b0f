"""Runs inside qemu: tracks the clips with a marker system call before and after each update.

It ends by printing its memory map, which converts the plugin's addresses to file offsets.
"""

import os
import sys
from pathlib import Path

import numpy as np

from edgetrack import METHODS, Tracker

MARKER = 0x6ED6E012  # as in plugin.c; umask keeps only the low bits, an ordinary 022
# A network's work is the same in every frame, and takes seconds here.
NETWORKS, NETWORK_UPDATES = ("nano3", "nano3-ort"), 2


def main(name: str, clip_directory: Path) -> None:
    if name not in METHODS:
        import cv2

        from tools.baselines import BaselineTracker
        from tools.paths import get_data_directory

        cv2.setNumThreads(1)
        model_directory = get_data_directory() / "peer-models"
    for path in sorted(clip_directory.glob("*.npy")):
        first_frame, *frames = np.load(path, mmap_mode="r")
        tracker = Tracker(name) if name in METHODS else BaselineTracker(name, model_directory)
        tracker.init(first_frame, np.loadtxt(path.with_suffix(".txt")).tolist())
        if name in NETWORKS:
            tracker.update(frames[0])  # the first update also allocates the network
            frames = frames[1 : 1 + NETWORK_UPDATES]
        for frame in map(np.asarray, frames):
            os.umask(MARKER)
            tracker.update(frame)
            os.umask(MARKER)
    print(Path("/proc/self/maps").read_text())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
