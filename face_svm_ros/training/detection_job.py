"""Trains the detection models in dependency order."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from face_svm_ros.pose.cascade import PoseModel
from face_svm_ros.pose.scan import ScanModel
from face_svm_ros.svm.model_files import (
    find_model_path,
    load_model,
    save_model,
    select_model_directory,
)
from face_svm_ros.training.detection.background import train_background
from face_svm_ros.training.detection.dataset import DatasetSplit, Sampler
from face_svm_ros.training.detection.detector import train_detector
from face_svm_ros.training.detection.pose import train_pose
from face_svm_ros.training.detection.scan import train_scan
from face_svm_ros.training.paper.detection import train_paper_models


def train_detection_models(
    splits: tuple[DatasetSplit, DatasetSplit],
    output_directory: Path,
    stages: Collection[str],
    recipe: str = "default",
    seed: int = 0,
    effort: float = 1.0,
) -> None:
    """Each stage uses the earlier stages' models in `output_directory`, or the shipped ones."""
    training, validation = splits

    def create_sampler(stage_index: int, split: DatasetSplit = training) -> Sampler:
        """Each stage has its own generator, so that training it alone gives the same model."""
        return Sampler(split, np.random.default_rng([seed, stage_index]))

    def load_stage[Model](model_class: type[Model], stage: str) -> Model:
        directory = select_model_directory(output_directory)
        return load_model(model_class, find_model_path(directory, stage))

    def save_stage(stage: str, model: object) -> None:
        save_model(model, output_directory / f"{stage}.npz")

    if recipe == "paper":
        aligner = load_stage(PoseModel, "pose")
        for stage, model in train_paper_models(create_sampler(0), aligner, effort, stages):
            save_stage(f"{stage}_paper", model)
        return
    if "scan" in stages:
        save_stage("scan", train_scan(create_sampler(0), effort))
    if "pose" in stages:
        save_stage("pose", train_pose(create_sampler(1), load_stage(ScanModel, "scan"), effort))
    if "detector" in stages:
        scan_model, pose_model = load_stage(ScanModel, "scan"), load_stage(PoseModel, "pose")
        samplers = create_sampler(2), create_sampler(2, validation)
        save_stage("detector", train_detector(*samplers, scan_model, pose_model, effort))
    if "background" in stages:
        save_stage("background", train_background(create_sampler(3), effort))
