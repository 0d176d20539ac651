"""Confirmation, learning and several cameras, through the nodes."""

import itertools
import signal

import pytest
from click.testing import CliRunner
from harness import get_names
from sensor_msgs.msg import Image
from std_msgs.msg import String

from face_svm_ros import InputError, UndecidedReason, msg
from face_svm_ros.cli import main
from face_svm_ros.gallery.enroller import Enroller
from face_svm_ros.gallery.learner import LEARNING_MARGIN
from face_svm_ros.media.scenes import ENROLLED_NAME, create_wall_image, load_hopper_portrait
from face_svm_ros.ros.nodes.pipeline import PipelineNode
from face_svm_ros.ros.nodes.presence import PresenceNode
from face_svm_ros.ros.runtime.managed_node import LATCHED_QOS


@pytest.fixture
def enroller(tmp_path, empty_enroller):
    return Enroller(tmp_path / "gallery.db", empty_enroller.model, None)


def test_reason_constants_have_the_order_of_the_enum():
    values = [getattr(msg.Face, f"REASON_{reason.name}") for reason in UndecidedReason]
    assert values == list(range(1, len(UndecidedReason) + 1))


def test_receptionist_confirms_a_candidate_and_exits_cleanly_on_sigterm(
    harness, enroller, grace_embedding, perturb_embedding
):
    thresholds = enroller.model.thresholds
    score = (thresholds.reject + thresholds.midpoint) / 2
    enroller.add_embeddings("Grace", [perturb_embedding(grace_embedding, score)])
    receptionist = harness.start_script("../../examples/receptionist.py")
    speech = harness.collect_messages(String, "say")
    events = harness.collect_messages(msg.Event, "events")
    harness.add_node(PipelineNode, gallery=str(enroller.file.path))
    answers, (camera, faces) = harness.connect_publisher(String, "heard"), harness.connect_camera()
    harness.wait_until(lambda: harness.node.count_subscribers("events") == 2)
    harness.wait_until(lambda: harness.node.count_publishers("say"))

    def play_until_speech(count):
        portrait = load_hopper_portrait()
        harness.wait_until(
            lambda: harness.publish_and_wait(camera, faces, portrait) and speech[count - 1 :]
        )

    play_until_speech(1)
    (face,) = faces[-1].faces
    assert (face.name, face.candidate, face.reason) == ("", "Grace", msg.Face.REASON_NEAR_MISS)
    answers.publish(String(data="Yes, I am"))
    play_until_speech(2)
    assert [item.data for item in speech] == ["Are you Grace?", "Hello, Grace!"]
    assert [(event.kind, event.name, event.identity, event.candidate) for event in events] == [
        (msg.Event.ARRIVED, "", msg.Face.UNDECIDED, "Grace"),
        (msg.Event.NAMED, "Grace", msg.Face.KNOWN, ""),
    ]
    assert enroller.file.list_people() == [("Grace", 6)]
    receptionist.send_signal(signal.SIGTERM)
    assert receptionist.wait(30) == 0


def test_node_learns_a_view_and_forget_learned_removes_it(
    harness, enroller, grace_embedding, perturb_embedding
):
    thresholds, path = enroller.model.thresholds, str(enroller.file.path)
    score = thresholds.accept + LEARNING_MARGIN * thresholds.ambiguous_width + 0.04
    enroller.add_embeddings("Grace", [perturb_embedding(grace_embedding, score)])
    node = harness.add_node(PipelineNode, gallery=path, update_gallery=True)
    images = itertools.repeat(load_hopper_portrait(), 30)
    harness.publish_until(
        *harness.connect_camera(), images, lambda array: get_names(array) == ["Grace"]
    )
    node.identifier.learner.wait_until_idle()
    assert enroller.file.list_people() == [("Grace", 2)]
    result = CliRunner().invoke(main, ["forget", "--learned", "--gallery", path])
    assert result.output == "Forgot 1 learned sample.\n"
    assert enroller.file.list_people() == [("Grace", 1)]


def test_two_cameras_give_one_arrival_for_each_person(
    harness, portrait_frames, gallery_path, monkeypatch
):
    harness.add_node(PresenceNode, cameras="left, right")
    events = harness.collect_messages(msg.Event, "events")
    present = harness.collect_messages(msg.Present, "present", LATCHED_QOS)
    cameras, nodes = [], []
    for name in "left", "right":
        namespace = f"{harness.namespace}/{name}"
        nodes.append(
            harness.add_node(
                PipelineNode, namespace=namespace, gallery=gallery_path, leave_after=0.1
            )
        )
        faces = harness.collect_messages(msg.FaceArray, f"{name}/faces")
        cameras.append((harness.connect_publisher(Image, f"{name}/image"), faces))
    left, right = cameras
    for index in range(8):
        left_array = harness.publish_and_wait(*left, portrait_frames[index])
        right_array = harness.publish_and_wait(*right, portrait_frames[60 + index][:, ::-1] // 2)
    harness.spin_until_idle()
    assert len({face.person for face in [*left_array.faces, *right_array.faces]} - {""}) == 3
    expected = [("", msg.Face.STRANGER), (ENROLLED_NAME, msg.Face.KNOWN)]
    assert sorted((item.name, item.identity) for item in present[-1].people) == expected
    for _ in range(10):
        harness.publish_and_wait(*left, create_wall_image(640, 480))
    harness.spin_until_idle()
    assert not nodes[0].identifier.get_visitors()
    assert [event.kind for event in events] == [msg.Event.ARRIVED] * 2
    # The other node stops without a last message, as a killed one does.
    harness.executor.remove_node(nodes[1])
    monkeypatch.setattr("face_svm_ros.ros.nodes.presence._CAMERA_TIMEOUT_S", 0.0)
    harness.wait_until(lambda: len(events) == 4 and not present[-1].people)
    harness.wait_for_status("presence", lambda text, _: "right/visitor_embeddings" in text)


@pytest.mark.parametrize(
    ("cameras", "message"), [("", "cameras is empty"), ("left,2 b", "invalid namespace")]
)
def test_presence_node_rejects_invalid_cameras(harness, cameras, message):
    with pytest.raises(InputError, match=message):
        harness.add_node(PresenceNode, cameras=cameras)
