"""Generates true and false candidates as the pose stage gives them to the detection stage."""

import math
from collections.abc import Iterator

from face_svm_ros.pose.cascade import THOROUGH_SCAN, PoseModel, Proposal, regress_proposals
from face_svm_ros.pose.scan import ScanModel
from face_svm_ros.stage_data import Candidate
from face_svm_ros.training.detection.dataset import DatasetSplit, Sampler
from face_svm_ros.training.detection.pose import mine_false_proposals
from face_svm_ros.training.detection.sampling import (
    add_jittered_copies,
    jitter_head,
    sample_lost_track_negatives,
    sample_truncated_copies,
)

_EASY_NEGATIVE_POSE_SCORE = -1.25
_EASY_NEGATIVE_KEEP_RATE = 0.35  # Negatives below that score contribute little, so are subsampled.
_VALIDATION_EPOCH_COUNT = 6
# Augmented copies. With fewer, the threshold is extrapolated too far to be repeatable.
_MIN_VALIDATION_IMAGE_COUNT = 300


def generate_positives(
    sampler: Sampler, pose_model: PoseModel, face_count: int
) -> Iterator[list[Candidate]]:
    rng = sampler.rng
    faces = sampler.sample_faces(face_count, "detector: faces", severity=0.6, oversample_hard=True)
    for face in faces:
        proposals = [Proposal(face.tile, jitter_head(face.head, rng, 0.05, 0.07, 6), 0.0)]
        if not face.has_pose:
            proposals = regress_proposals(pose_model.coarse, proposals, THOROUGH_SCAN.coarse)
        proposals = regress_proposals(pose_model.fine, proposals, THOROUGH_SCAN.fine)
        matches = [
            proposal for proposal in proposals if proposal.head.compute_iou(face.head) > 0.55
        ]
        yield list(map(pose_model.create_candidate, add_jittered_copies(matches, rng, 1)))


def generate_negatives(
    sampler: Sampler, scan_model: ScanModel, pose_model: PoseModel, epoch_count: float
) -> Iterator[list[Candidate]]:
    """Yield each scene's background that passes the pose stage, with copies of hard negatives."""
    rng = sampler.rng
    scenes = mine_false_proposals(sampler, scan_model, epoch_count, "detector: backgrounds")
    for scene, proposals in scenes:
        lost_tracks = sample_lost_track_negatives(scene, rng, 3)
        lost_tracks = regress_proposals(pose_model.fine, lost_tracks, -math.inf)
        refined = [
            proposal
            for proposal in pose_model.refine_proposals(proposals, THOROUGH_SCAN)
            if proposal.score > _EASY_NEGATIVE_POSE_SCORE or rng.random() < _EASY_NEGATIVE_KEEP_RATE
        ]
        negatives = [
            proposal for proposal in refined + lost_tracks if scene.is_background(proposal.head)
        ]
        hard_negatives = [proposal for proposal in negatives if proposal.score > -0.8]
        negatives += add_jittered_copies(hard_negatives, rng, 2)
        negatives += sample_truncated_copies(negatives, rng)
        yield list(map(pose_model.create_candidate, negatives))


def generate_validation_negatives(
    validation_sampler: Sampler, scan_model: ScanModel, pose_model: PoseModel
) -> Iterator[list[Candidate]]:
    """Yield each scene's false candidates. Prefer empty scenes, as crowds have unlabeled faces."""
    scenes = validation_sampler.split.scenes
    empty_scenes = [scene for scene in scenes if not scene.heads]
    sampler = Sampler(DatasetSplit([], empty_scenes or scenes), validation_sampler.rng)
    epoch_count = max(
        _VALIDATION_EPOCH_COUNT, _MIN_VALIDATION_IMAGE_COUNT / len(sampler.split.scenes)
    )
    mined = mine_false_proposals(sampler, scan_model, epoch_count, "detector: threshold")
    for scene, proposals in mined:
        yield [
            pose_model.create_candidate(proposal)
            for proposal in pose_model.refine_proposals(proposals, THOROUGH_SCAN)
            if scene.is_background(proposal.head)
        ]
