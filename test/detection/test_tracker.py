"""The tracker, on synthetic observations."""

import math

import numpy as np
from head_strategy import HEADS
from hypothesis import given, settings
from hypothesis import strategies as st

from face_svm_ros.detection.observation import Observation
from face_svm_ros.detection.settings import DetectionSettings
from face_svm_ros.detection.tracker import Tracker
from face_svm_ros.detection.tracker_config import TrackerConfig
from face_svm_ros.results import EPOCH_SHIFT, NO_TRACK
from face_svm_ros.stage_data import FrameInfo
from face_svm_ros.vision.head import Head

OBSERVED_FRAMES = st.lists(st.lists(st.tuples(HEADS, st.floats(-8, 6)), max_size=5), max_size=25)


def create_observation(head, logit):
    placeholder = np.zeros(8, np.uint8)
    return Observation(head, logit, placeholder, placeholder, NO_TRACK, None)


def update_tracker(tracker, logits_by_position, max_faces=256):
    """Process one frame with a face at x = 100 * position for each entry."""
    observations = [
        create_observation(Head(100 * position, 50, 60, 50), logit)
        for position, logit in logits_by_position.items()
    ]
    frame = FrameInfo(0, 1 / 30, 900, 100)
    return tracker.update(frame, observations, DetectionSettings(max_faces=max_faces))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(OBSERVED_FRAMES, st.floats(1e-3, 2))
def test_tracker_invariants_hold_for_random_observations(frames, elapsed):
    tracker, detection_settings = Tracker(epoch=7), DetectionSettings(max_faces=3)
    ended_ids, previous_ids = set(), set()
    for index, heads_and_logits in enumerate(frames + [[]] * 3):
        frame = FrameInfo(index, elapsed if index < len(frames) else 1.0, 320, 320)
        observations = [create_observation(head, logit) for head, logit in heads_and_logits]
        faces = tracker.update(frame, observations, detection_settings).detections
        track_ids = {face.track_id for face in faces}
        assert len(track_ids) == len(faces) <= 3
        assert not track_ids & ended_ids
        assert all(track_id >> EPOCH_SHIFT == 7 for track_id in track_ids)
        assert all(math.isfinite(sum(face.head)) and 0 <= face.score <= 1 for face in faces)
        assert sum(not face.coasting for face in faces) <= len(observations)
        ended_ids, previous_ids = ended_ids | (previous_ids - track_ids), track_ids
    assert not previous_ids


def test_max_faces_keeps_the_highest_scores_regardless_of_arrival_order():
    tracker = Tracker(epoch=0)

    def get_ids_by_position(logits_by_position, max_faces):
        faces = update_tracker(tracker, logits_by_position, max_faces).detections
        return {round(face.head.x / 100): face.track_id for face in faces}

    initial = {1: 5, 2: 7}
    assert get_ids_by_position(initial, 2) == {2: 1, 1: 2}
    assert get_ids_by_position(initial | {3: 5.5}, 2) == {2: 1, 1: 2}, "within the hysteresis"
    assert get_ids_by_position(initial | {3: 9}, 2).keys() == {2, 3}
    assert get_ids_by_position(initial | {3: 9}, 1).keys() == {3}
    assert get_ids_by_position(initial | {3: 9}, 3).keys() == {1, 2, 3}


def test_track_goes_from_tentative_to_confirmed_to_coasting_and_back():
    tracker = Tracker(epoch=0)
    tentative = update_tracker(tracker, {1: 2})
    assert (len(tentative.tracks), tentative.detections) == (1, [])
    for logits_by_position, is_coasting in ({1: 2}, False), ({}, True), ({1: 2}, False):
        (face,) = update_tracker(tracker, logits_by_position).detections
        assert (face.track_id, face.coasting) == (1, is_coasting)


def test_tentative_track_is_deleted_at_its_first_miss():
    tracker = Tracker(epoch=0)
    assert update_tracker(tracker, {1: 2}).tracks
    assert not update_tracker(tracker, {}).tracks


def test_config_sets_the_confirmation_margin():
    tracker = Tracker(epoch=0, config=TrackerConfig(immediate_confirm_margin=1.5))
    assert update_tracker(tracker, {1: 2}).detections


def test_static_track_just_below_the_threshold_ends():
    tracker = Tracker(epoch=0)
    for _ in range(5):
        assert update_tracker(tracker, {1: 1.5}).tracks
    is_reported = [bool(update_tracker(tracker, {1: -1}).detections) for _ in range(30)]
    assert is_reported[0]
    assert not is_reported[-1]


def test_unclear_observation_changes_the_velocity_less_than_a_clear_one():
    def measure_speed_after_jump(logit):
        tracker = Tracker(epoch=0)
        for _ in range(20):
            update_tracker(tracker, {1: 10})
        (track,) = update_tracker(tracker, {1.2: logit}).tracks
        return track.velocity[0]

    assert 0 < measure_speed_after_jump(1.5) < measure_speed_after_jump(10) / 2
