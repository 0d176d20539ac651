"""Each metric, on a case that is small enough to verify by hand."""

from dataclasses import replace

import pytest
from evaluation_helpers import BOX_HEADER, assert_metrics, create_face, create_run

from face_svm_ros.evaluation.ground_truth import read_ground_truth
from face_svm_ros.evaluation.json_output import summary_to_dict
from face_svm_ros.evaluation.matching import compute_box_iou_matrix
from face_svm_ros.evaluation.metric_definitions import Threshold
from face_svm_ros.evaluation.summary import CombinedSummary, summarize_run
from face_svm_ros.evaluation.worst_frames import select_worst_frames
from face_svm_ros.results import Event, EventKind, Identity


def test_box_iou_matrix():
    boxes = [(0, 0, 10, 10), (5, 0, 10, 10), (0, 0, 5, 5), (20, 20, 10, 10)]
    assert compute_box_iou_matrix([(0, 0, 10, 10)], boxes)[0] == pytest.approx([1, 1 / 3, 1 / 4, 0])


def test_detection_and_timing_metrics(score_frames):
    frames = [
        [create_face(score=0.9), create_face(1, score=0.8, track=2)],  # the second is a duplicate
        [create_face(6, score=0.6)],  # IoU 1/4: a false negative and a false positive
        [],  # no row, so no true faces
        [create_face(5, score=0.7)],  # IoU 1/3; the other face is missed
    ]
    summary = score_frames(frames, f"{BOX_HEADER} 0,0,0,10,10 1,0,0,10,10 3,0,0,10,10 3,50,0,10,10")
    assert_metrics(summary, true_faces=4, recall=2 / 4, precision=2 / 4, false_alarms=2)
    assert_metrics(summary, false_alarms_per_frame=2 / 4, detected=2, frames_with_faces=3, tracks=2)
    assert_metrics(summary, ms_per_frame=5, ms_per_frame_p99=7.94, seconds=0.02)
    # By descending score: true, false, true, false.
    recall, precision, _ = summary.scored.compute_precision_recall_curve()
    assert recall[:3] == pytest.approx([1 / 4, 1 / 4, 2 / 4])
    assert precision[:3] == pytest.approx([1, 1 / 2, 2 / 3])
    assert_metrics(summary, average_precision=1 / 4 * 1 + 1 / 4 * 2 / 3)
    assert_metrics(summary, yaw_error=None, names_right=None, recognised=None)


def test_matching_maximizes_pair_count_where_greedy_matching_would_not(score_frames):
    # The detection at x=1 is the best match for the true face at 0, and the only one for that at 5.
    summary = score_frames(
        [[create_face(1), create_face(-4, track=2)]], f"{BOX_HEADER} 0,0,0,10,10 0,5,0,10,10"
    )
    assert_metrics(summary, recall=1, false_alarms=0)


def test_metrics_without_detections_or_without_true_faces(score_frames):
    assert_metrics(
        score_frames([[]], f"{BOX_HEADER} 0,0,0,10,10"),
        recall=0,
        precision=None,
        average_precision=0,
    )
    assert_metrics(
        score_frames([[create_face()]], f"{BOX_HEADER} 0,,,,"),
        recall=None,
        precision=0,
        false_alarms=1,
    )


def test_pose_error_by_angle_and_by_yaw_bin(score_frames):
    frames = [[create_face(angles=(10, 5, 179))], [create_face(angles=(-40, 0, 0))], []]
    truth = (
        f"{BOX_HEADER},yaw,pitch,roll 0,0,0,10,10,4,8,-179 1,0,0,10,10,-50,,6 2,0,0,10,10,55,0,0"
    )
    summary = score_frames(frames, truth)
    assert_metrics(
        summary, yaw_error=(6 + 10) / 2, pitch_error=3, roll_error=(2 + 6) / 2, pose_error=5
    )
    yaw_bins = [
        (yaw_bin["from"], yaw_bin["recall"], yaw_bin["yaw_error"])
        for yaw_bin in summary.scored.compute_metrics_by_yaw()
    ]
    assert yaw_bins == [(0, 1, 6), (45, 0.5, 10)]


def test_identification_metrics_and_table_4(score_frames):
    predicted_names = ["Ann", "Ann", "Bob", None, "Ann", None, "Bob"]
    true_names = ["Ann", "ANN", "Ann", "Bob", "", "Eve", "Eve"]
    frames = [
        [create_face(name=name, angles=(50 * (i == 1), 2, 0))]
        for i, name in enumerate(predicted_names)
    ]
    rows = " ".join(
        f"{index},0,0,10,10,0,0,{name}" for index, name in enumerate([*true_names, "Ann"])
    )
    summary = score_frames(
        [*frames, []], f"{BOX_HEADER},yaw,pitch,name {rows}", enrolled=["Ann", "Bob"]
    )
    assert_metrics(summary, names_right=2, names_wrong=1, names_missing=1)
    assert_metrics(summary, strangers=3, strangers_named=2)
    assert summary.scored.compute_confusion_counts() == {
        ("Ann", "Ann"): 2, ("Ann", "Bob"): 1, ("Bob", None): 1,
        (None, "Ann"): 1, (None, None): 1, (None, "Bob"): 1,
    }  # fmt: skip
    assert summary_to_dict(CombinedSummary([summary]))["table_4"] == pytest.approx(
        {
            "frame": 8,
            "errT": 2,
            "errY": 50 / 7,
            "detected": 7,
            "frontal": 6,
            "recognised": 1,
            "time": 0.072,
        }
    )
    assert summary.notes == ["Not in the gallery, so scored as strangers: Eve."]
    assert select_worst_frames(summary)[0].errors == ["Ann identified as Bob"]


@pytest.mark.parametrize("column", ["track", "name", "ignored"])
def test_id_switches_are_counted(score_frames, column):
    left, right = [1, 1, 2, None, 3], [2, 2, 1, 1, 1]  # a swap, then a miss and a new track
    frames = [
        [create_face(x, track=track) for x, track in zip((0, 50), pair, strict=True) if track]
        for pair in zip(left, right, strict=True)
    ]
    rows = " ".join(f"{index},0,0,10,10,a {index},50,0,10,10,b" for index in range(5))
    assert_metrics(score_frames(frames, f"{BOX_HEADER},{column} {rows}"), id_switches=3)


def test_crossing_people_keep_their_tracks_while_iou_is_sufficient(score_frames):
    frames = [
        [create_face(0), create_face(20, track=2)],
        [create_face(11), create_face(10, track=2)],
    ]
    truth = f"{BOX_HEADER},track 0,0,0,10,10,a 0,20,0,10,10,b 1,10,0,10,10,a 1,11,0,10,10,b"
    assert_metrics(score_frames(frames, truth), id_switches=0, recall=1)


def test_sightings_are_split_by_track_and_name():
    ann, unnamed, other = create_face(name="Ann"), create_face(), create_face(50, track=2)
    frames = [
        [],
        [unnamed],
        [ann, other],
        [ann, other],
        [unnamed],
        [create_face(track=3, name="Ann")],
    ]
    frames.append([replace(create_face(track=3, name="Ann"), coasting=True)])
    summary = summarize_run(create_run(frames, stamps=[0] * 7), None)
    document = summary_to_dict(CombinedSummary([summary]))
    actual = [
        (sighting["track"], sighting["name"], sighting["start"], sighting["seconds"])
        for sighting in document["sightings"]
    ]
    expected = [
        (1, "Ann", 0.1, 0.3),
        (2, None, 0.2, 0.2),
        (1, None, 0.4, 0.1),
        (3, "Ann", 0.5, 0.1),
    ]
    assert actual == [pytest.approx(row) for row in expected]
    assert document["people"] == pytest.approx({"Ann": 0.4})


def test_thresholds_are_inclusive_and_fail_on_missing_metrics():
    assert not Threshold("recall", 0.5, True).describe_violation({"recall": 0.5})
    assert not Threshold("false_alarms", 0, False).describe_violation({"false_alarms": 0})
    assert (
        Threshold("recall", 0.6, True).describe_violation({"recall": 0.5})
        == "recall is 0.5, below 0.6"
    )
    assert "above" in Threshold("false_alarms", 0, False).describe_violation({"false_alarms": 1})
    assert "could not be measured" in Threshold("names_wrong", 0, False).describe_violation({})


def test_name_comparison_ignores_case_and_unicode_form(score_frames):
    truth = f"{BOX_HEADER},name 0,0,0,10,10,zoe\u0308_o\u2019neil"
    summary = score_frames([[create_face(name="Zoë O'Neil")]], truth, enrolled=["Zoë O'Neil"])
    assert_metrics(summary, names_right=1)


def test_visit_metrics_and_missing_names(tmp_path):
    ann, undecided = create_face(name="Ann"), replace(create_face(), identity=Identity.UNDECIDED)
    # Three visits at 10 fps, separated by absences of 4 s.
    visits = [undecided, undecided, ann, ann], [ann, undecided, ann, ann], [create_face()] * 4
    frames = [faces for visit in visits for faces in [[face] for face in visit] + [[]] * 40]
    run = replace(create_run(frames, ["Ann"]), has_events=True)
    for index, kind in (2, "arrived"), (34, "left"), (44, "arrived"), (46, "named"):
        events = [Event(EventKind(kind), "p1", "Ann", 1)]
        run.results[index] = replace(run.results[index], events=events)
    rows = [f"{n},0,0,10,10,7,{'Ann' * (n == 1)}" for n, faces in enumerate(frames) if faces]
    (tmp_path / "truth.csv").write_text("\n".join(["frame,x,y,w,h,track,name", *rows]))
    summary = summarize_run(run, read_ground_truth(tmp_path / "truth.csv"))
    assert_metrics(summary, names_right=5, names_missing=7, names_stranger=4, names_undecided=3)
    assert_metrics(summary, visits=3, greeted_once=1, greeted_twice=1, greeted_never=1)
    assert_metrics(summary, time_to_name=0.1, name_changes_per_track=3)
    worst = [frame.errors for frame in select_worst_frames(summary)]
    assert worst == [["Ann rejected as a stranger"], ["Ann undecided"], ["Ann undecided"]]


def test_false_visitors_and_wrong_greetings_are_counted(tmp_path):
    faces = [
        create_face(name="Ann"),
        create_face(20, track=2, name="Bob"),
        create_face(40, track=3),
    ]
    run = replace(create_run([faces] * 3, ["Ann", "Bob"]), has_events=True)
    events = [Event(EventKind.ARRIVED, f"p{face.track}", face.name, face.track) for face in faces]
    run.results[1] = replace(run.results[1], events=events)
    # Track 2 shows a stranger, track 3 no face, and the events' own frame is not labeled.
    rows = [f"{index},{x},0,10,10,{name}" for index in (0, 2) for x, name in ((0, "Ann"), (20, ""))]
    (tmp_path / "truth.csv").write_text("\n".join([f"{BOX_HEADER},name", *rows]))
    summary = summarize_run(run, read_ground_truth(tmp_path / "truth.csv"), "listed")
    assert_metrics(summary, visits=1, greeted_once=1, greeted_wrongly=1, false_visitors=1)
    combined = CombinedSummary([summary, summary])
    assert_metrics(combined, visits=2, greeted_once=2, greeted_wrongly=2, false_visitors=2)


def test_combined_metrics_pool_faces_instead_of_averaging_recordings(score_frames):
    rows = " ".join(f"{index},0,0,10,10,0" for index in range(3))
    found = score_frames([[create_face(angles=(4, 0, 0))]] * 3, f"{BOX_HEADER},yaw {rows}")
    missed = score_frames([[create_face(50)]], f"{BOX_HEADER},yaw 0,0,0,10,10,0 9,0,0,10,10,0")
    combined = CombinedSummary([found, missed])
    assert_metrics(combined, recall=3 / 4, false_alarms=1, yaw_error=4, frames=4, tracks=2)
    assert_metrics(combined, unmatched_truth_rows=1, id_switches=0)
