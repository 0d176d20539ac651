"""The `face-svm` command.

Each subcommand imports its dependencies inside its function, so that `--help` starts quickly.
"""

import errno
import importlib
import logging
import os
from typing import Any

import click

from face_svm_ros import __version__
from face_svm_ros.errors import InputError, describe_os_error, report_missing_libraries
from face_svm_ros.threads import use_one_thread

# Command name: (module in this package, summary for --help).
COMMANDS = {
    "demo": ("demo", "Run the four nodes on a sample scene, or on your own input."),
    "node": ("node", "Start one of the ROS nodes."),
    "detect": ("detect", "Detect faces in still images."),
    "track": ("track", "Track faces in a video, camera, directory of frames or bag."),
    "evaluate": ("evaluate", "Score a recording, and write a report."),
    "bag": ("bag", "Convert a video, frames or an older results bag to a rosbag."),
    "anonymize": ("anonymize", "Mask every face in bags, videos or photographs."),
    "enroll": ("enroll", "Add a person to the gallery."),
    "people": ("gallery", "List the people in the gallery."),
    "rename": ("gallery", "Change a person's name."),
    "forget": ("gallery", "Erase a person, or some samples, from the gallery."),
    "merge": ("gallery", "Merge two gallery entries of the same person."),
    "backup": ("gallery", "Copy the gallery to a new file."),
    "restore": ("gallery", "Replace the gallery with a backup."),
    "erase": ("gallery", "Erase the whole gallery."),
    "train": ("train", "Train the models from label tables."),
}


class LazyGroup(click.Group):
    """Imports subcommands on demand, and prints input and OS errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{COMMANDS[cmd_name][0]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with report_missing_libraries():
                return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.errno == errno.EPIPE:  # as in `face-svm track ... | head`; Click exits quietly
                raise
            raise click.ClickException(describe_os_error(error)) from error


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
@click.pass_context
def main(context: click.Context) -> None:
    """Face detection, head pose estimation and identification with support vector machines."""
    logging.basicConfig(format="%(levelname)s: %(message)s")
    if context.invoked_subcommand != "train":
        use_one_thread()
    # The logs of OpenCV and FFmpeg would only duplicate this package's error messages.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
