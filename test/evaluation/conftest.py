import pytest
from evaluation_helpers import create_run

from face_svm_ros.evaluation.ground_truth import read_ground_truth
from face_svm_ros.evaluation.summary import summarize_run


@pytest.fixture
def score_frames(tmp_path):
    """A function that scores face lists against CSV text, whose rows are separated by spaces."""

    def score_frames(frames, truth, scope="span", **options):
        (tmp_path / "truth.csv").write_text("\n".join(truth.split()), encoding="utf-8")
        return summarize_run(
            create_run(frames, **options), read_ground_truth(tmp_path / "truth.csv"), scope
        )

    return score_frames
