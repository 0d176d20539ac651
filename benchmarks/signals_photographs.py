"""The photographs that the signals models are trained and tested on, with their own labels."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from public_datasets import PublicDatasets

from face_svm_ros.media.tables import read_table
from face_svm_ros.results import Box
from face_svm_ros.training.signals.recordings import SpeechVideo

_MIN_FACE_HEIGHT = 90  # Pixels, for the faces of WIDER FACE.
_GRID_TICKS_PER_S = 25_000


class Photograph(NamedTuple):
    path: Path
    source: str
    box: Box | None = None  # None: the image is a crop of one face.
    landmarks: Any = None  # The dataset's 68 points, in pixels from the top-left corner.
    smiling: bool | None = None
    marker_pitch_deg: float | None = None  # Of the marker that the person looks at.


def list_landmark_photographs(data: PublicDatasets, is_test: bool) -> list[Photograph]:
    """HELEN's test set and a third of AFW's photographs are the test data."""
    root = data.image_directory
    paths = sorted((root / "helen" / ("testset" if is_test else "trainset")).glob("*.pts"))
    paths += [
        path
        for path in sorted((root / "afw").glob("*.pts"))
        if (zlib.crc32(path.stem.split("_")[0].encode()) % 3 == 0) == is_test
    ]
    photographs = []
    for path in paths:
        rows = [line.split() for line in path.read_text().splitlines() if line[:1] in "-0123456789"]
        points = np.array([row for row in rows if row], float) - 0.5  # Pixel 1's center is 1.
        box = *points.min(axis=0), *np.ptp(points, axis=0)
        source = path.relative_to(root).parts[0]
        photographs.append(Photograph(path.with_suffix(".jpg"), source, box, points))
    return photographs


def list_smile_photographs(data: PublicDatasets, is_test: bool) -> list[Photograph]:
    """GENKI-4K's odd-numbered files are the test data."""
    directory = data.image_directory / "genki4k"
    lines = (directory / "labels.txt").read_text().splitlines()
    return [
        Photograph(directory / f"files/file{number:04}.jpg", "genki4k", smiling=line[0] == "1")
        for number, line in enumerate(lines, 1)
        if number % 2 == is_test
    ]


def list_speech_videos(data: PublicDatasets, is_test: bool, count: int) -> list[SpeechVideo]:
    """Return evenly spaced clips of GRID's first speaker. Every second clip is test data."""
    directory = data.image_directory / "grid_s1"
    paths = sorted(directory.glob("s1/*.mpg"))[is_test::2]
    videos = []
    for path in paths[:: len(paths) // count][:count]:
        lines = (directory / "alignments/s1" / f"{path.stem}.align").read_text().splitlines()
        words = [line.split() for line in lines if not line.endswith("sil")]
        interval_s = int(words[0][0]) / _GRID_TICKS_PER_S, int(words[-1][1]) / _GRID_TICKS_PER_S
        videos.append(SpeechVideo(path, [interval_s]))
    return videos


def list_training_photographs(data: PublicDatasets) -> list[Photograph]:
    root, rng = data.image_directory, np.random.default_rng(0)

    def sample_paths(source: str, paths: Iterable[Path], count: int) -> list[Photograph]:
        paths = sorted(paths)
        return [Photograph(paths[i], source) for i in sorted(rng.permutation(len(paths))[:count])]

    table = read_table(root / "celeba_meta/list_eval_partition.csv", ("image_id", "partition"))
    partitions = dict(zip(*map(table.get_strings, ("image_id", "partition")), strict=True))
    celeba = (p for p in (root / "celeba").iterdir() if partitions[p.name.split("_")[1]] != "2")
    fairface = data.read_face_labels("train_fairface")
    return [
        *list_landmark_photographs(data, is_test=False),
        *list_smile_photographs(data, is_test=False),
        *sample_paths("cew_closed", (root / "cew_closed").iterdir(), 1200),
        *sample_paths("sunglasses", root.glob("rof/sunglasses/*/*.jpg"), 700),
        *sample_paths("masked", root.glob("rof/masked/*/*.jpg"), 300),
        *sample_paths("celeba", celeba, 9000),
        *sample_paths("pins", root.glob("pins/*/*.jpg"), 1500),
        *sample_paths("fairface", fairface, 3500),
        *(
            Photograph(path, "wider", tuple(face.box))
            for path, faces in data.read_face_labels("train_faces").items()
            for face in faces
            if "wider" in path.parts
            and face.box[3] >= _MIN_FACE_HEIGHT
            and abs(face.angles[0]) < 50
        ),
        *(
            Photograph(portrait.path, "pointing04", marker_pitch_deg=portrait.pitch)
            for portrait in data.select_portraits(is_test=False)
            if max(abs(portrait.yaw), abs(portrait.pitch)) <= 45
        ),
    ]
