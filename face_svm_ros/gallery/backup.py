"""Copies, restores and erases a whole gallery, safely after a crash and beside running nodes.

A process that is killed in a transaction leaves a journal beside the file. It holds faces, and
SQLite replays it into whatever file next has that name. So plain copying and deleting are unsafe.
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from face_svm_ros.errors import InputError
from face_svm_ros.gallery.database import (
    APPLICATION_ID,
    check_pages,
    connect_database,
    create_file,
    open_transaction,
)

_HEADER_SIZE = 100  # Bytes at the start of every SQLite file.
_APPLICATION_ID_BYTES = slice(68, 72)
_BLOCK_SIZE = 1 << 20


def back_up_gallery(gallery_path: Path, backup_path: Path) -> None:
    """Write an intact gallery to a new file that only its owner can read."""
    if backup_path.exists():
        raise InputError(f"{backup_path} already exists; choose another path")
    # The temporary copy goes beside the gallery, where `forget` and `erase` find it after a crash.
    resolved_path = gallery_path.resolve()
    sibling = resolved_path if os.access(resolved_path.parent, os.W_OK) else backup_path
    with _copy_database(gallery_path, sibling) as copy:
        try:
            backup_path.touch(mode=0o600)
            shutil.move(copy, backup_path)
        except OSError as error:
            with suppress(OSError):
                _shred_file(backup_path)
            raise InputError(f"cannot write {backup_path}: {error.strerror}") from error


def restore_gallery(gallery_path: Path, backup_path: Path) -> None:
    """Replace a gallery, which may be corrupt or absent, with a backup."""
    gallery_path = gallery_path.resolve()
    _check_application_id(gallery_path)
    create_file(gallery_path)
    if backup_path.exists() and backup_path.samefile(gallery_path):
        raise InputError(f"{backup_path} is the gallery itself")
    with _lock_gallery(gallery_path), _copy_database(backup_path, gallery_path) as copy:
        _shred_file(_get_journal_path(gallery_path))
        copy.replace(gallery_path)


def erase_gallery(gallery_path: Path) -> None:
    """Overwrite and delete a gallery, which may be corrupt, and what a crash left beside it."""
    gallery_path = gallery_path.resolve()
    _check_application_id(gallery_path)
    with _lock_gallery(gallery_path):
        _shred_file(_get_journal_path(gallery_path))
        _shred_temporary_copies(gallery_path)
        # The header is kept until the end, so that an interrupted erasure can be run again.
        _shred_file(gallery_path, keep_bytes=_HEADER_SIZE)


def delete_temporary_copies(gallery_path: Path) -> None:
    """Overwrite and delete what an interrupted backup or restore left beside a gallery."""
    gallery_path = gallery_path.resolve()
    if _list_temporary_copies(gallery_path):
        # A running backup or restore holds a lock for as long as its copy exists.
        with _lock_gallery(gallery_path):
            _shred_temporary_copies(gallery_path)


@contextmanager
def _copy_database(source: Path, sibling: Path) -> Iterator[Path]:
    """Yield a temporary copy of `source` in the directory of `sibling`, with `source` locked."""
    if not source.is_file() or not source.stat().st_size:
        raise InputError(f"there is no gallery at {source}")
    with open_transaction(source.absolute()) as database, ExitStack() as stack:
        check_pages(database, source)
        try:
            handle, name = tempfile.mkstemp(prefix=_get_copy_prefix(sibling), dir=sibling.parent)
            os.close(handle)
            copy = Path(name).absolute()
            stack.callback(_shred_file, copy)
            with closing(connect_database(copy)) as target:
                database.backup(target)
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"cannot write a copy beside {sibling}: {error}") from error
        yield copy


@contextmanager
def _lock_gallery(gallery_path: Path) -> Iterator[None]:
    """Hold an exclusive lock. A corrupt file cannot be locked, but cannot be modified either."""
    with ExitStack() as stack:
        try:
            stack.enter_context(closing(connect_database(gallery_path))).execute("BEGIN EXCLUSIVE")
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError):
                raise InputError(f"cannot use gallery {gallery_path}: {error}") from error
        yield


def _check_application_id(path: Path) -> None:
    with suppress(InputError), open_transaction(path):  # This rolls back an interrupted change.
        return
    with path.open("rb") as file:
        if file.read(_HEADER_SIZE)[_APPLICATION_ID_BYTES] != APPLICATION_ID:
            raise InputError(f"{path} is not a face gallery; if it was one, delete it manually")


def _get_journal_path(gallery_path: Path) -> Path:
    return gallery_path.with_name(f"{gallery_path.name}-journal")


def _get_copy_prefix(path: Path) -> str:
    return f".{path.name}.partial-"


def _list_temporary_copies(gallery_path: Path) -> list[Path]:
    prefix = _get_copy_prefix(gallery_path)
    return [path for path in gallery_path.parent.glob(".*") if path.name.startswith(prefix)]


def _shred_temporary_copies(gallery_path: Path) -> None:
    for path in _list_temporary_copies(gallery_path):
        _shred_file(path)


def _shred_file(path: Path, keep_bytes: int = 0) -> None:
    """Overwrite all but the first `keep_bytes` of a file, if it exists, and delete it."""
    with suppress(FileNotFoundError), path.open("r+b") as file:
        size = os.fstat(file.fileno()).st_size
        for start in range(file.seek(keep_bytes), size, _BLOCK_SIZE):
            file.write(bytes(min(_BLOCK_SIZE, size - start)))
        file.flush()
        os.fsync(file.fileno())
        path.unlink()
