"""Merging of several cameras' visitors."""

from collections import Counter

import numpy as np
import pytest

from face_svm_ros.presence.merger import VisitorMerger
from face_svm_ros.results import Identity, Visitor
from face_svm_ros.stage_data import VisitorEmbeddings

FACES = np.eye(6)


def update_camera(merger, camera, *rows):
    """Each row is a person id, a track id, and an index in `FACES` or None. "p" ids have names."""
    visitors = [
        Visitor(person, person.upper(), track, Identity.KNOWN)
        if person.startswith("p")
        else Visitor(person, None, track, Identity.STRANGER)
        for person, track, _ in rows
    ]
    embeddings = {person: FACES[face] for person, _, face in rows if face is not None}
    events = merger.update_camera(camera, VisitorEmbeddings(visitors, embeddings, 0.5))
    return [(event.kind, event.person, event.was) for event in events]


def test_identification_by_one_camera_names_the_visit_only_while_it_lasts():
    merger = VisitorMerger()
    assert update_camera(merger, "left", ("s1", 1, 0)) == [("arrived", "s1", None)]
    assert update_camera(merger, "right", ("s2", 2, 0)) == []
    assert update_camera(merger, "right", ("p1", 2, None)) == [("named", "p1", "s1")]
    assert [visitor.name for visitor in merger.get_visitors()] == ["P1"]
    assert merger.remove_camera("right") == []
    assert [visitor.name for visitor in merger.get_visitors()] == [None]
    assert update_camera(merger, "left") == [("left", "p1", None)]


def test_face_without_embedding_waits_while_it_may_be_listed_already():
    merger = VisitorMerger()
    assert update_camera(merger, "left", ("s1", 1, 0)) == [("arrived", "s1", None)]
    assert update_camera(merger, "right", ("s2", 2, None)) == []
    assert update_camera(merger, "right", ("s2", 2, 1)) == [("arrived", "s2", None)]


def test_visits_that_match_later_are_merged():
    merger = VisitorMerger()
    update_camera(merger, "left", ("s1", 1, 0))
    update_camera(merger, "right", ("s2", 2, 1))
    assert update_camera(merger, "right", ("s2", 2, 0)) == [("left", "s2", None)]


def test_similar_faces_stay_apart_in_one_camera_or_with_two_names():
    merger = VisitorMerger()
    assert len(update_camera(merger, "left", ("s1", 1, 0), ("s2", 2, 0), ("p1", 3, 1))) == 3
    assert update_camera(merger, "right", ("p2", 4, 1)) == [("arrived", "p2", None)]


def test_returning_stranger_takes_their_id_back_from_a_similar_face():
    merger = VisitorMerger()
    update_camera(merger, "left", ("s1", 1, 0))
    update_camera(merger, "right", ("s2", 2, 0))
    update_camera(merger, "left")
    assert update_camera(merger, "left", ("s3", 3, 0)) == []
    assert update_camera(merger, "left", ("s3", 3, 0), ("s1", 4, 0)) == [("arrived", "s3", None)]


@pytest.mark.parametrize("seed", range(10))
def test_random_views_give_one_visit_for_each_person(seed):
    rng, merger = np.random.default_rng(seed), VisitorMerger()
    faces_by_camera, named_faces, open_visits, expected_faces = {}, {}, set(), set()
    for _ in range(100):
        camera = int(rng.integers(3))
        faces_by_camera[camera] = set(np.flatnonzero(rng.random(len(FACES)) < 0.4).tolist())
        # As in recognition, a face keeps its name for as long as it stays in the camera's view.
        named_faces[camera] = faces_by_camera[camera] & {
            *named_faces.get(camera, ()),
            rng.integers(3),
        }
        rows = [
            (f"p{face}" if face in named_faces[camera] else f"s{track}", track, face)
            for face in faces_by_camera[camera]
            for track in [10 * camera + face]
        ]
        events = update_camera(merger, str(camera), *rows)
        previous_faces, expected_faces = expected_faces, set().union(*faces_by_camera.values())
        for kind, person, was in events:
            assert (person in open_visits) == (kind == "left")
            open_visits ^= {person, was} - {None}
        visitors = merger.get_visitors()
        assert {visitor.person for visitor in visitors} == open_visits
        assert sorted(visitor.track % 10 for visitor in visitors) == sorted(expected_faces)
        arrival_count = Counter(kind for kind, *_ in events)["arrived"]
        assert arrival_count == len(expected_faces - previous_faces)
