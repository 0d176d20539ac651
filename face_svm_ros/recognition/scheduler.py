"""Chooses the tracks to embed in each frame. An embedding costs as much as several frames."""

from face_svm_ros.recognition.quality import MATCH_LIMITS, is_profile
from face_svm_ros.recognition.track_identity import TrackIdentity
from face_svm_ros.vision.head import Head

_MAX_RATE_HZ = 90  # Embeddings per second, for all tracks together.
_MIN_FRAME_BUDGET = 3  # Embeddings per frame.
_URGENT_PRIORITY = 100.0
_PENDING_MATCH_INTERVAL_S = 0.1
_REVERIFICATION_INTERVAL_S = 0.15
# These two apply while the thumbnail differs from every verified one. The first is short enough
# for the required mismatches to remove a name within 0.5 s of an identity switch.
_CHANGED_KNOWN_INTERVAL_S = 0.3
_CHANGED_INTERVAL_S = 0.5
_STABLE_INTERVAL_S = 2.0


def compute_budget(elapsed_s: float) -> int:
    """Return the maximum number of embeddings for a frame that took `elapsed_s`."""
    return max(round(_MAX_RATE_HZ * elapsed_s), _MIN_FRAME_BUDGET)


def compute_priority(
    identity: TrackIdentity, head: Head, is_stable: bool, age_s: float, min_count: int
) -> float:
    """Return 1 or more if an embedding is due. `age_s` is the time since the last one."""
    segment = identity.segment
    if identity.needs_verification:
        # An occluded or shaky face has a discontinuity in every frame, so limit its rate.
        is_due = not identity.was_reverifying or age_s >= _REVERIFICATION_INTERVAL_S
        return (2 * _URGENT_PRIORITY + age_s) * is_due
    can_match = not MATCH_LIMITS.find_issue(head)
    if segment.latest is None or (can_match and len(segment.window) < min_count):
        return _URGENT_PRIORITY + age_s
    if segment.is_match_pending and can_match:
        return age_s / _PENDING_MATCH_INTERVAL_S
    # Two people's profiles can have almost the same thumbnail.
    if is_stable and segment.has_reference(head) and not is_profile(head):
        return age_s / _STABLE_INTERVAL_S
    return age_s / (_CHANGED_KNOWN_INTERVAL_S if segment.match.person else _CHANGED_INTERVAL_S)
