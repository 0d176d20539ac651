"""The HTML report and the ground-truth draft."""

import base64
import csv
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from evaluation_helpers import BOX_HEADER, assert_metrics, create_face, create_run

from face_svm_ros.evaluation.curves import ErrorCounts
from face_svm_ros.evaluation.diagnosis import find_limitations, suggest_parameter_values
from face_svm_ros.evaluation.draft import write_draft
from face_svm_ros.evaluation.formatting import format_summaries
from face_svm_ros.evaluation.ground_truth import read_ground_truth
from face_svm_ros.evaluation.report import create_run_details, render_report
from face_svm_ros.evaluation.summary import CombinedSummary, summarize_run
from face_svm_ros.media.tables import read_table
from face_svm_ros.results import Identity, UndecidedReason


def create_undecided_face(reason, **fields):
    return replace(create_face(), identity=Identity.UNDECIDED, reason=reason, **fields)


def test_draft_names_a_track_from_its_first_frame(tmp_path):
    undecided = replace(create_face(), identity=Identity.UNDECIDED)
    frames = [[undecided], [create_face(name="Ann")], [], [create_face()]]
    write_draft(tmp_path / "draft.csv", create_run(frames).results, "a.mp4")
    names = [row and row.name for row in read_ground_truth(tmp_path / "draft.csv").faces]
    assert names == ["Ann", "Ann", None, ""]


def test_draft_does_not_extend_a_name_across_a_cut(tmp_path):
    ann, pending = create_face(name="Ann"), create_undecided_face(UndecidedReason.PENDING)
    small = create_undecided_face(UndecidedReason.TOO_SMALL)
    near_miss = create_undecided_face(UndecidedReason.NEAR_MISS, candidate="Ann")
    stranger = replace(create_face(), person="s1")
    faces = [near_miss, pending, pending, ann, pending, small, ann, pending, stranger, small]
    expected_names = [None, "Ann", "Ann", "Ann", None, None, "Ann", "", "", None]
    run, path = create_run([[face] for face in faces], ["Ann"]), tmp_path / "draft.csv"
    write_draft(path, run.results, "a.mp4")
    assert [face.name for face in read_ground_truth(path).faces] == expected_names
    summary = summarize_run(run, read_ground_truth(path))
    assert_metrics(summary, names_right=2, names_missing=2, strangers=2)
    assert sum(sighting.frames for sighting in summary.sightings if sighting.name) == 4

    path.write_text(path.read_text().replace(",1_3,?,", ",1_3,Bob,", 1))
    assert [face.name for face in read_ground_truth(path).faces][3:7] == [
        "Ann",
        "Bob",
        "Bob",
        "Ann",
    ]


def test_uncorrected_draft_rows_are_reported(tmp_path):
    run, path = create_run([[create_face(angles=(-0.04, 3.26, 0))]] * 4), tmp_path / "draft.csv"
    write_draft(path, run.results, "a.mp4")
    with path.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))

    def score_rows(run, columns):
        with path.open("w") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
        return CombinedSummary([summarize_run(run, read_ground_truth(path))])

    rows[0]["yaw"], rows[1]["draft"] = "7", ""  # one corrected and one confirmed
    rows[2] |= {"yaw": "0", "w": "10"}  # only reformatted by a spreadsheet
    summary = score_rows(create_run([[create_face(1)]] * 4), list(rows[0]))
    assert format_summaries([summary]).startswith("Warning: 2 of 4 true faces are uncorrected")
    assert_metrics(score_rows(run, list(rows[0])[:-1]), draft_rows=3)


def test_main_causes_of_errors_are_reported_with_their_share(score_frames):
    small = create_undecided_face(UndecidedReason.TOO_SMALL)
    blurred = create_undecided_face(UndecidedReason.BLURRED, box=(0, 0, 10, 60))
    coasting = replace(create_face(50, track=2), coasting=True)
    frames = [[small]] * 5 + [[blurred]] * 3 + [[coasting], [create_face(name="Bob")]]
    heights = [10] * 5 + [60] * 3 + [10, 10]
    rows = " ".join(f"{index},0,0,10,{height},Ann" for index, height in enumerate(heights))
    summary = score_frames(frames, f"{BOX_HEADER},name {rows}", enrolled=["Ann", "Bob"])
    limitations = find_limitations(CombinedSummary([summary]))
    assert [(item.finding, item.parameter) for item in limitations] == [
        ("100% of wrong names (1 of 1) were given to another enrolled person.", "match_margin"),
        ("62% of missed names (5 of 8) were faces under 36 px.", None),
        ("38% of missed names (3 of 8) were blurred faces.", None),
        ("100% of missed faces (1 of 1) were faces under 40 px.", "min_face"),
        ("100% of false detections (1 of 1) were predicted boxes of a lost track.", "coast_time"),
    ]


@pytest.mark.parametrize(
    ("miss_count", "false_count", "is_suggested"), [(20, 0, True), (90, 0, False), (0, 9, False)]
)
def test_a_margin_is_suggested_only_if_it_is_clearly_better(miss_count, false_count, is_suggested):
    summary = summarize_run(create_run([[]]), None)
    counts = ErrorCounts(miss_count, 200, false_count, 200), ErrorCounts(100, 200, 0, 200)
    summary.curves = {"match_margin": dict(zip((-0.1, 0.0), counts, strict=True))}
    suggestion = suggest_parameter_values(CombinedSummary([summary]))["match_margin"]
    assert suggestion.startswith("`match_margin` -0.1 would give") == is_suggested


def test_names_are_escaped_in_the_report_and_the_draft(tmp_path):
    names = ["<b>=1+1", "=1+1", r"$\oops$ 李"]
    faces = [
        create_face(20 * index, track=index + 1, name=name) for index, name in enumerate(names)
    ]
    write_draft(tmp_path / "draft.csv", create_run([faces]).results, "a.mp4")
    with (tmp_path / "draft.csv").open(encoding="utf-8-sig") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["<b>=1+1", "'=1+1", names[2]]

    summary = summarize_run(create_run([faces], names), read_ground_truth(tmp_path / "draft.csv"))
    assert_metrics(summary, names_right=3)
    details = create_run_details([summary], None)
    page = render_report("<b>.mp4", [CombinedSummary([summary])], [details], ["<b>`<b>`"])
    assert "<b>" not in page
    assert "&lt;b&gt;=1+1" in page
    assert not re.search(r'<script|(src|href)="(?!data:)', page)
    charts = [base64.b64decode(data) for data in re.findall(r'svg\+xml;base64,([^"]+)', page)]
    text = "".join(
        fragment for chart in charts for fragment in ElementTree.fromstring(chart).itertext()
    )
    assert all(name in text for name in names)


def test_draft_marks_coasting_rows(tmp_path):
    frames = [[create_face()], [replace(create_face(), coasting=True)]]
    write_draft(tmp_path / "draft.csv", create_run(frames).results, "a.mp4")
    assert read_table(tmp_path / "draft.csv", ["frame"], ["coasting"]).get_strings("coasting") == [
        "",
        "1",
    ]


def test_missed_faces_are_attributed_to_the_scan_only_when_they_are_new(score_frames):
    rows = " ".join(f"{index},0,0,50,50" for index in range(10, 22))
    summary = score_frames([[]] * 22, f"{BOX_HEADER} {rows}", "all")
    summary.run.settings = replace(summary.run.settings, sweep_frames=8)
    counts = {item.parameter: item.count for item in find_limitations(CombinedSummary([summary]))}
    assert counts == {"sweep_frames": 8, "min_score": 4}
