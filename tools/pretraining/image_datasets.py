"""Readers of still-image detection data sets, in their official layouts."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import Image

_VISDRONE_CLASS_IDS = range(1, 11)  # 0 is an ignored region, and 11 is "others"


class Instance(NamedTuple):
    label: str
    box: list[float]  # x, y, w, h in pixels
    polygons: list[list[float]]  # outlines as x0, y0, x1, y1, ...; empty without a mask


class AnnotatedImage(NamedTuple):
    path: Path
    instances: list[Instance]


def read_pascal_voc(directory: Path) -> Iterator[AnnotatedImage]:
    """PASCAL VOC's layout, which HIT-UAV also uses. Skips objects marked as difficult."""
    for path in sorted((directory / "Annotations").glob("*.xml")):
        mask_path = directory / "SegmentationObject" / f"{path.stem}.png"
        instance_ids = np.asarray(Image.open(mask_path)) if mask_path.exists() else None
        instances = []
        for instance_id, element in enumerate(ElementTree.parse(path).iterfind("object"), 1):
            label = element.findtext("name", "")
            if element.findtext("difficult") == "1" or label == "DontCare":
                continue
            left, top, right, bottom = (
                float(element.findtext(f"bndbox/{key}", ""))
                for key in ("xmin", "ymin", "xmax", "ymax")
            )
            polygons = []
            if instance_ids is not None:
                mask = (instance_ids == instance_id).view(np.uint8)
                contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
                polygons = [(cv2.approxPolyDP(c, 1, True) + 0.5).ravel().tolist() for c in contours]
            box = [left - 1, top - 1, right - left + 1, bottom - top + 1]  # VOC counts from 1
            instances.append(Instance(label, box, polygons))
        yield AnnotatedImage(directory / "JPEGImages" / f"{path.stem}.jpg", instances)


def read_coco(directory: Path) -> Iterator[AnnotatedImage]:
    """COCO's val2017 split. Skips crowd regions, and images that are not on disk."""
    content = json.loads((directory / "annotations/instances_val2017.json").read_bytes())
    labels = {category["id"]: category["name"] for category in content["categories"]}
    instances: defaultdict[int, list[Instance]] = defaultdict(list)
    for annotation in content["annotations"]:
        if not annotation["iscrowd"]:
            label = labels[annotation["category_id"]]
            instance = Instance(label, annotation["bbox"], annotation["segmentation"])
            instances[annotation["image_id"]].append(instance)
    for image in content["images"]:
        if (path := directory / "val2017" / image["file_name"]).exists():
            yield AnnotatedImage(path, instances[image["id"]])


def read_visdrone(directory: Path) -> Iterator[AnnotatedImage]:
    """VisDrone2019-DET. Skips truncated and heavily occluded objects."""
    for path in sorted((directory / "annotations").glob("*.txt")):
        rows = np.loadtxt(path, delimiter=",", usecols=range(8), ndmin=2).tolist()
        instances = [
            Instance(f"visdrone-{class_id:g}", box, [])
            for *box, _, class_id, truncation, occlusion in rows
            if class_id in _VISDRONE_CLASS_IDS and not truncation and occlusion < 2
        ]
        yield AnnotatedImage(directory / "images" / f"{path.stem}.jpg", instances)
