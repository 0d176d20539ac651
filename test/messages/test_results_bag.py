import importlib

import pytest

from face_svm_ros import FacePipeline
from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.frames import Frame
from face_svm_ros.media.scenes import load_hopper_portrait
from face_svm_ros.messages.results_bag import ResultsBagWriter


def test_rclpy_deserializes_every_written_message(settings, tmp_path):
    serialization = pytest.importorskip("rclpy.serialization")
    frame, pipeline = Frame("portrait", 0, 0, 0, load_hopper_portrait()), FacePipeline(settings)
    faces = pipeline.process(frame.image, frame.stamp)
    with ResultsBagWriter(tmp_path / "out", settings) as writer:
        writer.write_frame(frame, faces, pipeline.events, frame.image)

    bag, messages = BagReader(tmp_path / "out"), {}
    for record in bag.read_records(bag.topics):
        module, _, name = record.message_type.replace("/", ".").rpartition(".")
        message_class = getattr(importlib.import_module(module), name)
        data = bytes(record.data)
        messages[record.topic] = serialization.deserialize_message(data, message_class)
    (face,) = messages["/faces"].faces
    assert face.track_id == 1
    assert face.pose == messages["/face_poses"].poses[0]
    assert face.pose in [marker.pose for marker in messages["/face_markers"].markers]
