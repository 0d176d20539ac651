"""Writes model-labeled tables of additional faces and backgrounds to IMAGES/more.

YuNet-n provides the boxes, and rejects backgrounds that contain a face. The angles are the mean
of two FSA-Nets over each face and its mirror image.
"""

import csv
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from baselines import WEIGHTS_SUBDIRECTORY, YunetDetector
from public_datasets import PublicDatasets

from face_svm_ros.evaluation.matching import compute_box_iou_matrix
from face_svm_ros.media.images import read_image
from face_svm_ros.media.labels import ANGLE_COLUMNS, BOX_COLUMNS
from face_svm_ros.results import Box
from face_svm_ros.vision.tile import Pixels

MIN_LABEL_SCORE = 0.8  # A YuNet detection above this score becomes a label.
MIN_DETECTION_SCORE = 0.6  # One above this score disqualifies a background.
MAX_IMAGE_SIDE_PX = 480  # Larger images are downscaled for YuNet.
MIN_FACE_HEIGHT_PX = 28
MIN_PORTRAIT_SIDE_PX = 200
MASKED_FACE_WEIGHT = 4
MAX_CHILD_AGE = 12
INDOOR_CATEGORIES = {"Bedroom", "Kitchen", "LivingRoom", "Office", "Store"}


class PseudoLabeler:
    def __init__(self, datasets: PublicDatasets) -> None:
        self._datasets = datasets
        self._image_directory = datasets.image_directory
        self._detector = YunetDetector(
            datasets.image_directory / WEIGHTS_SUBDIRECTORY,
            is_fast=False,
            score_threshold=MIN_DETECTION_SCORE,
        )

    def generate_face_rows(self) -> Iterator[list[object]]:
        yield from self._generate_mask_dataset_rows()
        for paths, is_tight_crop in (self._list_full_images(), False), (self._list_crops(), True):
            for path in paths:
                image = read_image(path)
                for box, score in self._detect_boxes(image, is_tight_crop):
                    if score > MIN_LABEL_SCORE:
                        yield self._create_row(path, image, box)
        for path in self._list_files("cfp/Data/Images/*/*/profile/*.jpg"):
            image = read_image(path)
            for box, _ in self._detect_boxes(image, is_tight_crop=True)[:1]:
                yield self._create_row(path, image, box)

    def generate_box_rows(self) -> Iterator[list[object]]:
        """Yield every face of images whose backgrounds show torsos, hands and printed clothes."""
        wider_labels = self._image_directory / "wider_labelv2" / "val" / "labelv2.txt"
        for fields in map(str.split, wider_labels.read_text().splitlines()):
            if fields[0] == "#":
                image_name = f"wider_val/{fields[1]}"
            else:
                left, top, right, bottom = map(float, fields[:4])
                yield [image_name, left, top, right - left, bottom - top]
        for path in self._list_files("wiki/*/*.jpg")[::16]:
            image = read_image(path)
            if min(image.shape[:2]) >= MIN_PORTRAIT_SIDE_PX:
                match self._detect_boxes(image):
                    case [(box, score)] if score > MIN_LABEL_SCORE:
                        yield [path.relative_to(self._image_directory), *np.round(box, 1)]

    def generate_background_rows(self, is_test: bool) -> Iterator[list[object]]:
        """Yield the images without a face. A third of the outdoor scenes are the test split."""
        scene_paths = self._list_files("scenes15/*/*/*.jpg")
        outdoor_paths = (path for path in scene_paths if path.parent.name not in INDOOR_CATEGORIES)
        test_paths = {path for path in outdoor_paths if zlib.crc32(path.name.encode()) % 3 == 0}
        object_paths = self._list_files("cats_dogs/t*_set/*/*.jpg")[::2]
        object_paths += self._list_files("caltech101/*/*")[::4]
        for path in sorted(test_paths if is_test else {*scene_paths, *object_paths} - test_paths):
            if not self._detect_boxes(read_image(path)):
                yield [path.relative_to(self._image_directory)]

    def _generate_mask_dataset_rows(self) -> Iterator[list[object]]:
        """Yield the labeled faces, each with YuNet's box if one matches the label's."""
        for path, labels in self._datasets.read_face_labels("train_masks", "masked").items():
            image = read_image(path)
            boxes = [box for box, _ in self._detect_boxes(image)]
            for label in labels:
                ious = compute_box_iou_matrix([label.box], boxes)[0]
                box = boxes[ious.argmax()] if ious.max(initial=0) > 0.4 else label.box
                weight = MASKED_FACE_WEIGHT if label.tag == "1" else 1
                yield self._create_row(path, image, box, weight)

    def _list_full_images(self) -> list[Path]:
        with (self._image_directory / "celeba_meta" / "list_eval_partition.csv").open() as file:
            test_ids = {row["image_id"] for row in csv.DictReader(file) if row["partition"] == "2"}
        celeba_paths = [
            path
            for path in self._list_files("celeba/*.jpg")
            if path.name.split("_")[-1] not in test_ids
        ]
        return [
            *celeba_paths[::5],
            *self._list_files("helen/*/*.jpg"),
            *self._list_files("afw/*_1.jpg"),
        ]

    def _list_crops(self) -> list[Path]:
        child_paths = [
            path
            for path in self._list_files("utkface/*.jpg")
            if int(path.name.split("_")[0]) <= MAX_CHILD_AGE
        ]
        return [
            *child_paths[::2],
            *self._list_files("rof/masked/*/*.jpg"),
            *self._list_files("rof/sunglasses/*/*.jpg")[::3],
        ]

    def _detect_boxes(self, image: Pixels, is_tight_crop: bool = False) -> list[tuple[Box, float]]:
        """Run YuNet. A tight crop is downscaled further, and padded by replicating its border."""
        scale = min(MAX_IMAGE_SIDE_PX / (5 if is_tight_crop else 1) / max(image.shape), 1)
        scaled_image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        padding = len(scaled_image) // 3 if is_tight_crop else 0
        padded_image = cv2.copyMakeBorder(scaled_image, *[padding] * 4, cv2.BORDER_REPLICATE)
        return [
            (np.subtract(box, (padding, padding, 0, 0)) / scale, score)
            for box, score in self._detector.detect_boxes(padded_image)
        ]

    def _create_row(self, path: Path, image: Pixels, box: Box, weight: float = 1) -> list[object]:
        crop = self._detector.crop_square(image, box)
        mirrored_poses = self._detector.predict_poses(cv2.flip(crop, 1)) * (-1, 1, -1)
        poses = np.concatenate([self._detector.predict_poses(crop), mirrored_poses])
        values = *box, *self._detector.average_poses(poses), poses.std(axis=0).max(), weight
        return [path.relative_to(self._image_directory), *np.round(values, 1)]

    def _list_files(self, pattern: str) -> list[Path]:
        return sorted(self._image_directory.glob(pattern))


def write_table(path: Path, header: list[str], rows: Iterable[list[object]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def main() -> None:
    datasets = PublicDatasets.from_arguments(PublicDatasets.create_parser(__doc__).parse_args())
    labeler, output_directory = PseudoLabeler(datasets), datasets.image_directory / "more"
    output_directory.mkdir(parents=True, exist_ok=True)
    header = ["image", *BOX_COLUMNS, *ANGLE_COLUMNS, "pose_spread", "weight"]
    height_index = header.index("h")
    rows = (row for row in labeler.generate_face_rows() if row[height_index] >= MIN_FACE_HEIGHT_PX)
    write_table(output_directory / "faces.csv", header, rows)
    write_table(
        output_directory / "boxes.csv", ["image", *BOX_COLUMNS], labeler.generate_box_rows()
    )
    for name, is_test in ("backgrounds.csv", False), ("test_outdoors.csv", True):
        write_table(output_directory / name, ["image"], labeler.generate_background_rows(is_test))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    main()
