"""The pipeline of the four stages, and the factories that select each stage's implementation."""

import logging
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from face_svm_ros.detection.settings import DetectionSettings
from face_svm_ros.detection.stage import DetectionStage
from face_svm_ros.errors import InputError
from face_svm_ros.face_signals import FaceSignals
from face_svm_ros.gallery.enroller import Enroller
from face_svm_ros.gallery.gallery import Gallery
from face_svm_ros.identification import FaceIdentifier
from face_svm_ros.paper.detection import PaperDetectionStage
from face_svm_ros.paper.pose import PaperPoseStage
from face_svm_ros.paper.recognition import PaperRecognitionStage, load_paper_model
from face_svm_ros.pose.settings import PoseSettings
from face_svm_ros.pose.stage import PoseStage
from face_svm_ros.recognition.model import load_identity_model
from face_svm_ros.recognition.settings import RecognitionSettings
from face_svm_ros.recognition.stage import RecognitionStage
from face_svm_ros.results import Event, Face, Visitor
from face_svm_ros.segmentation.regions import create_still_image_regions
from face_svm_ros.segmentation.stage import SegmentationStage
from face_svm_ros.settings import Settings
from face_svm_ros.signals.stage import SignalsStage
from face_svm_ros.stage_data import Candidates, Detections, Track
from face_svm_ros.vision.depth import DepthImage, validate_depth
from face_svm_ros.vision.regions import crop_face
from face_svm_ros.vision.tile import Pixels

logger = logging.getLogger(__name__)


class FacePipeline:
    """Detects, tracks and identifies the faces of one camera. It is not thread-safe.

    `gallery` enrolls, lists, renames, merges and deletes the people that it can identify. With
    `signals`, it also estimates each face's social signals.
    """

    def __init__(self, settings: Settings | None = None, *, signals: bool = False) -> None:
        self._settings = settings or Settings()
        self._detector = FaceDetector(self._settings)
        enroller = create_enroller(self._settings)
        enroller.classifiers.refresh()
        self._identifier = create_identifier(self._settings, enroller)
        self._events: list[Event] = []
        self._signals_stage = SignalsStage(self._settings) if signals else None
        self._signals: list[FaceSignals] | None = [] if signals else None
        self.gallery = Gallery(enroller)

    def process(
        self, image: Pixels, stamp: float, camera_info: Any = None, depth: DepthImage | None = None
    ) -> list[Face]:
        """Return the faces in a stream's next `image` (uint8 BGR or grayscale).

        `stamp` is the capture time in seconds. Distances are more accurate with `camera_info` (a
        `sensor_msgs/CameraInfo`), and with a `depth` image that is registered to `image`, in
        uint16 millimeters or float meters.
        """
        if depth is not None:
            validate_depth(depth)
        camera_info_cache = self._identifier.camera_info_cache
        previous_error = camera_info_cache.error_message
        camera_info_cache.update(camera_info, self._settings)
        detections = self._detector.track_faces(image, stamp)
        faces, self._events = self._identifier.process(detections, depth)
        self._update_signals(detections, depth)
        if self._settings.update_gallery:  # So that results do not depend on the worker's timing.
            self._identifier.learner.wait_until_idle()
        if camera_info_cache.error_message not in (previous_error, ""):
            logger.warning("%s", camera_info_cache.error_message)
        return faces

    def detect(self, image: Pixels) -> list[Face]:
        """Return the faces in a still image, by descending score. Stream state is not affected."""
        detections = self._detector.detect_faces(image)
        self._update_signals(detections)
        return self._identifier.process(detections).faces

    @property
    def signals(self) -> list[FaceSignals] | None:
        """One for each face that `process` or `detect` last returned. None without `signals`."""
        return self._signals

    @property
    def events(self) -> list[Event]:
        """The presence events of the last call to `process`."""
        return self._events

    @property
    def present(self) -> list[Visitor]:
        """The people who have arrived and not yet left."""
        return self._identifier.get_visitors()

    def configure(self, settings: Settings) -> None:
        """Apply `settings`. Raise `InputError` if a parameter that is not live differs."""
        if names := self._settings.get_read_only_changes(settings):
            raise InputError(f"{names[0]} cannot change while running; make a new FacePipeline")
        self._settings = settings
        self._identifier.configure(settings)
        self._detector.configure(settings)

    def _update_signals(self, detections: Detections, depth: DepthImage | None = None) -> None:
        if self._signals_stage:
            self._signals = self._signals_stage.process(detections, depth)


class FaceDetector:
    """The first three stages: detection and tracking, without identification."""

    def __init__(self, settings: Settings, epoch: int = 0) -> None:
        self.segmentation = SegmentationStage(settings)
        self.pose = create_pose_stage(settings)
        self.detection = create_detection_stage(settings, epoch)
        self._tracks: list[Track] = []
        self.last_stage_data: tuple[Candidates, Detections] | None = None

    def track_faces(self, image: Pixels, stamp: float) -> Detections:
        """Detect and track faces in `image` (uint8 BGR or grayscale), taken at `stamp` seconds."""
        regions = self.segmentation.process(image, stamp, self._tracks)
        candidates = self.pose.process(regions)
        detections = self.detection.process(candidates)
        self._tracks, self.last_stage_data = detections.tracks, (candidates, detections)
        return detections

    def detect_faces(self, image: Pixels) -> Detections:
        """Detect faces in a still image. Every detection has a crop."""
        regions = create_still_image_regions(image, self.segmentation.settings)
        candidates = self.pose.process(regions)
        result = self.detection.process(candidates)
        cropped = [replace(face, crop=crop_face(image, face.head)) for face in result.detections]
        detections = replace(result, detections=cropped)
        self.last_stage_data = candidates, detections
        return detections

    def configure(self, settings: Settings) -> None:
        self.segmentation.settings = self.pose.settings = self.detection.settings = settings

    def reset(self) -> None:
        """Treat the next frame as the first of a new stream."""
        self.segmentation.reset()


def create_pose_stage(settings: PoseSettings) -> PoseStage:
    return {"default": PoseStage, "paper": PaperPoseStage}[settings.recipe](settings)


def create_detection_stage(settings: DetectionSettings, epoch: int = 0) -> DetectionStage:
    stage_class = {"default": DetectionStage, "paper": PaperDetectionStage}[settings.recipe]
    return stage_class(settings, epoch)


def create_enroller(settings: RecognitionSettings) -> Enroller:
    """Open the gallery. The first `classifiers.refresh()` loads its SVCs."""
    load_model = {"default": load_identity_model, "paper": load_paper_model}[settings.recogniser]
    specs = Settings.get_specs()
    values = {name: value for name, value in asdict(settings).items() if name in specs}
    create_detector = partial(FaceDetector, Settings(**values))
    return Enroller(settings.get_gallery_path(), load_model(settings.models), create_detector)


def create_identifier(settings: RecognitionSettings, enroller: Enroller) -> FaceIdentifier:
    stage_class = {"default": RecognitionStage, "paper": PaperRecognitionStage}[settings.recogniser]
    return FaceIdentifier(settings, enroller, stage_class)
