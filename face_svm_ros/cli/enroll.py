"""`face-svm enroll`."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from face_svm_ros.cli.gallery import models_option
from face_svm_ros.cli.options import gallery_option, load_settings, params_option, topic_option
from face_svm_ros.cli.progress import show_progress
from face_svm_ros.errors import InputError
from face_svm_ros.gallery.names import normalize_new_name
from face_svm_ros.media.paths import BAG_SUFFIXES, VIDEO_CODECS, is_bag, is_image

if TYPE_CHECKING:
    from face_svm_ros.gallery.enroller import Enroller
    from face_svm_ros.recognition.embedder import FaceEmbedding

logger = logging.getLogger(__name__)


@click.command("enroll")
@click.argument("name", required=False)
@click.argument("paths", metavar="PATH...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--people",
    "people_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Instead of NAME and PATH: a directory with a file or subdirectory for each name.",
)
@click.option(
    "--force",
    is_flag=True,
    help="Enroll even if the face matches another person, or does not match NAME's samples.",
)
@gallery_option
@topic_option
@models_option
@params_option
def enroll_people(
    name: str | None,
    paths: tuple[Path, ...],
    people_directory: Path | None,
    force: bool,
    topic: str | None,
    **options: Any,
) -> None:
    """Add a person to the gallery, or add samples to an enrolled person.

    Each PATH is an image, a video, a bag, or a directory of them. One image is enough, and
    several from different days are better.
    """
    if (name is not None) if people_directory else not paths:
        raise click.UsageError("give either NAME and PATH..., or --people DIRECTORY")
    if name and os.path.isfile(name):  # After shell expansion, `enroll ids/*.jpg` has no NAME.
        raise InputError(
            f"NAME is the existing file {name!r}; give the person's name first, "
            "or use --people DIRECTORY to name each person after their file"
        )
    from face_svm_ros.pipeline import create_enroller

    enroller = create_enroller(load_settings(**options))
    enroller.classifiers.refresh()
    if people_directory is None:
        _enroll_person(enroller, name or "", paths, topic, force)
        return
    paths_by_name = _group_by_person(people_directory)
    failed_names = []
    with enroller.file.check_integrity_once():
        for person_name, person_paths in paths_by_name.items():
            try:
                _enroll_person(enroller, person_name, person_paths, topic, force)
            except InputError as error:
                logger.error("%s: %s", person_paths[0], error)
                failed_names.append(person_name)
    if failed_names:
        raise InputError(
            f"{len(failed_names)} of {len(paths_by_name)} people were not enrolled: {failed_names}"
        )


def _group_by_person(directory: Path) -> dict[str, list[Path]]:
    """Return the entries of `directory` by a subdirectory's name or a media file's stem."""
    paths_by_name = defaultdict(list)
    for path in _list_visible_entries(directory):
        if path.is_dir():
            paths_by_name[path.name].append(path)
        elif is_image(path) or path.suffix.lower() in (*VIDEO_CODECS, *BAG_SUFFIXES):
            paths_by_name[path.stem].append(path)
        else:
            logger.warning("skipped %s: its suffix is not that of an image, video or bag", path)
    if not paths_by_name:
        raise InputError(f"{directory} has no images or subdirectories; it needs one per person")
    return paths_by_name


def _enroll_person(
    enroller: "Enroller", name: str, paths: Sequence[Path], topic: str | None, force: bool
) -> None:
    name = normalize_new_name(name)
    embeddings: list[FaceEmbedding] = []
    source_paths: list[Path] = []  # one per embedding
    inputs = [file for path in paths for file in _expand_input(path)]
    for path in show_progress(inputs, unit="file"):
        try:
            embeddings += _embed_input(enroller, path, topic)
        except InputError as error:
            logger.warning("skipped %s: %s", path, error)
        source_paths += [path] * (len(embeddings) - len(source_paths))
    sources = [click.format_filename(path, shorten=True) for path in source_paths]
    result = enroller.add_embeddings(name, embeddings, force, sources)
    if result.warning:
        logger.warning("%s", result.warning)
    for path in dict.fromkeys(source_paths[index] for index in result.outlier_indices):
        logger.warning("skipped %s: it shows someone other than %s", path, result.name)
    count = result.sample_count
    click.echo(f"Enrolled {result.name}: {count} new sample{'s' * (count != 1)}.")


def _list_visible_entries(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith("."))


def _expand_input(path: Path) -> Iterator[Path]:
    """Yield the files and bags under `path` recursively, or `path` itself if it is one."""
    if path.is_dir() and not (is_bag(path) and (path / "metadata.yaml").exists()):
        for entry in _list_visible_entries(path):
            if not (entry.is_symlink() and entry.is_dir()):  # a symlink could form a cycle
                yield from _expand_input(entry)
    else:
        yield path


def _embed_input(enroller: "Enroller", path: Path, topic: str | None) -> list["FaceEmbedding"]:
    from face_svm_ros.media.images import read_image
    from face_svm_ros.media.sources import open_source

    if is_image(path):
        return [enroller.embed_image(read_image(path))]
    source = open_source(path, topic if is_bag(path) else None)
    if source.is_live:
        raise InputError("this is a live camera; enroll from it through the recognition node")
    frames = show_progress(source, source.frame_count)
    embeddings, first_location, is_only_face = enroller.embed_recording(
        (frame.image, frame.stamp) for frame in frames
    )
    if not is_only_face:
        x, y, width, height = first_location.box
        click.echo(
            f"{path} shows more than one face. Took the one that is most often the largest: in "
            f"frame {first_location.frame_index}, it is centered at "
            f"x={x + width / 2:.0f}, y={y + height / 2:.0f}."
        )
    return embeddings
