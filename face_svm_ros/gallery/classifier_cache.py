"""Synchronizes the SVCs with the gallery file, whichever process changes it."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from face_svm_ros.errors import InputError
from face_svm_ros.gallery.database import create_corruption_error
from face_svm_ros.gallery.storage import GalleryFile, PersonRecord, SampleInfo, format_row_ids
from face_svm_ros.recognition.classifiers import (
    EnrolledPerson,
    GallerySnapshot,
    find_hard_negatives,
    fit_svc,
)
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.model import IdentityModel
from face_svm_ros.svm.arrays import Floats

_POLL_INTERVAL_S = 0.4
_MAX_BLOCKING_SAMPLES = 100  # Embedding this many takes about 1 s.
_STORED_DTYPE = np.dtype("<f4")
_MAX_STORED_VALUE = 1e3


class StoredSamples(NamedTuple):
    """One person's samples."""

    row_id: int
    infos: list[SampleInfo]
    vectors: Floats  # A row for each of `infos`.

    @property
    def enrolled_vectors(self) -> Floats:
        return self.vectors[[not info.is_learned for info in self.infos]]


class ClassifierCache:
    """Reads the SVCs that the file holds, and fits and stores only those that a change affected.

    Safe to use from any thread. Only `poll` and `snapshot` never wait for the disk.
    """

    def __init__(self, file: GalleryFile, model: IdentityModel) -> None:
        self.error_message = ""  # Why the last refresh failed. The earlier SVCs then stay in use.
        self._file, self._model = file, model
        self._revision: bytes | None = None
        self._publish_snapshot([], is_complete=False)
        self._refresh_lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._last_poll = time.monotonic()
        self._is_integrity_checked = False
        self._is_closed = False

    def start_loading(self) -> None:
        """Like `refresh`, but leave a long recomputation for a new model to `poll`."""
        if self._file.count_missing_embeddings(self._model.fingerprint) <= _MAX_BLOCKING_SAMPLES:
            self.refresh()
        else:
            self._check_integrity_once()

    def refresh(self) -> None:
        """Replace `snapshot` if the file has changed."""
        with self._refresh_lock:
            if self._file.read_revision() == self._revision:
                return
            self._check_integrity_once()
            revision, stored_records = self._file.read_records(self._model.fingerprint)
            if not all(record.weights for record in stored_records):
                self._publish_retained_people(stored_records)
            records = self._fit_records(stored_records)
            if changed := [
                new for new, old in zip(records, stored_records, strict=True) if new != old
            ]:
                self._file.cache_classifiers(self._model.fingerprint, revision, changed)
            self._publish_snapshot(records)
            self._revision = revision

    def try_refresh(self) -> None:
        """Like `refresh`, with a failure left in `error_message`."""
        try:
            self.refresh()
            self.error_message = ""
        except InputError as error:
            self.error_message = str(error)

    def refresh_if_loaded(self) -> None:
        """Like `try_refresh`, but `poll` instead while a recomputation is pending."""
        if self.snapshot.is_complete:
            self.try_refresh()
        else:
            self.poll()

    def poll(self) -> None:
        """Periodically refresh on another thread. This is cheap enough for every frame."""
        now = time.monotonic()
        if now - self._last_poll < _POLL_INTERVAL_S or (self._thread and self._thread.is_alive()):
            return
        self._last_poll = now
        self._thread = threading.Thread(target=self.try_refresh, name="gallery")
        self._thread.start()

    def close(self) -> None:
        """Interrupt a recomputation. What it has finished stays cached in the file."""
        self._is_closed = True

    def load_samples(self, name: str) -> StoredSamples:
        """Return the samples of the person `name` in `snapshot`, or none for another name."""
        if (record := self._records.get(name)) is None:
            return StoredSamples(0, [], self._decode_rows([]))
        blobs = self._load_embeddings(record)
        infos = [info for info in self._file.list_samples(record.row_id) if info.sample_id in blobs]
        vectors = self._decode_rows([blobs[info.sample_id] for info in infos])
        return StoredSamples(record.row_id, infos, vectors)

    def _check_integrity_once(self) -> None:
        if not self._is_integrity_checked:
            self._file.check_integrity()
            self._is_integrity_checked = True

    def _publish_retained_people(self, stored_records: Sequence[PersonRecord]) -> None:
        """Apply removals and renames at once, since fitting can take a long time."""
        previous = {_get_key(record): record for record in self._records.values()}
        retained = [
            previous[key]._replace(name=record.name)
            for record in stored_records
            if (key := _get_key(record)) in previous
        ]
        needs_embeddings = self._file.count_missing_embeddings(self._model.fingerprint) > 0
        self._publish_snapshot(retained, self.snapshot.is_complete and not needs_embeddings)

    def _fit_records(self, records: list[PersonRecord]) -> list[PersonRecord]:
        records = [self._add_missing_mean(record) for record in records]
        means = self._decode_rows([record.mean for record in records])
        for index, negatives in enumerate(find_hard_negatives(self._model, means)):
            record, row_ids = records[index], format_row_ids([records[i].row_id for i in negatives])
            if not record.weights or record.hard_negatives != row_ids:
                negative_vectors = [self._load_vectors(records[i]) for i in sorted(negatives)]
                svc = fit_svc(self._model, self._load_vectors(record), negative_vectors)
                records[index] = record._replace(hard_negatives=row_ids, weights=encode_vector(svc))
        return records

    def _add_missing_mean(self, record: PersonRecord) -> PersonRecord:
        if record.mean:
            return record
        return record._replace(mean=encode_vector(self._load_vectors(record).mean(axis=0)))

    def _publish_snapshot(self, records: Sequence[PersonRecord], is_complete: bool = True) -> None:
        svcs = self._decode_rows([record.weights for record in records], extra_columns=1)
        people = [
            EnrolledPerson(record.person_id, record.name, _get_key(record)) for record in records
        ]
        self._records = {record.name: record for record in records}
        self.snapshot = GallerySnapshot(people, svcs, self._model.thresholds, is_complete)

    def _load_vectors(self, record: PersonRecord) -> Floats:
        return self._decode_rows(list(self._load_embeddings(record).values()))

    def _load_embeddings(self, record: PersonRecord) -> dict[int, bytes]:
        def compute_embedding(face: FaceCrop) -> bytes:
            return encode_vector(self._model.compute_embedding(face).vector)

        if self._is_closed:
            raise InputError(f"gallery {self._file.path} was closed while it was being read")
        blobs = self._file.load_embeddings(
            record.row_id, self._model.fingerprint, compute_embedding
        )
        if not blobs:
            raise InputError(f"{record.name!r} was forgotten while the gallery was being read")
        return blobs

    def _decode_rows(self, blobs: Sequence[object], extra_columns: int = 0) -> Floats:
        length = self._model.cohort.shape[1] + extra_columns
        size = length * _STORED_DTYPE.itemsize
        valid = [blob for blob in blobs if isinstance(blob, bytes) and len(blob) == size]
        if len(valid) == len(blobs):
            rows = np.frombuffer(b"".join(valid), _STORED_DTYPE).reshape(len(blobs), length)
            if (abs(rows) <= _MAX_STORED_VALUE).all():
                return rows
        raise create_corruption_error(
            self._file.path, f"a cached vector is not {length} float32 values in range"
        )


def encode_vector(vector: Floats) -> bytes:
    return vector.astype(_STORED_DTYPE).tobytes()


def _get_key(record: PersonRecord) -> tuple[int, str]:
    return record.first_sample_id, record.first_sample_head
