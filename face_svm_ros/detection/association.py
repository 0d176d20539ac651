"""Data association: gating, the cost function, and the assignment of observations to tracks."""

import math

from face_svm_ros.detection.observation import Observation, compute_feature_distance
from face_svm_ros.detection.track_state import TrackState
from face_svm_ros.detection.tracker_config import TrackerConfig
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.spatial_index import SpatialIndex


def associate_observations(
    tracks: list[TrackState], observations: list[Observation], elapsed: float, threshold: float
) -> dict[TrackState, Observation]:
    """Match `observations` to `tracks` greedily, by ascending cost.

    One face often has several observations, one from each nearby track's region and more from the
    scan, so a match also excludes the observation's duplicates. `threshold` is the logit of
    `min_score`.

    SciPy's `linear_sum_assignment` is not used: gating leaves few conflicts for it to resolve, and
    importing it would add about 45 MB to the detection node and slow its startup.
    """
    index = SpatialIndex(observations)
    by_track_id = {
        observation.track_id: observation for observation in observations if observation.track_id
    }
    pairs = []
    for track in tracks:
        # The observation from the track's own region is exempt from gating.
        own = by_track_id.get(track.track_id)
        others = [other for other in _query_gate(track, index, elapsed) if other is not own]
        for observation in [own, *others] if own else others:
            cost = _compute_cost(track, observation, observation is own, threshold)
            pairs.append((cost, track, observation))

    matches: dict[TrackState, Observation] = {}
    matched_index: SpatialIndex[Observation] = SpatialIndex()
    for _, track, observation in sorted(pairs, key=lambda pair: pair[0]):
        if track not in matches and not any(
            is_same_face(matched.head, observation.head, track.config)
            for matched in matched_index.query_overlapping(observation.head)
        ):
            matches[track] = observation
            matched_index.add(observation)
    return matches


def is_same_face(first: Head, second: Head, config: TrackerConfig) -> bool:
    max_ratio = config.max_duplicate_scale_ratio
    return (
        first.overlaps_mostly(second) and 1 / max_ratio < first.height / second.height < max_ratio
    )


def _query_gate(
    track: TrackState, index: SpatialIndex[Observation], elapsed: float
) -> list[Observation]:
    """Return the observations whose position and scale are within `track`'s gate."""
    config, head = track.config, track.head
    motion_time_s = min(track.time_since_update + elapsed, config.gate_velocity_time_s)
    growth = config.gate_growth_speed * min(track.time_since_update, config.max_gate_growth_s)
    radius = (config.gate_radius + growth) * head.height
    radius += math.hypot(*track.velocity) * motion_time_s
    return [
        observation
        for observation in index.query_radius(head, radius)
        if math.dist(head[:2], observation.head[:2]) < radius
        and config.min_scale_ratio < observation.head.height / head.height < config.max_scale_ratio
    ]


def _compute_cost(
    track: TrackState, observation: Observation, is_from_own_region: bool, threshold: float
) -> float:
    """Return about 0 for the same face at the predicted position, and about 1 for another face."""
    config, head = track.config, track.head
    distance = math.dist(head[:2], observation.head[:2]) / head.height
    feature_distance = compute_feature_distance(track.reference.features, observation.features)
    return (
        config.distance_weight * distance
        + abs(math.log(observation.head.height / head.height))
        + feature_distance / config.feature_distance_scale
        + config.tentative_penalty * track.is_tentative
        + config.coasting_penalty * track.is_coasting
        + config.other_region_penalty * (not is_from_own_region)
        - config.margin_weight * min(observation.logit - threshold, config.max_weighted_margin)
    )
