"""The detection stage of Li et al.: only the highest-scoring window can be a face."""

import heapq
from operator import attrgetter

import cv2

from face_svm_ros.detection.observation import Observation
from face_svm_ros.detection.stage import DetectionStage
from face_svm_ros.stage_data import Candidates
from face_svm_ros.vision.tile import Tile


class PaperDetectionStage(DetectionStage):
    MODEL_NAME, BACKGROUND_MODEL_NAME = "detector_paper", "background_paper"

    def _create_observations(self, candidates: Candidates) -> list[Observation]:
        best = heapq.nlargest(1, super()._create_observations(candidates), key=attrgetter("logit"))
        return [observation._replace(crop=_crop_from_patch(observation)) for observation in best]


def _crop_from_patch(observation: Observation) -> Tile:
    """Return the detector's patch as the crop for recognition, as in Li et al.

    The patch is upright and one head height wide.
    """
    head, patch = observation.head, observation.patch
    x, y, size = head[:3]
    pixels = cv2.flip(patch, 1) if head.local_yaw < 0 else patch
    return Tile(pixels, x - size / 2, y - size / 2, size / len(pixels))
