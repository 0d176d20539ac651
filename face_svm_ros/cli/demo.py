"""`face-svm demo`."""

from pathlib import Path

import click

from face_svm_ros.cli.options import NEW_FILE, topic_option


@click.command("demo")
@click.argument("input_name", metavar="[INPUT]", required=False)
@topic_option
@click.option(
    "--head",
    "simulate_head",
    is_flag=True,
    help="Follow faces with a simulated pan-tilt head. INPUT is then its panorama.",
)
@click.option(
    "--gallery",
    type=click.Path(exists=True, dir_okay=False),
    help="The gallery of people to identify.  [default: with INPUT, the one that `enroll` writes]",
)
@click.option(
    "--seconds",
    "duration_s",
    type=click.FloatRange(0, min_open=True),
    default=10.0,
    show_default=True,
    help="Stop after this many seconds, if the input has not ended.",
)
@click.option(
    "--output", "-o", type=NEW_FILE, default="demo.gif", show_default=True, help="The GIF to write."
)
def start_demo(
    input_name: str | None,
    topic: str | None,
    simulate_head: bool,
    gallery: str | None,
    duration_s: float,
    output: Path,
) -> None:
    """Run the four nodes on a sample scene, or on a video, camera or bag.

    The nodes are separate processes, on a ROS network that is restricted to this computer.
    """
    from face_svm_ros.ros.main import open_ros_session
    from face_svm_ros.ros.runtime.middleware import use_private_network

    if not output.parent.is_dir():
        raise click.BadParameter(f"there is no directory {output.parent}", param_hint="--output")
    if input_name and output.exists() and Path(input_name).exists() and output.samefile(input_name):
        raise click.BadParameter("it would overwrite the input", param_hint="--output")
    use_private_network()
    with open_ros_session(["--ros-args", "--log-level", "warn"], publishes_images=True) as stop:
        from face_svm_ros.demo.runner import run_demo
        from face_svm_ros.media.sources import open_source

        source = open_source(input_name, topic) if input_name else None
        run_demo(source, simulate_head, gallery or "", duration_s, output, stop, click.echo)
