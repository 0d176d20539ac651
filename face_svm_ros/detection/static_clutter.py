"""Selects the samples for background learning, and suppresses detections on the background."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from face_svm_ros.detection.background import (
    BackgroundClassifier,
    BackgroundModel,
    IncrementalFit,
    fit_background,
    fit_background_incrementally,
)
from face_svm_ros.detection.observation import Observation
from face_svm_ros.stage_data import Detection, FrameInfo
from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.svm.scores import logistic
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.regions import SweepRegion, iterate_windows
from face_svm_ros.vision.tile import Tile

_CONFIDENT_MARGIN = 4.0  # A logit this far above that of `min_score` is never suppressed.

_MIN_STATIC_TIME_S = 2.0  # How long a region must be static before it is learned.
_MAX_STATIC_SHIFT_PX = 0.35
_MAX_STATIC_CHANGE = 0.3  # As a fraction of the template's standard deviation.
_TEMPLATE_SIZE = 40
_SAME_REGION_IOU = 0.5
_REGION_TTL_S = 600.0
_MIN_REFIT_INTERVAL_S = 1.0
_MAX_REGION_COUNT = 16
_MAX_LAST_POSITION_COUNT = 32
_MAX_SAMPLES_PER_REGION = 6
_MAX_IMAGE_WINDOW_COUNT = 2000


def sample_window_features(model: BackgroundModel, regions: Sequence[SweepRegion]) -> Features:
    """Return the features of sliding windows, subsampled evenly if the image is large."""
    windows = [(region.tile, head) for region in regions for head in iterate_windows(region, 0.5)]
    windows = windows[:: len(windows) // _MAX_IMAGE_WINDOW_COUNT + 1]
    patches = [model.window.extract_patch(tile, head) for tile, head in windows]
    return model.window.compute_features(patches)


def filter_image_background(
    model: BackgroundModel,
    regions: Sequence[SweepRegion],
    observations: list[Observation],
    threshold: float,
) -> list[Observation]:
    """Learn a still image's background, and drop the low-margin observations that match it.

    `threshold` is the logit of `min_score`.
    """
    confident_logit = threshold + _CONFIDENT_MARGIN
    if not any(threshold <= observation.logit < confident_logit for observation in observations):
        return observations
    classifier = fit_background(model, sample_window_features(model, regions))
    if classifier is None:
        return observations
    features = model.compute_features([observation.patch for observation in observations])
    return [
        observation
        for observation, output in zip(observations, classifier(features), strict=True)
        if output > 0 or observation.logit >= confident_logit
    ]


@dataclass(eq=False)
class _StaticRegion:
    """An image region in which a low-margin detection has not moved."""

    head: Head
    template: Floats
    start_time: float
    last_match_time: float
    samples: list[Features] = field(default_factory=list)

    def is_unchanged(self, crop: Tile) -> bool:
        """Return whether `crop` differs from `template` only by sensor noise."""
        difference = (_extract_template(crop, self.head) - self.template).ravel()
        # Estimate the translation with one Lucas-Kanade iteration.
        gradients = np.reshape(np.gradient(self.template), (2, -1))
        shift = np.linalg.solve(gradients @ gradients.T + np.eye(2), gradients @ difference)
        is_static = math.hypot(*shift) * self.head.height / _TEMPLATE_SIZE < _MAX_STATIC_SHIFT_PX
        return is_static and bool(difference.std() < _MAX_STATIC_CHANGE * self.template.std())


def _extract_template(crop: Tile, head: Head) -> Floats:
    patch = crop.extract_patch(head, _TEMPLATE_SIZE, 1)
    return cv2.GaussianBlur(patch.astype(np.float32), (5, 5), 1)


class StaticClutterFilter:
    """Learns and suppresses a stream's clutter: low-margin detections that have never moved.

    A suppressed detection is still tracked, so it is reported in the first frame that it changes.
    """

    def __init__(self, model: BackgroundModel) -> None:
        self.model = model
        self._time = self._next_fit_time = 0.0
        self._regions: list[_StaticRegion] = []
        self._learned_regions: list[_StaticRegion] = []
        self._pending_fit: IncrementalFit | None = None
        self._classifier: BackgroundClassifier | None = None
        self._reported_track_ids: set[int] = set()  # In the previous frame.
        self._initial_heads: dict[int, Head | None] = {}  # By track id; None for a person's track.
        self._person_heads: dict[int, Head] = {}  # By track id.
        # The last positions of people whose tracks have ended.
        self._last_positions: deque[Head] = deque(maxlen=_MAX_LAST_POSITION_COUNT)

    def filter_detections(
        self, frame: FrameInfo, detections: list[Detection], threshold: float
    ) -> list[Detection]:
        """Return the `detections` that are not background, and advance the fit by one step.

        `threshold` is the logit of `min_score`.
        """
        self._time += frame.elapsed
        confident_score = logistic(threshold + _CONFIDENT_MARGIN)
        self._update_person_tracks(detections, confident_score)
        kept = [
            detection
            for detection in detections
            if detection.score >= confident_score or not self._classify_as_background(detection)
        ]
        self._reported_track_ids = {detection.track_id for detection in kept}
        self._advance_fit()
        return kept

    def _update_person_tracks(self, detections: list[Detection], confident_score: float) -> None:
        """Mark a track as a person's once it has scored confidently or moved by a head height."""
        initial_heads, person_heads = {}, {}
        for detection in detections:
            initial = self._initial_heads.get(detection.track_id, detection.head)
            is_person = (
                initial is None
                or math.dist(initial[:2], detection.head[:2]) > initial.height
                or detection.score >= confident_score
            )
            initial_heads[detection.track_id] = None if is_person else initial
            if is_person:
                person_heads[detection.track_id] = detection.head
        self._last_positions += (
            head for track_id, head in self._person_heads.items() if track_id not in person_heads
        )
        self._initial_heads, self._person_heads = initial_heads, person_heads

    def _classify_as_background(self, detection: Detection) -> bool:
        """Return whether `detection` is background, and add it to its static region's samples."""
        crop, learned = detection.crop, self._learned_regions
        overlapping = [
            region
            for region in self._regions
            if region.head.compute_iou(detection.head) > _SAME_REGION_IOU
        ]
        if crop is None:  # The track is new or coasting.
            was_reported = detection.track_id in self._reported_track_ids
            return not was_reported and any(region in learned for region in overlapping)
        region = next((region for region in overlapping if region.is_unchanged(crop)), None)
        head = region.head if region else detection.head
        features = self.model.window.compute_features([self.model.window.extract_patch(crop, head)])
        if region is None:
            # Keep the learned regions, since the change may be a temporary occlusion.
            self._regions = [
                other for other in self._regions if other in learned or other not in overlapping
            ]
            if self._may_be_person(head, features):
                return False
            region = self._add_region(crop, head)
        region.last_match_time = self._time
        region.samples = [*region.samples[: _MAX_SAMPLES_PER_REGION - 1], features[0]]
        classifier = self._classifier if region in learned else None
        return classifier is not None and bool(classifier(features)[0] < 0)

    def _add_region(self, crop: Tile, head: Head) -> _StaticRegion:
        """At capacity, evict the least recently matched region, an unlearned one if possible."""
        region = _StaticRegion(head, _extract_template(crop, head), self._time, self._time)
        self._regions.sort(
            key=lambda other: (other in self._learned_regions, other.last_match_time)
        )
        self._regions = [*self._regions[1 - _MAX_REGION_COUNT :], region]
        return region

    def _may_be_person(self, head: Head, features: Features) -> bool:
        person_heads = *self._last_positions, *self._person_heads.values()
        if any(other.compute_iou(head) > _SAME_REGION_IOU for other in person_heads):
            return True
        return self.model.compute_face_space_distances(features)[0] <= self.model.distance_threshold

    def _advance_fit(self) -> None:
        """Run one step of the pending fit, or start a fit if the static regions have changed."""
        if self._pending_fit is not None:
            try:
                next(self._pending_fit)
            except StopIteration as stop:
                self._pending_fit, self._classifier = None, stop.value
        elif self._time >= self._next_fit_time:
            self._regions = [
                region
                for region in self._regions
                if self._time - region.last_match_time < _REGION_TTL_S
            ]
            clutter = [
                region
                for region in self._regions
                if region.last_match_time - region.start_time >= _MIN_STATIC_TIME_S
            ]
            if set(clutter) != set(self._learned_regions):
                self._start_fit(clutter)

    def _start_fit(self, regions: list[_StaticRegion]) -> None:
        self._learned_regions, self._next_fit_time = regions, self._time + _MIN_REFIT_INTERVAL_S
        samples = np.array([sample for region in regions for sample in region.samples], np.uint8)
        features = samples.reshape(-1, len(self.model.mean))
        self._pending_fit = fit_background_incrementally(self.model, features)
