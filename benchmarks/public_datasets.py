"""Readers for the public datasets that the benchmarks use."""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import cv2

from face_svm_ros.media.images import read_image
from face_svm_ros.media.labels import ANGLE_COLUMNS, BOX_COLUMNS
from face_svm_ros.media.sources import open_source
from face_svm_ros.media.tables import read_table
from face_svm_ros.results import Box
from face_svm_ros.vision.tile import Pixels

VGA_SIZE = 640, 480
TEST_SUBJECTS = ("p11", "p12", "p13", "p14", "p15")
"""The held-out subjects of Pointing'04. No model or setting was fitted to them."""


class FaceLabel(NamedTuple):
    box: Box
    angles: tuple[float, float, float]  # Yaw, pitch and roll; NaN if the dataset has none.
    tag: str  # The value of the tag column, such as the person's name or demographic group.


class Portrait(NamedTuple):
    """A Pointing'04 image. Its box is tighter than ours, and large pitch labels are overstated."""

    path: Path
    box: Box
    yaw: float
    pitch: float
    name: str
    series: int  # The capture session: 1 or 2.


@dataclass
class PublicDatasets:
    media_directory: Path
    label_directory: Path = Path()
    image_directory: Path = Path()

    @staticmethod
    def create_parser(description: str | None) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("tables", type=Path, help="directory that contains labels/ and media/")
        parser.add_argument("images", type=Path, help="directory of the datasets and of peers/")
        parser.add_argument("--models", default="", help="model directory (default: shipped)")
        return parser

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> Self:
        return cls(arguments.tables / "media", arguments.tables / "labels", arguments.images)

    def read_face_labels(
        self, table_name: str, tag_column: str = "name"
    ) -> dict[Path, list[FaceLabel]]:
        table = read_table(
            self.label_directory / f"{table_name}.csv",
            ("image", *BOX_COLUMNS),
            (*ANGLE_COLUMNS, tag_column),
        )
        labels = map(
            FaceLabel,
            table.get_numbers(*BOX_COLUMNS),
            table.get_numbers(*ANGLE_COLUMNS),
            table.get_strings(tag_column),
        )
        labels_by_path = defaultdict(list)
        for path, label in zip(table.get_paths("image", self.image_directory), labels, strict=True):
            labels_by_path[path].append(label)
        return labels_by_path

    def list_backgrounds(self, table_name: str = "test_backgrounds") -> list[Path]:
        table = read_table(self.label_directory / f"{table_name}.csv", ("image",))
        return table.get_paths("image", self.image_directory)

    def read_indoor_backgrounds(
        self, count: int, table_name: str = "test_backgrounds"
    ) -> list[Pixels]:
        """Return `count` images of empty rooms, resized to 640x480."""
        paths = [
            path
            for path in self.list_backgrounds(table_name)
            if "houses" in path.parts and "frontal" not in path.name
        ]
        return [
            cv2.resize(read_image(path), VGA_SIZE, interpolation=cv2.INTER_AREA)
            for path in paths[:count]
        ]

    def read_otb_sequence(self, name: str) -> tuple[list[Pixels], list[Box]]:
        """Return the labeled frames of an OTB sequence, upscaled to 640x480, and their boxes."""
        table = read_table(self.label_directory / f"test_otb_{name}.csv", ("frame", *BOX_COLUMNS))
        video_path = self.image_directory / "otb" / f"{name}.webm"
        frames = [frame.image for frame in open_source(video_path)]
        scale = VGA_SIZE[0] / frames[0].shape[1]
        frame_indices = table.get_numbers("frame")[:, 0]
        labeled_frames = [cv2.resize(frames[int(index)], VGA_SIZE) for index in frame_indices]
        return labeled_frames, list(scale * table.get_numbers(*BOX_COLUMNS))

    def read_clip(self, name: str) -> list[Pixels]:
        """Return the frames of one of Intel's sample clips."""
        return [frame.image for frame in open_source(self.media_directory / "intel" / name)]

    @cached_property
    def pointing_portraits(self) -> list[Portrait]:
        columns = *BOX_COLUMNS, "yaw", "pitch", "series"
        table = read_table(
            self.media_directory / "pointing04" / "labels.csv", ("image", "name", *columns)
        )
        rows = zip(
            table.get_paths("image"),
            table.get_numbers(*columns),
            table.get_strings("name"),
            strict=True,
        )
        return [
            Portrait(path, tuple(box), yaw, pitch, name, int(series))
            for path, (*box, yaw, pitch, series), name in rows
        ]

    def select_portraits(self, is_test: bool = True) -> list[Portrait]:
        """Return the Pointing'04 portraits of the test subjects, or of all the other subjects."""
        return [
            portrait
            for portrait in self.pointing_portraits
            if (portrait.name in TEST_SUBJECTS) == is_test
        ]

    def read_frontal_images(self, name: str, series: int) -> list[Pixels]:
        """Return a Pointing'04 subject's nine images within 15 degrees of frontal."""
        return [
            read_image(portrait.path)
            for portrait in self.pointing_portraits
            if (portrait.name, portrait.series) == (name, series)
            and max(abs(portrait.yaw), abs(portrait.pitch)) <= 15
        ]
