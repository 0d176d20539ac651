"""The segmentation stage: selects the regions to scan in each frame."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

from face_svm_ros.errors import InputError
from face_svm_ros.segmentation.regions import create_full_scan_regions, validate_image
from face_svm_ros.segmentation.settings import SegmentationSettings
from face_svm_ros.segmentation.sweep import SweepScheduler
from face_svm_ros.stage_data import FrameInfo, Regions, Track, TrackRegion
from face_svm_ros.vision.frame_clock import NOMINAL_INTERVAL_S, FrameClock
from face_svm_ros.vision.tile import Pixels, Tile

_MAX_BACKWARD_JITTER_S = 0.25  # A stamp that goes back further starts a new stream.
_MAX_GAP_S = 2.0  # A longer gap starts a new stream, unless the camera is always this slow.
_MAX_TIMESTAMP_JUMP_S = 86400.0  # A larger jump is accepted only if the next stamp confirms it.
_FULL_SCAN_INTERVAL_S = 0.4  # At this frame interval or more, every frame gets a full scan.
_MIN_INTERVAL_S = 1e-3
_MAX_DISPLACEMENT_RATIO = 0.075  # The maximum prediction error per frame, over the image width.


class SegmentationStage:
    def __init__(self, settings: SegmentationSettings) -> None:
        self.settings = settings
        self._previous_frame: FrameInfo | None = None
        self._scheduler: SweepScheduler | None = None
        self._clock = FrameClock()
        self._time = 0.0  # The previous frame's stamp, or its expected value if it was an outlier.

    def reset(self) -> None:
        """Treat the next frame as the first of a new stream."""
        self._previous_frame = None

    def process(self, image: Pixels, stamp: float, tracks: Sequence[Track]) -> Regions:
        """Select the regions of `image`, given the detection stage's last `tracks`."""
        validate_image(image)
        if not isinstance(stamp, Real):
            raise InputError(f"a stamp must be a number of seconds, got {stamp!r}")
        frame = self._create_frame_info(image, stamp)
        track_regions = (
            [] if frame.reset else [_create_track_region(image, track, frame) for track in tracks]
        )
        scheduler = self._scheduler
        if frame.is_full_scan or scheduler is None or scheduler.settings != self.settings:
            frame = replace(frame, is_full_scan=True)
            sweep_regions = create_full_scan_regions(image, self.settings.min_face)
            self._scheduler = SweepScheduler(image, self.settings)
        else:
            tracked_heads = [region.track.head for region in track_regions]
            sweep_regions = scheduler.select_regions(image, tracked_heads)
            if self.settings.sweep_frames == 1:
                frame = replace(frame, is_full_scan=True)
        self._previous_frame = frame
        return Regions(frame, sweep_regions, track_regions)

    def _create_frame_info(self, image: Pixels, stamp: float) -> FrameInfo:
        """Derive the frame interval from `stamp`, and detect the start of a new stream."""
        height, width = image.shape[:2]
        previous = self._previous_frame
        reset = previous is None or (previous.width, previous.height) != (width, height)
        elapsed = stamp - self._time if previous else 0.0
        max_gap_s = self._clock.extend_timeout(_MAX_GAP_S)
        is_confirmed = previous is None or abs(stamp - previous.stamp) < max_gap_s
        is_plausible = abs(elapsed) < _MAX_TIMESTAMP_JUMP_S or is_confirmed
        is_outlier = not reset and (stamp == 0 or not is_plausible)
        if is_outlier and self._time:
            elapsed, self._time = 0.0, self._time + NOMINAL_INTERVAL_S
        else:
            self._time = stamp
        self._clock.add_frame(elapsed)
        reset |= elapsed < -_MAX_BACKWARD_JITTER_S or elapsed > max_gap_s
        if not _MIN_INTERVAL_S <= elapsed <= max_gap_s:
            elapsed = NOMINAL_INTERVAL_S
        is_full_scan = reset or elapsed >= _FULL_SCAN_INTERVAL_S
        return FrameInfo(stamp, elapsed, width, height, reset=reset, is_full_scan=is_full_scan)


def _create_track_region(image: Pixels, track: Track, frame: FrameInfo) -> TrackRegion:
    """Crop around the track's predicted position, with a margin for the prediction error."""
    head = track.predict_head(frame.elapsed)
    frames_since_update = min((track.time_since_update + frame.elapsed) / NOMINAL_INTERVAL_S, 2.0)
    max_displacement = _MAX_DISPLACEMENT_RATIO * frame.width * max(frames_since_update, 1.0)
    margin = min(max_displacement, 2.5 * head.height)
    crop = Tile.from_head(image, head, max(1.05 * head.height, 0.6 * head.height + margin))
    return TrackRegion(replace(track, head=head), crop)
