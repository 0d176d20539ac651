"""Decides which faces may have an identity under `require_live`."""

import logging
from dataclasses import replace
from weakref import WeakSet

from face_svm_ros.recognition.segment import Segment
from face_svm_ros.results import get_track_number
from face_svm_ros.signals.stage import SignalsStage
from face_svm_ros.stage_data import Detection, Detections
from face_svm_ros.svm.settings import ModelSettings
from face_svm_ros.vision.depth import DepthImage

logger = logging.getLogger(__name__)

_SIGNALS_TIMEOUT_S = 5.0


class LivenessGate:
    """Runs its own signals stage on each face until that face is live.

    Evidence belongs to an identity segment and not to a track, so a print that replaces a live face
    on the same track must give its own.
    """

    def __init__(self, settings: ModelSettings) -> None:
        self._live_segments: WeakSet[Segment] = WeakSet()
        self._stage = SignalsStage(settings)
        self._segments: dict[int, Segment] = {}  # Of the previous frame, by track id.
        self._unmeasured_s: dict[int, float] = {}  # Time without signals, by track id.
        self._has_warned = False

    def select_live_tracks(
        self, detections: Detections, depth: DepthImage | None, segments: dict[int, Segment]
    ) -> set[int]:
        """Process a stream's next frame. `segments` holds each track's segment, by track id."""
        # Omitting a track for the frame in which its segment changes clears its state in the stage.
        pending = [
            face
            for face in detections.detections
            if (segment := segments[face.track_id]) not in self._live_segments
            and self._segments.get(face.track_id, segment) is segment
        ]
        self._segments, previous_s, self._unmeasured_s = segments, self._unmeasured_s, {}
        results = self._stage.process(replace(detections, detections=pending), depth)
        for face, signals in zip(pending, results, strict=True):
            if signals.live:
                self._live_segments.add(segments[face.track_id])
            elif signals.live is None and signals.eyes_open is None:
                duration_s = previous_s.get(face.track_id, 0.0) + detections.frame.elapsed
                self._unmeasured_s[face.track_id] = duration_s
                if duration_s > _SIGNALS_TIMEOUT_S:
                    self._warn_once(face)
        return {key for key, segment in segments.items() if segment in self._live_segments}

    def _warn_once(self, face: Detection) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "require_live: track %d (%.0f px) has given no signals for %g s, so it is not "
                "named and does not arrive; the face is too small, blurred or turned away",
                get_track_number(face.track_id),
                face.head.height,
                _SIGNALS_TIMEOUT_S,
            )
