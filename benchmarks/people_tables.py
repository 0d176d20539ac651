"""Writes a label table for each public dataset on which recognition is trained and tested.

The `split` column assigns all images of a person, or of a family, to one split. A dataset of tight
crops gets its typical face box, from which training refines the position of each face.
"""

import csv
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from public_datasets import PublicDatasets

from face_svm_ros.media.labels import ANGLE_COLUMNS, BOX_COLUMNS, LANDMARK_COLUMNS
from face_svm_ros.recognition.network import Network
from face_svm_ros.recognition.preprocessing import PREPROCESSORS
from face_svm_ros.svm.arrays import l2_normalize
from face_svm_ros.training.recognition.dataset import Split, assign_split
from face_svm_ros.vision.tile import Tile

Row = dict[str, object]

COLUMNS = (
    *("image", "name", "split", "group", "series", "weight", "covered"),
    *BOX_COLUMNS,
    *ANGLE_COLUMNS,
    *LANDMARK_COLUMNS,
)
# These groups are underrepresented in the celebrity datasets, and the teacher is least accurate
# on them.
GROUP_WEIGHTS = {"East Asian": 3, "Southeast Asian": 2.5, "Black": 1.5, "Indian": 1.2}
# Above this teacher similarity, nearly all of FairFace's pairs show the same person.
DUPLICATE_SIMILARITY = 0.5
UTKFACE_GROUPS = ("White", "Black", "East Asian", "Indian", "")


def choose_split(key: str, test_percent: int, calibration_percent: int) -> str:
    """Assign `key` to a split deterministically, by its hash."""
    percentile = zlib.crc32(key.encode()) % 100
    if percentile < test_percent + calibration_percent:
        return "test" if percentile < test_percent else "calibration"
    return "training"


def compute_light_angle(path: Path) -> float:
    """Return the degrees between the light source and the camera axis of a Yale B image."""
    azimuth, elevation = (
        math.radians(int(degrees)) for degrees in re.findall(r"[AE]([+-]\d+)", path.name)
    )
    return math.degrees(math.acos(math.cos(azimuth) * math.cos(elevation)))


def limit_rows_per_person(max_count: int, rows: Iterable[Row]) -> Iterator[Row]:
    """Keep each person's first `max_count` rows, so that a few people do not dominate training."""
    row_counts: Counter[object] = Counter()
    for row in rows:
        row_counts[row["name"]] += 1
        if row_counts[row["name"]] <= max_count:
            yield row


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


class TableBuilder:
    """Each method `build_NAME_rows` returns the rows of the table NAME.csv."""

    def __init__(self, datasets: PublicDatasets) -> None:
        self._image_directory = datasets.image_directory
        self._label_directory = datasets.label_directory
        # Other datasets' directories of the people who are held out in LFW.
        self._held_out_directories = {
            row["folder"]
            for row in read_csv(self._label_directory / "same_name_as_lfw.csv")
            if assign_split(row["lfw_name"]) != Split.TRAINING
        }

    def build_tables(self) -> Iterator[tuple[str, Iterator[Row]]]:
        for attribute in dir(self):
            if match := re.fullmatch(r"build_(\w+)_rows", attribute):
                yield match[1], getattr(self, attribute)()

    def build_lfw_rows(self) -> Iterator[Row]:
        return limit_rows_per_person(40, read_csv(self._label_directory / "train_lfw.csv"))

    def build_fairface_rows(self) -> Iterator[Row]:
        """Infants form a separate group. The calibration split has one image per person."""
        rows = read_csv(self._label_directory / "train_fairface.csv")
        labeled_rows, calibration_rows = {row["image"]: row for row in rows}, []
        for entry in read_csv(self._image_directory / "fairface_meta" / "train.csv"):
            image = f"fairface/{entry['file']}"
            group = {"group": "Infant" if entry["age"] == "0-2" else entry["race"]}
            path = self._image_directory / "fairface_all" / Path(image).name
            if image in labeled_rows and choose_split(image, 0, 18) == "calibration":
                calibration_rows.append(labeled_rows[image] | group | {"split": "calibration"})
            elif image in labeled_rows:
                yield labeled_rows[image] | group | {"split": "training"}
            elif path.exists():
                yield self._create_row(path, "", "training") | group
        yield from self._drop_duplicate_identities(calibration_rows)

    def build_fairface_test_rows(self) -> Iterator[Row]:
        rows = read_csv(self._label_directory / "test_fairface.csv")
        return self._drop_duplicate_identities(row | {"split": "test"} for row in rows)

    def build_london_rows(self) -> Iterator[Row]:
        """All images come from one studio, so they serve as a same-camera impostor set."""
        for path in self._list_files("london/*/[0-9]*.jpg"):
            name = f"london {path.name[:3]}"
            row = self._create_row(path, name, choose_split(name, 50, 50))
            yield row | {"series": path.parent.name}

    def build_cfp_rows(self) -> Iterator[Row]:
        names = (self._image_directory / "cfp/Data/list_name.txt").read_text().splitlines()
        lfw_names = {path.name.replace("_", " ").lower() for path in self._list_files("lfw/*")}
        for path in self._list_files("cfp/Data/Images/*/*/frontal/*.jpg"):
            subject_id = int(path.parts[-3])
            if subject_id <= 450 and names[subject_id - 1].strip().lower() not in lfw_names:
                box = 0.02, 0.02, 0.96, 0.96
                yield self._create_row(path, f"cfp {subject_id}", "training", box)

    def build_portraits_rows(self) -> Iterator[Row]:
        for pattern in "wiki/*/*.jpg", "genki4k/files/*[02468].jpg":
            for path in self._list_files(pattern):
                yield self._create_row(path, "", "training")

    def build_faces_rows(self) -> Iterator[Row]:
        for row in read_csv(self._label_directory / "train_faces.csv"):
            if float(row["h"]) >= 64:
                yield row | {"split": "training"}

    def build_celeba_rows(self) -> Iterator[Row]:
        rows = read_csv(self._image_directory / "celeba_meta" / "list_eval_partition.csv")
        partitions = {row["image_id"]: row["partition"] for row in rows}
        person_ids = {path: path.name.split("_")[0] for path in self._list_files("celeba/*.jpg")}
        image_ids = {path.name.split("_")[-1] for path in person_ids}
        for path in self._list_files("celeba_deep/*/*/*.jpg"):
            if path.name not in image_ids:
                person_ids[path] = path.parent.name
        for path, person_id in person_ids.items():
            partition = partitions[path.name.split("_")[-1]]
            split = {"0": "training", "1": choose_split(person_id, 0, 50), "2": "test"}[partition]
            yield self._create_row(path, f"celeba {person_id}", split, (0.26, 0.31, 0.48, 0.54))

    def build_fiw_rows(self) -> Iterator[Row]:
        for path in self._list_files("fiw/*/*/*.jpg"):
            family, member = path.parts[-3:-1]
            box = 0.08, -0.02, 0.84, 1.02
            yield self._create_row(path, f"fiw {family} {member}", choose_split(family, 15, 7), box)

    def build_utkface_rows(self) -> Iterator[Row]:
        for path in self._list_files("utkface/*_*_*_*.jpg"):
            age, _, group, _ = path.name.split("_")
            if int(age) >= 3 and (group != "0" or choose_split(path.name, 50, 0) == "training"):
                row = self._create_row(path, "", "training", (0.08, -0.1, 0.84, 1.08))
                yield row | {"group": UTKFACE_GROUPS[int(group or 4)]}

    def build_pins_rows(self) -> Iterator[Row]:
        return limit_rows_per_person(40, self._label_by_directory("pins/*/*.jpg"))

    def build_vggface2_rows(self) -> Iterator[Row]:
        return self._label_by_directory("vggface2_100/*/*.jpg")

    def build_bollywood_rows(self) -> Iterator[Row]:
        for row in limit_rows_per_person(25, self._label_by_directory("bollywood/*/*.jpg", 30, 15)):
            yield row | {"group": "Indian"}

    def build_rmfrd_rows(self) -> Iterator[Row]:
        for row in self._label_by_directory("rmfrd_subset/*/*.jpg", 30, 30):
            yield row | {"group": "Chinese celebrities"}

    def build_rof_rows(self) -> Iterator[Row]:
        return limit_rows_per_person(15, self._label_by_directory("rof/neutral/*/*.jpg"))

    def build_covered_rows(self) -> Iterator[Row]:
        """Faces that are occluded by a mask or by sunglasses."""
        for pattern in "rof/masked/*/*.jpg", "rof/sunglasses/*/*.jpg":
            for path in self._list_files(pattern):
                split = choose_split(path.parent.name.partition("_wearing")[0], 15, 0)
                yield self._create_row(path, "", split, (0.02, 0.02, 0.96, 0.96)) | {"covered": 1}
        for row in read_csv(self._label_directory / "train_masks.csv"):
            if row["masked"] == "1":
                yield row | {"split": "training", "covered": 1}

    def build_yale_b_rows(self) -> Iterator[Row]:
        names = sorted(path.name for path in self._list_files("yale_b/yaleB*"))
        splits = ["training"] * 9 + ["calibration"] * 10 + ["test"] * 19
        for path in self._list_files("yale_b/*/*_P00A[+-]*.pgm"):
            if compute_light_angle(path) <= 78:
                name, box = path.parent.name, (-0.05, -0.3, 1.1, 1.36)
                row = self._create_row(path, name, splits[names.index(name)], box)
                yield row | {"series": path.stem[-10:], "weight": 3}

    def _drop_duplicate_identities(self, rows: Iterable[Row]) -> Iterator[Row]:
        teacher = Network(self._label_directory.with_name("embeddings") / "mbf.onnx")
        kept_embeddings = []
        for row in rows:
            crop = Tile(cv2.imread(str(self._image_directory / row["image"]), cv2.IMREAD_GRAYSCALE))
            landmarks = np.array([float(row[column]) for column in LANDMARK_COLUMNS]).reshape(5, 2)
            embedding = l2_normalize(teacher(PREPROCESSORS["arcface"](crop, landmarks)))
            if not any(embedding @ other > DUPLICATE_SIMILARITY for other in kept_embeddings):
                kept_embeddings.append(embedding)
                yield row

    def _label_by_directory(
        self, pattern: str, test_percent: int = 0, calibration_percent: int = 0
    ) -> Iterator[Row]:
        """Yield the rows of a dataset that has one directory per person."""
        for path in self._list_files(pattern):
            directory = str(path.parent.relative_to(self._image_directory))
            if directory not in self._held_out_directories:
                # One Bollywood directory contains two people, distinguished only by file name.
                name = directory + (f" {path.name.split('.')[0]}" if "Aamir" in directory else "")
                split = choose_split(directory, test_percent, calibration_percent)
                yield self._create_row(path, name, split)

    def _create_row(self, path: Path, name: str, split: str, box: tuple[float, ...] = ()) -> Row:
        """`box` is normalized by the image's width and height."""
        row: Row = {"image": path.relative_to(self._image_directory), "name": name, "split": split}
        if box:
            with Image.open(path) as image:
                for column, fraction, extent in zip(BOX_COLUMNS, box, image.size * 2, strict=True):
                    row[column] = round(fraction * extent)
        return row

    def _list_files(self, pattern: str) -> list[Path]:
        return sorted(self._image_directory.glob(pattern))


def main() -> None:
    parser = PublicDatasets.create_parser(__doc__)
    parser.add_argument("output", type=Path, help="output directory for the tables")
    arguments = parser.parse_args()
    builder = TableBuilder(PublicDatasets.from_arguments(arguments))
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name, rows in builder.build_tables():
        with (arguments.output / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
            writer.writeheader()
            for row in rows:
                writer.writerow({"weight": GROUP_WEIGHTS.get(row.get("group"), 1)} | row)


if __name__ == "__main__":
    main()
