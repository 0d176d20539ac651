"""Formatting of benchmark results."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

Rows = list[list[object]]
Column = Iterator[tuple[str, object]]
"""The title of each row, with its value in one column."""


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table. Floats get three decimals up to 1, and three digits above it."""
    print()
    for row in header, ["---"] * len(header), *rows:
        print("|", " | ".join(map(_format_cell, row)), "|", flush=True)


def format_rate(outcomes: Sequence[bool] | np.ndarray) -> str:
    """Return the fraction of true `outcomes` with its counts, or "" if there are no outcomes."""
    count = len(outcomes)
    return f"{np.mean(outcomes):.4f} ({np.sum(outcomes)} of {count})" if count else ""


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.3f}" if abs(cell) <= 1 else f"{cell:.3g}"
    return str(cell)
