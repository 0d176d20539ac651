"""Estimates the offset between the stamps of images and of joint readings from the head's motion.

A face's direction in the base frame is its direction in the image plus the joint angles at the
time of capture. People move smoothly, while the head starts and stops abruptly. With the correct
offset that sum is therefore smooth, and with a wrong one it jumps whenever the head does.

If the joint readings are stale, the image shows a movement before they do, and the correct offset
refers to readings that have not arrived yet. So the cost of a window of observations is
provisional, and is recomputed until the readings cover every candidate.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.pan_tilt.joints import MAX_JOINT_DELAY_S, JointAngles, JointHistories
from face_svm_ros.svm.arrays import Floats

_CANDIDATE_OFFSETS_S = np.arange(-100, 101) / 100
_WINDOW_DURATION_S = 0.45  # Over this interval, a face moves approximately linearly.
_MIN_WINDOW_LENGTH = 5  # Observations.
_NOISE_VARIANCE = 0.004**2  # rad²: the residual of the linear fit at the correct offset.
_MIN_RESIDUAL_RATIO = 6.0  # Worst candidate over best. Below it, a window is uninformative.
_COST_DECAY_WINDOW_COUNT = 150  # Time constant of the accumulated costs, in informative windows.
_COST_HYSTERESIS = 5.0  # A candidate replaces the estimate only if its cost is this much lower.
_MAX_LATENCY_S = 0.8  # From capture until the faces arrive.
_ARRIVAL_HISTORY_LENGTH = 15


class _Observation(NamedTuple):
    stamp: float
    image_direction: JointAngles


class ClockOffsetEstimator:
    """`offset_s` is an image's stamp minus the stamp of the joint reading taken at its capture."""

    def __init__(self) -> None:
        self.offset_s = 0.0
        self._max_joint_delay_s = 0.0  # Zero until the motion shows that the readings are stale.
        self._final_costs = np.zeros(len(_CANDIDATE_OFFSETS_S))
        self._stamp_leads_s: deque[float] = deque(maxlen=_ARRIVAL_HISTORY_LENGTH)
        self._observations: list[_Observation] = []
        self._provisional_windows: deque[tuple[float, float]] = deque()  # First and last stamp.
        self._track_id: int | None = None

    def add_arrival(self, stamp: float, now: float) -> None:
        """An image arrives after its capture, so `stamp - now` bounds the offset from below."""
        self._stamp_leads_s.append(stamp - now)
        lower_bound_s = self._compute_median_lead() - self._max_joint_delay_s
        self.offset_s = min(max(self.offset_s, lower_bound_s), _CANDIDATE_OFFSETS_S[-1])

    def add_observation(
        self, stamp: float, track_id: int, image_direction: JointAngles, histories: JointHistories
    ) -> None:
        """`image_direction` is the face's pan and tilt, computed with both joints at zero."""
        observations, windows = self._observations, self._provisional_windows
        if track_id != self._track_id or (observations and stamp <= observations[-1].stamp):
            observations.clear()
            windows.clear()
        self._track_id = track_id
        observations.append(_Observation(stamp, image_direction))
        if len(observations) >= _MIN_WINDOW_LENGTH:
            start_stamp = min(stamp - _WINDOW_DURATION_S, observations[-_MIN_WINDOW_LENGTH].stamp)
            windows.append((start_stamp, stamp))
            self._observations = [each for each in observations if each.stamp >= windows[0][0]]
            self._update_estimate(histories)

    def _update_estimate(self, histories: JointHistories) -> None:
        windows, lead_s = self._provisional_windows, self._compute_median_lead()
        latencies_s = _CANDIDATE_OFFSETS_S - lead_s  # Negative if the joint readings are staler.
        is_feasible = (latencies_s >= -MAX_JOINT_DELAY_S) & (latencies_s <= _MAX_LATENCY_S)
        window_costs, is_informative = self._compute_window_costs(histories, is_feasible)
        costs = self._final_costs
        for index, (_, end_stamp) in enumerate(list(windows)):
            if is_informative[index]:
                costs = costs + window_costs[index] - costs / _COST_DECAY_WINDOW_COUNT
            if end_stamp < windows[-1][1] - MAX_JOINT_DELAY_S:
                self._final_costs = costs
                windows.popleft()
        if not is_informative.any():
            return
        best_index = np.flatnonzero(is_feasible)[costs[is_feasible].argmin()]
        current_cost = np.interp(self.offset_s, _CANDIDATE_OFFSETS_S, costs)
        if costs[best_index] < current_cost - _COST_HYSTERESIS:
            self.offset_s = float(_CANDIDATE_OFFSETS_S[best_index])
            if self.offset_s < lead_s:
                self._max_joint_delay_s = MAX_JOINT_DELAY_S

    def _compute_window_costs(
        self, histories: JointHistories, is_feasible: NDArray[np.bool_]
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Return the costs by window and candidate, and whether each window is informative."""
        stamps, image_directions = map(np.array, zip(*self._observations, strict=True))
        start_stamps, end_stamps = np.array(self._provisional_windows).T[..., None]
        is_in_window = (start_stamps <= stamps) & (stamps <= end_stamps)
        weights = is_in_window / is_in_window.sum(axis=1, keepdims=True)
        times = stamps - stamps[-1]
        times = times - (weights @ times)[:, None]
        time_variances = (weights * times**2).sum(axis=1, keepdims=True)
        # The residual variance of each window's linear fit, summed over pan and tilt.
        variances = np.full((len(weights), len(_CANDIDATE_OFFSETS_S)), _NOISE_VARIANCE)
        for angles, history in zip(image_directions.T, histories, strict=True):
            base_angles = angles[:, None] + history.interpolate(
                stamps[:, None] - _CANDIDATE_OFFSETS_S
            )
            variances += weights @ base_angles**2 - (weights @ base_angles) ** 2
            variances -= ((weights * times) @ base_angles) ** 2 / time_variances
        # A candidate that the readings do not cover yet costs the same as the current estimate.
        is_covered = end_stamps - _CANDIDATE_OFFSETS_S <= min(histories.latest_stamps)
        current_index = abs(_CANDIDATE_OFFSETS_S - self.offset_s).argmin()
        variances = np.where(is_covered, variances, variances[:, [current_index]])
        worst = variances.max(axis=1, where=is_feasible, initial=0)
        best = variances.min(axis=1, where=is_feasible, initial=np.inf)
        # The logarithm limits the weight of a window in which the face itself jumped.
        return np.log(variances), worst >= _MIN_RESIDUAL_RATIO * best

    def _compute_median_lead(self) -> float:
        return float(np.median(self._stamp_leads_s)) if self._stamp_leads_s else 0.0
