"""RViz visualizations of a `FaceArray`. `types` maps a type name to its message class."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from face_svm_ros.results import get_track_number

# Constants of visualization_msgs/Marker.
_ARROW, _TEXT_VIEW_FACING = 0, 9
_ADD, _DELETE_ALL = 0, 3

_NAMED_COLOR = {"r": 0.2, "g": 0.8, "b": 0.3, "a": 0.9}
_UNNAMED_COLOR = {"r": 1.0, "g": 0.7, "b": 0.1, "a": 0.9}
_LABEL_OFFSET_M = 0.18


def create_pose_array(face_array: Any, types: Mapping[str, Any]) -> Any:
    poses = [face.pose for face in face_array.faces]
    return types["geometry_msgs/msg/PoseArray"](header=face_array.header, poses=poses)


def create_marker_array(face_array: Any, types: Mapping[str, Any]) -> Any:
    """Return, for each face, an arrow along its forward axis and a label above it."""
    defaults = _create_marker_defaults(face_array.header, types)

    def create_pose(x: float, y: float, z: float) -> Any:
        return types["geometry_msgs/msg/Pose"](
            position=types["geometry_msgs/msg/Point"](x=x, y=y, z=z),
            orientation=types["geometry_msgs/msg/Quaternion"](x=0.0, y=0.0, z=0.0, w=1.0),
        )

    def create_marker(size: tuple[float, ...], rgba: dict[str, float], **fields: Any) -> Any:
        scale = types["geometry_msgs/msg/Vector3"](x=size[0], y=size[1], z=size[2])
        color = types["std_msgs/msg/ColorRGBA"](**rgba)
        return types["visualization_msgs/msg/Marker"](scale=scale, color=color, **defaults | fields)

    origin = create_pose(0.0, 0.0, 0.0)
    markers = [create_marker((0.0, 0.0, 0.0), _UNNAMED_COLOR, action=_DELETE_ALL, pose=origin)]
    for index, face in enumerate(face_array.faces):
        rgba, position = _NAMED_COLOR if face.name else _UNNAMED_COLOR, face.pose.position
        label_fields = {
            "type": _TEXT_VIEW_FACING,
            "text": face.name or f"#{get_track_number(face.track_id)}",
            "pose": create_pose(position.x, position.y - _LABEL_OFFSET_M, position.z),
        }
        markers += [
            create_marker((0.25, 0.03, 0.03), rgba, ns="heads", id=index, pose=face.pose),
            create_marker((0.0, 0.0, 0.08), rgba, ns="names", id=index, **label_fields),
        ]
    return types["visualization_msgs/msg/MarkerArray"](markers=markers)


def _create_marker_defaults(header: Any, types: Mapping[str, Any]) -> dict[str, Any]:
    """Return explicit field values, because the classes of `rosbags` have no defaults."""
    empty = np.empty(0, np.uint8)
    return {
        "header": header,
        "ns": "",
        "id": 0,
        "type": _ARROW,
        "action": _ADD,
        "lifetime": types["builtin_interfaces/msg/Duration"](sec=1, nanosec=0),
        "frame_locked": False,
        "points": [],
        "colors": [],
        "texture_resource": "",
        "texture": types["sensor_msgs/msg/CompressedImage"](header=header, format="", data=empty),
        "uv_coordinates": [],
        "text": "",
        "mesh_resource": "",
        "mesh_file": types["visualization_msgs/msg/MeshFile"](filename="", data=empty),
        "mesh_use_embedded_materials": False,
    }
