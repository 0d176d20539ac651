"""`CameraSelector` with a subscriber's evidence. test_bags.py covers the image content of bags."""

import numpy as np
import pytest

from face_svm_ros.errors import InputError
from face_svm_ros.media.camera_selector import CameraSelector

FIRST, SECOND = frozenset({b"first"}), frozenset({b"second"})


@pytest.fixture
def selector():
    selector = CameraSelector()
    selector.update_publishers(FIRST | SECOND)
    return selector


def test_other_frame_id_is_skipped_until_the_selected_camera_times_out(selector):
    assert not selector.check_frame("left", 0.0, 100)
    with pytest.raises(InputError, match="using 'left' and not 'right'"):
        selector.check_frame("right", 0.1, 1)
    assert not selector.check_frame("left", 0.2, 101)
    assert selector.check_frame("right", 2.8, 2)
    assert not selector.check_frame("right", 2.9, 3)


def test_restarted_camera_resets_tracks_once(selector):
    resets = [selector.check_frame("eye", i / 10, n) for i, n in enumerate((50, 51, 1, 2, 3))]
    assert resets == [False, False, True, False, False]
    assert not selector.is_interleaved


def test_interleaved_sequence_numbers_reset_every_frame_until_the_timeout(selector):
    resets = [selector.check_frame("eye", i / 10, n) for i, n in enumerate((50, 1, 51, 2, 52, 53))]
    assert resets == [False, True, False, True, True, True]
    assert selector.is_interleaved
    assert not selector.check_frame("eye", 3.4, 54)
    assert not selector.is_interleaved


def test_departure_of_all_publishers_is_reported_once_and_frees_the_frame_id(selector):
    selector.update_publishers(FIRST)
    selector.check_frame("left", 0.0, 9)
    assert not selector.update_publishers(FIRST | SECOND)
    assert selector.update_publishers(SECOND)
    assert not selector.update_publishers(SECOND)
    assert not selector.check_frame("right", 0.1, 1)


@pytest.mark.parametrize("publishers", [FIRST, FIRST | SECOND])
@pytest.mark.parametrize(
    "views, stamps, is_switching",
    [
        ("01010", (1, 2, 3, 4, 5), True),
        ("0001000100", range(10), True),
        ("00000", (2, 1, 4, 3, 5), True),
        ("00111", (1, 2, 3, 4, 5), False),
        ("00000", (0, 0, 0, 0, 0), False),
    ],
)
def test_images_and_stamps_substitute_for_sequence_numbers(publishers, views, stamps, is_switching):
    images = np.random.default_rng(0).integers(0, 256, (2, 24, 32), np.uint8)
    selector = CameraSelector()
    selector.update_publishers(publishers)
    for index, (view, stamp) in enumerate(zip(views, stamps, strict=True)):
        selector.check_image(images[int(view)], stamp, index / 10)
    assert selector.is_interleaved == (is_switching and len(publishers) > 1)
