"""Validation and opening of the commands' output files."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from face_svm_ros.errors import InputError
from face_svm_ros.media.paths import BAG_SUFFIXES, VIDEO_CODECS, is_image


def check_output_paths(
    outputs: Sequence[Path | None],
    inputs: Sequence[Path | None],
    exclusive_outputs: Sequence[Path | None] = (),
) -> None:
    """Reject outputs that collide with an input or each other, then create their directories.

    `exclusive_outputs` must also not exist yet.
    """
    real_inputs = {os.path.realpath(path) for path in inputs if path}
    paths = [path for path in (*outputs, *exclusive_outputs) if path and not path.is_char_device()]
    output_counts = Counter(map(os.path.realpath, paths))
    for path in paths:
        if os.path.realpath(path) in real_inputs:
            raise InputError(f"{path} is an input, and would be overwritten")
        if output_counts[os.path.realpath(path)] > 1:
            raise InputError(f"two outputs would be written to {path}")
        if path in exclusive_outputs and path.exists():
            raise InputError(f"{path} already exists; give a new name")
    for directory in {path.parent for path in paths}:
        directory.mkdir(parents=True, exist_ok=True)


@contextmanager
def open_line_writer(path: Path | None) -> Iterator[Callable[[str], None]]:
    """Yield a function that writes and flushes one line, to `path` or else to standard output."""
    from tqdm import tqdm

    # After shell expansion, `--output *.jpg` would overwrite the first image.
    if path and (is_image(path) or path.suffix.lower() in (*VIDEO_CODECS, *BAG_SUFFIXES)):
        raise InputError(f"--output is for JSON lines, not {path}; --draw saves images")
    with click.open_file(path or "-", "w") as file:
        if file.isatty():  # keep the progress bar below the lines
            yield lambda line: tqdm.write(line, sys.stdout)
        else:
            yield lambda line: print(line, file=file, flush=True)
