"""Selection of the face that the head follows."""

from face_svm_ros import FaceSignals
from face_svm_ros.pan_tilt.settings import PanTiltSettings
from face_svm_ros.pan_tilt.target_selection import ObservedFace, TargetSelector


def create_face(track_id, distance, **fields):
    return ObservedFace(track_id, (0, 0, distance), **fields)


def create_selector(**parameters):
    return TargetSelector(PanTiltSettings(**parameters))


def select_track_ids(selector, frames):
    """Return the target's track id, or None, for each of `frames` at 10 Hz."""
    targets = (selector.select_target(faces, index / 10) for index, faces in enumerate(frames))
    return [target and target.track_id for target in targets]


def test_target_does_not_alternate_between_faces_at_similar_distances():
    frames = [[create_face(1, 1.0), create_face(2, 1.05 - 0.1 * (i % 2))] for i in range(50)]
    assert set(select_track_ids(create_selector(), frames)) == {1}


def test_nearer_face_becomes_target_after_switch_time():
    frames = [[create_face(1, 2.0)]] + [[create_face(1, 2.0), create_face(2, 1.0)]] * 15
    assert select_track_ids(create_selector(), frames) == [1] * 10 + [2] * 6


def test_bystander_replaces_lost_target_after_switch_time():
    bystander = create_face(2, 2.0)
    frames = [[create_face(1, 1.0), bystander]] + [[bystander]] * 10
    assert select_track_ids(create_selector(), frames) == [1] + [None] * 9 + [2]


def test_new_track_replaces_lost_target_immediately():
    bystander = create_face(2, 2.0)
    frames = [[create_face(1, 1.0), bystander], [bystander], [create_face(3, 1.0), bystander]]
    assert select_track_ids(create_selector(), frames) == [1, None, 3]


def test_looking_mode_keeps_target_that_looks_away_until_switch_time():
    looking = [create_face(1, 1.0), create_face(2, 2.0, looking=True)]
    averted = [create_face(1, 1.0), create_face(2, 2.0)]
    frames = [averted, looking] + [averted] * 11
    expected = [None] + [2] * 10 + [None] * 2
    assert select_track_ids(create_selector(follow="looking"), frames) == expected


def select_final_track_id(follow, *faces):
    return select_track_ids(create_selector(follow=follow), [list(faces)])[-1]


def test_print_ranks_last_and_unknown_liveness_does_not():
    for follow in "nearest", "looking":
        far = create_face(2, 2.0, looking=True, signals=FaceSignals(live=True))
        for live, expected in (False, 2), (None, 1), (True, 1):
            near = create_face(
                1, 1.0, looking=True, signals=FaceSignals(eye_contact=True, live=live)
            )
            assert select_final_track_id(follow, near, far) == expected
            assert select_final_track_id(follow, near) == 1


def test_looking_mode_prefers_eye_contact():
    near = create_face(1, 1.0, looking=True, signals=FaceSignals(eye_contact=False))
    for eye_contact, expected in (True, 2), (False, 1), (None, 1):
        far = create_face(2, 2.0, signals=FaceSignals(eye_contact=eye_contact))
        assert select_final_track_id("looking", near, far) == expected


def test_speaking_mode_keeps_the_last_speaker_until_another_speaks_for_switch_time():
    def create_frames(speaker_id, frame_count):
        signals = {speaker_id: FaceSignals(speaking=True)}
        faces = [create_face(key, key, signals=signals.get(key, FaceSignals())) for key in (1, 2)]
        return [faces] * frame_count

    turns = (None, 2), (2, 1), (None, 30), (1, 5), (None, 2), (1, 12)
    frames = [frame for turn in turns for frame in create_frames(*turn)]
    expected = [None] * 2 + [2] * 47 + [1] * 3
    assert select_track_ids(create_selector(follow="speaking"), frames) == expected


def test_person_mode_switches_immediately_and_drops_track_that_loses_its_name():
    faces = [create_face(1, 1.0), create_face(2, 2.0, name="Zoë"), create_face(3, 3.0, name="Al")]
    selector = create_selector()
    for person, expected_track_id in (("Zoë", 2), ("Al", 3), ("", None), ("Al", 3)):
        selector.settings = PanTiltSettings(follow="person", person=person)
        assert select_track_ids(selector, [faces]) == [expected_track_id]
    assert selector.select_target([create_face(3, 3.0)], 0.1) is None


def test_stranger_requested_by_id_stays_target_after_enrollment():
    requested = create_face(2, 2.0, person="s2")
    enrolled = create_face(2, 2.0, name="Al", person="p7")
    other_stranger = create_face(2, 2.0, person="s3")
    bystander = create_face(1, 1.0, person="s1")
    frames = [[bystander, face] for face in (requested, enrolled, other_stranger)]
    assert select_track_ids(create_selector(follow="person", person="s2"), frames) == [2, 2, None]
