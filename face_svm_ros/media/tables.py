"""A tolerant reader for CSV label tables, as text editors and spreadsheets save them."""

import csv
import io
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.errors import InputError

MAX_TABLE_BYTES = 128 * 2**20

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 50
_PROBED_PATH_COUNT = 10
_COLUMN_ALIASES = {"width": "w", "height": "h", "track_id": "track"}
_MISSING_VALUES = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_UNIT_SUFFIXES = "px|pixels|deg|degrees|s|sec|seconds"
_FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")
_THOUSANDS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # also a valid decimal number
_DECIMAL_COMMA_PATTERN = re.compile(r"[+-]?\d*,\d+")


@dataclass
class Table:
    """The cells of the requested columns, with each row's line number in the file."""

    path: Path
    line_numbers: list[int]
    columns: dict[str, list[str]]
    required: Sequence[str]

    def __len__(self) -> int:
        return len(self.line_numbers)

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def create_error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.line_numbers[row]}: {message}")

    def get_strings(self, column: str) -> list[str]:
        """Return the cells of `column`. An absent optional column gives empty strings."""
        cells = self.columns.get(column) or [""] * len(self)
        if column in self.required and "" in cells:
            raise self.create_error(cells.index(""), f"{column} is empty")
        return list(map(_unescape_formula, cells))

    def get_paths(self, column: str, root: Path | None = None) -> list[Path]:
        """Return the cells of `column` as paths under `root`, by default the table's directory."""
        cells = self.get_strings(column)
        directory = root or self.path.parent
        paths = {cell: directory / cell.replace("\\", "/") for cell in set(cells)}
        return [paths[cell] for cell in cells]

    def resolve_paths(self, column: str, fallback_root: Path | None) -> list[Path]:
        """Use the table's directory if the first files exist there, and else `fallback_root`."""
        paths = self.get_paths(column)
        if all(map(Path.exists, paths[:_PROBED_PATH_COUNT])):
            return paths
        return self.get_paths(column, fallback_root)

    def get_numbers(self, *columns: str, allow_blank: bool = False) -> NDArray[np.float64]:
        """Return an array of shape (row count, len(columns)).

        A blank cell is NaN if its column is optional or `allow_blank` is set, and otherwise an
        error.
        """
        return np.column_stack([self._parse_numbers(column, allow_blank) for column in columns])

    def _parse_numbers(self, column: str, allow_blank: bool) -> NDArray[np.float64]:
        allow_blank = allow_blank or column not in self.required
        values = np.full(len(self), np.nan)
        for row, cell in enumerate(self.columns.get(column, ())):
            if allow_blank and cell.lower() in _MISSING_VALUES:
                continue
            if _THOUSANDS_PATTERN.fullmatch(cell) and self._is_ambiguous(cell):
                raise self.create_error(
                    row,
                    f"{column} is {cell!r}, which is ambiguous; "
                    "save the table with decimal points and no thousands separators",
                )
            with suppress(ValueError):
                values[row] = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
            if not math.isfinite(values[row]):
                message = f"must be a number, got {cell!r}" if cell else "is empty"
                raise self.create_error(row, f"{column} {message}")
        return values

    def _is_ambiguous(self, cell: str) -> bool:
        """Accept 1,234 only if other cells use decimal commas, and 1.234 only if none does."""
        return ("," in cell) != self._has_decimal_commas

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return any(
            _DECIMAL_COMMA_PATTERN.fullmatch(cell) and not _THOUSANDS_PATTERN.fullmatch(cell)
            for cell in itertools.chain.from_iterable(self.columns.values())
        )


def read_table(
    path: str | os.PathLike[str], required: Sequence[str], optional: Sequence[str] = ()
) -> Table:
    """Read the `required` and `optional` columns of a UTF-8 table.

    The header is the first row that names every required column, in any letter case and with any
    common delimiter. Lines above the header, empty rows and comments are skipped.
    """
    path = Path(path)
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path}: a table may have at most {MAX_TABLE_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from error

    delimiter, header_line, header = _find_header(path, text, required, optional)
    names = [_normalize_column_name(cell) for cell in header]
    for name in (*required, *optional):
        if names.count(name) > 1:
            raise InputError(f"{path}, line {header_line}: two columns are called {name}")
        if {f"{name}_rad", f"{name}_radians"} & set(names) and name not in names:
            raise InputError(f"{path}, line {header_line}: give {name} in degrees, not radians")

    indices = {name: names.index(name) for name in (*required, *optional) if name in names}
    columns: dict[str, list[str]] = {name: [] for name in indices}
    column_count, line_numbers = len(header), []
    for line_number, row in _iterate_rows(path, text, delimiter, header_line):
        is_comment = row[0].startswith("#") and not "".join(row[1:]).strip()
        if row == header or is_comment:
            continue
        if len(row) > column_count and "".join(row[column_count:]).strip():
            raise InputError(
                f"{path}, line {line_number}: {len(row)} cells under a header of "
                f"{column_count}; quote any cell that contains {delimiter!r}"
            )
        line_numbers.append(line_number)
        for name, index in indices.items():
            columns[name].append(row[index].strip() if index < len(row) else "")
    return Table(path, line_numbers, columns, required)


def escape_formula(text: str) -> str:
    """Prefix text that a spreadsheet would evaluate. `Table.get_strings` removes the prefix."""
    return f"'{text}" if _FORMULA_PATTERN.match(text) else text


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA_PATTERN.match(cell) else cell


def _normalize_column_name(cell: str) -> str:
    snake_case = re.sub(r"[\W_]+", "_", cell.casefold()).strip("_")
    name = re.sub(f"_({_UNIT_SUFFIXES})$", "", snake_case)
    return _COLUMN_ALIASES.get(name, name)


def _find_header(
    path: Path, text: str, required: Sequence[str], optional: Sequence[str]
) -> tuple[str, int, list[str]]:
    """Return the delimiter, line number and cells of the row with the most requested columns."""
    first_lines = itertools.islice(io.StringIO(text[: 2**16]), _HEADER_SEARCH_LINES)
    candidates = [
        (delimiter, number, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate((line.replace("\0", "") for line in first_lines), 1)
        for delimiter in _DELIMITERS
    ]

    def find_columns(cells: list[str], columns: Sequence[str]) -> set[str]:
        return set(map(_normalize_column_name, cells)) & set(columns)

    best = max(
        candidates,
        key=lambda row: (len(find_columns(row[2], required)), len(find_columns(row[2], optional))),
        default=(",", 0, []),
    )
    if missing := [name for name in required if name not in find_columns(best[2], required)]:
        raise InputError(
            f"{path}: no column called {', '.join(missing)}; "
            f"the table needs a header row with {', '.join(required)}"
        )
    return best


def _iterate_rows(
    path: Path, text: str, delimiter: str, header_line: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield (line number, cells) after `header_line`, except rows of only blanks and dashes."""
    lines = itertools.islice(io.StringIO(text), header_line, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line_number = header_line + 1
    try:
        for row in reader:
            content = "".join(row)
            # An unclosed quote would silently merge the following rows into one cell.
            if "\n" in content and any(cell.count(delimiter) > 1 for cell in row if "\n" in cell):
                raise csv.Error("a quotation mark is not closed")
            if content.replace("-", "").strip():
                yield line_number, row
            line_number = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line_number}: {error}") from error
