"""Convert data sets of the Cell Tracking Challenge to OTB's layout, with a sequence for each cell.

Video 01 of each set goes to OUTPUT_DIRECTORY/01, and video 02 to OUTPUT_DIRECTORY/02. They are the
fine-tuning example of docs/training.md.
"""

from pathlib import Path

import click
import cv2
import numpy as np
from skimage.measure import regionprops

_SCALE = 0.5
_WHITE_PERCENTILE = 99.8
_MIN_FRAME_COUNT = 20


def convert_video(video_directory: Path, output_directory: Path) -> None:
    """A cell's box is the bounds of its tracking marker."""
    image_directory = output_directory / "images" / video_directory.parent.name
    image_directory.mkdir(parents=True)
    tracks: dict[int, dict[Path, list[float]]] = {}
    for path in sorted(video_directory.glob("t*.tif")):
        image = np.asarray(cv2.imread(str(path), cv2.IMREAD_UNCHANGED), np.float32)
        image = np.asarray(cv2.resize(image, None, None, _SCALE, _SCALE, cv2.INTER_AREA))
        levels = np.interp(image, np.percentile(image, (0, _WHITE_PERCENTILE)), (0, 255))
        image_path = image_directory / f"{path.stem[1:]}.png"
        cv2.imwrite(str(image_path), levels.astype(np.uint8))
        markers = cv2.imread(f"{video_directory}_GT/TRA/man_track{path.name[1:]}", -1)
        for region in regionprops(markers):  # type: ignore[no-untyped-call]
            top, left, bottom, right = (_SCALE * edge for edge in region.bbox)
            tracks.setdefault(region.label, {})[image_path] = [
                left,
                top,
                right - left,
                bottom - top,
            ]
    for label, boxes in tracks.items():
        if len(boxes) >= _MIN_FRAME_COUNT:
            directory = output_directory / f"{video_directory.parent.name}-{label:03}"
            (directory / "img").mkdir(parents=True)
            for image_path in boxes:
                (directory / "img" / image_path.name).hardlink_to(image_path)
            np.savetxt(directory / "groundtruth_rect.txt", list(boxes.values()), "%g", ",")


@click.command(help=__doc__)
@click.argument("output_directory", type=click.Path(file_okay=False, path_type=Path))
@click.argument("set_directories", nargs=-1, type=click.Path(exists=True, path_type=Path))
def main(output_directory: Path, set_directories: tuple[Path, ...]) -> None:
    for directory in set_directories:
        for name in ("01", "02"):
            convert_video(directory / name, output_directory / name)


if __name__ == "__main__":
    main()
