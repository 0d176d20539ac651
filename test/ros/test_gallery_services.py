"""The gallery's action and services, called while frames are being processed."""

import io
import itertools
import subprocess
import sys

import cv2
import pytest
from action_msgs.msg import GoalStatus
from harness import get_names
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from PIL import Image
from rclpy.action import ActionClient
from sensor_msgs.msg import CompressedImage

from face_svm_ros.action import Enroll
from face_svm_ros.gallery.errors import EnrollmentErrorCode
from face_svm_ros.media.scenes import load_collins_portrait, load_hopper_portrait
from face_svm_ros.msg import EnrollOutcome
from face_svm_ros.recognition.quality import QualityIssue
from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.ros.nodes.recognition import RecognitionNode
from face_svm_ros.srv import EnrollImage, Forget, ListPeople, Rename

NAME = "Ada 愛 <b>'; --"


class GalleryClient:
    """Starts the four stage nodes, publishes the two portraits to them and calls their services."""

    def __init__(self, harness, portrait_frames, **parameters):
        self.harness, self.gallery_path = harness, harness.directory / "people" / "gallery.db"
        harness.add_stages(single_node=False, gallery=str(self.gallery_path), **parameters)
        self._camera_and_faces, self._images = (
            harness.connect_camera(),
            itertools.cycle(portrait_frames),
        )
        self.wait_for_names("", "")
        self.left_track_id = min(self.process_frame().faces, key=lambda face: face.x).track_id
        self.feedback = []
        self._action_client = ActionClient(harness.node, Enroll, "enroll")

    def process_frame(self):
        return self.harness.publish_and_wait(*self._camera_and_faces, next(self._images))

    def wait_for_names(self, *expected):
        self.harness.wait_until(lambda: get_names(self.process_frame()) == list(expected))

    def send_goal(self, **goal):
        self.harness.wait_until(self._action_client.server_is_ready)
        goal_future = self._action_client.send_goal_async(
            Enroll.Goal(**goal), lambda message: self.feedback.append(message.feedback)
        )
        return self.harness.wait_for_future(goal_future)

    def enroll(self, **goal):
        result_future = self.send_goal(**{"samples": 3, "timeout": 90.0} | goal).get_result_async()
        self.harness.wait_until(lambda: self.process_frame() and result_future.done())
        return result_future.result().result

    def list_people(self):
        response = self.harness.call_service(ListPeople, "people")
        assert response.success
        return dict(zip(response.names, response.samples, strict=True))


@pytest.fixture
def client(harness, portrait_frames):
    return GalleryClient(harness, portrait_frames)


def test_enroll_image_applies_exif_orientation_and_reports_a_similar_person(harness):
    harness.add_node(RecognitionNode, gallery=str(harness.directory / "gallery.db"))
    exif, jpeg = Image.Exif(), io.BytesIO()
    exif[0x0112] = 3  # Orientation: rotated by 180 degrees.
    Image.fromarray(load_hopper_portrait()[::-1, ::-1, ::-1]).save(jpeg, "JPEG", exif=exif)
    image = CompressedImage(format="jpeg", data=jpeg.getvalue())
    response = harness.call_service(EnrollImage, "enroll_image", name="Grace", compressed=image)
    assert (response.success, response.message, response.outcome.similar) == (True, "", "")
    upright = image_to_message(load_hopper_portrait(), harness.create_next_header())
    response = harness.call_service(
        EnrollImage, "enroll_image", name="Twin", image=upright, force=True
    )
    assert response.success and response.outcome.similar == "Grace"
    assert "'Twin' resembles 'Grace'" in response.message


@pytest.mark.smoke
def test_enroll_list_and_forget(harness, client):
    assert client.list_people() == {}
    result = client.enroll(name=NAME, track_id=client.left_track_id)
    assert result.success, result.message
    assert client.list_people() == {NAME: result.samples}
    gathered = [feedback.gathered for feedback in client.feedback]
    assert gathered == sorted(gathered) and {1, 2} <= set(gathered)
    assert client.feedback[-1].hint_code == Enroll.Feedback.TURN_SLOWLY
    assert (result.wanted, result.outcome) == (3, EnrollOutcome(name=NAME))
    client.wait_for_names(NAME, "")

    duplicate = client.enroll(name="Bea", track_id=client.left_track_id)
    assert not duplicate.success and "already enrolled" in duplicate.message
    assert (duplicate.outcome.failure, duplicate.outcome.conflict) == (
        EnrollOutcome.ALREADY_ENROLLED,
        NAME,
    )
    right_track_id = max(client.process_frame().faces, key=lambda face: face.x).track_id
    name_conflict = client.enroll(
        name=NAME.upper(), track_id=right_track_id % 2**32
    )  # The short id.
    assert (name_conflict.outcome.failure, name_conflict.outcome.conflict) == (
        EnrollOutcome.NAME_TAKEN,
        NAME,
    )

    assert harness.call_service(Forget, "forget", name=NAME).success
    assert NAME not in get_names(client.process_frame())
    second_response = harness.call_service(Forget, "forget", name=NAME)
    assert not second_response.success and "Ada" in second_response.message


def test_invalid_goal_is_rejected_with_its_reason(client):
    bad_request = EnrollOutcome.BAD_REQUEST
    for goal, reason, failure in [
        ({"name": "Ada"}, "2 faces are in view", EnrollOutcome.SEVERAL_FACES),
        ({"name": "Ada", "track_id": 7}, "not in view", EnrollOutcome.NO_FACE),
        ({"name": " ", "track_id": client.left_track_id}, "empty", bad_request),
        ({"name": "Ada", "track_id": client.left_track_id, "samples": 0}, "samples", bad_request),
        (
            {"name": "Ada", "track_id": client.left_track_id, "timeout": float("nan")},
            "timeout",
            bad_request,
        ),
    ]:
        result = client.enroll(**goal)
        assert not result.success and reason in result.message
        assert result.outcome.failure == failure
    assert client.list_people() == {}


def test_timeout_cancellation_and_deactivation_store_nothing(harness, client):
    timed_out = harness.wait_for_future(
        client.send_goal(name="Ada", track_id=client.left_track_id, timeout=0.1).get_result_async()
    )
    assert timed_out.status == GoalStatus.STATUS_ABORTED and "timed out" in timed_out.result.message

    goal = client.send_goal(name="Ada", track_id=client.left_track_id, timeout=600.0)
    client.process_frame()
    harness.wait_for_future(goal.cancel_goal_async())
    assert harness.wait_for_future(goal.get_result_async()).status == GoalStatus.STATUS_CANCELED

    client.feedback.clear()
    result_future = client.send_goal(
        name="Ada", track_id=client.left_track_id, timeout=600.0
    ).get_result_async()
    harness.wait_until(lambda: client.feedback)
    deactivate = Transition(id=Transition.TRANSITION_DEACTIVATE)
    assert harness.call_service(
        ChangeState, "recognition/change_state", transition=deactivate
    ).success
    assert not harness.wait_for_future(result_future).result.success
    assert client.list_people() == {}


def test_enrollment_pending_at_cleanup_gets_a_result(harness, client):
    result_future = client.send_goal(
        name="Ada", track_id=client.left_track_id, timeout=600.0
    ).get_result_async()
    harness.wait_until(lambda: client.feedback)
    node = harness.nodes[-1]
    node.trigger_deactivate()
    node.trigger_cleanup()
    assert harness.wait_for_future(result_future).result.outcome.failure == EnrollOutcome.CANCELLED
    assert harness.call_service(ListPeople, "people").message == "the node is not configured"
    node.start()
    client.wait_for_names("", "")
    assert client.list_people() == {}


def test_unwritable_gallery_returns_an_error_and_frames_continue(client):
    client.gallery_path.parent.write_text("a file where the directory should be")
    result = client.enroll(name="Ada", track_id=client.left_track_id)
    assert not result.success and str(client.gallery_path.parent) in result.message
    client.wait_for_names("", "")


def test_running_node_loads_a_command_line_enrollment(client, tmp_path):
    cv2.imwrite(str(tmp_path / "eileen.png"), load_collins_portrait())
    command = ["enroll", "Eileen", tmp_path / "eileen.png", "--gallery", client.gallery_path]
    subprocess.run([sys.executable, "-m", "face_svm_ros", *command], check=True)
    client.wait_for_names("", "Eileen")


@pytest.mark.parametrize("is_enabled", [True, False])
def test_gallery_services_parameter_disables_the_services(harness, is_enabled):
    harness.add_stages(single_node=True, gallery_services=is_enabled)
    services = harness.node.get_service_names_and_types_by_node("pipeline", harness.namespace)
    gallery_services = {"enroll", "enroll_image", "forget", "people", "rename"}
    assert (
        len(gallery_services & {name.split("/")[2] for name, _ in services})
        == len(gallery_services) * is_enabled
    )


def test_enroll_from_an_image_and_rename(harness, client, portrait_frames, capfd):
    def enroll(name, **fields):
        return harness.call_service(EnrollImage, "enroll_image", name=name, **fields)

    header = harness.create_next_header()
    jpeg = CompressedImage(data=cv2.imencode(".jpg", load_collins_portrait())[1].tobytes())
    assert enroll("Grace", image=image_to_message(load_hopper_portrait(), header)).samples == 1
    assert enroll("Eileen", compressed=jpeg).success
    assert harness.call_service(Rename, "rename", name="Grace", new_name=NAME).success
    client.wait_for_names(NAME, "Eileen")
    for fields, failure in [
        ({}, EnrollOutcome.BAD_REQUEST),
        ({"compressed": CompressedImage(data=b"broken")}, EnrollOutcome.BAD_REQUEST),
        ({"image": image_to_message(portrait_frames[0], header)}, EnrollOutcome.SEVERAL_FACES),
        ({"compressed": jpeg}, EnrollOutcome.ALREADY_ENROLLED),
    ]:
        response = enroll("Bea", **fields)
        assert (response.success, response.outcome.failure) == (False, failure), response.message
    assert (
        "already has"
        in harness.call_service(Rename, "rename", name=NAME, new_name="eileen").message
    )
    assert harness.call_service(Forget, "forget", name="Eileen").success
    log = capfd.readouterr().err
    assert "Enrolled 'Eileen': 1 new" in log and "Forgot 'Eileen'" in log


def test_every_error_code_and_quality_issue_has_a_distinct_constant():
    constants = {getattr(EnrollOutcome, code.name) for code in EnrollmentErrorCode}
    assert len(constants - {EnrollOutcome.NONE}) == len(EnrollmentErrorCode)
    assert len({getattr(Enroll.Feedback, issue.name) for issue in QualityIssue}) == len(
        QualityIssue
    )
