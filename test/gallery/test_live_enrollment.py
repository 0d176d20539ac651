"""Enrollment of a tracked face from a running stream."""

import pytest

from face_svm_ros.errors import InputError
from face_svm_ros.media.scenes import create_sprites, create_wall_image, load_hopper_portrait
from face_svm_ros.recognition.quality import QualityIssue


def render_two_faces():
    image = create_wall_image(640, 360)
    for sprite, x in zip(create_sprites(90), (180, 460), strict=True):
        sprite.draw(image, x, 150)
    return image


def test_tracked_face_is_enrolled_from_stream(identifier, stream):
    left, _ = stream.repeat_frame(render_two_faces(), 3)
    with pytest.raises(InputError, match="2 faces are in view"):
        identifier.start_enrollment("Grace")
    with pytest.raises(InputError, match="track 99 is not in view"):
        identifier.start_enrollment("Grace", 99)
    enrollment = identifier.start_enrollment("Grace", left.track, sample_count=3)
    stream.repeat_frame(render_two_faces(), 40)
    assert enrollment.result.result(60).sample_count == enrollment.sample_count == 3
    faces = stream.repeat_frame(render_two_faces(), 10)
    assert {face.track: face.name for face in faces if face.name} == {left.track: "Grace"}


@pytest.mark.parametrize("stop_reason", ["timed out", "the face was lost", "cancelled"])
def test_interrupted_enrollment_stores_nothing(identifier, gallery, stream, stop_reason):
    stream.repeat_frame(load_hopper_portrait(), 3)
    enrollment = identifier.start_enrollment(
        "Grace", timeout_s=0.01 if stop_reason == "timed out" else 60
    )
    if stop_reason == "cancelled":
        enrollment.cancel()
    if stop_reason == "the face was lost":
        stream.repeat_frame(create_wall_image(640, 360), 30)
    with pytest.raises(InputError, match=stop_reason):
        enrollment.result.result(20)
    assert gallery.people() == []


def test_enrollment_with_too_few_samples_returns_a_warning(identifier, stream):
    stream.repeat_frame(load_hopper_portrait(), 3)
    enrollment = identifier.start_enrollment("Grace", sample_count=10, timeout_s=600)
    assert enrollment.hint is QualityIssue.LOOK_AT_CAMERA
    stream.repeat_frame(load_hopper_portrait(), 35)
    stream.repeat_frame(create_wall_image(512, 600), 30)
    assert enrollment.result.result(60).warning == "the face was lost with 3 of 10 samples"
