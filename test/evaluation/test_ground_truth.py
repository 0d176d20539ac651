"""Assignment of ground-truth rows to frames."""

import pytest
from evaluation_helpers import BOX_HEADER, assert_metrics, create_face

from face_svm_ros.errors import InputError
from face_svm_ros.evaluation.formatting import format_summaries
from face_svm_ros.evaluation.summary import CombinedSummary


@pytest.mark.parametrize(
    ("scope", "frame_count", "false_count"), [("listed", 2, 0), ("span", 3, 1), ("all", 5, 3)]
)
def test_scope_selects_the_scored_frames(score_frames, scope, frame_count, false_count):
    summary = score_frames([[create_face()]] * 5, f"{BOX_HEADER} 1,0,0,10,10 3,0,0,10,10", scope)
    assert_metrics(summary, scored_frames=frame_count, false_alarms=false_count)
    assert (
        f"not scored: {5 - frame_count}." in format_summaries([CombinedSummary([summary])])
    ) == (scope != "all")


def test_unscorable_truth_rows_are_reported(score_frames):
    summary = score_frames(
        [[create_face()], None],
        f"{BOX_HEADER} 0,0,0,10,10 1,0,0,10,10 2,0,0,10,10 0.5,0,0,9,9 ,0,0,9,9",
    )
    assert_metrics(summary, recall=1, skipped_frames=1, unmatched_truth_rows=3)
    assert "3 (line 4, 5, 6)" in summary.notes[0]
    assert "dropped frames are not scored: 1" in summary.notes[1]


def test_stamp_must_match_exactly_one_frame(score_frames):
    stamps = [1_700_000_000 * 10**9 + ms * 10**6 for ms in (33, 67, 67, 0)]
    rows = " ".join(f"1700000000.{part},0,0,10,10" for part in ("03", "067", "0", "015"))
    summary = score_frames([[create_face()]] * 4, f"stamp,x,y,w,h {rows}", "listed", stamps=stamps)
    assert [match.result.index for match in summary.scored.matches] == [0, 3]
    assert summary.unmatched_lines == [3, 5]


def test_image_is_matched_by_path_suffix(score_frames):
    sources = ["set/a/1.jpg", "set/b/1.jpg", "set/b/2.jpg", "set/3.jpg"]
    cells = ["a\\1.jpg", "/data/set/b/1.jpg", "2.jpg", "1.jpg", "other/3.jpg"]
    rows = " ".join(f"{cell},0,0,10,10" for cell in cells)
    summary = score_frames([[create_face()]] * 4, f"image,x,y,w,h {rows}", sources=sources)
    assert_metrics(summary, scored_frames=3, recall=1)
    assert summary.unmatched_lines == [5, 6]


@pytest.mark.parametrize(
    ("truth", "expected_error"),
    [
        ("x,y,w,h 0,0,1,1", "no column called frame, stamp or image"),
        (BOX_HEADER, "has no rows"),
        (f"{BOX_HEADER} 0,0,0,10,10 0,0,0,10,", "line 3: give all of x, y, w and h"),
        (f"{BOX_HEADER} 0,0,0,-1,10", "line 2: w and h must be above 0"),
        (f"{BOX_HEADER} 7,0,0,10,10", "the frames run from 0 to 0"),
        ("image,x,y,w,h a.jpg,0,0,1,1", "needs a frame or stamp column"),
    ],
)
def test_unusable_truth_file_is_rejected(score_frames, truth, expected_error):
    with pytest.raises(InputError, match=expected_error):
        score_frames([[create_face()]], truth)
