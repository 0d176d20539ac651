"""Determines why a face is undecided."""

from face_svm_ros.recognition.classifiers import MatchResult
from face_svm_ros.recognition.quality import MATCH_LIMITS, REJECTION_LIMITS, QualityIssue
from face_svm_ros.results import Identity, UndecidedReason
from face_svm_ros.vision.head import Head


def explain_match(match: MatchResult, head: Head, image_issue: QualityIssue | None) -> MatchResult:
    """Return `match` with its `reason`. `image_issue` is that of the face's last embedding."""
    if match.identity is not Identity.UNDECIDED:
        return match
    pose_limits = MATCH_LIMITS if match.candidate else REJECTION_LIMITS
    if issue := MATCH_LIMITS.find_issue(head) or image_issue or pose_limits.find_issue(head):
        return match._replace(reason=UndecidedReason[issue.name])
    reason = UndecidedReason.NEAR_MISS if match.candidate else UndecidedReason.PENDING
    return match._replace(reason=reason)
