"""Generates config/default.yaml and the parameter tables in the docs from the settings classes.

Run `python -m face_svm_ros.ros.runtime.parameter_reference` in the repository root to update them.
"""

import json
import re
import textwrap
from pathlib import Path

from face_svm_ros.parameters import ParameterSpec
from face_svm_ros.ros.runtime.settings import NODE_SETTINGS

_TABLES_PATTERN = re.compile(r"(?<=<!-- parameters -->\n).*(?=<!-- end -->)", re.DOTALL)


def group_parameters_by_nodes() -> dict[str, dict[str, ParameterSpec]]:
    """Return each parameter once, keyed by the names of the nodes that declare it."""
    specs = {
        name: spec
        for settings_class in NODE_SETTINGS.values()
        for name, spec in settings_class.get_specs().items()
    }
    groups: dict[str, dict[str, ParameterSpec]] = {}
    for name, spec in specs.items():
        nodes = [
            node
            for node, settings_class in NODE_SETTINGS.items()
            if name in settings_class.get_specs()
        ]
        title = "every node" if len(nodes) == len(NODE_SETTINGS) else ", ".join(nodes)
        groups.setdefault(title, {})[name] = spec
    return groups


def render_default_yaml() -> str:
    lines = [
        "# Every parameter at its default. `/**` matches all nodes, in any namespace.",
        "# Copy this file, keep what you change, and launch with params_file:=YOUR_COPY.",
        "/**:",
        "  ros__parameters:",
    ]
    for title, specs in group_parameters_by_nodes().items():
        lines += ["", f"    # ---- {title}"]
        for name, spec in specs.items():
            text = (
                f"{spec.doc} ({_format_allowed_values(spec)})"
                if _format_allowed_values(spec)
                else spec.doc
            )
            lines += textwrap.wrap(text, 100, initial_indent="    # ", subsequent_indent="    # ")
            lines.append(f"    {name}: {json.dumps(spec.default)}")
    return "\n".join(lines) + "\n"


def update_parameter_tables(page: str) -> str:
    lines = ["", "| Nodes | Changeable at run time | Read-only |", "|---|---|---|"]
    for title, specs in group_parameters_by_nodes().items():
        live = ", ".join(f"`{name}`" for name, spec in specs.items() if spec.live)
        read_only = ", ".join(f"`{name}`" for name, spec in specs.items() if not spec.live)
        lines.append(f"| {title} | {live or 'none'} | {read_only or 'none'} |")
    return _TABLES_PATTERN.sub(lambda _: "\n".join(lines) + "\n\n", page)


def _format_allowed_values(spec: ParameterSpec) -> str:
    allowed = ", ".join(map(str, spec.choices))
    if spec.limits:
        allowed = f"{spec.limits[0]:g} to {spec.limits[1]:g}"
    return f"{allowed} {spec.unit}".strip()


if __name__ == "__main__":
    Path("config/default.yaml").write_text(render_default_yaml())
    page = Path("docs/ros-reference.md")
    page.write_text(update_parameter_tables(page.read_text()))
