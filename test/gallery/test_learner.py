"""`update_gallery`."""

from dataclasses import replace

import pytest

from face_svm_ros import Settings
from face_svm_ros.gallery.learner import LEARNING_MARGIN
from face_svm_ros.gallery.storage import MAX_LEARNED_SAMPLES, MAX_SAMPLES
from face_svm_ros.media.scenes import load_hopper_portrait
from face_svm_ros.recognition.segment import Segment


@pytest.fixture
def min_score(enroller):
    thresholds = enroller.model.thresholds
    return thresholds.accept + LEARNING_MARGIN * thresholds.ambiguous_width


def show_views(identifier, *views):
    """Give the learner one track's embeddings."""
    segment = Segment()
    for view in views:
        for _ in range(8):
            segment.add_embedding(view, is_match=True)
            segment.update_match(identifier.enroller.classifiers.snapshot, min_count=3)
            identifier.learner.add_view(segment, view, is_named=True, margin=0.0)
            identifier.learner.wait_until_idle()
    assert not identifier.learner.error_message
    return segment


def add_learned_samples(enroller, name, embeddings):
    stored = enroller.classifiers.load_samples(name)
    samples = [(embedding.face, embedding.vector.tobytes()) for embedding in embeddings]
    arguments = stored.row_id, enroller.model.fingerprint, samples, [stored.infos[0].sample_id]
    enroller.file.add_learned_samples(*arguments)
    enroller.classifiers.refresh()
    return arguments


def test_stream_learns_a_new_view_once_and_only_when_enabled(
    stream, enroller, gallery, gallery_path, grace_embedding, perturb_embedding, min_score
):
    enroller.add_embeddings("Grace", [perturb_embedding(grace_embedding, min_score + 0.04)])
    settings = Settings(gallery=gallery_path)
    for changes, sample_count in (
        ({}, 1),
        ({"update_gallery": True, "match_margin": 0.06}, 1),
        ({"update_gallery": True}, 2),
        ({"update_gallery": True}, 2),
    ):
        stream.pipeline.configure(replace(settings, **changes))
        stream.skip_frames(300)
        assert stream.collect_names(load_hopper_portrait(), 30)[-1] == "Grace"
        assert gallery.people() == [("Grace", sample_count)]


def test_learned_sample_names_a_face_but_never_admits_another_sample(
    identifier, enroller, gallery, grace_embedding, perturb_embedding, min_score
):
    enroller.add_embeddings("Ada", [perturb_embedding(grace_embedding, min_score - 0.02)])
    add_learned_samples(enroller, "Ada", [perturb_embedding(grace_embedding, min_score, seed=1)])
    assert enroller.classifiers.snapshot.compute_scores(grace_embedding.vector) > min_score
    assert show_views(identifier, grace_embedding).match.person.name == "Ada"
    assert gallery.people() == [("Ada", 2)]


def test_another_face_on_a_verified_track_is_not_learned(
    identifier, enroller, gallery, grace_embedding, eileen_embedding
):
    enroller.add_embeddings("Grace", [grace_embedding])
    show_views(identifier, grace_embedding, eileen_embedding)
    assert gallery.people() == [("Grace", 1)]


def test_face_that_resembles_two_people_is_not_learned(
    identifier, enroller, gallery, grace_embedding, perturb_embedding, min_score
):
    for seed, name in enumerate(["Ada", "Bea"]):
        sample = perturb_embedding(grace_embedding, min_score + 0.06, seed)
        enroller.add_embeddings(name, [sample], force=True)
    assert show_views(identifier, grace_embedding).match.person
    assert gallery.people() == [("Ada", 1), ("Bea", 1)]


def test_learned_samples_are_capped_and_stay_marked_after_a_merge(
    enroller, gallery, grace_embedding
):
    for name, count in ("Ada", MAX_SAMPLES - 2), ("Bea", 1):
        enroller.add_embeddings(name, [grace_embedding] * count, force=True)
        arguments = add_learned_samples(enroller, name, [grace_embedding] * 21)
    assert dict(gallery.people())["Bea"] == 1 + MAX_LEARNED_SAMPLES
    gallery.merge("Bea", "Ada")
    assert not enroller.file.add_learned_samples(*arguments)  # Bea no longer exists.
    enroller.file.add_samples("Ada", "another model", [(grace_embedding.face, b"")])
    assert enroller.file.forget_learned_samples("Ada") == MAX_LEARNED_SAMPLES
    assert gallery.people() == [("Ada", MAX_SAMPLES)]
