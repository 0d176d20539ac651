"""The coarse-to-fine cascade that refines the scan's proposals, rejecting some at each step."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from face_svm_ros.pose.regressor import PoseRegressor
from face_svm_ros.pose.scan import MAX_RANKED_FRACTION, PyramidLevel, ScanModel, scan_level
from face_svm_ros.results import NO_TRACK
from face_svm_ros.stage_data import Candidate
from face_svm_ros.svm.model_files import stored_as
from face_svm_ros.vision.head import Head, average_heads, non_max_suppression
from face_svm_ros.vision.spatial_index import SpatialIndex
from face_svm_ros.vision.tile import Tile
from face_svm_ros.vision.window import Window


class CascadeThresholds(NamedTuple):
    """The minimum SVC output at each step of the cascade.

    They are set for high recall, because the detection stage makes the final decision.
    """

    scan: float
    roll_search: float  # A window with a higher scan score is also tried at both roll offsets.
    coarse: float
    # Replaces `coarse` if any window passes `roll_search`. It is lower, because a motionless face
    # that is rejected will not be scanned again for seconds.
    coarse_with_roll_search: float
    fine: float
    max_proposals: int  # The number of scan windows that enter the cascade.
    max_ranked_fraction: float = MAX_RANKED_FRACTION  # Of each level's windows.


FULL_SCAN = CascadeThresholds(
    scan=-1.5,
    roll_search=-0.9,
    coarse=-1.6,
    coarse_with_roll_search=-1.6,
    fine=-1.7,
    max_proposals=4000,
)
"""For a frame that is scanned at once, such as a still image or a stream's first frame."""

SIDEWAYS_SCAN = FULL_SCAN._replace(scan=-0.3, roll_search=math.inf, max_ranked_fraction=0.01)
"""For such a frame rotated by 90 degrees. Few faces lie sideways, so weak windows are skipped."""

INCREMENTAL_SCAN = CascadeThresholds(
    scan=-0.8,
    roll_search=-0.2,
    coarse=-0.3,
    coarse_with_roll_search=-0.9,
    fine=-0.6,
    max_proposals=4,
    max_ranked_fraction=0.06,
)
"""For one frame's part of a sweep, which the next sweep scans again."""

REDETECTION = CascadeThresholds(
    scan=-1.3,
    roll_search=math.inf,
    coarse=-0.7,
    coarse_with_roll_search=-0.7,
    fine=-1.2,
    max_proposals=2,
)
"""For the region around a track that has lost its face."""

_MIN_FINALIZING_SCORE = -1.2  # The fine SVC output below which a third step is skipped.
_MIN_AVERAGING_SCORE = -0.8  # The fine SVC output below which jittered estimates are skipped.
_MAX_FRONTAL_YAW_DEG = 25.0  # Below this, the sign of the yaw is ambiguous, so both are tried.
_ROLL_OFFSET_DEG = 32.0  # Without it, the coarse step misses 10% of faces at 45 degrees of roll.
_SCAN_NMS_IOU = 0.4
_REGRESSION_NMS_IOU = 0.65
_MAX_DUPLICATE_ROLL_DEG = 15
_MIN_AREA_INSIDE_TILE = 0.45  # As a fraction of the head's square.


class Proposal(NamedTuple):
    """A possible head in a tile."""

    tile: Tile
    head: Head
    score: float  # The output of the last SVC that evaluated it.

    def is_inside_tile(self) -> bool:
        """Return whether enough of the head is in the tile, and not in its replicated border."""
        tile, (x, y, size, *_) = self.tile, self.head
        rows, columns = tile.pixels.shape
        width = min(x + size / 2 - tile.x, columns * tile.step) - max(x - size / 2 - tile.x, 0)
        height = min(y + size / 2 - tile.y, rows * tile.step) - max(y - size / 2 - tile.y, 0)
        return width > 0 and width * height > _MIN_AREA_INSIDE_TILE * size**2


@dataclass
class PoseModel:
    coarse: PoseRegressor = stored_as("rough")  # For an upright window from the scan.
    fine: PoseRegressor = stored_as("fine")  # For a window close in position, roll and yaw sign.
    patch: Window = stored_as("patch")  # Defines `Candidate.patch`, for the detection stage.

    def refine_proposals(
        self, proposals: list[Proposal], thresholds: CascadeThresholds
    ) -> list[Proposal]:
        """Run one coarse and two fine regression steps on `proposals`, given best first."""
        if not proposals:
            return []
        refined = self._run_coarse_step(proposals[: thresholds.max_proposals], thresholds)
        # With the wrong yaw sign, the fine steps can fit a profile to half of a frontal face.
        refined += [
            Proposal(tile, head._replace(local_yaw=-head.local_yaw), score)
            for tile, head, score in refined
            if score > 0 and abs(head.local_yaw) < _MAX_FRONTAL_YAW_DEG
        ]
        for _ in range(2):
            refined = regress_proposals(self.fine, refined, thresholds.fine)
        return [proposal for proposal in refined if proposal.is_inside_tile()]

    def finalize_proposals(self, proposals: list[Proposal]) -> list[Proposal]:
        """Refine a still image's `proposals` further, as later frames would in a stream."""
        weak = [proposal for proposal in proposals if proposal.score <= _MIN_FINALIZING_SCORE]
        strong = [proposal for proposal in proposals if proposal.score > _MIN_FINALIZING_SCORE]
        refined = regress_proposals(self.fine, strong, -math.inf)
        return weak + list(map(self._average_jittered_estimates, refined))

    def _average_jittered_estimates(self, proposal: Proposal) -> Proposal:
        tile, head, score = proposal
        if score < _MIN_AVERAGING_SCORE:
            return proposal
        is_frontal = abs(head.local_yaw) < _MAX_FRONTAL_YAW_DEG
        jittered = [
            head._replace(local_yaw=-head.local_yaw) if is_frontal else head,
            head._replace(height=1.05 * head.height, roll=head.roll + 4),
            head._replace(height=0.95 * head.height, roll=head.roll - 4),
        ]
        heads, scores = self.fine([tile] * len(jittered), jittered)
        return Proposal(tile, average_heads([head, *heads]), fmean([score, *scores]))

    def create_candidate(
        self, proposal: Proposal, track_id: int = NO_TRACK, crop: Tile | None = None
    ) -> Candidate:
        tile, head, score = proposal
        return Candidate(head, self.patch.extract_patch(tile, head), score, track_id, crop)

    def _run_coarse_step(
        self, proposals: list[Proposal], thresholds: CascadeThresholds
    ) -> list[Proposal]:
        """Regress all `proposals`, and the high-scoring ones again at both roll offsets."""
        high_scoring = [
            proposal for proposal in proposals if proposal.score > thresholds.roll_search
        ]
        threshold = thresholds.coarse_with_roll_search if high_scoring else thresholds.coarse
        refined = regress_proposals(self.coarse, proposals, threshold)
        index = SpatialIndex(refined)
        # Each offset has its own NMS, since only the fine step can tell which roll is correct.
        for roll_offset in -_ROLL_OFFSET_DEG, _ROLL_OFFSET_DEG:
            rotated = [
                Proposal(tile, head._replace(roll=head.roll + roll_offset), score)
                for tile, head, score in high_scoring
            ]
            for proposal in regress_proposals(self.coarse, rotated, threshold):
                neighbors = index.query_radius(proposal.head, proposal.head.height / 3)
                if not any(_is_duplicate(proposal.head, other.head) for other in neighbors):
                    refined.append(proposal)
                    index.add(proposal)
        return refined


def generate_proposals(
    model: ScanModel,
    levels: Iterable[PyramidLevel],
    thresholds: CascadeThresholds,
    roll: int = 0,
    tracked_faces: Iterable[Candidate] = (),
) -> list[Proposal]:
    """Scan `levels`, and return the windows that are not on `tracked_faces`, best first."""
    index = SpatialIndex(tracked_faces)
    proposals = [
        Proposal(level.tile, head, score)
        for level in levels
        for head, score in scan_level(
            model, level, roll, thresholds.max_ranked_fraction, thresholds.scan
        )
        if not any(face.head.overlaps_mostly(head) for face in index.query_overlapping(head))
    ]
    return _suppress_overlapping(proposals, _SCAN_NMS_IOU)


def regress_proposals(
    regressor: PoseRegressor, proposals: list[Proposal], threshold: float
) -> list[Proposal]:
    """Refine each proposal once, keep those that score above `threshold`, and apply NMS."""
    refined = apply_regressor(regressor, proposals)
    accepted = [proposal for proposal in refined if proposal.score > threshold]
    return _suppress_overlapping(accepted, _REGRESSION_NMS_IOU)


def apply_regressor(regressor: PoseRegressor, proposals: list[Proposal]) -> list[Proposal]:
    """Refine each proposal once, in one batch."""
    tiles = [proposal.tile for proposal in proposals]
    heads, scores = regressor(tiles, [proposal.head for proposal in proposals])
    return list(map(Proposal, tiles, heads, scores))


def _is_duplicate(first: Head, second: Head) -> bool:
    has_same_roll = abs(first.roll - second.roll) < _MAX_DUPLICATE_ROLL_DEG
    return has_same_roll and first.compute_iou(second) > _REGRESSION_NMS_IOU


def _suppress_overlapping(proposals: list[Proposal], max_iou: float) -> list[Proposal]:
    if len(proposals) < 2:
        return proposals
    _, heads, scores = zip(*proposals, strict=True)
    return [proposals[index] for index in non_max_suppression(heads, scores, max_iou)]
