"""The identity state machine of one track, fed with real faces and chosen embeddings."""

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from face_svm_ros import Identity, Settings
from face_svm_ros.recognition.quality import QualityIssue
from face_svm_ros.recognition.stage import RecognitionStage
from face_svm_ros.stage_data import Detection, Detections, FrameInfo
from face_svm_ros.svm.arrays import l2_normalize
from face_svm_ros.vision.frame_clock import FrameClock


class ScriptedTrack:
    """A recognition stage whose model returns the embedding that the test provides."""

    def __init__(self, gallery):
        self.gallery, self.thresholds, self.embedding_count = gallery, gallery.thresholds, 0
        self._clock = FrameClock()
        self._stage = RecognitionStage(Settings(), self, self._clock)

    def compute_embedding(self, face):
        self.embedding_count += 1
        return self._embedding

    def process_frames(self, embedding, frame_count=1, elapsed_s=1 / 30):
        """Return the face that is reported after `frame_count` frames."""
        self._embedding, (crop, head) = embedding, embedding.face
        frame = FrameInfo(0.0, elapsed_s, 640, 480)
        for _ in range(frame_count):
            self._clock.add_frame(elapsed_s)
            detections = Detections(frame, [Detection(1, head, 1.0, crop=crop)], [])
            (face,), _ = self._stage.process_frame(detections, self.gallery)
        return face


@pytest.fixture
def snapshot(enroller, grace_embedding):
    enroller.add_embeddings("Grace", [grace_embedding])
    return enroller.classifiers.snapshot


@pytest.fixture
def track(snapshot):
    return ScriptedTrack(snapshot)


@pytest.fixture
def create_probe(snapshot, grace_embedding, eileen_embedding):
    """A function that returns Eileen's face with a vector that has a given score for Grace."""
    mixtures = l2_normalize(np.linspace(eileen_embedding.vector, grace_embedding.vector, 500))
    scores = np.array([snapshot.compute_scores(vector)[0] for vector in mixtures])

    def create_probe(score):
        return eileen_embedding._replace(vector=mixtures[abs(scores - score).argmin()])

    return create_probe


def rotate_head(embedding, **angles):
    face = embedding.face
    return embedding._replace(face=face._replace(head=face.head._replace(**angles)))


def test_decision_takes_three_embeddings(snapshot, grace_embedding, eileen_embedding):
    for embedding, identity in (
        (grace_embedding, Identity.KNOWN),
        (eileen_embedding, Identity.STRANGER),
    ):
        track = ScriptedTrack(snapshot)
        assert track.process_frames(embedding, 2).identity is Identity.UNDECIDED
        assert track.process_frames(embedding).identity is identity


def test_inconclusive_score_and_low_quality_face_stay_undecided(
    snapshot, create_probe, eileen_embedding
):
    inconclusive = create_probe((snapshot.thresholds.accept + snapshot.thresholds.reject) / 2)
    for embedding in inconclusive, eileen_embedding._replace(issue=QualityIssue.BLURRED):
        track = ScriptedTrack(snapshot)
        assert {track.process_frames(embedding).identity for _ in range(200)} == {
            Identity.UNDECIDED
        }


def test_enrolled_person_who_replaces_a_stranger_is_named_in_three_frames(
    track, grace_embedding, eileen_embedding
):
    assert track.process_frames(eileen_embedding, 64).identity is Identity.STRANGER
    assert track.process_frames(grace_embedding, 3).name == "Grace"


def test_one_high_score_does_not_name_a_stranger(track, create_probe, eileen_embedding):
    outlier = create_probe(track.thresholds.accept + 0.15)
    for _ in range(20):
        track.process_frames(eileen_embedding, 30)
        initial_count = track.embedding_count
        while track.embedding_count == initial_count:
            assert track.process_frames(outlier).name is None


def test_suspended_segment_is_resumed_on_a_match(track, grace_embedding, eileen_embedding):
    track.process_frames(grace_embedding, 5)
    assert track.process_frames(rotate_head(eileen_embedding, local_yaw=70), 60).name is None
    assert track.process_frames(grace_embedding).name == "Grace"


def test_previous_persons_embeddings_do_not_count_for_the_next(
    track, create_probe, grace_embedding
):
    assert track.process_frames(grace_embedding, 60).name == "Grace"
    hard_impostor = create_probe(track.thresholds.accept - 0.1)
    assert {track.process_frames(hard_impostor).name for _ in range(60)} == {None}


def test_low_quality_embedding_does_not_end_an_unbroken_identity(track, grace_embedding):
    track.process_frames(grace_embedding, 5)
    noise = l2_normalize(
        np.random.default_rng(0).standard_normal(len(grace_embedding.vector), np.float32)
    )
    for degraded_fields in {"quality": 0.5}, {"issue": QualityIssue.COVERED}:
        embedding = grace_embedding._replace(vector=noise, **degraded_fields)
        assert {track.process_frames(embedding).name for _ in range(300)} == {"Grace"}
    high_quality_mismatch = grace_embedding._replace(vector=noise)
    assert track.process_frames(high_quality_mismatch, 65).name is None


def test_low_quality_face_after_a_discontinuity_loses_the_name_but_is_not_rejected(
    track, grace_embedding, eileen_embedding
):
    track.process_frames(grace_embedding, 5)
    occluded = eileen_embedding._replace(quality=0.6, issue=QualityIssue.COVERED)
    faces = [track.process_frames(occluded) for _ in range(300)]
    assert {face.identity for face in faces[14:]} == {Identity.UNDECIDED}
    assert track.process_frames(grace_embedding).name == "Grace"


@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    steps=st.lists(st.tuples(st.booleans(), st.integers(1, 12), st.floats(0.01, 1.5)), max_size=12)
)
@example(steps=[(False, 1, 1.0), (True, 2, 1.0), (False, 1, 0.125)])
def test_stranger_is_never_named_in_random_sequences(
    snapshot, grace_embedding, eileen_embedding, steps
):
    track = ScriptedTrack(snapshot)
    for is_grace, frame_count, elapsed_s in steps:
        embedding = grace_embedding if is_grace else eileen_embedding
        names = [track.process_frames(embedding, 1, elapsed_s).name for _ in range(frame_count)]
        assert is_grace or set(names) == {None}
        assert not is_grace or frame_count < 3 or names[-1] == "Grace"


@pytest.mark.parametrize("is_enrolled", [True, False])
def test_verified_thumbnails_are_not_embedded_again(
    track, grace_embedding, eileen_embedding, is_enrolled
):
    upright = grace_embedding if is_enrolled else eileen_embedding
    tilted = rotate_head(upright, roll=upright.face.head.roll + 15)
    faces = [track.process_frames(embedding) for embedding in (upright, tilted) * 150]
    person_ids = {face.person for face in faces[3:]}
    assert len(person_ids) == 1 and None not in person_ids
    assert track.embedding_count < 15
    assert (
        track.process_frames(eileen_embedding if is_enrolled else grace_embedding).person
        != faces[-1].person
    )
