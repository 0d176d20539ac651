"""Candidates, the reasons for undecided faces, and `match_margin`."""

import json

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from face_svm_ros import Identity, Settings, UndecidedReason
from face_svm_ros.cli import main
from face_svm_ros.media.scenes import create_sprites, create_wall_image, load_hopper_portrait
from face_svm_ros.recognition.classifiers import UNDECIDED
from face_svm_ros.recognition.quality import QualityIssue
from face_svm_ros.recognition.reasons import explain_match
from face_svm_ros.recognition.segment import VerificationOutcome
from face_svm_ros.recognition.track_identity import TrackIdentity


@pytest.mark.parametrize(
    ("margin_in_widths", "expected"),
    [(0, [None, "undecided", "Grace", "near_miss"]), (-0.75, ["Grace", "known", None, None])],
)
def test_detect_gives_a_near_miss_a_candidate_and_a_lower_margin_a_name(
    enroller, grace_embedding, perturb_embedding, tmp_path, margin_in_widths, expected
):
    thresholds = enroller.model.thresholds
    enroller.add_embeddings("Grace", [perturb_embedding(grace_embedding, thresholds.midpoint)])
    image_path, params_path = tmp_path / "grace.png", tmp_path / "params.yaml"
    cv2.imwrite(str(image_path), load_hopper_portrait())
    margin = margin_in_widths * thresholds.ambiguous_width
    params_path.write_text(f"/**:\n  ros__parameters:\n    match_margin: {margin:f}\n")
    arguments = ["detect", image_path, "--params", params_path, "--gallery", enroller.file.path]
    (face,) = json.loads(CliRunner().invoke(main, list(map(str, arguments))).stdout)["faces"]
    assert [face[key] for key in ("name", "identity", "candidate", "reason")] == expected


def test_candidate_follows_margin_rename_and_forget_in_a_stream(
    stream, pipeline, enroller, gallery, gallery_path, grace_embedding, eileen_embedding
):
    enroller.add_embeddings("Grace", [grace_embedding])
    enroller.add_embeddings("Eileen", [eileen_embedding])
    assert stream.collect_names(load_hopper_portrait(), 6)[-1] == "Grace"
    pipeline.configure(Settings(gallery=gallery_path, match_margin=1))
    (face,) = stream.process_frame(load_hopper_portrait())
    assert (face.name, face.candidate, face.reason) == (None, "Grace", UndecidedReason.NEAR_MISS)
    gallery.rename("Grace", "Ada")
    while not pipeline.present or pipeline.present[0].name:
        (face,) = stream.process_frame(load_hopper_portrait())
    (visitor,) = pipeline.present
    assert (visitor.identity, visitor.candidate, face.candidate) == ("undecided", "Ada", "Ada")
    gallery.forget("Ada")
    faces = stream.process_frame(create_wall_image(512, 600))
    assert "Ada" not in repr([faces, pipeline.present, pipeline.events])


def test_second_face_of_one_person_is_a_duplicate(pipeline, enroller, grace_embedding):
    enroller.add_embeddings("Grace", [grace_embedding])
    image, (sprite, _) = create_wall_image(480, 300), create_sprites(100)
    for x in 120, 360:
        sprite.draw(image, x, 120)
    results = {(face.name, face.candidate, face.reason) for face in pipeline.detect(image)}
    assert results == {("Grace", None, None), (None, None, UndecidedReason.DUPLICATE)}


@pytest.mark.parametrize(
    ("head_changes", "image_issue", "expected"),
    [
        ({}, None, "pending"),
        ({"height": 30}, QualityIssue.BLURRED, "too_small"),
        ({"local_yaw": 70}, None, "turned_away"),
        ({"local_yaw": 40}, None, "turned_away"),
        ({"local_yaw": 40}, QualityIssue.COVERED, "covered"),
        ({}, QualityIssue.BLURRED, "blurred"),
        ({}, QualityIssue.BADLY_LIT, "badly_lit"),
    ],
)
def test_reason_is_the_most_limiting_issue(grace_embedding, head_changes, image_issue, expected):
    head = grace_embedding.face.head._replace(**head_changes)
    assert explain_match(UNDECIDED, head, image_issue).reason == expected


def test_face_below_the_quality_gate_does_not_confirm_a_name(
    enroller, grace_embedding, eileen_embedding
):
    enroller.add_embeddings("Grace", [grace_embedding])
    gallery, identity = enroller.classifiers.snapshot, TrackIdentity(enroller.model.thresholds)
    identity.add_embedding(eileen_embedding, gallery)
    identity.segment.match = gallery.match_embedding(grace_embedding.vector)
    assert identity.segment.match.identity is Identity.KNOWN
    identity.start_frame(0.03, has_discontinuity=True)
    outcome = identity.add_embedding(grace_embedding._replace(quality=0.3), gallery)
    assert outcome is VerificationOutcome.LOW_QUALITY
    assert identity.add_embedding(grace_embedding, gallery) is VerificationOutcome.MATCH


def test_reject_threshold_stays_below_accept_at_every_margin(enroller):
    for margin in np.linspace(*Settings.get_specs()["match_margin"].limits, 14):
        assert enroller.model.thresholds.add_margin(margin).ambiguous_width > 0
