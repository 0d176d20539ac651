"""The selection of the pixels to mask."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from face_svm_ros import InputError
from face_svm_ros.anonymization.anonymizer import Anonymizer
from face_svm_ros.anonymization.contact_sheet import ThumbnailSelector, render_contact_sheet
from face_svm_ros.anonymization.masks import create_masked_image
from face_svm_ros.anonymization.settings import AnonymizationSettings
from face_svm_ros.media.scenes import create_sprites, create_wall_image
from face_svm_ros.stage_data import Detection
from face_svm_ros.vision.head import Head

HOPPER, COLLINS = 0, 1
FACE_HEIGHT, EYE_ROW = 64, 60
FAST_SETTINGS = AnonymizationSettings(mask_min_face=48)
get_sprites = cache(create_sprites)


def render_scene(*placements, face_height=FACE_HEIGHT):
    """Each placement is a sprite's index and the column of its eyes."""
    image = create_wall_image(280, 140)
    for index, x in placements:
        get_sprites(face_height)[index].draw(image, x, EYE_ROW)
    return image


def get_face_region(array, x, face_height=FACE_HEIGHT):
    radius = face_height // 3
    return array[EYE_ROW - radius : EYE_ROW + face_height // 2, x - radius : x + radius]


def mask_frames(images, settings=FAST_SETTINGS, interval_s=0.1):
    frames = ((index, image, index * interval_s) for index, image in enumerate(images))
    indices, results = zip(*Anonymizer(settings).mask_stream(frames), strict=True)
    assert indices == tuple(range(len(images)))
    return results


def test_small_face_is_masked_by_default():
    image = render_scene((HOPPER, 70), face_height=24)
    masked = Anonymizer(AnonymizationSettings()).mask_photograph(image)
    assert not get_face_region(masked.render_image(), 70, 24).any()
    assert np.array_equal(masked.render_image()[:, 140:], image[:, 140:])


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_face_beside_an_upright_one_is_masked(quarter_turns):
    upright = render_scene((HOPPER, 70))[:, :140]
    image = np.hstack((upright, np.rot90(upright, quarter_turns)))
    results = [Anonymizer(FAST_SETTINGS).mask_photograph(image), *mask_frames([image] * 2)]
    for result in results:
        assert get_face_region(result.mask, 70).all()
        assert get_face_region(np.rot90(result.mask[:, 140:], -quarter_turns), 70).all()


@pytest.mark.parametrize("camera_roll", [90, 180])
def test_camera_roll_masks_the_face_in_plain_and_mirrored_searches(camera_roll):
    turns, settings = camera_roll // 90, replace(FAST_SETTINGS, camera_roll=camera_roll)
    image = np.ascontiguousarray(np.rot90(render_scene((HOPPER, 70)), turns))
    for result in mask_frames([image] * 2, settings):
        mask = np.rot90(result.mask, -turns)
        assert get_face_region(mask, 70).all() and not get_face_region(mask, 210).any()


def test_photograph_has_a_lower_threshold_for_a_small_face(monkeypatch):
    candidates = [Detection(0, Head(x, 70, size, size), 0.005) for x, size in [(20, 30), (200, 99)]]
    monkeypatch.setattr(
        "face_svm_ros.anonymization.search.FaceSearch.search_photograph", lambda *_: candidates
    )
    result = Anonymizer(FAST_SETTINGS).mask_photograph(render_scene())
    assert (result.mask[70, 20], result.mask[70, 200]) == (True, False)
    assert result.suspect is candidates[1]


def test_mask_follows_a_moving_face_before_and_after_its_only_detection(monkeypatch):
    columns = range(60, 220, 20)
    images = [render_scene((HOPPER, x)) for x in columns]
    detection = Detection(0, Head(columns[4], EYE_ROW + 6, FACE_HEIGHT, 50), 0.9)
    monkeypatch.setattr(
        "face_svm_ros.anonymization.search.FaceSearch.search_frame",
        lambda _, image, elapsed_s: [detection] if image is images[4] else [],
    )
    for x, result in zip(columns, mask_frames(images), strict=True):
        assert get_face_region(result.mask, x).all(), x


def test_extension_ends_and_its_last_frame_is_suspect():
    results = mask_frames([render_scene((HOPPER, 70))] + [render_scene()] * 6, interval_s=0.25)
    assert [result.mask.any() for result in results] == [True] * 5 + [False] * 2
    assert [bool(result.suspect and result.suspect.score > 0.5) for result in results] == [
        index == 4 for index in range(7)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_any_stamps_and_sizes_give_each_frame_once_with_a_bounded_delay(seed):
    rng, anonymizer, indices = np.random.default_rng(seed), Anonymizer(FAST_SETTINGS), []
    stamps = [np.zeros(80), rng.normal(0, 1, 80), -np.arange(80.0)][seed]
    for index, stamp in enumerate(stamps):
        size = (8, 8) if index < 60 else rng.integers(1, 9, 2)
        results = anonymizer.add_frame(index, np.zeros(size, np.uint8), stamp)
        indices += [payload for payload, _ in results]
        assert index - len(indices) <= 31
    indices += [payload for payload, _ in anonymizer.flush_frames()]
    assert indices == list(range(80))


@pytest.fixture
def keep_settings(gallery, gallery_path):
    gallery.enrol("Grace Hopper", [render_scene((HOPPER, 70))])
    return AnonymizationSettings(keep="grace hopper", gallery=gallery_path, mask_min_face=48)


def test_only_the_kept_person_is_visible_and_not_whoever_replaces_them(keep_settings):
    images = [render_scene((HOPPER, 70), (COLLINS, 210))] * 12 + [render_scene((COLLINS, 70))] * 6
    results = mask_frames(images, keep_settings)
    photograph = Anonymizer(keep_settings).mask_photograph(images[0])
    for result in photograph, results[5]:
        assert not get_face_region(result.mask, 70).any()
    assert all(get_face_region(result.mask, 210).all() for result in [photograph, *results[:12]])
    assert all(get_face_region(result.mask, 70).all() for result in results[12:])


def test_keeping_a_name_that_is_not_enrolled_is_an_error(gallery_path):
    with pytest.raises(InputError, match="cannot keep 'Ada': that name is not enrolled"):
        Anonymizer(AnonymizationSettings(keep="Ada", gallery=gallery_path))


def test_confident_face_is_masked_where_it_overlaps_the_kept_face():
    kept, other = Head(50, 50, 60, 48), Head(70, 60, 24, 20)
    for score, is_masked in (0.9, True), (0.1, False):
        candidates = [Detection(0, kept, 1.0), Detection(0, other, score)]
        image = np.zeros((100, 100), np.uint8)
        mask = create_masked_image(image, candidates, candidates, [kept]).mask
        assert (mask[60, 70], mask[40, 40]) == (is_masked, False)


def test_contact_sheet_ranks_the_riskiest_frame_of_each_second():
    selector, scores = ThumbnailSelector(), np.random.default_rng(0).permutation(200) + 1
    for index, score in enumerate(scores):
        candidate = Detection(0, Head(2, 2, 2, 2), score / 1000)
        image = create_masked_image(np.full((24, 32), score, np.uint8), [candidate], [], [])
        selector.add_frame(image, "camera", index, index / 4)
    sheet = render_contact_sheet(selector.list_thumbnails())
    cell_centers = cv2.resize(sheet, (8, 12), interpolation=cv2.INTER_NEAREST)[1::2, 1::2, 0]
    expected = sorted(scores.reshape(-1, 4).max(axis=1), reverse=True)[:24]
    assert cell_centers.ravel().tolist() == expected
