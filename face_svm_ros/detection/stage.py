"""The detection stage: classifies the candidates, and assigns the faces to tracks."""

from dataclasses import replace

from face_svm_ros.detection.background import BackgroundModel, create_svc
from face_svm_ros.detection.classifier import CandidateClassifier
from face_svm_ros.detection.model import DetectorModel
from face_svm_ros.detection.observation import Observation, suppress_duplicates
from face_svm_ros.detection.settings import DetectionSettings
from face_svm_ros.detection.static_clutter import StaticClutterFilter, filter_image_background
from face_svm_ros.detection.tracker import Tracker
from face_svm_ros.results import NO_TRACK
from face_svm_ros.stage_data import Candidates, Detection, Detections
from face_svm_ros.svm.model_files import find_model_path, load_model
from face_svm_ros.svm.scores import logistic, logit


class DetectionStage:
    MODEL_NAME, BACKGROUND_MODEL_NAME = "detector", "background"

    def __init__(self, settings: DetectionSettings, epoch: int = 0) -> None:
        self.settings = settings
        model = load_model(DetectorModel, find_model_path(settings.models, self.MODEL_NAME))
        background_path = find_model_path(settings.models, self.BACKGROUND_MODEL_NAME)
        self._clutter_filter = StaticClutterFilter(load_model(BackgroundModel, background_path))
        if settings.learn_background != "never":
            create_svc()  # Import scikit-learn now, so that the import does not delay a frame.
        self._tracker = Tracker(epoch)
        self.classifier = CandidateClassifier(model)

    def process(self, candidates: Candidates) -> Detections:
        frame = candidates.frame
        observations = self._create_observations(candidates)
        if not frame.is_still_image:
            return self._filter_clutter(self._tracker.update(frame, observations, self.settings))
        detections = [
            Detection(NO_TRACK, observation.head, score)
            for observation in suppress_duplicates(observations)
            if (score := logistic(observation.logit)) >= self.settings.min_score
        ]
        return Detections(frame, detections[: self.settings.max_faces], [])

    def reset_background(self) -> None:
        self._clutter_filter = StaticClutterFilter(self._clutter_filter.model)

    def _create_observations(self, candidates: Candidates) -> list[Observation]:
        observations = self.classifier.classify_frame(candidates)
        if candidates.frame.is_still_image and self.settings.learn_background == "always":
            model, threshold = self._clutter_filter.model, logit(self.settings.min_score)
            return filter_image_background(model, candidates.image_regions, observations, threshold)
        return observations

    def _filter_clutter(self, result: Detections) -> Detections:
        if result.frame.reset:
            self.reset_background()
        if self.settings.learn_background == "never":
            return result
        threshold = logit(self.settings.min_score)
        kept = self._clutter_filter.filter_detections(result.frame, result.detections, threshold)
        return replace(result, detections=kept)
