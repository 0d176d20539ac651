"""The pose stage of Li et al.: it has no cascade, and estimates a pose for every window."""

from face_svm_ros.pose.cascade import PoseModel
from face_svm_ros.pose.stage import PoseStage
from face_svm_ros.stage_data import Candidate, Regions
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.regions import SweepRegion, iterate_windows

_WINDOW_STRIDE = 0.12  # In head heights.


class PaperPoseStage(PoseStage):
    MODEL_NAME = "pose_paper"

    def _find_candidates(self, regions: Regions) -> list[Candidate]:
        """Return every window, except those whose pose is implausible for every track."""
        track_regions = [region.to_sweep_region() for region in regions.track_regions]
        candidates = estimate_window_poses(self.model, regions.sweep_regions + track_regions)
        tracks, elapsed = [region.track for region in regions.track_regions], regions.frame.elapsed
        if not tracks:
            return candidates
        return [
            candidate
            for candidate in candidates
            if any(
                self._is_pose_change_plausible(track, candidate.head, elapsed) for track in tracks
            )
        ]


def estimate_window_poses(model: PoseModel, regions: list[SweepRegion]) -> list[Candidate]:
    """Return an upright candidate for every window.

    This model's `local_pitch` and `local_yaw` outputs are the paper's tilt and yaw.
    """
    candidates = []
    for region in regions:
        windows = list(iterate_windows(region, _WINDOW_STRIDE))
        for output in model.fine([region.tile] * len(windows), windows)[0]:
            head = Head.from_box(output.to_box(), yaw=output.local_yaw, pitch=output.local_pitch)
            candidates.append(Candidate(head, model.patch.extract_patch(region.tile, output)))
    return candidates
