"""The state of one track: its status, motion model and score."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from face_svm_ros.detection.observation import Observation
from face_svm_ros.detection.smoothing import smooth_head
from face_svm_ros.detection.tracker_config import TrackerConfig
from face_svm_ros.results import NO_TRACK
from face_svm_ros.stage_data import Detection, FrameInfo, Track
from face_svm_ros.svm.scores import logistic
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Tile


class TrackStatus(Enum):
    TENTATIVE = auto()
    """Has no id and is not reported. Deleted at its first miss."""
    CONFIRMED = auto()
    """Reported, and observed in the latest frame."""
    COASTING = auto()
    """Reported at its predicted position. The next observation makes it `CONFIRMED` again."""


@dataclass(eq=False)
class TrackState:
    config: TrackerConfig
    head: Head
    logit: float  # A running mean over the observations.
    reference: Observation  # For appearance: the first, or the latest clear one.
    crop: Tile | None
    status: TrackStatus = TrackStatus.TENTATIVE
    track_id: int = NO_TRACK
    velocity: tuple[float, float] = (0.0, 0.0)  # In pixels per second.
    mean_velocity: tuple[float, float] = (0.0, 0.0)  # Over observations with a positive margin.
    time_since_update: float = 0.0
    coast_timer_s: float = 0.0  # Like `time_since_update`, but runs slower during an occlusion.
    hit_count: int = 1
    low_score_budget_s: float = field(init=False)  # The time left on low-score observations.

    def __post_init__(self) -> None:
        self.low_score_budget_s = self.config.initial_low_score_budget_s

    @classmethod
    def from_observation(cls, observation: Observation, config: TrackerConfig) -> "TrackState":
        return cls(config, observation.head, observation.logit, observation, observation.crop)

    @property
    def is_tentative(self) -> bool:
        return self.status is TrackStatus.TENTATIVE

    @property
    def is_coasting(self) -> bool:
        return self.status is TrackStatus.COASTING

    def to_track(self) -> Track:
        return Track(self.track_id, self.head, self.velocity, self.time_since_update)

    def to_detection(self) -> Detection:
        score = logistic(self.logit)
        return Detection(self.track_id, self.head, score, self.is_coasting, self.crop)

    def confirm(self, track_id: int) -> None:
        self.status, self.track_id = TrackStatus.CONFIRMED, track_id

    def predict(self, elapsed: float) -> None:
        """Advance `head` by `elapsed` seconds. Call it before `update` or `mark_missed`."""
        self.head = self.to_track().predict_head(elapsed)

    def update(self, observation: Observation, elapsed: float, margin: float) -> None:
        """Correct the prediction with `observation`, whose logit is `margin` over the threshold."""
        config = self.config
        is_clear = margin > config.clear_margin
        self._correct_motion(observation.head, elapsed, is_clear)
        if self.is_coasting:
            self.status = TrackStatus.CONFIRMED
        self.crop = observation.crop
        self.time_since_update = self.coast_timer_s = 0.0
        self.hit_count += 1
        averaged_hits = min(self.hit_count, config.score_averaging_hits)
        self.logit += (observation.logit - self.logit) / averaged_hits
        if is_clear:
            self.reference = observation
        if margin > 0:
            self._update_mean_velocity(elapsed)
        budget_s = self.low_score_budget_s + max(margin, -1) * elapsed
        self.low_score_budget_s = min(budget_s, config.max_low_score_budget_s)

    def mark_missed(self, elapsed: float, is_occluded: bool) -> None:
        if not self.is_tentative:
            self.status = TrackStatus.COASTING
        self.crop = None
        self.time_since_update += elapsed
        if is_occluded:
            self.coast_timer_s += elapsed / self.config.occluded_coast_multiplier
            self.velocity = self.mean_velocity
        else:
            self.coast_timer_s += elapsed
            decay = math.exp(-self.config.coasting_decay_rate_hz * elapsed)
            self.velocity = decay * self.velocity[0], decay * self.velocity[1]

    def is_alive(self, frame: FrameInfo, coast_time: float) -> bool:
        if self.is_tentative:
            return self.time_since_update == 0 and self.hit_count <= self.config.max_tentative_hits
        x, y, height = self.head[:3]
        border = self.config.max_distance_outside_image * height
        is_in_image = -border < x < frame.width + border and -border < y < frame.height + border
        return is_in_image and self.low_score_budget_s > 0 and self.coast_timer_s <= coast_time

    def _correct_motion(self, measured: Head, elapsed: float, is_clear: bool) -> None:
        """Apply an alpha-beta filter step to `head` and `velocity`."""
        config, predicted = self.config, self.head
        self.head = smooth_head(predicted, measured, elapsed, is_clear, self.hit_count)
        gain = config.clear_velocity_gain if is_clear else config.unclear_velocity_gain
        gain /= self.time_since_update + elapsed
        is_moving = math.hypot(*self.velocity) > config.min_undamped_speed * self.head.height
        damping = 1.0 if is_clear and is_moving else config.velocity_damping
        self.velocity = (
            damping * self.velocity[0] + gain * (self.head.x - predicted.x),
            damping * self.velocity[1] + gain * (self.head.y - predicted.y),
        )

    def _update_mean_velocity(self, elapsed: float) -> None:
        gain = min(self.config.mean_velocity_rate_hz * elapsed, 1.0)
        (mean_x, mean_y), (x, y) = self.mean_velocity, self.velocity
        self.mean_velocity = mean_x + gain * (x - mean_x), mean_y + gain * (y - mean_y)
