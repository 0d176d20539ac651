"""The pose stage: turns regions into aligned face candidates, each with a head pose."""

from face_svm_ros.pose.cascade import (
    FULL_SCAN,
    INCREMENTAL_SCAN,
    REDETECTION,
    SIDEWAYS_SCAN,
    THOROUGH_SCAN,
    CascadeThresholds,
    PoseModel,
    Proposal,
    apply_regressor,
    generate_proposals,
)
from face_svm_ros.pose.scan import PyramidLevel, ScanModel, iterate_levels
from face_svm_ros.pose.settings import PoseSettings
from face_svm_ros.stage_data import Candidate, Candidates, FrameInfo, Regions, Track, TrackRegion
from face_svm_ros.svm.model_files import find_model_path, load_model
from face_svm_ros.vision.frame_clock import NOMINAL_INTERVAL_S
from face_svm_ros.vision.head import Head, average_heads
from face_svm_ros.vision.regions import FACE_CROP_RADIUS

_MIN_TRACKING_SCORE = 0.3  # Below this SVC output, a track may have drifted off its face.
_MIN_UPRIGHT_SCORE, _MAX_UPRIGHT_ROLL_DEG = 1.5, 30
_MAX_ITERATIONS = 3
# The regression has converged when a step changes the head by less than both of these.
_CONVERGENCE_IOU, _CONVERGENCE_ROLL_DEG = 0.8, 6


class PoseStage:
    MODEL_NAME = "pose"

    def __init__(self, settings: PoseSettings) -> None:
        self.settings = settings
        self.scan_model = load_model(ScanModel, find_model_path(settings.models, "scan"))
        self.model = load_model(PoseModel, find_model_path(settings.models, self.MODEL_NAME))

    def process(self, regions: Regions) -> Candidates:
        image_regions = regions.sweep_regions if regions.frame.is_still_image else ()
        return Candidates(regions.frame, self._find_candidates(regions), image_regions)

    def _find_candidates(self, regions: Regions) -> list[Candidate]:
        """Locate each tracked face, and then scan the sweep regions for new faces."""
        frame = regions.frame
        regressed = self._regress_tracks(regions.track_regions)
        candidates = [
            candidate
            for region, proposal in zip(regions.track_regions, regressed, strict=True)
            if (candidate := self._locate_tracked_face(region, proposal, frame))
        ]
        tracked_faces = [face for face in candidates if face.pose_score > _MIN_TRACKING_SCORE]
        levels = list(iterate_levels(regions.sweep_regions))

        def scan_levels(
            levels: list[PyramidLevel], thresholds: CascadeThresholds, relative_roll: int = 0
        ) -> list[Proposal]:
            roll = (self.settings.camera_roll + relative_roll) % 360
            windows = generate_proposals(self.scan_model, levels, thresholds, roll, tracked_faces)
            return self.model.refine_proposals(windows, thresholds)

        if not frame.is_full_scan:
            proposals = scan_levels(levels, INCREMENTAL_SCAN)
        else:
            proposals = scan_levels(
                levels, THOROUGH_SCAN if self.settings.thorough_scan else FULL_SCAN
            )
            sideways_levels = self._select_sideways_levels(levels, proposals)
            for roll in 90, -90:
                proposals += scan_levels(sideways_levels, SIDEWAYS_SCAN, roll)
        if frame.is_still_image:
            proposals = self.model.finalize_proposals(proposals)
        return candidates + list(map(self.model.create_candidate, proposals))

    def _select_sideways_levels(
        self, levels: list[PyramidLevel], upright_proposals: list[Proposal]
    ) -> list[PyramidLevel]:
        """Unless thorough, skip an image with an upright face, and the costly finest octave."""
        if self.settings.thorough_scan:
            return levels
        if any(map(self._is_upright_face, upright_proposals)):
            return []
        finest_step = min((level.tile.step for level in levels), default=0.0)
        return [level for level in levels if level.tile.step > finest_step]

    def _is_upright_face(self, proposal: Proposal) -> bool:
        roll = abs(proposal.head.roll - self.settings.camera_roll)
        return proposal.score > _MIN_UPRIGHT_SCORE and roll < _MAX_UPRIGHT_ROLL_DEG

    def _locate_tracked_face(
        self, region: TrackRegion, regressed: Proposal, frame: FrameInfo
    ) -> Candidate | None:
        """Use the `regressed` prediction, and scan the region only if that is not a face."""
        prediction = region.track.head

        def is_plausible(proposal: Proposal) -> bool:
            return (
                0.7 < proposal.head.height / prediction.height < 1.4
                and proposal.is_inside_tile()
                and self._is_pose_change_plausible(region.track, proposal.head, frame.elapsed)
            )

        proposals = [regressed] if is_plausible(regressed) else []
        if not proposals or regressed.score < _MIN_TRACKING_SCORE:
            roll = round(prediction.roll / 90) * 90 % 360
            levels = iterate_levels([region.to_sweep_region()])
            scanned = generate_proposals(self.scan_model, levels, REDETECTION, roll)
            proposals += filter(is_plausible, self.model.refine_proposals(scanned, REDETECTION))
        if not proposals:
            return None
        best = max(
            proposals, key=lambda proposal: proposal.score + prediction.compute_iou(proposal.head)
        )
        radius = FACE_CROP_RADIUS * best.head.height
        face_box = best.head.x - radius, best.head.y - radius, 2 * radius, 2 * radius
        return self.model.create_candidate(best, region.track.track_id, region.crop.crop(face_box))

    def _regress_tracks(self, regions: list[TrackRegion]) -> list[Proposal]:
        """Refine all tracks' predictions in batches, each until it has converged."""
        proposals = [Proposal(region.crop, region.track.head, 0.0) for region in regions]
        pending, flipped = list(range(len(regions))), []
        for _ in range(_MAX_ITERATIONS):
            indices, pending = pending, []
            refined = apply_regressor(self.model.fine, [proposals[index] for index in indices])
            for index, proposal in zip(indices, refined, strict=True):
                estimate, proposals[index] = proposals[index].head, proposal
                if not _has_converged(estimate, proposal.head):
                    pending.append(index)
                elif (proposal.head.local_yaw < 0) != (estimate.local_yaw < 0):
                    flipped.append(index)
            if not pending:
                break
        # For a frontal face, both the window and its mirror image can predict the opposite yaw
        # sign. Average the two predictions, or the sign would flip in every frame.
        mirrored = apply_regressor(self.model.fine, [proposals[index] for index in flipped])
        for index, other in zip(flipped, mirrored, strict=True):
            tile, head, score = proposals[index]
            proposals[index] = Proposal(tile, average_heads([head, other.head]), score)
        return proposals

    def _is_pose_change_plausible(self, track: Track, head: Head, elapsed: float) -> bool:
        """Apply Pose Change Smoothing, which limits the angular velocity of a head."""
        frame_count = max((track.time_since_update + elapsed) / NOMINAL_INTERVAL_S, 1.0)
        yaw_change = abs(head.local_yaw - track.head.local_yaw)
        pitch_change = abs(head.local_pitch - track.head.local_pitch)
        return max(yaw_change, pitch_change) <= self.settings.max_pose_change * frame_count


def _has_converged(estimate: Head, refined: Head) -> bool:
    return (
        refined.compute_iou(estimate) > _CONVERGENCE_IOU
        and abs(refined.roll - estimate.roll) < _CONVERGENCE_ROLL_DEG
    )
