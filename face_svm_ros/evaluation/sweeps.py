"""The results that other values of `min_score` and `match_margin` give, from the same pass."""

import itertools
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.media.frames import Frame
from face_svm_ros.pipeline import (
    create_detection_stage,
    create_enroller,
    create_identifier,
    create_pose_stage,
)
from face_svm_ros.recognition.embedder import FaceEmbedding
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.model import IdentityModel
from face_svm_ros.results import NO_TRACK
from face_svm_ros.segmentation.stage import SegmentationStage
from face_svm_ros.settings import Settings
from face_svm_ros.stage_data import Candidates, Detections, Track
from face_svm_ros.vision.head import Head

MIN_SCORES = 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97
MATCH_MARGINS = -0.3, -0.2, -0.1, -0.05, 0.0, 0.05, 0.1, 0.2, 0.3

_MIN_SAME_FACE_IOU = 0.3

_Names = tuple[str | None, ...]


class ScoreSweep:
    """Runs a detection stage per `min_score` on a run's candidates, without scanning again.

    It is exact for still images. In a stream it is an estimate, because a separate run would
    schedule its scan around its own tracks.
    """

    def __init__(self, settings: Settings) -> None:
        self.values = [value for value in MIN_SCORES if value != settings.min_score]
        self._segmentation, self._pose = SegmentationStage(settings), create_pose_stage(settings)
        self._stages = [
            create_detection_stage(replace(settings, min_score=value)) for value in self.values
        ]
        self._tracks: list[list[Track]] = [[] for _ in self.values]
        self._rows = [array("f") for _ in self.values]

    def add_frame(self, frame: Frame, candidates: Candidates) -> None:
        if not candidates.frame.is_still_image:
            candidates = self._add_tracked_candidates(frame, candidates)
        sweep_frames = self._segmentation.settings.sweep_frames
        is_scan_due = candidates.frame.is_full_scan or frame.index % sweep_frames == 0
        for index, stage in enumerate(self._stages):
            result = stage.process(
                _reassign_candidates(candidates, self._tracks[index], is_scan_due)
            )
            self._tracks[index] = result.tracks
            for detection in result.detections:
                self._rows[index].extend((frame.index, *detection.head.to_box()))

    def get_detections(self, value: float) -> NDArray[np.float32]:
        """Return a row of (frame index, x, y, w, h) per detection, in frame order."""
        return np.asarray(self._rows[self.values.index(value)], np.float32).reshape(-1, 5)

    def _add_tracked_candidates(self, frame: Frame, candidates: Candidates) -> Candidates:
        """Locate the faces that some stage tracks, but the run itself does not."""
        heads = [candidate.head for candidate in candidates.candidates if candidate.crop]
        tracks = []
        for track in itertools.chain.from_iterable(self._tracks):
            prediction = track.predict_head(candidates.frame.elapsed)
            if all(prediction.compute_iou(head) <= _MIN_SAME_FACE_IOU for head in heads):
                heads.append(prediction)
                tracks.append(track)
        regions = self._segmentation.process(frame.image, frame.stamp, tracks)
        located = self._pose.process(replace(regions, sweep_regions=[])).candidates
        return replace(candidates, candidates=candidates.candidates + located)


def _reassign_candidates(
    candidates: Candidates, tracks: Sequence[Track], is_scan_due: bool
) -> Candidates:
    """Assign each candidate from a track region, which has a `crop`, to one of `tracks`.

    Without a track of its own, a stage would find such a candidate only once per sweep.
    """
    unassigned = [
        (track.track_id, track.predict_head(candidates.frame.elapsed)) for track in tracks
    ]
    reassigned = []
    for candidate in candidates.candidates:
        if candidate.crop is None:
            reassigned.append(candidate)
            continue
        overlaps = [candidate.head.compute_iou(head) for _, head in unassigned]
        if max(overlaps, default=0) > _MIN_SAME_FACE_IOU:
            track_id, _ = unassigned.pop(overlaps.index(max(overlaps)))
            reassigned.append(replace(candidate, track_id=track_id))
        elif is_scan_due:
            reassigned.append(replace(candidate, track_id=NO_TRACK, crop=None))
    return replace(candidates, candidates=reassigned)


@dataclass
class _CachingModel(IdentityModel):
    embeddings: dict[Head, FaceEmbedding] = field(default_factory=dict)  # of the current frame

    def compute_embedding(self, face: FaceCrop) -> FaceEmbedding:
        if face.head not in self.embeddings:
            self.embeddings[face.head] = super().compute_embedding(face)
        return self.embeddings[face.head]


class MarginSweep:
    """Identifies a run's detections once per `match_margin`, and shares the embeddings.

    It is exact, because identification does not affect detection.
    """

    def __init__(self, settings: Settings) -> None:
        self.values = [value for value in MATCH_MARGINS if value != settings.match_margin]
        self.names_by_frame: dict[int, tuple[_Names, ...]] = {}  # then by face, then by value
        enroller = create_enroller(settings)
        enroller.classifiers.refresh()
        parts = {item.name: getattr(enroller.model, item.name) for item in fields(IdentityModel)}
        enroller.model = self._model = _CachingModel(**parts)
        self._identifiers = [
            create_identifier(replace(settings, match_margin=value), enroller)
            for value in self.values
        ]
        self._previous_names: tuple[_Names, ...] = ()

    def add_frame(self, frame_index: int, detections: Detections) -> None:
        self._model.embeddings.clear()
        names_by_value = (
            [face.name for face in identifier.process(detections).faces]
            for identifier in self._identifiers
        )
        if (names := tuple(zip(*names_by_value, strict=True))) != self._previous_names:
            self._previous_names = names
        self.names_by_frame[frame_index] = self._previous_names  # shared, to save memory


class ParameterSweeps:
    def __init__(self, settings: Settings, has_enrolled_people: bool) -> None:
        self.scores = ScoreSweep(settings)
        has_threshold = has_enrolled_people and settings.recogniser != "paper"
        self.margins = MarginSweep(settings) if has_threshold else None

    def add_frame(self, frame: Frame, candidates: Candidates, detections: Detections) -> None:
        """`candidates` and `detections` are those of the run itself."""
        self.scores.add_frame(frame, candidates)
        if self.margins:
            self.margins.add_frame(frame.index, detections)
