"""`face-svm node`."""

import click

from face_svm_ros.ros.main import NODES, main


@click.command(
    "node", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
@click.argument("name", type=click.Choice(list(NODES)))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[--ros-args ...]")
def start_node(name: str, arguments: tuple[str, ...]) -> None:
    """Start one node: the same program as `ros2 run face_svm_ros NAME_node`.

    \b
    face-svm node pipeline --ros-args -r image:=/camera/image_raw -p min_face:=60
    """
    raise SystemExit(main(name, list(arguments)))
