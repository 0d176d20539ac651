"""The gallery maintenance commands, except `enroll`. Only `people --html` loads a model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from face_svm_ros.cli.options import EXISTING_FILE, NEW_FILE, gallery_option
from face_svm_ros.errors import InputError
from face_svm_ros.recognition.settings import RecognitionSettings

if TYPE_CHECKING:
    from face_svm_ros.gallery.storage import GalleryFile

models_option = click.option(
    "--models", metavar="DIRECTORY", help=RecognitionSettings.get_specs()["models"].doc
)
yes_option = click.option(
    "--yes", "skip_confirmation", is_flag=True, help="Do not ask for confirmation."
)


@click.command("people")
@gallery_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line per person.")
@click.option(
    "--html",
    "html_path",
    type=NEW_FILE,
    help="Also write a page with every sample, and the people who are easily confused.",
)
@models_option
def list_people(
    gallery: str | None, as_json: bool, html_path: Path | None, models: str | None
) -> None:
    """List the people in the gallery, with their sample counts."""
    gallery_file = _open_gallery(gallery)
    if html_path:
        _write_audit(html_path, RecognitionSettings(gallery=gallery or "", models=models or ""))
    people = gallery_file.list_people()
    for person in people:
        click.echo(json.dumps(person._asdict()) if as_json else f"{person.name}\t{person.samples}")
    if not people:
        click.echo(f"Nobody is enrolled in {gallery_file.path}.", err=True)


@click.command("rename")
@click.argument("old")
@click.argument("new")
@gallery_option
def rename_person(old: str, new: str, gallery: str | None) -> None:
    """Change a person's name."""
    _open_gallery(gallery).rename_person(old, new)
    click.echo(f"Renamed {old} to {new}.")


@click.command("forget")
@click.argument("name", required=False)
@click.option(
    "--sample",
    "sample_id",
    type=int,
    metavar="ID",
    help="Erase only this sample of NAME. `people --html` shows the ids.",
)
@click.option(
    "--learned",
    "only_learned",
    is_flag=True,
    help="Erase only the samples that `update_gallery` added: NAME's, or by default everyone's.",
)
@gallery_option
def forget_person(
    name: str | None, sample_id: int | None, only_learned: bool, gallery: str | None
) -> None:
    """Erase a person's name, face crops and embeddings from the gallery."""
    gallery_file = _open_gallery(gallery)
    if only_learned and sample_id is None:
        count = gallery_file.forget_learned_samples(name)
        click.echo(f"Forgot {count} learned sample{'s' * (count != 1)}.")
    elif only_learned or name is None:
        raise click.UsageError("give NAME, NAME --sample ID, or --learned")
    elif sample_id is None:
        gallery_file.forget_person(name)
        click.echo(f"Forgot {name}.")
    else:
        gallery_file.forget_sample(name, sample_id)
        click.echo(f"Forgot sample {sample_id} of {name}.")


@click.command("merge")
@click.argument("duplicate")
@click.argument("kept")
@gallery_option
def merge_people(duplicate: str, kept: str, gallery: str | None) -> None:
    """Merge two entries of the same person, by moving DUPLICATE's samples to KEPT."""
    _open_gallery(gallery).merge_people(duplicate, kept)
    click.echo(f"Merged {duplicate} into {kept}.")


@click.command("backup")
@click.argument("backup_path", metavar="FILE", type=NEW_FILE)
@gallery_option
def create_backup(backup_path: Path, gallery: str | None) -> None:
    """Copy the gallery to a new file. This is safe while nodes run, and after a crash."""
    from face_svm_ros.gallery.backup import back_up_gallery

    back_up_gallery(_open_gallery(gallery).path, backup_path)
    click.echo(
        f"Backed up to {backup_path}. It contains face data, which `forget` does not erase there."
    )


@click.command("restore")
@click.argument("backup_path", metavar="FILE", type=EXISTING_FILE)
@gallery_option
@yes_option
def restore_backup(backup_path: Path, gallery: str | None, skip_confirmation: bool) -> None:
    """Replace the gallery with a backup. Running nodes reload it automatically."""
    from face_svm_ros.gallery.backup import restore_gallery

    gallery_file = _open_gallery(gallery)
    if gallery_file.path.exists() and not skip_confirmation:
        click.confirm(f"Replace everyone in {gallery_file.path}?", abort=True)
    restore_gallery(gallery_file.path, backup_path)
    click.echo(f"Restored {gallery_file.path}, with {len(gallery_file.list_people())} people.")


@click.command("erase")
@gallery_option
@yes_option
def erase_all_people(gallery: str | None, skip_confirmation: bool) -> None:
    """Overwrite and delete the gallery, and any journal files that a crash left next to it."""
    from face_svm_ros.gallery.backup import erase_gallery

    path = _open_gallery(gallery).path
    if not skip_confirmation:
        click.confirm(f"Erase everyone in {path}?", abort=True)
    erase_gallery(path)
    click.echo(f"Nobody is enrolled in {path} now.")


def _write_audit(path: Path, settings: RecognitionSettings) -> None:
    from face_svm_ros.cli.output_files import check_output_paths
    from face_svm_ros.cli.progress import show_progress
    from face_svm_ros.gallery.audit import audit_person, write_audit_page
    from face_svm_ros.pipeline import create_enroller

    # The suffix protects an image, a backup or a device from being replaced by mistake.
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html needs a file name that ends in .html, got {path}")
    check_output_paths([path], [settings.get_gallery_path()])
    enroller = create_enroller(settings)
    enroller.classifiers.refresh()
    people = show_progress(enroller.classifiers.snapshot.people, unit="person")
    write_audit_page(path, enroller, [audit_person(enroller, person) for person in people])
    click.echo(f"Wrote {path}. It contains faces, which `forget` does not erase there.", err=True)


def _open_gallery(path: str | None) -> "GalleryFile":
    from face_svm_ros.gallery.storage import GalleryFile

    return GalleryFile(RecognitionSettings(gallery=path or "").get_gallery_path())
