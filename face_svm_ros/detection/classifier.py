"""Scores each frame's candidates, reusing recent results for tracked faces."""

from face_svm_ros.detection.model import DetectorModel
from face_svm_ros.detection.observation import Observation
from face_svm_ros.errors import InputError
from face_svm_ros.results import NO_TRACK
from face_svm_ros.stage_data import Candidate, Candidates, validate_head

# A tracked face that exceeds all three minimums reuses its last score for up to the TTL.
_SCORE_CACHE_TTL_S = 0.15
_SCORE_CACHE_MIN_LOGIT = 4.0
_SCORE_CACHE_MIN_POSE_SCORE = 1.5
_SCORE_CACHE_MIN_IOU = 0.6
_CLEAR_TRACK_MARGIN = 2.0  # On gradients alone. Above it, a tracked face skips the network.
_CORRECTION_TTL_S = 0.25  # The interval at which the network runs on a track near the threshold.


class CandidateClassifier:
    def __init__(self, model: DetectorModel) -> None:
        self.model = model
        # From a track id to a result and its age in seconds.
        self._score_cache: dict[int, tuple[Observation, float]] = {}
        self._correction_cache: dict[int, tuple[float, float]] = {}

    def classify_frame(self, candidates: Candidates) -> list[Observation]:
        for candidate in candidates.candidates:
            _validate_candidate(candidate, self.model.window.size)
        if candidates.frame.is_still_image:
            return self._classify_candidates(candidates.candidates)
        elapsed = candidates.frame.elapsed
        self._score_cache = _age_entries(self._score_cache, elapsed, _SCORE_CACHE_TTL_S)
        self._correction_cache = _age_entries(self._correction_cache, elapsed, _CORRECTION_TTL_S)
        reused, uncached = [], []
        for candidate in candidates.candidates:
            cached, _ = self._score_cache.get(candidate.track_id, (None, 0.0))
            if cached and _can_reuse_score(candidate, cached):
                reused.append(
                    cached._replace(head=candidate.head, patch=candidate.patch, crop=candidate.crop)
                )
            else:
                uncached.append(candidate)
        classified = self._classify_candidates(uncached)
        for observation in classified:
            if observation.track_id != NO_TRACK:
                self._score_cache[observation.track_id] = observation, 0.0
        return reused + classified

    def _classify_candidates(self, candidates: list[Candidate]) -> list[Observation]:
        if not candidates:
            return []
        features = self.model.window.compute_features([candidate.patch for candidate in candidates])
        margins = self.model.compute_outputs(features, candidates) - self.model.threshold
        return [
            Observation(
                candidate.head,
                self._compute_logit(candidate, margin),
                candidate.patch,
                row,
                candidate.track_id,
                candidate.crop,
            )
            for candidate, margin, row in zip(candidates, margins.tolist(), features, strict=True)
        ]

    def _compute_logit(self, candidate: Candidate, margin: float) -> float:
        """`margin` is the SVC output on gradients alone, minus the threshold."""
        verifier, track_id = self.model.verifier, candidate.track_id
        is_clear_track = track_id != NO_TRACK and margin > _CLEAR_TRACK_MARGIN
        if verifier is None or margin < verifier.min_margin or is_clear_track:
            return self.model.logit_scale * margin
        if track_id in self._correction_cache:
            correction, _ = self._correction_cache[track_id]
        else:
            correction = verifier.classify_patch(candidate.patch)
            if track_id != NO_TRACK:
                self._correction_cache[track_id] = correction, 0.0
        return verifier.logit_scale * (margin + correction)


def _age_entries[Value](
    cache: dict[int, tuple[Value, float]], elapsed: float, ttl_s: float
) -> dict[int, tuple[Value, float]]:
    return {
        track_id: (value, age_s + elapsed)
        for track_id, (value, age_s) in cache.items()
        if age_s + elapsed < ttl_s
    }


def _can_reuse_score(candidate: Candidate, cached: Observation) -> bool:
    return (
        cached.logit > _SCORE_CACHE_MIN_LOGIT
        and candidate.pose_score > _SCORE_CACHE_MIN_POSE_SCORE
        and candidate.head.compute_iou(cached.head) > _SCORE_CACHE_MIN_IOU
    )


def _validate_candidate(candidate: Candidate, patch_size: int) -> None:
    if candidate.patch.shape != (patch_size, patch_size):
        raise InputError(f"a patch must be {patch_size} pixels square, got {candidate.patch.shape}")
    validate_head("a candidate", candidate.head, candidate.pose_score)
