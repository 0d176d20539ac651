"""Identification and attributes on Intel's clips of people who sit and use sign language."""

import itertools

import numpy as np
import pytest

from face_svm_ros import Identity, Settings, open_source
from face_svm_ros.gallery.subject import find_subject
from face_svm_ros.pipeline import FaceDetector, create_enroller, create_identifier


@pytest.fixture(scope="module")
def clips_by_name(media_directory):
    """Each person's clips, as lists of `Detections`. Detection runs once for all tests."""
    clips = {}
    for path in sorted((media_directory / "intel/people").glob("*/*.mkv")):
        detector = FaceDetector(Settings())
        clip = [detector.track_faces(frame.image, frame.stamp) for frame in open_source(path)]
        clips.setdefault(path.parent.name, []).append(clip)
    return clips


@pytest.fixture(scope="module")
def embeddings_by_name(clips_by_name, empty_enroller):
    """The enrollment samples from each person's first clip."""
    return {
        name: find_subject(empty_enroller.model, clips[0]).embeddings
        for name, clips in clips_by_name.items()
    }


def identify_clip(identifier, clip):
    """Return the faces of each frame."""
    return [identifier.process(detections).faces for detections in clip]


def test_strangers_track_is_never_named(clips_by_name, embeddings_by_name, tmp_path):
    identities = {}
    for stranger, clips in clips_by_name.items():
        settings = Settings(gallery=tmp_path / stranger)
        identifier = create_identifier(settings, create_enroller(settings))
        for name in sorted(embeddings_by_name.keys() - {stranger}):
            identifier.enroller.add_embeddings(name, embeddings_by_name[name])
        frames = [faces for clip in clips for faces in identify_clip(identifier, clip)]
        identities[stranger] = {face.identity for faces in frames for face in faces}
    assert set.union(*identities.values()) == {Identity.UNDECIDED, Identity.STRANGER}, identities


def test_moving_people_are_named_in_every_clip_and_keep_the_name(
    clips_by_name, embeddings_by_name, identifier
):
    for name, embeddings in embeddings_by_name.items():
        identifier.enroller.add_embeddings(name, embeddings)
    is_named = []
    for name, clips in clips_by_name.items():
        for clip in clips[1:]:
            faces = list(itertools.chain.from_iterable(identify_clip(identifier, clip)))
            first = next((face for face in faces if face.name), faces[0])
            assert first.name == name
            track = [face for face in faces[faces.index(first) :] if face.track == first.track]
            assert {face.name for face in track} <= {name, None}
            assert Identity.STRANGER not in {face.identity for face in track}
            is_named += [face.name == name for face in track]
    assert np.mean(is_named) >= 0.97


def test_looking_changes_at_most_twice_per_clip(clips_by_name, identifier):
    named_clips = [(name, clip) for name, clips in clips_by_name.items() for clip in clips]
    for name, clip in named_clips[::3]:
        frames = identify_clip(identifier, clip)
        looking = [max(faces, key=lambda face: face.score).looking for faces in frames if faces]
        assert sum(first != second for first, second in itertools.pairwise(looking)) <= 2, name
