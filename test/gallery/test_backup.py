"""Backup, restore and erase of a gallery, especially after a crash."""

import resource
import shutil
import stat
import subprocess
import sys

import pytest
from click.testing import CliRunner

from face_svm_ros.cli import main
from face_svm_ros.gallery.storage import GalleryFile
from face_svm_ros.media.scenes import load_collins_portrait, load_hopper_portrait

# Kills itself in a transaction that deletes all samples. With a page cache of size 1, the database
# file is already partly modified.
CRASHING_WRITER_SCRIPT = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.executescript(
    f"PRAGMA secure_delete = ON; PRAGMA cache_size = {sys.argv[2]}; BEGIN; DELETE FROM samples"
)
os.kill(os.getpid(), 9)
"""


@pytest.fixture
def gallery_path(tmp_path):
    return tmp_path / "robot" / "gallery.db"


@pytest.fixture
def run_cli(gallery_path):
    def run_cli(*arguments, expected_exit_code=0, stdin=None):
        command = [*map(str, arguments), "--gallery", str(gallery_path)]
        result = CliRunner().invoke(main, command, stdin, catch_exceptions=False)
        assert result.exit_code == expected_exit_code, result.output
        return result.output

    return run_cli


@pytest.fixture(params=[1, 2000], ids=["partly written", "not yet written"])
def crash_writer(request, gallery_path):
    def crash_writer():
        subprocess.run(
            [sys.executable, "-c", CRASHING_WRITER_SCRIPT, gallery_path, str(request.param)]
        )
        journal = gallery_path.with_name("gallery.db-journal")
        assert b"PNG" in journal.read_bytes()
        return journal

    return crash_writer


def test_erase_after_crash_overwrites_all_faces(
    run_cli, crash_writer, enroller, gallery_path, grace_embedding, tmp_path
):
    enroller.add_embeddings("Grace", [grace_embedding])
    crash_writer()
    (tmp_path / "pages").hardlink_to(gallery_path)
    run_cli("erase", expected_exit_code=1, stdin="n")
    assert gallery_path.exists()
    run_cli("erase", "--yes")
    assert list(gallery_path.parent.iterdir()) == []
    assert not any((tmp_path / "pages").read_bytes()[100:])
    run_cli("erase", "--yes")


def test_erase_deletes_orphaned_journal(
    run_cli, crash_writer, enroller, gallery_path, grace_embedding
):
    enroller.add_embeddings("Grace", [grace_embedding])
    crash_writer()
    gallery_path.unlink()
    run_cli("erase", "--yes")
    assert list(gallery_path.parent.iterdir()) == []


def test_backup_after_crash_is_complete_and_owner_only(
    run_cli, crash_writer, enroller, grace_embedding, tmp_path
):
    enroller.add_embeddings("Grace", [grace_embedding])
    crash_writer()
    run_cli("backup", tmp_path / "copy.db")
    assert GalleryFile(tmp_path / "copy.db").list_people() == [("Grace", 1)]
    assert stat.S_IMODE((tmp_path / "copy.db").stat().st_mode) == 0o600
    assert "already exists" in run_cli("backup", tmp_path / "copy.db", expected_exit_code=1)


@pytest.mark.parametrize("file_state", ["intact", "deleted", "corrupt"])
def test_restore_after_crash_replaces_gallery_with_backup(
    run_cli,
    crash_writer,
    enroller,
    gallery,
    stream,
    gallery_path,
    grace_embedding,
    eileen_embedding,
    tmp_path,
    file_state,
):
    enroller.add_embeddings("Grace", [grace_embedding])
    run_cli("backup", tmp_path / "copy.db")
    enroller.add_embeddings("Eileen", [eileen_embedding])
    gallery.forget("Grace")
    crash_writer()
    if file_state == "deleted":
        gallery_path.unlink()
    if file_state == "corrupt":
        gallery_path.write_bytes(gallery_path.read_bytes()[:100] + b"x" * 9000)
    run_cli("restore", tmp_path / "copy.db", "--yes")
    assert list(gallery_path.parent.iterdir()) == [gallery_path]
    assert stat.S_IMODE(gallery_path.stat().st_mode) == 0o600
    GalleryFile(gallery_path).check_integrity()
    assert run_cli("people") == "Grace\t1\n"
    stream.wait_for_names(load_hopper_portrait(), ["Grace"])


def test_invalid_backup_or_non_gallery_target_leaves_files_unchanged(
    run_cli, enroller, gallery_path, grace_embedding, tmp_path
):
    enroller.add_embeddings("Grace", [grace_embedding])
    (tmp_path / "truncated.db").write_bytes(gallery_path.read_bytes()[:-5000])
    (tmp_path / "empty.db").touch()
    (tmp_path / "notes.txt").write_text("Ann, Bob\n" * 99)
    for invalid_name in "truncated.db", "empty.db", "notes.txt":
        assert invalid_name in run_cli(
            "restore", tmp_path / invalid_name, "--yes", expected_exit_code=1
        )
        assert run_cli("people") == "Grace\t1\n"
    assert list(gallery_path.parent.iterdir()) == [gallery_path]

    valid_backup = shutil.copy(gallery_path, tmp_path / "good.db")
    shutil.copy(tmp_path / "notes.txt", gallery_path)
    for command in ("erase",), ("restore", valid_backup):
        assert "not a face gallery" in run_cli(*command, "--yes", expected_exit_code=1)
        assert gallery_path.read_text() == "Ann, Bob\n" * 99


KILLED_COPY_SCRIPT = """
import os, shutil, sys
from pathlib import Path
from face_svm_ros.gallery import backup

shutil.move = Path.replace = lambda *_: os.kill(os.getpid(), 9)
getattr(backup, sys.argv[1])(Path(sys.argv[2]), Path(sys.argv[3]))
"""


@pytest.mark.parametrize("cleanup", [("forget", "Grace"), ("erase", "--yes")])
@pytest.mark.parametrize("function_name", ["back_up_gallery", "restore_gallery"])
def test_killed_copy_does_not_survive_forget_or_erase(
    run_cli, enroller, gallery_path, grace_embedding, tmp_path, function_name, cleanup
):
    def list_files_with_faces():
        files = (file for file in tmp_path.rglob("*") if file.is_file())
        return {file.name for file in files if b"PNG" in file.read_bytes()}

    enroller.add_embeddings("Grace", [grace_embedding])
    run_cli("backup", tmp_path / "old.db")
    backup_path = tmp_path / ("old.db" if function_name == "restore_gallery" else "new.db")
    command = [sys.executable, "-c", KILLED_COPY_SCRIPT, function_name, gallery_path, backup_path]
    assert subprocess.run(command).returncode == -9
    assert len(list_files_with_faces()) == 3
    run_cli(*cleanup)
    assert list_files_with_faces() == {"old.db"}


def test_restore_on_full_disk_reports_gallery_path(
    run_cli, enroller, gallery_path, grace_embedding, tmp_path
):
    enroller.add_embeddings("Grace", [grace_embedding])
    run_cli("backup", tmp_path / "copy.db")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192, limits[1]))
    try:
        output = run_cli("restore", tmp_path / "copy.db", "--yes", expected_exit_code=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"beside {gallery_path}" in output and "copy.db" not in output
    assert run_cli("people") == "Grace\t1\n"


@pytest.mark.parametrize("command", ["restore", "erase"])
def test_person_id_is_not_reused_after_restore_or_erase(
    run_cli, pipeline, enroller, grace_embedding, eileen_embedding, tmp_path, command
):
    enroller.add_embeddings("Grace", [grace_embedding])
    run_cli("backup", tmp_path / "copy.db")
    enroller.add_embeddings("Eileen", [eileen_embedding])
    ids = [
        pipeline.detect(image)[0].person
        for image in (load_hopper_portrait(), load_collins_portrait())
    ]
    run_cli(command, *[tmp_path / "copy.db"] * (command == "restore"), "--yes")
    enroller.add_embeddings("Someone new", [eileen_embedding])
    assert pipeline.detect(load_collins_portrait())[0].person not in (*ids, None)
    assert pipeline.detect(load_hopper_portrait())[0].person == (
        ids[0] if command == "restore" else None
    )
