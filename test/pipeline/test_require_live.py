"""`require_live`. The portraits are prints, and are live only where the depth image has relief."""

from dataclasses import replace

import pytest

from face_svm_ros import EventKind, Identity, UndecidedReason
from face_svm_ros.media.scenes import create_sprites, create_wall_image

RATE_HZ = 10
LEFT, RIGHT = (170, 240), (470, 240)


def render_scene(sprite_indices, face_height=110):
    """Draw Grace (0) or Eileen (1) at `LEFT`, and then at `RIGHT`."""
    image, sprites = create_wall_image(640, 480), create_sprites(face_height)
    for index, center in zip(sprite_indices, (LEFT, RIGHT), strict=False):
        sprites[index].draw(image, *center)
    return image


@pytest.fixture
def play_scene(pipeline, enroller, grace_embedding):
    """A function that repeats an image, and returns the faces, left first, and the events."""
    enroller.add_embeddings("Grace", [grace_embedding])
    pipeline.configure(replace(pipeline._settings, require_live=True))
    stamps = (index / RATE_HZ for index in range(1000))

    def play_scene(image, duration_s, depth=None):
        frames, events = [], []
        for _ in range(round(duration_s * RATE_HZ)):
            faces = pipeline.process(image, next(stamps), depth=depth)
            frames.append(sorted(faces, key=lambda face: face.box[0]))
            events += [(event.kind, event.name) for event in pipeline.events]
        return frames, events

    return play_scene


def is_withheld(face):
    identity = face.identity, face.name, face.person, face.candidate, face.reason
    return identity == (Identity.UNDECIDED, None, None, None, UndecidedReason.NOT_LIVE)


def test_only_a_live_face_is_named_and_arrives(pipeline, play_scene, render_relief):
    image = render_scene([0, 1])
    frames, events = play_scene(image, 2.5)
    assert all(len(faces) == 2 and all(map(is_withheld, faces)) for faces in frames)
    assert events == pipeline.present == []

    frames, events = play_scene(image, 2, render_relief(LEFT))
    assert frames[-1][0].name == "Grace" and is_withheld(frames[-1][1])
    assert events == [(EventKind.ARRIVED, "Grace")]

    pipeline.configure(replace(pipeline._settings, require_live=False))
    assert play_scene(image, 0.5)[1] == [(EventKind.ARRIVED, None)]


def test_print_does_not_take_the_name_of_its_live_subject(play_scene, render_relief):
    for center, index in (LEFT, 0), (RIGHT, 1):
        faces = play_scene(render_scene([0, 0]), 1.5, render_relief(center))[0][-1]
        assert faces[index].name == "Grace" and is_withheld(faces[1 - index])
        play_scene(render_scene([]), 1.5)


def test_print_does_not_inherit_the_liveness_of_its_track(play_scene, render_relief):
    frames, events = play_scene(render_scene([1]), 2, render_relief(LEFT))
    assert events == [(EventKind.ARRIVED, None)]
    later_frames, events = play_scene(render_scene([0]), 2)
    assert later_frames[-1][0].track == frames[-1][0].track and is_withheld(later_frames[-1][0])
    assert not any(face.name for faces in later_frames for face in faces) and not events


def test_empty_gallery_and_still_image_give_no_identity(pipeline, play_scene):
    image = render_scene([0])
    assert list(map(is_withheld, pipeline.detect(image))) == [True]
    pipeline.gallery.forget("Grace")
    frames, events = play_scene(image, 2)
    assert is_withheld(frames[-1][0]) and not events


def test_face_without_signals_is_logged_once(play_scene, caplog):
    frames, events = play_scene(render_scene([0], face_height=44), 6)
    assert is_withheld(frames[-1][0]) and not events
    assert caplog.text.count("has given no signals for 5 s") == 1
