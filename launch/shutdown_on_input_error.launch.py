"""Shuts down the launch when a node of this package exits with 1. XML could only respawn it."""

from pathlib import Path

from launch.actions import RegisterEventHandler
from launch.event_handlers import OnProcessExit
from launch.events.process import ProcessExited

from launch import LaunchContext, LaunchDescription


def shutdown_on_input_error(event: ProcessExited, context: LaunchContext) -> None:
    is_package_node = any(
        Path(argument).parent.name == "face_svm_ros"
        for argument in event.cmd
        if "_node" in argument
    )
    if is_package_node and event.returncode == 1 and not context.is_shutdown:
        # Unlike `Shutdown`, this makes `ros2 launch` exit with 1.
        raise RuntimeError(f"{event.process_name} cannot run; see its error message above")


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([RegisterEventHandler(OnProcessExit(on_exit=shutdown_on_input_error))])
