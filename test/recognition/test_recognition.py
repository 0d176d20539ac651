"""Identification in still images and in streams, with the shipped models."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from identity_streams import simulate_camera_pan

from face_svm_ros import FacePipeline, Settings
from face_svm_ros.gallery.storage import GalleryFile
from face_svm_ros.media.scenes import (
    create_sprites,
    create_wall_image,
    load_collins_portrait,
    load_hopper_portrait,
)
from face_svm_ros.pipeline import create_enroller
from face_svm_ros.recognition.classifiers import fit_svc
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.results import Identity
from face_svm_ros.svm.arrays import l2_normalize
from face_svm_ros.training.recognition.degradation import CameraDegradation


def render_scene(*placements):
    image = create_wall_image(640, 360)
    for sprite, x in placements:
        sprite.draw(image, x, 150)
    return image


def detect_largest_face(pipeline, image):
    return max(pipeline.detect(image), key=lambda face: face.box[3])


def test_empty_gallery_reports_every_face_as_stranger(pipeline):
    face = detect_largest_face(pipeline, load_hopper_portrait())
    assert (face.name, face.identity, face.confidence) == (None, Identity.STRANGER, 1)


def test_single_person_gallery_accepts_and_rejects(pipeline):
    pipeline.gallery.enrol("Grace", [load_hopper_portrait()])
    small_gray_mirrored = cv2.resize(load_hopper_portrait()[:, ::-1, 1], None, fx=0.4, fy=0.4)
    known, stranger = (
        detect_largest_face(pipeline, small_gray_mirrored),
        detect_largest_face(pipeline, load_collins_portrait()),
    )
    assert (known.name, known.identity) == ("Grace", Identity.KNOWN)
    assert (stranger.name, stranger.identity) == (None, Identity.STRANGER)
    assert 0.9 < known.confidence <= 1 and 0.9 < stranger.confidence <= 1


def test_two_faces_never_share_a_name(pipeline, stream):
    pipeline.gallery.enrol("Grace", [load_hopper_portrait()])
    sprite, _ = create_sprites(90)
    image = render_scene((sprite, 180), (sprite, 460))
    for faces in [pipeline.detect(image), *(stream.process_frame(image) for _ in range(15))]:
        assert [face.name for face in faces].count("Grace") <= 1
    assert {face.name for face in faces} == {"Grace", None}


def test_people_are_identified_in_another_session(pipeline, enroller, pointing):
    pointing.enroll_people(enroller, *pointing.TEST_NAMES)
    probes = [
        (name, image)
        for name in pointing.TEST_NAMES
        for image in pointing.load_frontal_images(name, 2)
    ]
    predictions = [(name, detect_largest_face(pipeline, image).name) for name, image in probes]
    assert all(predicted in (name, None) for name, predicted in predictions)
    assert np.mean([predicted == name for name, predicted in predictions]) >= 0.93


def test_stream_follows_gallery_changes_from_0_to_50_people(
    stream, gallery_path, grace_embedding, eileen_embedding
):
    first, second = create_sprites(90)
    image = render_scene((first, 180), (second, 460))
    stream.wait_for_names(image, [None, None])
    enroller = create_enroller(Settings(gallery=gallery_path))  # As a second process would.
    enroller.add_embeddings("Grace", [grace_embedding])
    stream.wait_for_names(image, ["Grace", None])
    others = l2_normalize(
        np.random.default_rng(0).standard_normal((48, len(grace_embedding.vector)))
    )
    for index, vector in enumerate(others):
        embedding = grace_embedding._replace(vector=vector.astype(np.float32))
        enroller.add_embeddings(f"Someone {index}", [embedding])
        assert [face.name for face in stream.process_frame(image)] == ["Grace", None]
    enroller.add_embeddings("Eileen", [eileen_embedding])
    stream.wait_for_names(image, ["Grace", "Eileen"])
    GalleryFile(gallery_path).rename_person("Grace", "Admiral")
    GalleryFile(gallery_path).forget_person("Eileen")
    stream.wait_for_names(image, ["Admiral", None])
    gallery_path.unlink()
    stream.wait_for_names(image, [None, None])


def test_gallery_corruption_while_running_is_reported(pipeline, stream, enroller, gallery_path):
    pipeline.gallery.enrol("Grace", [load_hopper_portrait()])
    gallery_path.write_text("overwritten by mistake" * 99)
    enroller.classifiers.try_refresh()
    assert str(gallery_path) in enroller.classifiers.error_message
    assert stream.collect_names(load_hopper_portrait(), 10)[-1] == "Grace"


def test_two_people_cross_and_keep_their_names(stream, enroller, grace_embedding, eileen_embedding):
    enroller.add_embeddings("Grace", [grace_embedding])
    enroller.add_embeddings("Eileen", [eileen_embedding])
    background_sprite, foreground_sprite = create_sprites(90)
    for offset in [180] * 10 + list(range(180, -180, -6)) + [-180] * 20:
        positions = {"Grace": 320 - offset, "Eileen": 320 + offset}
        faces = stream.process_frame(
            render_scene(
                (background_sprite, positions["Grace"]), (foreground_sprite, positions["Eileen"])
            )
        )
        for face in faces:
            if face.name and not face.coasting:
                assert abs(face.box[0] + face.box[2] / 2 - positions[face.name]) < 25
    assert [face.name for face in faces] == ["Eileen", "Grace"]


@pytest.mark.parametrize("name", ["p11", "p13", "p15"])
def test_name_is_assigned_when_frontal_and_kept_in_profile(stream, enroller, pointing, name):
    pointing.enroll_people(enroller, *pointing.TEST_NAMES)
    profile = pointing.load_image(name, 2, 75)
    assert set(stream.collect_names(profile, 45)) == {None}
    assert Identity.UNDECIDED in {face.identity for face in stream.process_frame(profile)}
    for yaw in 60, 45, 30, 15, 0:
        last_name = stream.collect_names(pointing.load_image(name, 2, yaw), 4)[-1]
    assert last_name == name
    for yaw in -15, -30, -45, -60, -75:
        stream.collect_names(pointing.load_image(name, 2, yaw), 4)
    assert set(stream.collect_names(pointing.load_image(name, 2, -75), 45)) == {name}


def test_stream_reset_clears_the_name(pipeline, stream):
    pipeline.gallery.enrol("Grace", [load_hopper_portrait()])
    assert stream.collect_names(load_hopper_portrait(), 10)[-1] == "Grace"
    detections = pipeline._detector.track_faces(load_hopper_portrait(), next(stream.stamps))
    reset_detections = replace(detections, frame=replace(detections.frame, reset=True))
    assert [face.name for face in pipeline._identifier.process(reset_detections).faces] == [None]


def test_embedding_is_robust_to_detection_jitter(enroller, grace_embedding, eileen_embedding):
    rng = np.random.default_rng(0)
    for (crop, head), vector, *_ in grace_embedding, eileen_embedding:
        for dx, dy, scale_change, roll in rng.uniform(-1, 1, (10, 4)):
            jittered_head = head.translate(
                0.05 * dx * head.height, 0.05 * dy * head.height
            )._replace(height=head.height * (1 + 0.08 * scale_change), roll=head.roll + 5 * roll)
            embedding = enroller.model.compute_embedding(FaceCrop(crop, jittered_head))
            assert embedding.vector @ vector > 0.85 * (vector @ vector)


def test_paper_recognizer_identifies_in_a_closed_set(gallery_path, pointing):
    pipeline = FacePipeline(Settings(gallery=str(gallery_path), recogniser="paper"))
    for name in pointing.TEST_NAMES:
        pipeline.gallery.enrol(name, pointing.load_frontal_images(name, 1))
    probes = [
        (name, image)
        for name in pointing.TEST_NAMES
        for image in pointing.load_frontal_images(name, 2)
    ]
    assert (
        np.mean([detect_largest_face(pipeline, image).name == name for name, image in probes]) > 0.7
    )
    frames = [pipeline.process(load_hopper_portrait(), index / 30) for index in range(3)]
    assert frames[-1][0].name in pointing.TEST_NAMES
    assert (
        detect_largest_face(
            FacePipeline(Settings(gallery=str(gallery_path))), load_hopper_portrait()
        ).name
        is None
    )


@pytest.mark.parametrize(
    "degrade_image",
    [
        lambda image: cv2.GaussianBlur(image, (0, 0), 6),
        lambda image: cv2.resize(image, None, fx=0.19, fy=0.19, interpolation=cv2.INTER_AREA),
    ],
    ids=["blurred", "small"],
)
def test_low_quality_face_is_never_rejected(pipeline, degrade_image):
    pipeline.gallery.enrol("Eileen", [load_collins_portrait()])
    face = detect_largest_face(pipeline, degrade_image(load_hopper_portrait()))
    assert (face.name, face.identity, face.confidence) == (None, Identity.UNDECIDED, 0)


def test_single_enrolled_image_identifies_in_another_session(pipeline, pointing):
    for name in pointing.TEST_NAMES:
        pipeline.gallery.enrol(name, [pointing.load_image(name, 1)])
    probes = [
        (name, image)
        for name in pointing.TEST_NAMES
        for image in pointing.load_frontal_images(name, 2)
    ]
    predictions = [(name, detect_largest_face(pipeline, image).name) for name, image in probes]
    assert all(predicted in (name, None) for name, predicted in predictions)
    assert np.mean([predicted == name for name, predicted in predictions]) >= 0.9


@pytest.mark.parametrize(
    "degradation",
    [
        CameraDegradation(),
        CameraDegradation(gain=0.25, noise_sigma=2),
        CameraDegradation(gain=1.7),
        CameraDegradation(shadow_strength=0.7),
        CameraDegradation(face_height=50, jpeg_quality=40),
    ],
    ids=["clean", "dark", "overexposed", "lit from the side", "far"],
)
def test_same_camera_impostors_are_not_matched(enroller, gallery, pointing, degradation):
    """The hardest case: frontal faces of young men, one enrolled, matched from single images."""
    rng, model, matches = np.random.default_rng(0), enroller.model, []
    people = {
        name: [
            model.compute_embedding(degradation.apply(embedding.face, rng))
            for embedding in pointing.get_embeddings(name)
        ]
        for name in pointing.TEST_NAMES
    }
    for name in people:
        enroller.add_embeddings(name, people[name])
        others = [embedding for other in people if other != name for embedding in people[other]]
        matches += [
            enroller.classifiers.snapshot.match_embedding(embedding.vector).person
            for embedding in others
        ]
        gallery.forget(name)
    assert matches.count(None) >= 0.99 * len(matches)


def test_name_persists_during_a_camera_pan(stream, enroller, pointing):
    pointing.enroll_people(enroller, "p11")
    image = cv2.copyMakeBorder(
        pointing.load_image("p11", 2), 96, 96, 128, 128, cv2.BORDER_REPLICATE
    )
    names = [stream.collect_names(frame, 1)[0] for frame in simulate_camera_pan([image] * 100)]
    assert set(names[5:]) == {"p11"}


def test_svc_in_a_dense_cohort_region_is_scaled_down(enroller):
    model, rng = enroller.model, np.random.default_rng(0)
    cohort = model.cohort_vectors
    densest = max(cohort[::9], key=model.compute_density)
    common = l2_normalize(cohort[np.argsort(cohort @ densest)[-30:]].mean(axis=0))
    rare = l2_normalize(rng.standard_normal(len(common), np.float32))
    noise = l2_normalize(rng.standard_normal((10, len(common)), np.float32))
    lengths = [
        np.linalg.norm(fit_svc(model, l2_normalize(vector + 1.5 * noise)))
        for vector in (rare, common)
    ]
    assert lengths[0] == pytest.approx(1) and lengths[1] < 0.8
