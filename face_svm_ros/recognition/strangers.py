"""Creates ids for faces that are not enrolled, and re-identifies a stranger who returns.

Only one embedding is kept for each stranger, and only in memory.
"""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from face_svm_ros.recognition.thresholds import Thresholds
from face_svm_ros.results import EPOCH_SHIFT
from face_svm_ros.svm.arrays import Floats, l2_normalize

MAX_STRANGERS = 200
_UPDATE_RATE = 0.2


@dataclass
class _Stranger:
    vector: Floats
    absence_s: float = 0.0


class StrangerCache:
    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._strangers: dict[str, _Stranger] = {}
        self._id_counter = itertools.count(1)

    def __len__(self) -> int:
        return len(self._strangers)

    def create_id(self, track_id: int) -> str:
        """Return a new id. The random epoch of `track_id` makes it unique across nodes and runs."""
        epoch, number = track_id >> EPOCH_SHIFT, next(self._id_counter)
        return f"s{epoch}_{number}" if epoch else f"s{number}"

    def find_stranger(self, vector: Floats, excluded: Collection[str]) -> tuple[str | None, bool]:
        """Return the id that `vector` matches, if any, and whether it rejects every stranger."""
        similarity, stranger_id = max(
            (
                (stranger.vector.dot(vector), key)
                for key, stranger in self._strangers.items()
                if key not in excluded
            ),
            default=(-math.inf, None),
        )
        # A returning stranger scores high, so the threshold for a full cache loses few matches.
        is_match = similarity > self._thresholds.scale_to_gallery(MAX_STRANGERS).match
        is_new = similarity < self._thresholds.scale_to_gallery(len(self)).reject
        return stranger_id if is_match else None, is_new

    def update_stranger(self, stranger_id: str, vector: Floats) -> None:
        if stranger := self._strangers.get(stranger_id):
            # Like a person's SVC, the running mean keeps the length of one embedding.
            mean = stranger.vector + _UPDATE_RATE * (vector - stranger.vector)
            stranger.vector = l2_normalize(mean) * max(map(np.linalg.norm, (mean, vector)))
            return
        if len(self) == MAX_STRANGERS:
            oldest_id = max(self._strangers, key=lambda key: self._strangers[key].absence_s)
            self.forget_stranger(oldest_id)
        self._strangers[stranger_id] = _Stranger(vector)

    def forget_stranger(self, stranger_id: str) -> None:
        self._strangers.pop(stranger_id, None)

    def expire_strangers(
        self, visible_ids: Collection[str], elapsed_s: float, timeout_s: float
    ) -> None:
        """`visible_ids` are those of the last frame, which was `elapsed_s` ago."""
        for stranger_id, stranger in list(self._strangers.items()):
            previous_s = 0.0 if stranger_id in visible_ids else stranger.absence_s
            stranger.absence_s = elapsed_s + previous_s
            if stranger.absence_s > timeout_s:
                del self._strangers[stranger_id]
