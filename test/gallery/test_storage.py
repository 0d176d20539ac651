"""Durability, secure deletion and corruption handling of the gallery file."""

import os
import random
import resource
import sqlite3
import stat
import subprocess
import sys
import tempfile
import time
import unicodedata
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from face_svm_ros.errors import InputError
from face_svm_ros.gallery.names import MAX_NAME_LENGTH
from face_svm_ros.gallery.storage import MAX_PEOPLE, MAX_SAMPLES, GalleryFile
from face_svm_ros.pipeline import create_enroller
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.settings import Settings
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Tile

TINY_SAMPLE = FaceCrop(Tile(np.zeros((2, 2), np.uint8)), Head(1, 1, 2, 2)), b"vector"
deterministic_settings = settings(max_examples=40, deadline=None, derandomize=True, database=None)

WRITER_SCRIPT = """
import itertools, sys
from pathlib import Path
import numpy as np
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Tile
from face_svm_ros.gallery.storage import GalleryFile
from face_svm_ros.recognition.face_crop import FaceCrop

path, prefix, count = sys.argv[1:]
pixels = np.random.default_rng(0).integers(0, 256, (120, 120), np.uint8)
samples = [(FaceCrop(Tile(pixels), Head(60, 60, 90, 70)), b"vector")] * 3
print("ready", flush=True)
sys.stdin.readline()
for index in range(int(count)):
    GalleryFile(Path(path)).add_samples(f"{prefix}{index}", "model", samples)
    print(f"{prefix}{index}", flush=True)
"""


def start_writers(gallery_path, prefixes, count):
    """After reading a line, each process adds people with 3 samples, and prints committed names."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", WRITER_SCRIPT, gallery_path]
    writers = [subprocess.Popen([*command, prefix, str(count)], **pipes) for prefix in prefixes]
    assert all(writer.stdout.readline() == "ready\n" for writer in writers)
    return writers


def test_missing_file_reads_as_empty_and_is_not_created(gallery_path):
    assert GalleryFile(gallery_path).list_people() == []
    with pytest.raises(InputError, match="no person named 'Ann'"):
        GalleryFile(gallery_path).forget_person("Ann")
    assert not gallery_path.exists()


def test_new_file_and_directory_are_owner_only(tmp_path):
    gallery_path = tmp_path / "new?#%20 directory" / "gallery.db"
    GalleryFile(gallery_path).add_samples("Ann", "model", [TINY_SAMPLE])
    assert stat.S_IMODE(gallery_path.stat().st_mode) == 0o600
    assert stat.S_IMODE(gallery_path.parent.stat().st_mode) == 0o700


def test_forget_overwrites_name_image_and_embedding(
    enroller, gallery_path, grace_embedding, eileen_embedding
):
    enroller.add_embeddings("Old name", [grace_embedding])
    enroller.add_embeddings("Eileen", [eileen_embedding])
    enroller.file.rename_person("Old name", "Grace Hopper")
    png = grace_embedding.face.encode()[0]
    fragments = [
        b"Grace Hopper",
        png[200:232],
        png[-100:-68],
        grace_embedding.vector.tobytes()[:32],
    ]
    # One fragment may span two pages.
    assert sum(fragment in gallery_path.read_bytes() for fragment in fragments) >= 3
    enroller.file.forget_person("Grace Hopper")
    assert not any(fragment in gallery_path.read_bytes() for fragment in [*fragments, b"Old name"])
    assert list(gallery_path.parent.iterdir()) == [gallery_path]
    assert enroller.file.list_people() == [("Eileen", 1)]


def test_sigkill_loses_no_acknowledged_write(gallery_path):
    rng, acknowledged = random.Random(0), set()
    for writer in start_writers(gallery_path, "abcdefgh", 100):
        print(file=writer.stdin, flush=True)
        if acknowledged or rng.random() < 0.5:
            acknowledged.add(writer.stdout.readline().strip())
        time.sleep(rng.uniform(0, 0.03))  # Randomize the time of the kill.
        writer.kill()
        acknowledged |= set(writer.communicate()[0].split())
        people = dict(GalleryFile(gallery_path).list_people())
        assert acknowledged <= people.keys()
        assert set(people.values()) <= {3}, "adding a person must be atomic"
    _, records = GalleryFile(gallery_path).read_records("model")
    assert all(
        [*GalleryFile(gallery_path).load_embeddings(record.row_id, "model", None).values()]
        == [b"vector"] * 3
        for record in records
    )
    assert len(records) >= len(acknowledged) > 0


def test_concurrent_writers_and_reader_stay_consistent(gallery_path):
    writers = start_writers(gallery_path, "ab", 25)
    for writer in writers:
        print(file=writer.stdin, flush=True)
    while any(writer.poll() is None for writer in writers):
        assert {person.samples for person in GalleryFile(gallery_path).list_people()} <= {3}
    acknowledged = [name for writer in writers for name in writer.communicate()[0].split()]
    assert len(acknowledged) == 50
    assert GalleryFile(gallery_path).list_people() == [(name, 3) for name in sorted(acknowledged)]


def test_full_disk_leaves_file_unchanged(enroller, gallery_path, grace_embedding, eileen_embedding):
    enroller.add_embeddings("Grace", [grace_embedding])
    original_bytes, limits = gallery_path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(original_bytes) + 4096, limits[1]))
    try:
        with pytest.raises(InputError, match=f"cannot use gallery {gallery_path}: disk"):
            enroller.add_embeddings("Eileen", [eileen_embedding])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert enroller.file.list_people() == [("Grace", 1)]
    assert gallery_path.read_bytes() == original_bytes
    assert enroller.add_embeddings("Eileen", [eileen_embedding]).sample_count == 1


@contextmanager
def drop_root_privileges():
    """Switch to an unprivileged user, since root ignores file permissions."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_read_only_gallery_allows_reads_and_rejects_writes():
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        gallery = GalleryFile(Path(directory) / "gallery.db")
        gallery.add_samples("Ann", "model", [TINY_SAMPLE])
        gallery.path.chmod(0o444)
        with drop_root_privileges():
            embeddings = gallery.load_embeddings(1, "another model", lambda _: b"new")
            assert list(embeddings.values()) == [b"new"]
            for change in (
                lambda: gallery.add_samples("Bob", "model", [TINY_SAMPLE]),
                lambda: gallery.forget_person("Ann"),
            ):
                with pytest.raises(InputError, match=r"gallery\.db: .*readonly"):
                    change()
        assert gallery.list_people() == [("Ann", 1)]


def execute_sql(gallery_path, statement, *values):
    with closing(sqlite3.connect(gallery_path)) as database, database:
        database.execute(statement, values)


def load_snapshot(gallery_path):
    classifiers = create_enroller(Settings(gallery=gallery_path)).classifiers
    classifiers.refresh()
    return classifiers.snapshot


def replace_with_other_database(gallery_path):
    gallery_path.unlink()
    execute_sql(gallery_path, "CREATE TABLE people (name)")


@pytest.mark.parametrize(
    ("corrupt_file", "expected_message"),
    [
        (
            lambda gallery_path: execute_sql(gallery_path, "PRAGMA user_version = 2"),
            "format 2.*upgrade",
        ),
        (lambda gallery_path: gallery_path.write_text("Ann, Bob\n" * 99), "not a database"),
        (lambda gallery_path: gallery_path.write_text("\n"), "not a face gallery"),
        (
            lambda gallery_path: gallery_path.write_bytes(gallery_path.read_bytes()[:-5000]),
            "malformed|corrupt",
        ),
        (replace_with_other_database, "not a face gallery"),
    ],
)
def test_non_gallery_corrupt_or_newer_file_is_rejected_unmodified(
    enroller,
    gallery,
    gallery_path,
    grace_embedding,
    eileen_embedding,
    corrupt_file,
    expected_message,
):
    enroller.add_embeddings("Grace", [grace_embedding])
    corrupt_file(gallery_path)
    original_bytes = gallery_path.read_bytes()
    operations = (
        lambda: load_snapshot(gallery_path),
        lambda: enroller.add_embeddings("Ann", [eileen_embedding]),
        lambda: gallery.forget("Grace"),
    )
    for operation in operations:
        with pytest.raises(InputError, match=expected_message) as error:
            operation()
        assert str(gallery_path) in str(error.value)
    assert gallery_path.read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("features SET vector", b"short"),
        ("features SET vector", "text"),
        ("classifiers SET weights", b"short"),
        ("classifiers SET mean", 7),
        ("people SET name", b"bytes"),
        ("samples SET png", b""),
        ("samples SET png", 7),
        ("samples SET head", '{"x": NaN, "y": 1, "height": 9, "width": 9}'),
        ("samples SET head", '{"x": 1e300, "y": 1, "height": 1e-300, "width": 9}'),
        ("samples SET head", "[" * 100_000),
        ("revision SET token", 7),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_invalid_value_in_a_valid_database_is_reported_as_corruption(
    enroller, gallery_path, grace_embedding, column, value
):
    enroller.add_embeddings("Grace", [grace_embedding])
    execute_sql(gallery_path, f"UPDATE {column} = ?", value)
    if not column.startswith("classifiers"):
        execute_sql(gallery_path, "DELETE FROM classifiers")
    if column.startswith("samples"):
        execute_sql(gallery_path, "DELETE FROM features")
    with pytest.raises(InputError, match="is corrupt"):
        load_snapshot(gallery_path)


def test_random_corruption_is_tolerated_or_rejected_unmodified(
    enroller, gallery_path, grace_embedding, eileen_embedding
):
    enroller.add_embeddings("Grace", [grace_embedding])
    enroller.add_embeddings("Eileen", [eileen_embedding])
    original, rng = np.frombuffer(gallery_path.read_bytes(), np.uint8), np.random.default_rng(0)
    error_count = 0
    for _ in range(150):
        corrupted = original.copy()
        offsets = rng.choice(np.flatnonzero(original[: rng.choice([4096, 40_000])]), 3)
        corrupted[offsets] = rng.integers(256, size=3)
        gallery_path.write_bytes(corrupted.tobytes())
        try:
            enroller.add_embeddings(
                "Ann", [grace_embedding._replace(vector=-grace_embedding.vector)]
            )
        except InputError:
            error_count += 1
            assert gallery_path.read_bytes() == corrupted.tobytes()
    assert 0 < error_count < 150


def test_new_model_recomputes_embeddings_from_stored_crops(enroller, gallery_path, grace_embedding):
    enroller.add_embeddings("Grace", [grace_embedding])
    execute_sql(gallery_path, "UPDATE features SET model = 'an older one', vector = x'00'")
    execute_sql(gallery_path, "UPDATE classifiers SET model = 'an older one'")
    assert (
        load_snapshot(gallery_path).match_embedding(grace_embedding.vector).person.name == "Grace"
    )


@deterministic_settings
@given(st.text(min_size=1))
def test_name_round_trips_or_is_rejected(name):
    with tempfile.TemporaryDirectory() as directory:
        gallery = GalleryFile(Path(directory) / "gallery.db")
        categories = {unicodedata.category(character) for character in name.strip()}
        is_visible = any(category[0] not in "ZM" and category != "Cf" for category in categories)
        if is_visible and "Cc" not in categories:
            gallery.add_samples(name, "model", [TINY_SAMPLE])
            assert gallery.list_people() == [(unicodedata.normalize("NFC", name).strip(), 1)]
            gallery.forget_person(unicodedata.normalize("NFD", name))
        else:
            with pytest.raises(InputError, match="a name must"):
                gallery.add_samples(name, "model", [TINY_SAMPLE])
        assert gallery.list_people() == []


NAMES = st.sampled_from(["Ann", "ann", "0", "'); DROP TABLE people; --"])


@deterministic_settings
@given(st.lists(st.tuples(st.sampled_from(["add", "forget", "rename"]), NAMES, NAMES), max_size=8))
def test_gallery_file_behaves_like_a_dictionary(steps):
    with tempfile.TemporaryDirectory() as directory:
        gallery, expected = GalleryFile(Path(directory) / "gallery.db"), {}
        for step, name, new_name in steps:
            if step == "add":
                gallery.add_samples(name, "model", [TINY_SAMPLE])
                name = next((key for key in expected if key.lower() == name.lower()), name)
                expected[name] = expected.get(name, 0) + 1
            elif step == "forget":
                with suppress(InputError):
                    gallery.forget_person(name)
                expected.pop(name, None)
            else:
                with suppress(InputError):
                    gallery.rename_person(name, new_name)
                taken_names = {key.lower() for key in expected if key != name}
                if name in expected and new_name.lower() not in taken_names:
                    expected[new_name] = expected.pop(name)
            assert dict(gallery.list_people()) == expected


def test_sample_name_and_person_limits_are_enforced(gallery_path):
    gallery, longest = GalleryFile(gallery_path), "é" * MAX_NAME_LENGTH
    gallery.add_samples(longest, "model", [TINY_SAMPLE] * MAX_SAMPLES)
    with pytest.raises(InputError, match=f"limit of {MAX_SAMPLES}"):
        gallery.add_samples(longest, "model", [TINY_SAMPLE])
    with pytest.raises(InputError, match=f"may have {MAX_NAME_LENGTH} characters"):
        gallery.add_samples("x" * 10**7, "model", [TINY_SAMPLE])
    row_ids = "WITH n(i) AS (SELECT 2 UNION SELECT i + 1 FROM n WHERE i < ?)"
    execute_sql(gallery_path, f"{row_ids} INSERT INTO people SELECT i, i FROM n", MAX_PEOPLE - 1)
    gallery.add_samples("The last", "model", [TINY_SAMPLE])
    with pytest.raises(InputError, match=f"is full: it holds {MAX_PEOPLE} people"):
        gallery.add_samples("One more", "model", [TINY_SAMPLE])
    assert gallery.list_people() == [("The last", 1), (longest, MAX_SAMPLES)]


@pytest.mark.parametrize("name", ["\u200b", "\u200d \u2060", "\u3164", "\u0301", "\ufeff"])
def test_invisible_name_is_rejected_but_a_stored_one_can_be_renamed(gallery_path, name):
    gallery = GalleryFile(gallery_path)
    with pytest.raises(InputError, match="must have a visible character"):
        gallery.add_samples(name, "model", [TINY_SAMPLE])
    gallery.add_samples("Ann", "model", [TINY_SAMPLE])
    execute_sql(gallery_path, "UPDATE people SET name = ?", name)
    gallery.rename_person(name, "Bob")
    assert gallery.list_people() == [("Bob", 1)]
