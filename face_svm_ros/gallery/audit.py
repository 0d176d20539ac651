"""Assesses each sample of a gallery, and renders the result as one self-contained HTML page."""

import base64
import os
import tempfile
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import cv2
import jinja2
import numpy as np

from face_svm_ros.gallery.enroller import Enroller
from face_svm_ros.gallery.storage import SampleInfo
from face_svm_ros.recognition.classifiers import EnrolledPerson
from face_svm_ros.svm.arrays import Floats, l2_normalize

_MAX_PAIR_COUNT = 100
_JPEG_QUALITY = 80


class SampleAudit(NamedTuple):
    info: SampleInfo
    jpeg: bytes
    quality: float
    issue: str
    similarity: float | None  # With the mean of the person's other enrolled samples, if any.
    is_outlier: bool


class PersonAudit(NamedTuple):
    name: str
    samples: list[SampleAudit]  # Least similar first.
    scores: Floats  # Of the person's mean embedding, under each person's SVC.

    @property
    def outlier_count(self) -> int:
        return sum(sample.is_outlier for sample in self.samples)


class SimilarPair(NamedTuple):
    first: PersonAudit
    second: PersonAudit
    score: float


def audit_person(enroller: Enroller, person: EnrolledPerson) -> PersonAudit:
    """`person` is one of the people in the enroller's snapshot."""
    stored, model = enroller.classifiers.load_samples(person.name), enroller.model
    faces = enroller.file.load_faces(stored.row_id)
    enrolled_sum, enrolled_count = stored.enrolled_vectors.sum(axis=0), len(stored.enrolled_vectors)
    samples = []
    for info, vector in zip(stored.infos, stored.vectors, strict=True):
        if (face := faces.get(info.sample_id)) is None:  # Another process has just removed it.
            continue
        similarity = None
        if info.is_learned or enrolled_count > 1:
            others = enrolled_sum if info.is_learned else enrolled_sum - vector
            similarity = float(l2_normalize(others) @ l2_normalize(vector))
        is_outlier = similarity is not None and similarity < model.thresholds.reject
        embedding = model.compute_embedding(face)
        issue = embedding.issue.value if embedding.issue else ""
        options = cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY
        jpeg = cv2.imencode(".jpg", face.crop.pixels, options)[1].tobytes()
        samples.append(SampleAudit(info, jpeg, embedding.quality, issue, similarity, is_outlier))
    samples.sort(key=lambda sample: 1.0 if sample.similarity is None else sample.similarity)
    scores = enroller.classifiers.snapshot.compute_scores(stored.vectors.mean(axis=0))
    return PersonAudit(person.name, samples, scores)


def write_audit_page(path: Path, enroller: Enroller, people: list[PersonAudit]) -> None:
    """Write a file that only its owner can read. `people` are in the order of the snapshot."""
    thresholds = enroller.classifiers.snapshot.thresholds
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"jpeg_url": _format_jpeg_url, "date": _format_date}
    chunks = environment.get_template("audit.html").generate(
        people=sorted(people, key=lambda person: not person.outlier_count),
        pairs=list(_find_similar_pairs(people, thresholds.reject)),
        max_pair_count=_MAX_PAIR_COUNT,
        accept=thresholds.accept,
    )
    _write_private_file(path, chunks)


def _find_similar_pairs(people: list[PersonAudit], min_score: float) -> Iterator[SimilarPair]:
    scores = np.array([person.scores for person in people]).reshape(len(people), len(people))
    scores = np.maximum(scores, scores.T)
    pairs = np.argwhere(np.triu(scores >= min_score, 1)).tolist()
    for first, second in sorted(pairs, key=lambda pair: -scores[*pair])[:_MAX_PAIR_COUNT]:
        yield SimilarPair(people[first], people[second], float(scores[first, second]))


def _write_private_file(path: Path, chunks: Iterable[str]) -> None:
    """Replace `path` with a new file, since an existing one may be readable by others."""
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", dir=path.parent, delete_on_close=False
    ) as file:
        file.writelines(chunks)
        file.flush()
        os.replace(file.name, path)


def _format_jpeg_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _format_date(unix_time_s: int | None) -> str:
    if unix_time_s is None:
        return "not recorded"
    return f"{datetime.fromtimestamp(unix_time_s, UTC):%Y-%m-%d %H:%M} UTC"
