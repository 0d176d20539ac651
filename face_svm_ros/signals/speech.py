"""Decides from the lips' recent motion whether a person is speaking."""

from face_svm_ros.signals.parts import MOUTH, PartEstimate
from face_svm_ros.signals.time_series import TimeSeries, compute_velocity_features
from face_svm_ros.svm.kernel_svm import KernelSvm

WINDOW_S, RATE_HZ = 1.0, 15.0
VELOCITY_UNIT = 0.003  # Head heights per sample.

_MIN_DURATION_S = 0.2
_HYSTERESIS = 0.2  # Of the SVC's output.


def get_lip_measures(mouth: PartEstimate) -> list[float]:
    return [mouth.outputs[name] for name in MOUTH.regressor_names]


class SpeechDetector:
    def __init__(self, svc: KernelSvm) -> None:
        self._svc = svc
        self._lips = TimeSeries(WINDOW_S, RATE_HZ)
        self._is_speaking = False

    def update_speaking(self, time_s: float, mouth: PartEstimate | None) -> bool | None:
        if mouth:
            self._lips.append_values(time_s, get_lip_measures(mouth))
        if self._lips.get_duration(time_s) < _MIN_DURATION_S:
            self._is_speaking = False
            return None
        score = self._svc(compute_velocity_features(self._lips.resample_window(), VELOCITY_UNIT))
        self._is_speaking = score.item() > (-_HYSTERESIS if self._is_speaking else _HYSTERESIS)
        return self._is_speaking
