"""Emulates `ros2 launch face_svm_ros FILE NAME:=VALUE ...`, which has no wheel.

It runs the commands that launch_ros would, and fails on unsupported tags and attributes.
"""

import json
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event
from xml.etree import ElementTree

from ament_index_python import get_package_prefix, get_package_share_directory

_ATTRIBUTES = {
    "arg": {"name", "default", "description", "value"},
    "group": set(),
    "include": {"file"},
    "let": {"name", "value"},
    "node": {"pkg", "exec", "name", "output", "respawn", "respawn_delay", "on_exit"},
    "param": {"name", "value", "type"},
    "push_ros_namespace": {"namespace"},
    "remap": {"from", "to"},
    "set_parameter": {"name", "value"},
    "set_parameters_from_file": {"filename"},
    "set_remap": {"from", "to"},
}
_BOOLEANS = {"true": True, "false": False}


@dataclass
class LaunchedNode:
    name: str
    command: list[str]
    respawn_delay: float | None
    is_required: bool
    exits_on_input_error: bool
    process: subprocess.Popen | None = None
    start_time: float | None = 0.0


@dataclass
class Scope:
    variables: dict[str, str]
    namespace: str = ""
    arguments: list[str] = field(default_factory=list)
    exits_on_input_error: bool = False

    def copy(self):
        return replace(self, variables=dict(self.variables), arguments=list(self.arguments))

    def substitute(self, text):
        def evaluate_substitution(match):
            function, *operands = match[1].split()
            return {
                "var": self.variables.__getitem__,
                "find-pkg-share": get_package_share_directory,
                "and": lambda left, right: str(_BOOLEANS[left] and _BOOLEANS[right]).lower(),
            }[function](*operands)

        while "$(" in text:
            text = re.sub(r"\$\(([^()]*)\)", evaluate_substitution, text)
        return text


def expand_element(parent, scope):
    """Yield the nodes that the children of `parent` start."""
    for element in parent:
        attributes = {name: scope.substitute(text) for name, text in element.attrib.items()}
        if (
            not _BOOLEANS[attributes.pop("if", "true")]
            or _BOOLEANS[attributes.pop("unless", "false")]
        ):
            continue
        assert attributes.keys() <= _ATTRIBUTES[element.tag], (element.tag, attributes)
        match element.tag:
            case "arg" | "let" if "value" in attributes:
                scope.variables[attributes["name"]] = attributes["value"]
            case "arg" if attributes["name"] not in scope.variables:
                scope.variables[attributes["name"]] = attributes["default"]
            case "group":
                yield from expand_element(element, scope.copy())
            case "include" if attributes["file"].endswith("/shutdown_on_input_error.launch.py"):
                scope.exits_on_input_error = Path(attributes["file"]).exists()
            case "include":  # Unlike a group, it has no scope of its own.
                yield from expand_element(element, scope)
                yield from expand_element(ElementTree.parse(attributes["file"]).getroot(), scope)
            case "push_ros_namespace":
                scope.namespace = attributes["namespace"].strip("/")
            case "set_parameters_from_file":
                scope.arguments += ["--params-file", attributes["filename"]]
            case "param" | "set_parameter":
                value = (
                    json.dumps(attributes["value"])
                    if attributes.get("type") == "str"
                    else attributes["value"]
                )
                scope.arguments += ["-p", f"{attributes['name']}:={value}"]
            case "remap" | "set_remap":
                scope.arguments += ["-r", f"{attributes['from']}:={attributes['to']}"]
            case "node":
                yield _create_launched_node(element, attributes, scope.copy())


def _create_launched_node(element, attributes, scope):
    assert not list(expand_element(element, scope))
    executable = Path(
        get_package_prefix(attributes["pkg"]), "lib", attributes["pkg"], attributes["exec"]
    )
    names = ["-r", f"__node:={attributes['name']}", "-r", f"__ns:=/{scope.namespace}"]
    return LaunchedNode(
        attributes["exec"],
        [sys.executable, str(executable), "--ros-args", *names, *scope.arguments],
        float(attributes["respawn_delay"])
        if _BOOLEANS[attributes.get("respawn", "false")]
        else None,
        attributes.get("on_exit") == "shutdown",
        scope.exits_on_input_error,
    )


def supervise_nodes(nodes):
    """Run the nodes, and log in the format of `ros2 launch`, which the tests parse."""
    stop_event, has_input_error = Event(), False
    signal.signal(signal.SIGINT, lambda *_: stop_event.set())

    def reap_process(node):
        pid, code = node.process.pid, node.process.wait()
        outcome = f"died [pid {pid}, exit code {code}]" if code else f"finished cleanly [pid {pid}]"
        print(f"[{node.name}-1]: process has {outcome}", flush=True)
        node.process = None

    while not stop_event.wait(0.05):
        for node in nodes:
            if node.start_time is not None and time.monotonic() >= node.start_time:
                node.process, node.start_time = subprocess.Popen(node.command), None
                pid = node.process.pid
                print(f"[{node.name}-1]: process started with pid [{pid}]", flush=True)
            elif node.process and node.process.poll() is not None:
                has_input_error |= node.exits_on_input_error and node.process.returncode == 1
                reap_process(node)
                if node.is_required or has_input_error:
                    stop_event.set()
                elif node.respawn_delay is not None:
                    node.start_time = time.monotonic() + node.respawn_delay
    running = [node for node in nodes if node.process]
    for node in running:
        node.process.send_signal(signal.SIGINT)
    for node in running:
        reap_process(node)
    return int(has_input_error)


if __name__ == "__main__":
    import face_svm_ros

    path = Path(get_package_share_directory(face_svm_ros.__name__), "launch", sys.argv[1])
    variables = dict(argument.split(":=", 1) for argument in sys.argv[2:])
    sys.exit(
        supervise_nodes(list(expand_element(ElementTree.parse(path).getroot(), Scope(variables))))
    )
