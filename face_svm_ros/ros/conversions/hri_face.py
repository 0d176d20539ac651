"""One face's topics under `/humans/faces/`, as specified by REP-155."""

import math
from typing import Any

import cv2
import numpy as np
from geometry_msgs.msg import Pose, Quaternion
from sensor_msgs.msg import Image

from face_svm_ros import msg
from face_svm_ros.face_signals import LANDMARK_COUNT, FaceSignals
from face_svm_ros.messages.faces import landmarks_from_message
from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.conversions.message_types import import_optional_type
from face_svm_ros.ros.runtime.managed_node import ManagedNode
from face_svm_ros.vision.tile import Pixels
from face_svm_ros.vision.transforms import multiply_quaternions, quaternion_from_euler

_CROP_SIZE = 128  # pixels
_QUEUE_DEPTH = 1
# Indices among REP-155's 70 landmarks of the pupils, the nose tip and the mouth corners.
_LANDMARK_INDICES = 68, 69, 30, 48, 54
_OPTICAL_AXES = -0.5, 0.5, -0.5, 0.5  # z forward, x right and y down, in a frame with x forward.


def import_hri_type(name: str) -> Any:
    return import_optional_type(f"hri_msgs/msg/{name}")


def compute_gaze_pose(face: msg.Face, signals: FaceSignals) -> Pose:
    """Return the gaze frame in the face's frame. While the gaze is unknown, it follows the head."""
    orientation = _OPTICAL_AXES
    if signals.gaze_yaw_deg is not None and signals.gaze_pitch_deg is not None:
        gaze_angles = math.radians(signals.gaze_yaw_deg), math.radians(signals.gaze_pitch_deg)
        x, y, z, w = quaternion_from_euler(face.yaw, face.pitch, face.roll)
        gaze = multiply_quaternions((-x, -y, -z, w), quaternion_from_euler(*gaze_angles, face.roll))
        orientation = multiply_quaternions(gaze, _OPTICAL_AXES)
    return Pose(orientation=Quaternion(**dict(zip("xyzw", orientation, strict=True))))


class HriFacePublisher:
    def __init__(self, node: ManagedNode, face_id: str) -> None:
        self.id = face_id
        self._node = node
        message_types = {
            "roi": import_hri_type("NormalizedRegionOfInterest2D"),
            "landmarks": import_hri_type("FacialLandmarks"),
            "cropped": Image,
            "aligned": Image,
        }
        self._publishers = {
            topic: node.create_publisher(
                message_type, f"/humans/faces/{face_id}/{topic}", _QUEUE_DEPTH
            )
            for topic, message_type in message_types.items()
        }

    def needs_image(self) -> bool:
        return self.has_subscribers("cropped") or self.has_subscribers("aligned")

    def publish_face(self, face: msg.Face, signals: FaceSignals, array: msg.FaceArray) -> None:
        size = array.image_width, array.image_height
        if self.has_subscribers("roi"):
            corners = (face.x, face.y), (face.x + face.width, face.y + face.height)
            (xmin, ymin), (xmax, ymax) = np.divide(corners, size).clip(0, 1).tolist()
            roi = self._publishers["roi"]
            edges = {"xmin": xmin, "ymin": ymin, "xmax": xmax, "ymax": ymax}
            roi.publish(roi.msg_type(header=array.header, c=face.score, **edges))
        if self.has_subscribers("landmarks"):
            message = import_hri_type("FacialLandmarks")(
                header=array.header, width=size[0], height=size[1]
            )
            indices = range(LANDMARK_COUNT) if signals.landmarks else _LANDMARK_INDICES
            points = signals.landmarks or landmarks_from_message(face)
            for index, (x, y) in zip(indices, points, strict=False):
                landmark, x, y = message.landmarks[index], x / size[0], y / size[1]
                landmark.x, landmark.y = min(max(x, 0.0), 1.0), min(max(y, 0.0), 1.0)
                landmark.c = face.score if 0 <= x <= 1 and 0 <= y <= 1 else 0.0
            self._publishers["landmarks"].publish(message)

    def publish_crops(self, face: msg.Face, header: Any, image: Pixels) -> None:
        eye_vector = face.landmarks[2:4] - face.landmarks[:2]
        for topic, roll in (
            ("cropped", 0.0),
            ("aligned", math.degrees(math.atan2(eye_vector[1], eye_vector[0]))),
        ):
            if self.has_subscribers(topic):
                self._publishers[topic].publish(
                    image_to_message(_crop_face(image, face, roll), header)
                )

    def close(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)

    def has_subscribers(self, topic: str) -> bool:
        return bool(self._publishers[topic].get_subscription_count())


def _crop_face(image: Pixels, face: msg.Face, roll: float) -> Pixels:
    """Return the face box, rotated by `roll` degrees and centered in a black square."""
    scale, crop_center = _CROP_SIZE / max(face.width, face.height, 1), (_CROP_SIZE - 1) / 2
    face_center = face.x + face.width / 2 - 0.5, face.y + face.height / 2 - 0.5
    warp = cv2.getRotationMatrix2D(face_center, roll, scale)
    warp[:, 2] += np.subtract(crop_center, face_center)
    square = cv2.warpAffine(image, warp, (_CROP_SIZE, _CROP_SIZE))
    offsets = abs(np.arange(_CROP_SIZE) - crop_center)
    square[offsets > scale * face.height / 2] = square[:, offsets > scale * face.width / 2] = 0
    return square if square.ndim == 3 else cv2.cvtColor(square, cv2.COLOR_GRAY2BGR)
