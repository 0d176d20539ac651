import math

import numpy as np
import pytest

from face_svm_ros import FaceSignals, Gesture
from face_svm_ros.media.drawing import draw_faces
from face_svm_ros.results import EPOCH_SHIFT, Face, Identity

BLANK_IMAGE = np.zeros((300, 400), np.uint8)


def render_face(name=None, angles=(0, 0, 0), box=(150, 100, 100, 100), track=1):
    return draw_faces(BLANK_IMAGE, [Face(box, 0.9, *angles, track, name, Identity.KNOWN)])


@pytest.mark.parametrize(
    ("angles", "channel", "direction"),
    [
        ((60, 0, 0), 2, (1, 0)),
        ((0, 60, 0), 2, (0, 1)),
        ((0, 0, 90), 0, (-1, 0)),
        ((0, 0, 0), 0, (0, -1)),
    ],
    ids=["nose right", "nose down", "scalp left", "scalp up"],
)
def test_axes_follow_angle_sign_convention(angles, channel, direction):
    x, y = 200 + 25 * direction[0], 150 + 25 * direction[1]
    assert render_face(angles=angles)[y, x, channel] == 255


@pytest.mark.parametrize(("gaze", "tip"), [((50, 0), (60, 20)), ((0, 50), (20, 60))])
def test_gaze_ray_follows_angle_sign_convention(gaze, tip):
    signals = FaceSignals(((20, 20),) * 70, *gaze)
    canvas = draw_faces(BLANK_IMAGE, [Face((150, 100, 100, 100), 0.9, 0, 0, 0)], [signals])
    assert canvas[tip[::-1]].any() and not canvas[tip].any()


def test_each_signal_changes_the_label():
    flags = {"speaking": True, "eyes_open": False, "eye_contact": True, "smiling": True}
    values = [*flags.items(), ("live", True), ("live", False), ("live", None)]
    values += [("gesture", gesture) for gesture in Gesture]
    face = Face((150, 100, 100, 100), 0.9, 0, 0, 0)
    canvases = (draw_faces(BLANK_IMAGE, [face], [FaceSignals(**dict([item]))]) for item in values)
    assert len({canvas.tobytes() for canvas in canvases}) == len(values)


def test_distinct_names_render_distinctly_in_any_script():
    names = [
        "Zoe",
        "Zoë",
        "Zoé",
        "李",
        "王",
        "Ян",
        "Ия",
        "علي",
        "ก",
        "ข",
        "😀",
        "<b>=1+1",
        "%s\n",
        "x" * 200,
    ]
    assert len({render_face(name).tobytes() for name in names}) == len(names)


def test_track_epoch_is_not_drawn():
    np.testing.assert_array_equal(render_face(track=(77 << EPOCH_SHIFT) + 5), render_face(track=5))


@pytest.mark.parametrize(
    "box", [(-50, -50, 80, 80), (390, 290, 80, 80), (1e12, 0, 1e12, 5), (math.nan,) * 4]
)
@pytest.mark.parametrize("shape", [(1, 1), (300, 400, 3)])
def test_any_box_is_drawn_without_modifying_the_input(box, shape):
    image = np.zeros(shape, np.uint8)
    assert draw_faces(image, [Face(box, 1, 0, 0, 0, 1, "Ann")]).shape == (*shape[:2], 3)
    assert not image.any()
