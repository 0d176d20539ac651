"""Arrivals, names, departures and ids, through the whole pipeline."""

import itertools
import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest

from face_svm_ros import FacePipeline, Settings, open_source
from face_svm_ros.gallery.backup import restore_gallery
from face_svm_ros.gallery.errors import EnrollmentError, EnrollmentErrorCode
from face_svm_ros.media.scenes import (
    create_sprites,
    create_wall_image,
    load_collins_portrait,
    load_hopper_portrait,
)

EMPTY_FRAME = create_wall_image(320, 240)
EMPTY_POINTING_FRAME = create_wall_image(384, 288)


def render_scene(name, x=160, height=90):
    image = EMPTY_FRAME.copy()
    create_sprites(height)[["Grace", "Eileen"].index(name)].draw(image, x, 90)
    return image


def get_person_id(gallery, name):
    people = gallery._enroller.classifiers.snapshot.people
    return next(person.person_id for person in people if person.name == name)


@pytest.fixture
def play_frames(stream):
    """A function that processes images, and returns each event's kind, person and name."""

    def play_frames(images):
        events = []
        for image in images:
            stream.process_frame(image)
            events += [
                (event.kind.value, event.person, event.name) for event in stream.pipeline.events
            ]
        return events

    return play_frames


@pytest.fixture
def hold_frame(play_frames):
    """A function that repeats an image for `duration_s`, and returns the events."""
    return lambda image, duration_s: play_frames([image] * round(30 * duration_s))


@pytest.fixture
def load_clip(media_directory):
    """A function that returns `frame_count` frames of an Intel clip, looped back and forth."""

    def load_clip(name, frame_count):
        images = [
            frame.image for frame in open_source(media_directory / f"intel/people/{name}.mkv")
        ]
        return list(itertools.islice(itertools.cycle(images + images[::-1]), frame_count))

    return load_clip


def test_visit_spans_a_lost_track_and_ends_after_three_seconds(gallery, hold_frame, pipeline):
    gallery.enrol("Grace", [load_hopper_portrait()])
    visitor = get_person_id(gallery, "Grace"), "Grace"
    assert hold_frame(render_scene("Grace"), 0.5) == [("arrived", *visitor)]
    assert (
        hold_frame(EMPTY_FRAME, 1.5)
        + hold_frame(render_scene("Grace", 90), 1)
        + hold_frame(EMPTY_FRAME, 2.9)
        == []
    )
    assert [(present.person, present.name) for present in pipeline.present] == [visitor]
    assert hold_frame(EMPTY_FRAME, 0.3) == [("left", *visitor)]
    assert pipeline.present == []
    assert hold_frame(render_scene("Grace"), 1) == [("arrived", *visitor)]


def test_stranger_who_replaces_an_enrolled_person_gets_a_visit(gallery, hold_frame):
    gallery.enrol("Grace", [load_hopper_portrait()])
    ((_, *visitor),) = hold_frame(render_scene("Grace"), 0.5)
    assert hold_frame(render_scene("Eileen"), 4) == [("arrived", "s1", None), ("left", *visitor)]


def test_stranger_keeps_their_id_until_it_expires(pipeline, hold_frame, stream, gallery_path):
    pipeline.configure(Settings(gallery=gallery_path, leave_after=0.5, remember_strangers=2))
    for name, person in ("Grace", "s1"), ("Eileen", "s2"), ("Grace", "s1"):
        assert hold_frame(render_scene(name, 130), 0.5) == [("arrived", person, None)]
        assert stream.process_frame(render_scene(name, 130))[0].person == person
        assert hold_frame(EMPTY_FRAME, 0.7) == [("left", person, None)]
    hold_frame(EMPTY_FRAME, 2)
    assert hold_frame(render_scene("Grace"), 0.5) == [("arrived", "s3", None)]
    assert not gallery_path.exists(), "strangers must not be stored on disk"


def test_enrolling_a_present_stranger_names_them(gallery, hold_frame, pipeline, stream):
    image = render_scene("Eileen")
    assert hold_frame(image, 0.5) == [("arrived", "s1", None)]
    gallery.enrol("Eileen", [load_collins_portrait()])
    person = get_person_id(gallery, "Eileen")
    (named_event,) = (
        event for _ in range(30) if stream.process_frame(image) for event in pipeline.events
    )
    assert (named_event.kind, named_event.person, named_event.name, named_event.was) == (
        "named",
        person,
        "Eileen",
        "s1",
    )
    gallery.rename("Eileen", "Commander")
    assert hold_frame(image, 0.5) == []
    assert [visitor.name for visitor in pipeline.present] == ["Commander"]
    gallery.forget("Commander")
    assert hold_frame(image, 0.5) == [("left", person, None), ("arrived", "s2", None)]


def test_undecided_face_arrives_within_two_seconds(gallery, hold_frame, stream, pointing):
    pointing.enroll_people(gallery._enroller, "p11")
    profile = pointing.load_image("p11", 2, 90)
    assert hold_frame(profile, 1) == []
    assert hold_frame(profile, 1) == [("arrived", "s1", None)]
    assert stream.process_frame(profile)[0].person is None
    events = [
        event
        for yaw in range(75, -1, -15)
        for event in hold_frame(pointing.load_image("p11", 2, yaw), 0.2)
    ]
    assert events == [("named", get_person_id(gallery, "p11"), "p11")]


def test_person_id_survives_restarts_renaming_and_merging_and_is_never_reused(
    gallery, gallery_path
):
    def detect_id(image):
        return FacePipeline(Settings(gallery=gallery_path)).detect(image)[0].person

    gallery.enrol("Admiral", [load_hopper_portrait()[:, ::-1]])
    gallery.enrol("Grace", [load_hopper_portrait()], force=True)
    gallery.enrol("Eileen", [load_collins_portrait()])
    grace_id, eileen_id = get_person_id(gallery, "Grace"), detect_id(load_collins_portrait())
    gallery.merge("Admiral", "Grace")
    gallery.rename("Grace", "G. Hopper")
    gallery.forget("Eileen")
    gallery.enrol("Eileen", [load_collins_portrait()])
    assert detect_id(load_hopper_portrait()) == grace_id
    assert detect_id(load_collins_portrait()) not in (eileen_id, grace_id, None)


def test_three_moving_strangers_arrive_once_each(play_frames, load_clip):
    clips = [load_clip(name, 300) for name in ("b/bird", "c/walk", "e/want")]
    events = play_frames(
        np.hstack([image[:260, 170:470] for image in images]) for images in zip(*clips, strict=True)
    )
    assert events == [("arrived", f"s{number}", None) for number in (1, 2, 3)]


@pytest.mark.parametrize("gap_s", [0, 1])
def test_consecutive_strangers_get_two_visits(hold_frame, identifier, pointing, gap_s):
    assert hold_frame(pointing.load_image("p12"), 1) == [("arrived", "s1", None)]
    events = hold_frame(EMPTY_POINTING_FRAME, gap_s) + hold_frame(pointing.load_image("p13"), 0.5)
    with pytest.raises(EnrollmentError, match="s1 is not in view") as error:
        identifier.find_track_id("s1")
    assert error.value.code is EnrollmentErrorCode.NO_FACE
    events += hold_frame(pointing.load_image("p13"), 3)
    assert sorted(events) == [("arrived", "s2", None), ("left", "s1", None)]


def test_each_cut_between_a_known_and_an_undecided_person_gives_events(
    enroller, play_frames, load_clip
):
    known_frames, unknown_frames = load_clip("b/milk", 150), load_clip("c/school", 150)
    subject = enroller.embed_recording(zip(known_frames, itertools.count(0, 0.03)))
    enroller.add_embeddings("B", subject.embeddings)
    unknown_frames = [cv2.blur(image, (15, 1)) for image in unknown_frames]
    assert [event[::2] for event in play_frames(known_frames)] == [("arrived", "B")]
    for _ in range(2):
        assert {event[::2] for event in play_frames(unknown_frames)} == {
            ("left", "B"),
            ("arrived", None),
        }
        assert {event[::2] for event in play_frames(known_frames)} == {
            ("left", None),
            ("arrived", "B"),
        }


def test_enrolled_person_leaves_when_a_stranger_in_profile_replaces_them(
    enroller, hold_frame, pointing
):
    pointing.enroll_people(enroller, "p11")
    ((_, *person),) = hold_frame(pointing.load_image("p11", 2), 1)
    assert hold_frame(pointing.load_image("p13", 2, 75), 3.5)[0] == ("left", *person)


def test_head_turn_during_a_camera_stall_keeps_one_visit(enroller, hold_frame, stream, pointing):
    pointing.enroll_people(enroller, "p11")
    assert [event[::2] for event in hold_frame(pointing.load_image("p11", 2), 1)] == [
        ("arrived", "p11")
    ]
    stream.skip_frames(66)
    assert (
        hold_frame(pointing.load_image("p11", 2, 75), 2)
        + hold_frame(pointing.load_image("p11", 2), 4)
        == []
    )


@pytest.mark.parametrize("interval_s", [0.5, 2.4, 6.0])
def test_timeouts_scale_with_the_frame_interval(gallery, play_frames, stream, interval_s):
    gallery.enrol("Grace", [load_hopper_portrait()])
    stream.stamps = itertools.count(1, interval_s)
    events = play_frames(render_scene("Grace", 150 + 4 * (index % 3)) for index in range(12))
    assert [event[::2] for event in events] == [("arrived", "Grace")]
    frame_count = max(3, round(3.5 / interval_s))
    assert [event[::2] for event in play_frames([EMPTY_FRAME] * frame_count)] == [("left", "Grace")]


def test_restored_backup_with_a_colliding_id_never_gives_the_other_name(
    gallery, stream, pipeline, hold_frame, gallery_path, tmp_path
):
    def enroll_as_first_sample(name, image):
        """As in the galleries of 0.2.0, where the first person's id was always p1."""
        gallery.enrol(name, [image])
        with closing(sqlite3.connect(gallery_path)) as database, database:
            database.executescript("DELETE FROM features; UPDATE samples SET id = 1")
        gallery.rename(name, name)

    enroll_as_first_sample("Ann", load_collins_portrait())
    backup = shutil.copy(gallery_path, tmp_path / "backup.db")
    gallery.forget("Ann")
    enroll_as_first_sample("Bob", load_hopper_portrait())
    assert hold_frame(load_hopper_portrait(), 0.5) == [("arrived", "p1", "Bob")]
    with closing(sqlite3.connect(backup)) as database, database:
        database.execute("DELETE FROM classifiers")
    restore_gallery(gallery_path, backup)
    while [person.name for person in gallery._enroller.classifiers.snapshot.people] != ["Ann"]:
        assert "Ann" not in [
            result.name
            for result in stream.process_frame(load_hopper_portrait()) + pipeline.present
        ]
    hold_frame(load_hopper_portrait(), 0.5)
    assert [
        result.name for result in stream.process_frame(load_hopper_portrait()) + pipeline.present
    ] == [None, None]
