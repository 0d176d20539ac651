"""`face-svm train`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from face_svm_ros.cli.options import EXISTING_FILE
from face_svm_ros.training.recognition_job import RECOGNITION_STAGES, RecognitionJob
from face_svm_ros.training.signals_job import SIGNALS_STAGES, SignalsJob

_DETECTION_STAGES = ("scan", "pose", "detector", "background")


def _create_table_option[Command: Callable[..., Any]](
    flag: str, name: str, help_text: str
) -> Callable[[Command], Command]:
    return click.option(
        flag, name, type=EXISTING_FILE, multiple=True, metavar="CSV", help=help_text
    )


def _create_network_option[Command: Callable[..., Any]](
    flag: str, name: str, help_text: str
) -> Callable[[Command], Command]:
    return click.option(flag, name, type=EXISTING_FILE, metavar="ONNX", help=help_text)


@click.command()
@click.argument(
    "output_directory", metavar="OUTPUT", type=click.Path(file_okay=False, path_type=Path)
)
@_create_table_option(
    "--faces", "face_tables", "Faces with a pose: image, x, y, w, h, yaw, pitch and optional roll."
)
@_create_table_option(
    "--boxes", "box_tables", "All faces in each image; the rest is background: image, x, y, w, h."
)
@_create_table_option("--backgrounds", "background_tables", "Images without faces: image.")
@click.option(
    "--people",
    "people_tables",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    metavar="CSV|DIRECTORY",
    help="Faces for recognition: image and optional name. Or a subdirectory for each person.",
)
@_create_table_option(
    "--room", "same_camera_tables", "Named people from one camera, as impostors for calibration."
)
@_create_table_option(
    "--landmarks", "landmark_tables", "Faces for the signals: image, x0, y0 ... x67, y67 and more."
)
@_create_table_option(
    "--speech", "speech_tables", "Intervals of speech for the signals: video, start, end."
)
@_create_network_option(
    "--teacher", "teacher", "Train a network by distillation from this ArcFace-style embedding."
)
@_create_network_option(
    "--start-from", "initial_network", "With --teacher: fine-tune this network from `train`."
)
@_create_network_option(
    "--embedding", "embedding", "Use this embedding unchanged, and calibrate its thresholds."
)
@click.option(
    "--images",
    "image_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Base directory of the image paths, for tables whose images are not beside them.",
)
@click.option(
    "--leave-out",
    "excluded_names",
    multiple=True,
    metavar="NAME",
    help="Skip this person in --faces.",
)
@click.option(
    "--only",
    "requested_stages",
    type=click.Choice([*_DETECTION_STAGES, *RECOGNITION_STAGES, *SIGNALS_STAGES]),
    multiple=True,
    help="Train this model.  [default: all that the tables allow]",
)
@click.option("--recipe", type=click.Choice(["default", "paper"]), default="default")
@click.option(
    "--effort",
    type=click.FloatRange(0.001, 1000),
    default=1.0,
    show_default=True,
    help="Scales the number of samples, and so the time and the memory.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def train(
    output_directory: Path,
    face_tables: tuple[Path, ...],
    box_tables: tuple[Path, ...],
    background_tables: tuple[Path, ...],
    landmark_tables: tuple[Path, ...],
    speech_tables: tuple[Path, ...],
    excluded_names: tuple[str, ...],
    requested_stages: tuple[str, ...],
    **options: Any,
) -> None:
    """Train models from label tables, into the directory OUTPUT, for use with --models.

    Each option that takes a table may be given more than once. With neither --teacher nor
    --embedding, --people recalibrates the network in OUTPUT, or else the shipped one.
    """
    job = RecognitionJob(output_directory, **options)
    signals_job = SignalsJob(
        output_directory, landmark_tables, speech_tables, job.image_directory, job.effort, job.seed
    )
    is_paper = job.recipe == "paper"
    detection_stages = {stage for stage in _DETECTION_STAGES if not (is_paper and stage == "scan")}
    default_stages = [*(detection_stages if face_tables else ()), *job.list_stages()]
    stages = set(requested_stages or default_stages + signals_job.list_stages())
    if not stages:
        raise click.UsageError(
            "give --faces to train detection, --people to train recognition, "
            "or --landmarks to train the signals"
        )
    if is_paper and (unsupported_stages := stages & {"scan", "landmarks", "network"}):
        raise click.UsageError(f"the paper's recipe has no {unsupported_stages.pop()}")
    if stages & detection_stages and not (face_tables and (box_tables or background_tables)):
        raise click.UsageError("detection needs --faces, and --backgrounds or --boxes")
    if error_message := job.find_conflict(stages) or signals_job.find_conflict(stages):
        raise click.UsageError(error_message)

    from face_svm_ros.training.detection.dataset import load_splits
    from face_svm_ros.training.detection_job import train_detection_models

    logging.getLogger("face_svm_ros.training").setLevel(logging.INFO)
    output_directory.mkdir(parents=True, exist_ok=True)
    if stages & detection_stages:
        splits = load_splits(
            job.image_directory, face_tables, box_tables, background_tables, excluded_names
        )
        train_detection_models(splits, output_directory, stages, job.recipe, job.seed, job.effort)
    job.train_stages(stages)
    signals_job.train_stages(stages)
    click.echo(
        f"The models are in {output_directory}. Use them with --models, or the parameter `models`."
    )
