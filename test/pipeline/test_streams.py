"""The shipped models on video, using the scenarios of benchmarks/video.py."""

from dataclasses import replace

import numpy as np
import pytest
from background import generate_static_scenes, is_face_retained
from scene_renderer import PlacedFace
from video import COLOR_TRANSFORMS, TrackingScenarios, are_tracks_preserved, count_tracks

from face_svm_ros import FacePipeline
from face_svm_ros.media.scenes import TwoPortraitSource, create_wall_image, load_hopper_portrait


@pytest.fixture
def scenarios(renderer, settings):
    return TrackingScenarios(renderer, settings)


def collect_track_ids(pipeline, image, stamps):
    return [face.track for stamp in stamps for face in pipeline.process(image, stamp)]


@pytest.mark.parametrize("transform", COLOR_TRANSFORMS)
def test_new_face_is_detected_within_10_frames(scenarios, transform):
    assert max(scenarios.measure_detection_delay(index, transform) for index in range(6)) <= 10


@pytest.mark.parametrize(("x", "y", "height"), [(320, 330, 50), (320, 350, 100), (430, 150, 50)])
def test_new_face_near_existing_track_is_detected_within_10_frames(
    scenarios, renderer, x, y, height
):
    tracked_face = PlacedFace(renderer.get_portrait(0), 320, 150, 110)
    new_face = PlacedFace(renderer.get_portrait(1), x, y, height)
    frames = [[tracked_face]] * 20 + [[tracked_face, new_face]] * 10
    assert scenarios.render_and_track(frames)[-1][1]


@pytest.mark.parametrize(
    "scenario", ["hand_occlusion", "profile_turn", "camera_pan", "crossing", "roll"]
)
def test_track_ids_are_preserved(scenarios, scenario):
    run_scenario = getattr(scenarios, f"run_{scenario}")
    assert all(are_tracks_preserved(run_scenario(index)) for index in range(3))


def test_track_coasts_and_ends_within_15_frames_after_its_face_disappears(scenarios):
    faces = scenarios.run_disappearance(0)
    assert 0 < len(faces) <= 15
    assert all(face.coasting for face in faces)


def test_smoothing_has_low_jitter_and_at_most_2_frames_of_yaw_lag(scenarios):
    for index in range(3):
        assert max(scenarios.measure_jitter(index)) < 1
        assert scenarios.measure_yaw_lag(index) <= 2


@pytest.mark.parametrize("clip", ["bottle", "car"])
def test_clip_without_faces_starts_no_track(public, settings, clip):
    assert count_tracks(public.read_clip(f"no_faces/{clip}.mp4"), settings) == 0


@pytest.mark.parametrize(
    "empty_image", [np.zeros((600, 512, 3), np.uint8), create_wall_image(512, 600)]
)
def test_track_ends_on_black_or_empty_frames(settings, empty_image):
    pipeline = FacePipeline(settings)
    images = [load_hopper_portrait()] * 30 + [empty_image] * 16
    results = [pipeline.process(image, index / 30) for index, image in enumerate(images)]
    assert results[29]
    assert all(face.coasting for faces in results[30:] for face in faces)
    assert not results[-1]


def test_two_faces_give_two_tracks_deterministically(settings):
    frames = list(TwoPortraitSource())
    first, second = (
        [pipeline.process(frame.image, frame.stamp) for frame in frames]
        for pipeline in (FacePipeline(settings), FacePipeline(settings))
    )
    assert first == second
    assert all({face.track for face in faces} == {1, 2} for faces in first)


@pytest.mark.parametrize("stamps", [[0] * 5, [5, 5.03, 5.02, 5.03, 5.1], [np.nan] * 5])
def test_zero_unordered_or_nan_stamps_preserve_the_track(settings, stamps):
    assert collect_track_ids(FacePipeline(settings), load_hopper_portrait(), stamps) == [1] * 5


@pytest.mark.parametrize("start", [0.5, 1.7e9])
@pytest.mark.parametrize("outlier", [0, 3e9, np.nan])
def test_outlier_stamp_preserves_the_track_and_a_clock_jump_ends_it(settings, start, outlier):
    pipeline, image = FacePipeline(settings), load_hopper_portrait()[::2, ::2]
    with_outliers = [outlier if index % 5 == 4 else start + index / 30 for index in range(16)]
    after_backward_jump = [start + index / 30 for index in range(2)]
    after_forward_jump = [2e9 + index / 30 for index in range(3)]

    assert collect_track_ids(pipeline, image, with_outliers) == [1] * 16
    assert collect_track_ids(pipeline, image, after_backward_jump) == [2, 2]
    assert collect_track_ids(pipeline, image, after_forward_jump)[1:] == [3, 3]


def test_motionless_people_are_not_learned_as_background(renderer, settings):
    settings = replace(settings, learn_background="streams")
    for scene, face in list(generate_static_scenes(renderer))[:4]:
        assert is_face_retained(renderer, scene, face, FacePipeline(settings), duration_s=30)
