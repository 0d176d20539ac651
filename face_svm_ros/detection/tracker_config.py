"""The tracker's tuning constants."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class TrackerConfig:
    """Tuning that is not exposed as parameters; `DetectionSettings` has those that are.

    A margin is a logit minus the logit of `min_score`. Unambiguous faces have a margin of 8 or
    more. Distances are in head heights, and speeds in head heights per second.
    """

    # Score thresholds.
    clear_margin: float = 3.0
    """An observation below this may be misaligned by an occluder. It is smoothed more, changes the
    velocity less, and does not become the track's reference.
    """
    immediate_confirm_margin: float = 4.0
    """Confirms a track on its first observation."""
    confirm_margin: float = 1.0
    """Confirms a tentative track, applied to the mean over its observations."""
    track_init_margin: float = -1.0
    """An unmatched observation above this starts a tentative track."""
    high_score_margin: float = -1.5
    """An observation above this can be associated with any track."""
    low_score_margin: float = -7.0
    """An observation above this can continue the confirmed track whose region it was found in."""
    min_low_score_correlation: float = 0.5
    """The patch correlation with that track's reference observation that it also needs."""
    replacement_hysteresis: float = 1.0
    """At `max_faces`, a new track needs a logit this much higher to replace an existing one."""
    score_averaging_hits: int = 3
    """The effective number of observations in the running mean of a track's logit."""

    # Track deletion.
    max_tentative_hits: int = 4
    """A track that is still tentative after more observations than this is deleted."""
    initial_low_score_budget_s: float = 0.5
    """How long a new track can last below the threshold. It changes by the margin each second,
    but falls no faster than time passes.
    """
    max_low_score_budget_s: float = 4.0
    max_distance_outside_image: float = 0.25
    """A track whose center is further outside the image is deleted."""

    # Occlusion by another tracked head.
    occlusion_radius: float = 0.9
    """The maximum horizontal distance between the two centers, in the occluder's height."""
    min_occlusion_budget_s: float = 1.0
    """Only a track with a larger low-score budget can count as occluded."""
    occluded_coast_multiplier: float = 4
    """An occluded track coasts for this multiple of `coast_time`."""

    # Gating.
    gate_radius: float = 0.7
    """The maximum distance of an observation from the track's prediction."""
    gate_growth_speed: float = 2.0
    """The speed at which that radius grows while the track is coasting."""
    max_gate_growth_s: float = 0.3
    """The coasting time after which the radius stops growing."""
    gate_velocity_time_s: float = 0.1
    """The gate also includes up to this duration of the track's motion, for a sudden stop."""
    min_scale_ratio: float = 0.65
    """With `max_scale_ratio`, bounds the observation's height over the track's."""
    max_scale_ratio: float = 1.5
    max_duplicate_scale_ratio: float = 2
    """Overlapping heads with a larger height ratio are a face and a part of it, not duplicates."""

    # Association cost. The absolute logarithm of the scale ratio has a weight of 1.
    distance_weight: float = 0.5
    feature_distance_scale: float = 25
    """The feature distance that costs 1."""
    tentative_penalty: float = 0.3
    """With `coasting_penalty`, gives priority to confirmed tracks that were just observed."""
    coasting_penalty: float = 0.15
    other_region_penalty: float = 0.1
    """For an observation that was not found in this track's own region."""
    margin_weight: float = 0.05
    """The cost reduction per unit of the observation's margin, up to `max_weighted_margin`."""
    max_weighted_margin: float = 2

    # Velocity filter.
    clear_velocity_gain: float = 0.7
    """The fraction of the position correction that is applied to the velocity."""
    unclear_velocity_gain: float = 0.3
    velocity_damping: float = 0.6
    """Scales the velocity at each update, so that a stationary face's box does not oscillate."""
    min_undamped_speed: float = 0.5
    """Above this speed, a clear observation applies no damping."""
    mean_velocity_rate_hz: float = 4.0
    """The inverse time constant of the mean velocity, at which an occluded track moves."""
    coasting_decay_rate_hz: float = 4.0
    """The inverse time constant with which any other coasting track slows down."""
