"""The options that several commands share, and their conversion to `Settings`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from face_svm_ros.detection.settings import DetectionSettings
from face_svm_ros.segmentation.settings import SegmentationSettings

if TYPE_CHECKING:
    from face_svm_ros.settings import Settings


EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)

topic_option = click.option(
    "--topic", metavar="TOPIC", help="The camera topic of a bag that has several."
)
depth_option = click.option(
    "--depth", "depth_topic", metavar="TOPIC", help="A bag's depth topic, raw or compressedDepth."
)
fps_option = click.option(
    "--fps",
    type=click.FloatRange(0.001, 1000),
    default=30.0,
    show_default=True,
    help="Frame rate of a directory of frames.",
)
jobs_option = click.option(
    "--jobs",
    "-j",
    "process_count",
    type=click.IntRange(1),
    help="Number of processes.  [default: one per core]",
)
output_option = click.option(
    "--output",
    "-o",
    "output_path",
    type=NEW_FILE,
    help="Write the JSON lines to this file instead of standard output.",
)
signals_option = click.option(
    "--signals",
    "with_signals",
    is_flag=True,
    help="Add each face's 70 landmarks, gaze, eye contact and other social signals.",
)
require_live_option = click.option(
    "--require-live",
    is_flag=True,
    default=None,
    help="Name a face, and let it arrive, only after evidence that it is not a print.",
)
gallery_option = click.option(
    "--gallery",
    type=click.Path(dir_okay=False),
    help="The gallery file.  [default: $ROS_HOME/face_svm_ros/gallery.db]",
)
params_option = click.option(
    "--params", type=EXISTING_FILE, help="A ROS parameter file of the nodes. Options override it."
)


def add_settings_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Decorate `command` with the options that `load_settings` takes as keyword arguments."""
    specs = SegmentationSettings.get_specs() | DetectionSettings.get_specs()

    def create_option(name: str, metavar: str) -> Callable[[Command], Command]:
        spec = specs[name]
        default = f"  [default: {spec.default}]" if spec.default else ""
        flag = "--" + name.replace("_", "-")
        return click.option(flag, type=type(spec.default), metavar=metavar, help=spec.doc + default)

    for decorator in (
        params_option,
        create_option("models", "DIRECTORY"),
        create_option("min_score", "S"),
        create_option("min_face", "PX"),
        click.option(
            "--gallery",
            type=click.Path(exists=True, dir_okay=False),
            help="The gallery of people to identify.  [default: the one that `enroll` writes]",
        ),
    ):
        command = decorator(command)
    return command


def load_settings(params: Path | None = None, **options: Any) -> "Settings":
    """Return the defaults, overridden by the file `params` and then by non-None `options`."""
    from face_svm_ros.cli.parameter_files import read_settings
    from face_svm_ros.settings import Settings

    overrides = {name: value for name, value in options.items() if value is not None}
    return replace(read_settings(params) if params else Settings(), **overrides)
