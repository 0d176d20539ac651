"""Multi-object tracking: links each frame's observations into tracks with stable ids."""

import itertools
from collections.abc import Iterable

from face_svm_ros.detection.association import associate_observations, is_same_face
from face_svm_ros.detection.observation import (
    Observation,
    compute_patch_correlation,
    suppress_duplicates,
)
from face_svm_ros.detection.settings import DetectionSettings
from face_svm_ros.detection.track_state import TrackState
from face_svm_ros.detection.tracker_config import TrackerConfig
from face_svm_ros.results import EPOCH_SHIFT
from face_svm_ros.stage_data import Detections, FrameInfo
from face_svm_ros.svm.scores import logit

_DEFAULT_CONFIG = TrackerConfig()


class Tracker:
    """Tracking by detection with hysteresis: a high score starts a track, and a low one keeps it.

    In the private methods, `threshold` is the logit of `min_score`.
    """

    def __init__(self, epoch: int, config: TrackerConfig = _DEFAULT_CONFIG) -> None:
        self._config = config
        self._track_ids = itertools.count((epoch << EPOCH_SHIFT) + 1)
        self._tracks: list[TrackState] = []

    def update(
        self, frame: FrameInfo, observations: list[Observation], settings: DetectionSettings
    ) -> Detections:
        """Predict, associate, update and delete the tracks, and then start and confirm new ones."""
        if frame.reset:
            self._tracks = []
        threshold = logit(settings.min_score)
        for track in self._tracks:
            track.predict(frame.elapsed)

        high_score = _filter_by_logit(observations, threshold + self._config.high_score_margin)
        matches = associate_observations(self._tracks, high_score, frame.elapsed, threshold)
        self._update_tracks(matches, observations, frame.elapsed, threshold)
        self._tracks = [
            track for track in self._tracks if track.is_alive(frame, settings.coast_time)
        ]

        matched_ids = set(map(id, matches.values()))
        unmatched = [
            observation for observation in high_score if id(observation) not in matched_ids
        ]
        self._start_tracks(unmatched, threshold, settings.max_faces)
        previously_reported = set(self._get_reported_tracks())
        self._confirm_tracks(threshold, frame)
        self._limit_track_count(settings.max_faces, previously_reported)

        detections = [track.to_detection() for track in self._get_reported_tracks()]
        return Detections(frame, detections, [track.to_track() for track in self._tracks])

    def _get_reported_tracks(self) -> list[TrackState]:
        return [track for track in self._tracks if not track.is_tentative]

    def _update_tracks(
        self,
        matches: dict[TrackState, Observation],
        observations: list[Observation],
        elapsed: float,
        threshold: float,
    ) -> None:
        """Update each track with its match, or else with a low-score observation, or as a miss."""
        config = self._config
        usable = _filter_by_logit(observations, threshold + config.low_score_margin)
        by_track_id = {observation.track_id: observation for observation in usable}
        for track in self._tracks:
            observation = matches.get(track)
            is_occluded = observation is None and self._is_occluded(track, matches.values())
            if observation is None and not track.is_tentative and not is_occluded:
                own = by_track_id.get(track.track_id)
                min_correlation = config.min_low_score_correlation
                if own and compute_patch_correlation(track.reference, own) > min_correlation:
                    observation = own
            if observation is None:
                track.mark_missed(elapsed, is_occluded)
            else:
                track.update(observation, elapsed, observation.logit - threshold)

    def _is_occluded(self, track: TrackState, occluders: Iterable[Observation]) -> bool:
        return track.low_score_budget_s > self._config.min_occlusion_budget_s and any(
            abs(head.x - track.head.x) < self._config.occlusion_radius * head.height
            and head.compute_iou(track.head) > 0
            for head, *_ in occluders
        )

    def _start_tracks(
        self, observations: list[Observation], threshold: float, max_tentative_count: int
    ) -> None:
        """Start tentative tracks from the best `observations` that are not on a tracked face."""
        eligible = _filter_by_logit(observations, threshold + self._config.track_init_margin)
        max_track_count = len(self._get_reported_tracks()) + max_tentative_count
        for observation in suppress_duplicates(eligible):
            if len(self._tracks) >= max_track_count:
                break
            if not any(self._suppresses_observation(track, observation) for track in self._tracks):
                self._tracks.append(TrackState.from_observation(observation, self._config))

    def _suppresses_observation(self, track: TrackState, observation: Observation) -> bool:
        """Return whether `observation` is `track`'s face, or overlaps it with a lower logit."""
        if track.is_coasting or not track.head.overlaps_mostly(observation.head):
            return False
        is_duplicate = is_same_face(track.head, observation.head, self._config)
        return is_duplicate or track.logit > observation.logit

    def _confirm_tracks(self, threshold: float, frame: FrameInfo) -> None:
        """A stream that is scanned whole in every frame reports what a still image would."""
        for track in self._tracks:
            if frame.is_full_scan and not frame.reset:
                min_margin = 0.0
            elif track.hit_count == 1 and not frame.is_full_scan:
                min_margin = self._config.immediate_confirm_margin
            else:
                min_margin = self._config.confirm_margin
            if track.is_tentative and track.logit >= threshold + min_margin:
                track.confirm(next(self._track_ids))

    def _limit_track_count(self, max_count: int, previously_reported: set[TrackState]) -> None:
        """Delete reported tracks beyond `max_count`: coasting ones first, then by lowest logit."""

        def get_rank(track: TrackState) -> tuple[bool, float]:
            bonus = self._config.replacement_hysteresis * (track in previously_reported)
            return track.is_coasting, -track.logit - bonus

        reported = self._get_reported_tracks()
        if len(reported) > max_count:
            deleted = set(sorted(reported, key=get_rank)[max_count:])
            self._tracks = [track for track in self._tracks if track not in deleted]


def _filter_by_logit(observations: list[Observation], min_logit: float) -> list[Observation]:
    return [observation for observation in observations if observation.logit > min_logit]
