"""Galleries and probes for the recognition benchmarks."""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
from public_datasets import PublicDatasets

from face_svm_ros import InputError, Settings
from face_svm_ros.gallery.enroller import Enroller
from face_svm_ros.gallery.subject import embed_enrollable_face, select_primary_face
from face_svm_ros.identification import FaceIdentifier
from face_svm_ros.media.images import read_image
from face_svm_ros.pipeline import FaceDetector, create_enroller, create_identifier
from face_svm_ros.recognition.embedder import FaceEmbedding
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.quality import MATCH_LIMITS
from face_svm_ros.stage_data import Detections
from face_svm_ros.training.recognition.dataset import Split, read_labels


@dataclass(eq=False)
class FaceImage:
    """An image file whose detections are cached, because many trials use it."""

    path: Path
    detector: FaceDetector
    is_tight_crop: bool = False  # If so, its border is replicated before detection.

    @cached_property
    def detection_result(self) -> Detections:
        """The detections, sorted by decreasing height."""
        image = read_image(self.path)
        if self.is_tight_crop:
            image = cv2.copyMakeBorder(image, *[len(image) // 2] * 4, cv2.BORDER_REPLICATE)
        result = self.detector.detect_faces(image)
        detections = sorted(result.detections, key=lambda detection: -detection.head.height)
        return replace(result, detections=detections)

    @property
    def largest_face(self) -> FaceCrop | None:
        detections = self.detection_result.detections
        return FaceCrop(detections[0].crop, detections[0].head) if detections else None

    @property
    def probe_face(self) -> FaceCrop | None:
        """The largest face, if it passes the quality gate for matching."""
        face = self.largest_face
        return face if face and not MATCH_LIMITS.find_issue(face.head) else None


ImagesByPerson = Mapping[str, Sequence[FaceImage]]


class IdentityDatasets:
    """The images of the public datasets, grouped by person."""

    def __init__(self, public: PublicDatasets, table_directory: Path, split: Split) -> None:
        """`table_directory` is the output directory of `people_tables.py`."""
        self.public, self.table_directory, self.split = public, table_directory, split
        self._detector = FaceDetector(Settings())
        self._images: dict[tuple[Path, bool], FaceImage] = {}

    @staticmethod
    def create_parser(description: str | None) -> argparse.ArgumentParser:
        parser = PublicDatasets.create_parser(description)
        parser.add_argument("people", type=Path, help="output directory of people_tables.py")
        return parser

    def get_image(self, path: Path, is_tight_crop: bool = False) -> FaceImage:
        image = FaceImage(path, self._detector, is_tight_crop)
        return self._images.setdefault((path, is_tight_crop), image)

    def read_split(
        self, table_name: str, is_tight_crop: bool = False
    ) -> dict[str, list[FaceImage]]:
        """Return the people of a table in `table_directory` who belong to `self.split`."""
        people = defaultdict(list)
        table_path = self.table_directory / f"{table_name}.csv"
        for label in read_labels(table_path, self.public.image_directory):
            if label.split is self.split:
                people[label.person].append(self.get_image(label.image, is_tight_crop))
        return people

    def read_grouped_images(
        self, table_name: str, tag_column: str = "name"
    ) -> dict[str, list[FaceImage]]:
        """Return the images of a face label table, grouped by the value of `tag_column`."""
        groups = defaultdict(list)
        for path, labels in sorted(self.public.read_face_labels(table_name, tag_column).items()):
            groups[labels[0].tag].append(self.get_image(path))
        return groups

    def select_pointing_images(
        self, names: Iterable[str], series: int, max_angle_deg: float = 15
    ) -> ImagesByPerson:
        """Return Pointing'04 images in serpentine order, so that consecutive poses are adjacent."""
        people: dict[str, list[FaceImage]] = {name: [] for name in names}
        pitches = sorted({portrait.pitch for portrait in self.public.pointing_portraits})
        portraits = sorted(
            self.public.pointing_portraits,
            key=lambda portrait: (
                portrait.pitch,
                portrait.yaw * (-1) ** pitches.index(portrait.pitch),
            ),
        )
        for portrait in portraits:
            is_in_range = max(abs(portrait.yaw), abs(portrait.pitch)) <= max_angle_deg
            if portrait.name in people and portrait.series == series and is_in_range:
                people[portrait.name].append(self.get_image(portrait.path))
        return people

    def select_pitched_images(self, names: Iterable[str]) -> ImagesByPerson:
        """Return the images of Pointing'04's series 2 with the head pitched 30 degrees down."""
        portraits = [
            portrait
            for portrait in self.public.pointing_portraits
            if portrait.series == 2 and portrait.pitch == 30 and abs(portrait.yaw) <= 15
        ]
        return {
            name: [self.get_image(portrait.path) for portrait in portraits if portrait.name == name]
            for name in names
        }


class Recognizer:
    """Runs enrollment and identification with one identity model, and caches its embeddings."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.model = settings, create_enroller(settings).model
        compute_embedding, embeddings = self.model.compute_embedding, {}

        def compute_cached_embedding(face: FaceCrop) -> FaceEmbedding:
            key = face.head, face.crop.pixels.shape, int(face.crop.pixels.sum())
            if key not in embeddings:
                embeddings[key] = compute_embedding(face)
            return embeddings[key]

        self.model.compute_embedding = compute_cached_embedding

    def embed_enrollable_images(self, images: Iterable[FaceImage]) -> list[FaceEmbedding]:
        """Return the embeddings of the `images` that enrollment would not skip."""
        embeddings = []
        for image in images:
            with suppress(InputError):
                face = select_primary_face(image.detection_result)
                embeddings.append(embed_enrollable_face(self.model, face))
        return embeddings

    def embed_samples(self, people: ImagesByPerson) -> dict[str, list[FaceEmbedding]]:
        return {name: self.embed_enrollable_images(images) for name, images in people.items()}

    def embed_probes(self, people: ImagesByPerson) -> list[tuple[str, FaceEmbedding]]:
        return [
            (name, self.model.compute_embedding(face))
            for name, images in people.items()
            for image in images
            if (face := image.probe_face)
        ]

    @contextmanager
    def open_gallery(
        self, samples: Mapping[str, Sequence[FaceEmbedding]]
    ) -> Iterator[FaceIdentifier]:
        """Enroll `samples` in a temporary gallery. A person whose enrollment fails is skipped."""
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "gallery.db"
            enroller = Enroller(path, self.model, partial(FaceDetector, self.settings))
            enroller.classifiers.refresh()
            for name, embeddings in samples.items():
                with suppress(InputError):
                    enroller.add_embeddings(name, embeddings)
            yield create_identifier(self.settings, enroller)

    def identify_probes(
        self, enrolled: ImagesByPerson, probes: ImagesByPerson
    ) -> list[tuple[str, str | None]]:
        """Return each probe's true name, and the name predicted for its largest face."""
        predictions = []
        with self.open_gallery(self.embed_samples(enrolled)) as identifier:
            for name, images in probes.items():
                for image in images:
                    faces = identifier.process(image.detection_result).faces
                    predictions.append((name, faces[0].name if faces else None))
        return predictions

    def run_impostor_trials(
        self,
        enrolled: ImagesByPerson,
        probes: ImagesByPerson,
        gallery_size: int,
        max_person_count: int,
        rng: np.random.Generator,
    ) -> list[bool]:
        """Return whether each impostor probe is falsely identified, in each of several galleries.

        The galleries are disjoint, and contain at most `max_person_count` people in total.
        """
        samples = self.embed_samples(enrolled)
        names = [name for name in rng.permutation(list(samples)) if samples[name]]
        names = names[:max_person_count]
        probe_embeddings, outcomes = self.embed_probes(probes), []
        for start in range(0, len(names) - gallery_size + 1, gallery_size):
            gallery_samples = {name: samples[name] for name in names[start : start + gallery_size]}
            with self.open_gallery(gallery_samples) as identifier:
                if (snapshot := identifier.enroller.classifiers.snapshot).people:
                    outcomes += (
                        bool(snapshot.match_embedding(embedding.gated_vector).person)
                        for name, embedding in probe_embeddings
                        if name not in gallery_samples
                    )
        return outcomes
