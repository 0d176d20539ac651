"""Starts and stops nodes as child processes."""

import json
import os
import random
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping
from typing import Any

_EXIT_TIMEOUT_S = 15


def build_ros_arguments(namespace: str, parameters: Mapping[str, Any]) -> list[str]:
    arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
    for name, value in parameters.items():  # JSON is valid YAML, and keeps strings quoted.
        arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    return arguments


def create_private_namespace() -> str:
    return f"/run_{os.getpid()}_{random.SystemRandom().getrandbits(32):08x}"


def start_node(name: str, arguments: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "face_svm_ros.ros.main", name, *arguments]
    # Without PYTHONSAFEPATH, `-m` imports from the working directory.
    environment = {**os.environ, "PYTHONSAFEPATH": "1"}
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment, **options)


def stop_nodes(processes: Iterable["subprocess.Popen[bytes]"]) -> None:
    """Send SIGINT to each process, and kill any that has not exited within the timeout."""
    processes = list(processes)
    for process in processes:
        process.send_signal(signal.SIGINT)
    for process in processes:
        try:
            process.wait(_EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
