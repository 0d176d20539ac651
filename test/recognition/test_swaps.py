"""A track loses its name when another person replaces the tracked one."""

import cv2
import numpy as np
import pytest
from scene_renderer import PlacedFace

from face_svm_ros import Identity
from face_svm_ros.gallery.errors import EnrollmentError, EnrollmentErrorCode
from face_svm_ros.media.scenes import create_wall_image

HALF_SECOND_FRAME_COUNT = 15
BACKGROUND = create_wall_image(480, 360)


@pytest.fixture
def render_person(pointing_renderer):
    """A function that renders one of p11 to p15, by index, in the center of the image."""

    def render_person(index, height, yaw=0):
        portrait = pointing_renderer.get_portrait(index + 5, yaw)  # From series 2.
        return pointing_renderer.render_frame(BACKGROUND, [PlacedFace(portrait, 240, 170, height)])

    return render_person


# Each `swap_*` function returns the frames of a transition between the images of two people.


def swap_by_cut(stream, before, after):
    return []


def swap_during_stall(stream, before, after):
    stream.skip_frames(40)
    return []


def swap_behind_occluder(stream, before, after):
    """An occluder moves across the image, and reveals the second person."""
    frames = []
    for left in range(-60, 330, 45):
        frames.append(before.copy())
        frames[-1][:, : max(left + 100, 0)] = after[:, : max(left + 100, 0)]
        frames[-1][:, max(left, 0) : left + 200] = 90
    return frames


def swap_by_cross_fade(stream, before, after):
    return [cv2.addWeighted(before, 1 - alpha, after, alpha, 0) for alpha in np.linspace(0, 1, 45)]


@pytest.mark.parametrize(
    "swap", [swap_by_cut, swap_during_stall, swap_behind_occluder, swap_by_cross_fade]
)
@pytest.mark.parametrize(("height", "yaw"), [(120, 0), (44, 0), (34, 0), (100, 75)])
def test_name_is_dropped_within_half_a_second_of_a_swap(
    stream, enroller, pointing, render_person, swap, height, yaw
):
    pointing.enroll_people(enroller, "p11")
    for impostor_index in 1, 3:
        stream.skip_frames(70)  # A gap this long resets the stream.
        stream.collect_names(render_person(0, 120), 6)
        for step_height, step_yaw in np.linspace((120, 0), (height, yaw), 26):
            stream.process_frame(render_person(0, step_height, 15 * round(step_yaw / 15)))
        before, after = render_person(0, height, yaw), render_person(impostor_index, height, yaw)
        assert set(stream.collect_names(before, 20)) == {"p11"}
        for image in swap(stream, before, after):
            stream.process_frame(image)
        names = stream.collect_names(after, 45)
        assert set(names[HALF_SECOND_FRAME_COUNT:]) == {None}
        if swap in (swap_by_cut, swap_during_stall) and not yaw:
            assert set(names) == {None}


def test_same_person_keeps_the_name_through_a_stall(stream, enroller, pointing, render_person):
    pointing.enroll_people(enroller, "p11")
    stream.collect_names(render_person(0, 100), 10)
    stream.skip_frames(40)
    assert set(stream.collect_names(render_person(0, 100, 15), 5)) == {"p11"}


def test_one_track_follows_swaps_between_enrolled_person_and_stranger(
    stream, enroller, pointing, render_person
):
    pointing.enroll_people(enroller, "p11")
    (enrolled,) = stream.repeat_frame(render_person(0, 110), 10)
    (stranger,) = stream.repeat_frame(render_person(3, 110), 45)
    (returned,) = stream.repeat_frame(render_person(0, 110), 30)
    assert enrolled.track == stranger.track == returned.track
    assert (enrolled.name, stranger.identity, returned.name) == ("p11", Identity.STRANGER, "p11")


@pytest.mark.parametrize("swap", [swap_by_cut, swap_behind_occluder, swap_by_cross_fade])
@pytest.mark.parametrize("impostor_index", [1, 2, 3, 4])
def test_swap_aborts_live_enrollment(
    stream, identifier, gallery, render_person, swap, impostor_index
):
    before, after = render_person(0, 110), render_person(impostor_index, 110)
    stream.repeat_frame(before, 3)
    enrollment = identifier.start_enrollment("First", sample_count=40, timeout_s=600)
    stream.repeat_frame(before, 20)
    for image in swap(stream, before, after):
        stream.process_frame(image)
    stream.repeat_frame(after, 30)
    with pytest.raises(EnrollmentError) as error:
        enrollment.result.result(20)
    assert error.value.code in (EnrollmentErrorCode.PERSON_CHANGED, EnrollmentErrorCode.FACE_LOST)
    assert gallery.people() == []
