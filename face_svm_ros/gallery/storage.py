"""The contents of a gallery file: names, face crops, and a cache of embeddings and SVCs."""

import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import cv2

from face_svm_ros.errors import InputError
from face_svm_ros.gallery.backup import delete_temporary_copies
from face_svm_ros.gallery.database import (
    check_pages,
    create_corruption_error,
    create_file,
    open_transaction,
    query_integer,
)
from face_svm_ros.gallery.names import find_equivalent_name, normalize_name, normalize_new_name
from face_svm_ros.recognition.face_crop import FaceCrop

MAX_PEOPLE = 1000
MAX_SAMPLES = 100
"""Enrolled samples per person."""
MAX_LEARNED_SAMPLES = 20
"""Per person, in addition to `MAX_SAMPLES`."""

_ID_RANGE = 10**9
_MAX_TIME_S = 10**10


class Person(NamedTuple):
    name: str
    samples: int


class SampleInfo(NamedTuple):
    sample_id: int
    added_at: int | None  # Unix time in seconds; None if the file does not record it.
    source: str  # A file name, or the kind of input.
    is_learned: bool


class PersonRecord(NamedTuple):
    """A person, and their cached SVC under one model."""

    row_id: int  # SQLite reuses it after the person is forgotten.
    name: str
    sample_count: int
    first_sample_id: int
    first_sample_head: str  # Distinguishes two people with the same id in different gallery files.
    mean: bytes | None = None  # The mean of the person's embeddings.
    hard_negatives: str = ""  # The people that the SVC was fitted against; see `format_row_ids`.
    weights: bytes | None = None

    @property
    def person_id(self) -> str:
        return f"p{self.first_sample_id}"


def format_row_ids(row_ids: Sequence[int]) -> str:
    return "".join(f" {row_id} " for row_id in sorted(row_ids))


class GalleryFile:
    """Reads and writes rows, with no knowledge of models. Every change is one transaction.

    It is safe to share among threads and processes. An absent file is an empty gallery.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._is_checked = False

    def read_revision(self) -> bytes:
        """Return a token that every change replaces."""
        with suppress(OSError):  # `open_transaction` reports it.
            if not self.path.exists():  # Creating empty tables would take a millisecond.
                return b""
        with open_transaction(self.path) as database:
            return self._read_revision(database)

    def check_integrity(self) -> None:
        """Raise `InputError` if the file is corrupt. This reads all of it."""
        with open_transaction(self.path) as database:
            self._check_pages(database)

    @contextmanager
    def check_integrity_once(self) -> Iterator[None]:
        """Skip the integrity check that each change in the block would otherwise make."""
        self.check_integrity()
        self._is_checked = True
        try:
            yield
        finally:
            self._is_checked = False

    def list_people(self) -> list[Person]:
        return [Person(record.name, record.sample_count) for record in self.read_records("")[1]]

    def read_records(self, fingerprint: str) -> tuple[bytes, list[PersonRecord]]:
        """Return the revision, and the records in order of name, for the model `fingerprint`."""
        query = """SELECT id, name, sample_count, coalesce(removed.sample, first_id),
                coalesce(removed.head, first_head), mean, coalesce(rivals, ''), weights
            FROM people
            JOIN (SELECT person AS id, count(*) AS sample_count, min(id) AS first_id
                FROM samples GROUP BY person) USING (id)
            JOIN (SELECT id AS first_id, head AS first_head FROM samples) USING (first_id)
            LEFT JOIN removed_first_samples AS removed ON removed.person = id
            LEFT JOIN classifiers
                ON classifiers.person = id AND model = ? AND classifiers.samples = sample_count
            ORDER BY name"""
        with open_transaction(self.path) as database:
            records = list(map(PersonRecord._make, database.execute(query, (fingerprint,))))
            if not all(isinstance(record.name, str) and record.name for record in records):
                raise create_corruption_error(
                    self.path, "people.name has an empty or non-text value"
                )
            return self._read_revision(database), records

    def count_missing_embeddings(self, fingerprint: str) -> int:
        query = """SELECT count(*) FROM samples
            WHERE NOT EXISTS (SELECT 1 FROM features WHERE sample = id AND model = ?)"""
        with open_transaction(self.path) as database:
            return query_integer(database, query, fingerprint)

    def load_embeddings(
        self, row_id: int, fingerprint: str, compute_embedding: Callable[[FaceCrop], bytes]
    ) -> dict[int, bytes]:
        """Return a person's embeddings by sample id. Compute and cache missing ones."""
        query = """SELECT id, vector, CASE WHEN vector IS NULL THEN png END, head FROM samples
            LEFT JOIN features ON sample = id AND model = ? WHERE person = ? ORDER BY id"""
        with open_transaction(self.path) as database:
            rows = database.execute(query, (fingerprint, row_id)).fetchall()
        embeddings, new_rows = {}, []
        for sample_id, embedding, png, head in rows:
            if embedding is None:
                embedding = compute_embedding(self._decode_face(png, head))
                new_rows.append((fingerprint, embedding, sample_id, png))
            embeddings[sample_id] = embedding
        if new_rows:
            statement = """INSERT OR IGNORE INTO features
                SELECT id, ?, ? FROM samples WHERE id = ? AND png = ?"""
            # A read-only gallery still works, without the cache.
            with suppress(InputError), open_transaction(self.path, write=True) as database:
                database.executemany(statement, new_rows)
        return embeddings

    def list_samples(self, row_id: int) -> list[SampleInfo]:
        """Return a person's samples, oldest first."""
        query = """SELECT id, added_at, coalesce(source, ''), is_learned FROM samples
            LEFT JOIN sample_origins ON sample = id WHERE person = ? ORDER BY id"""
        with open_transaction(self.path) as database:
            rows = database.execute(query, (row_id,)).fetchall()
        if not all(
            isinstance(row[1], int | None) and abs(row[1] or 0) < _MAX_TIME_S for row in rows
        ):
            raise create_corruption_error(self.path, "sample_origins.added_at is not a Unix time")
        return [
            SampleInfo(sample_id, added_at, source, bool(is_learned))
            for sample_id, added_at, source, is_learned in rows
        ]

    def load_faces(self, row_id: int) -> dict[int, FaceCrop]:
        """Return a person's face crops by sample id."""
        query = "SELECT id, png, head FROM samples WHERE person = ?"
        with open_transaction(self.path) as database:
            rows = database.execute(query, (row_id,)).fetchall()
        return {sample_id: self._decode_face(png, head) for sample_id, png, head in rows}

    def cache_classifiers(
        self, fingerprint: str, revision: bytes, records: Sequence[PersonRecord]
    ) -> None:
        """Store SVCs that were fitted at `revision`, if it is current and the file is writable."""
        rows = [
            (
                record.row_id,
                fingerprint,
                record.sample_count,
                record.hard_negatives,
                record.mean,
                record.weights,
            )
            for record in records
        ]
        with suppress(InputError), open_transaction(self.path, write=True) as database:
            if self._read_revision(database) == revision:
                statement = "INSERT OR REPLACE INTO classifiers VALUES (?, ?, ?, ?, ?, ?)"
                database.executemany(statement, rows)

    def add_samples(
        self,
        name: str,
        fingerprint: str,
        samples: Sequence[tuple[FaceCrop, bytes]],
        sources: Sequence[str] = (),
    ) -> None:
        """Store faces, each with its embedding and source, under a new or an existing name."""
        name = normalize_new_name(name)
        create_file(self.path)
        with self._open_write_transaction() as database:
            name = find_equivalent_name(_read_names(database), name) or name
            database.execute("INSERT OR IGNORE INTO people (name) VALUES (?)", (name,))
            row_id = self._find_person(database, name)
            if query_integer(database, "SELECT count(*) FROM people") > MAX_PEOPLE:
                raise InputError(f"gallery {self.path} is full: it holds {MAX_PEOPLE} people")
            _check_capacity(database, row_id, name, len(samples))
            sources = sources or [""] * len(samples)
            _insert_samples(database, row_id, fingerprint, samples, sources, is_learned=False)

    def add_learned_samples(
        self,
        row_id: int,
        fingerprint: str,
        samples: Sequence[tuple[FaceCrop, bytes]],
        verifying_ids: Sequence[int],
    ) -> bool:
        """Store faces as learned, in place of the oldest learned ones if those are at their limit.

        `verifying_ids` are the samples that the faces matched. If the person no longer has all of
        them, as after `forget` or `restore`, store nothing and return False.
        """
        with self._open_write_transaction() as database:
            if not {*verifying_ids} <= {*_read_sample_ids(database, row_id)}:
                return False
            sources = ["camera"] * len(samples)
            _insert_samples(database, row_id, fingerprint, samples, sources, is_learned=True)
            _trim_learned_samples(database, row_id, MAX_LEARNED_SAMPLES)
            return True

    def forget_sample(self, name: str, sample_id: int) -> None:
        """Remove and overwrite one sample. The person keeps their id."""
        with self._open_write_transaction() as database:
            row_id = self._find_person(database, name)
            sample_ids = _read_sample_ids(database, row_id)
            if sample_id not in sample_ids:
                raise InputError(f"{name!r} has no sample {sample_id}; `people --html` lists them")
            if sample_id == sample_ids[0]:
                statement = """INSERT OR IGNORE INTO removed_first_samples
                    SELECT person, id, head FROM samples WHERE id = ?"""
                database.execute(statement, (sample_id,))
            database.execute("DELETE FROM samples WHERE id = ?", (sample_id,))
            if not _count_enrolled_samples(database, row_id):
                raise InputError(
                    f"sample {sample_id} is the only enrolled sample of {name!r}; "
                    "enroll another first, or forget the person"
                )
            _invalidate_classifiers(database, row_id)
        delete_temporary_copies(self.path)

    def forget_learned_samples(self, name: str | None = None) -> int:
        """Remove and overwrite the learned samples of `name` or everyone. Return their number."""
        with self._open_write_transaction() as database:
            if name is None:
                row_ids = [row_id for (row_id,) in database.execute("SELECT id FROM people")]
            else:
                row_ids = [self._find_person(database, name)]
            count = sum(_trim_learned_samples(database, row_id, 0) for row_id in row_ids)
        delete_temporary_copies(self.path)
        return count

    def forget_person(self, name: str) -> None:
        """Remove a person, and overwrite their name, pixels and embeddings in the file."""
        with self._open_write_transaction() as database:
            row_id = self._find_person(database, name)
            _invalidate_classifiers(database, row_id)
            database.execute("DELETE FROM people WHERE id = ?", (row_id,))
        delete_temporary_copies(self.path)

    def rename_person(self, old: str, new: str) -> None:
        old, new = normalize_name(old), normalize_new_name(new)
        with self._open_write_transaction() as database:
            row_id = self._find_person(database, old)
            other_names = [name for name in _read_names(database) if name != old]
            if conflict := find_equivalent_name(other_names, new):
                raise InputError(
                    f"gallery {self.path} already has a {conflict!r}; if that is one person, merge"
                )
            database.execute("UPDATE people SET name = ? WHERE id = ?", (new, row_id))

    def merge_people(self, duplicate: str, kept: str) -> None:
        """Move the samples of `duplicate` to `kept`, and remove `duplicate`."""
        with self._open_write_transaction() as database:
            source, target = (self._find_person(database, name) for name in (duplicate, kept))
            if source == target:
                raise InputError(f"{kept!r} cannot be merged with themselves")
            _check_capacity(database, target, kept, _count_enrolled_samples(database, source))
            _invalidate_classifiers(database, source)
            _invalidate_classifiers(database, target)
            # As new rows, so that the first sample, which gives the person id, stays the first.
            for old_id in _read_sample_ids(database, source):
                statement = """INSERT INTO samples
                    SELECT NULL, ?, head, png FROM samples WHERE id = ?"""
                new_id = database.execute(statement, (target, old_id)).lastrowid
                statement = "UPDATE sample_origins SET sample = ? WHERE sample = ?"
                database.execute(statement, (new_id, old_id))
            database.execute("DELETE FROM people WHERE id = ?", (source,))
            _trim_learned_samples(database, target, MAX_LEARNED_SAMPLES)

    def _find_person(self, database: sqlite3.Connection, name: str) -> int:
        name = normalize_name(name)
        row = database.execute("SELECT id FROM people WHERE name = ?", (name,)).fetchone()
        if row is None:
            suggestion = find_equivalent_name(_read_names(database), name)
            hint = f"; did you mean {suggestion!r}?" if suggestion else ""
            raise InputError(f"gallery {self.path} has no person named {name!r}{hint}")
        if not isinstance(row[0], int):
            raise create_corruption_error(self.path, "people.id has a non-integer value")
        return row[0]

    def _read_revision(self, database: sqlite3.Connection) -> bytes:
        tokens = [token for (token,) in database.execute("SELECT token FROM revision")]
        if [type(token) for token in tokens] != [bytes]:
            raise create_corruption_error(
                self.path, "the revision table must hold exactly one blob"
            )
        return tokens[0]

    def _decode_face(self, png: bytes, head: str) -> FaceCrop:
        try:
            return FaceCrop.decode(png, head)
        except (ValueError, KeyError, TypeError, RecursionError, cv2.error) as error:
            raise create_corruption_error(self.path, error) from error

    def _check_pages(self, database: sqlite3.Connection) -> None:
        if not self._is_checked:
            check_pages(database, self.path)

    @contextmanager
    def _open_write_transaction(self) -> Iterator[sqlite3.Connection]:
        with open_transaction(self.path, write=True) as database:
            self._check_pages(database)
            yield database
            database.execute("UPDATE revision SET token = randomblob(16)")


def _choose_sample_id(database: sqlite3.Connection) -> int:
    """Return an id above all earlier ones. The step is random, because `restore` and `erase`
    rewind the file's sequence, and a person id must never be reused.
    """
    query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'samples'"
    return query_integer(database, query) + 1 + secrets.randbelow(_ID_RANGE)


def _read_names(database: sqlite3.Connection) -> list[str]:
    return [str(name) for (name,) in database.execute("SELECT name FROM people")]


def _read_sample_ids(database: sqlite3.Connection, row_id: int) -> list[int]:
    query = "SELECT id FROM samples WHERE person = ? ORDER BY id"
    return [sample_id for (sample_id,) in database.execute(query, (row_id,))]


def _insert_samples(
    database: sqlite3.Connection,
    row_id: int,
    fingerprint: str,
    samples: Sequence[tuple[FaceCrop, bytes]],
    sources: Sequence[str],
    is_learned: bool,
) -> None:
    _invalidate_classifiers(database, row_id)
    rows = enumerate(zip(samples, sources, strict=True), _choose_sample_id(database))
    for sample_id, ((face, embedding), source) in rows:
        png, head = face.encode()
        features, origin = (fingerprint, embedding), (int(time.time()), source, is_learned)
        database.execute("INSERT INTO samples VALUES (?, ?, ?, ?)", (sample_id, row_id, head, png))
        database.execute("INSERT INTO features VALUES (?, ?, ?)", (sample_id, *features))
        database.execute("INSERT INTO sample_origins VALUES (?, ?, ?, ?)", (sample_id, *origin))


def _trim_learned_samples(database: sqlite3.Connection, row_id: int, kept_count: int) -> int:
    """Delete all but a person's newest `kept_count` learned samples, and return how many."""
    statement = """DELETE FROM samples WHERE id IN (
        SELECT id FROM samples JOIN sample_origins ON sample = id
        WHERE person = ? AND is_learned ORDER BY id DESC LIMIT -1 OFFSET ?)"""
    if deleted_count := database.execute(statement, (row_id, kept_count)).rowcount:
        _invalidate_classifiers(database, row_id)
    return deleted_count


def _count_enrolled_samples(database: sqlite3.Connection, row_id: int) -> int:
    query = """SELECT count(*) FROM samples LEFT JOIN sample_origins ON sample = id
        WHERE person = ? AND NOT coalesce(is_learned, 0)"""
    return query_integer(database, query, row_id)


def _check_capacity(database: sqlite3.Connection, row_id: int, name: str, new_count: int) -> None:
    if (sample_count := _count_enrolled_samples(database, row_id)) + new_count > MAX_SAMPLES:
        raise InputError(
            f"{name!r} has {sample_count} samples, and {new_count} more would exceed the limit "
            f"of {MAX_SAMPLES}; forget them and enroll them again"
        )


def _invalidate_classifiers(database: sqlite3.Connection, row_id: int) -> None:
    """Drop this person's SVC, and every SVC that has them as a hard negative."""
    database.execute("DELETE FROM classifiers WHERE person = ?", (row_id,))
    statement = "UPDATE classifiers SET weights = NULL WHERE instr(rivals, ?)"
    database.execute(statement, (format_row_ids([row_id]),))
