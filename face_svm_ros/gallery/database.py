"""Transactions on a gallery's SQLite file, and checks of its format and integrity."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from face_svm_ros.errors import InputError

FORMAT_VERSION = 1
APPLICATION_ID = b"FSVM"

_LOCK_TIMEOUT_S = 30.0  # Maximum wait for another process's transaction.
_SCHEMA = (
    "CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    """CREATE TABLE samples (id INTEGER PRIMARY KEY AUTOINCREMENT,
        person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        head TEXT NOT NULL, png BLOB NOT NULL)""",
    "CREATE INDEX samples_by_person ON samples (person)",
    """CREATE TABLE features (sample INTEGER NOT NULL REFERENCES samples ON DELETE CASCADE,
        model TEXT NOT NULL, vector BLOB NOT NULL, PRIMARY KEY (sample, model))""",
    "CREATE TABLE revision (token BLOB NOT NULL)",
    "INSERT INTO revision VALUES (x'')",
    f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID, 'big')}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
# The columns of the tables that a file of format 1 may lack.
_OPTIONAL_TABLES = {
    # A cache. `rivals` lists the hard negatives' row ids.
    "classifiers": """person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        model TEXT NOT NULL, samples INTEGER NOT NULL, rivals TEXT NOT NULL, mean BLOB NOT NULL,
        weights BLOB, PRIMARY KEY (person, model)""",
    # `added_at` is Unix time in seconds. A sample without a row is enrolled, not learned.
    "sample_origins": """sample INTEGER PRIMARY KEY REFERENCES samples ON DELETE CASCADE,
        added_at INTEGER NOT NULL, source TEXT NOT NULL, is_learned INTEGER NOT NULL""",
    # A person's first sample gives their id. This keeps the id when that sample is removed.
    "removed_first_samples": """person INTEGER PRIMARY KEY REFERENCES people ON DELETE CASCADE,
        sample INTEGER NOT NULL, head TEXT NOT NULL""",
}


@contextmanager
def open_transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Commit if the block succeeds. A reader of an absent file sees empty tables."""
    try:
        with closing(connect_database(path)) as database:
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if _has_tables(database, path):
                yield _create_optional_tables(database, write)
            elif write:
                yield _create_tables(database)
            else:
                with closing(sqlite3.connect(":memory:")) as empty:
                    yield _create_tables(empty)
            database.execute("COMMIT")
    except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot use gallery {path}: {error}") from error


def connect_database(path: Path) -> sqlite3.Connection:
    uri = f"{path.as_uri()}?mode=rw" if path.exists() else ":memory:"
    database = sqlite3.connect(uri, timeout=_LOCK_TIMEOUT_S, isolation_level=None, uri=True)
    # The default rollback journal is deleted after each change. A write-ahead log is not, and
    # would keep a forgotten face.
    pragmas = "foreign_keys = ON", "secure_delete = ON", "synchronous = EXTRA", "temp_store = 2"
    for pragma in pragmas:
        database.execute(f"PRAGMA {pragma}")
    return database


def create_file(path: Path) -> None:
    """Create an empty file that only its owner can read, unless `path` exists."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Never open an existing file here: closing it would drop this process's SQLite locks.
        with suppress(FileExistsError):
            path.resolve().touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise InputError(f"cannot create gallery {path}: {error.strerror}") from error


def check_pages(database: sqlite3.Connection, path: Path) -> None:
    (result,) = database.execute("PRAGMA quick_check(1)").fetchone()
    if result != "ok":
        raise create_corruption_error(path, result.splitlines()[-1])


def create_corruption_error(path: Path, cause: object) -> InputError:
    return InputError(f"gallery {path} is corrupt: {cause}")


def query_integer(database: sqlite3.Connection, query: str, *values: object) -> int:
    return int(database.execute(query, values).fetchone()[0])


def _has_tables(database: sqlite3.Connection, path: Path) -> bool:
    if query_integer(database, "PRAGMA application_id") != int.from_bytes(APPLICATION_ID, "big"):
        filename = database.execute("PRAGMA database_list").fetchone()[2]
        if filename and os.path.getsize(filename):
            raise InputError(f"{path} is not a face gallery")
        return False
    version = query_integer(database, "PRAGMA user_version")
    if version != FORMAT_VERSION:
        raise InputError(
            f"gallery {path} has format {version}, and this release reads format "
            f"{FORMAT_VERSION}; upgrade face_svm_ros"
        )
    return True


def _create_tables(database: sqlite3.Connection) -> sqlite3.Connection:
    for statement in _SCHEMA:
        database.execute(statement)
    return _create_optional_tables(database, write=True)


def _create_optional_tables(database: sqlite3.Connection, write: bool) -> sqlite3.Connection:
    """A reader gets an empty table, in memory, for each one that the file lacks."""
    names = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    for name, columns in _OPTIONAL_TABLES.items():
        if name not in names:
            database.execute(f"CREATE {'' if write else 'TEMP'} TABLE {name} ({columns})")
    return database
