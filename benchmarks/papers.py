"""Reproduces the tables of both papers, with their recipes and with the default models."""

import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from accuracy import find_best_match
from background import compute_karthik_table
from baselines import MOST_ACCURATE_BASELINE, create_detector
from identity import compute_li_table_3
from public_datasets import Portrait, PublicDatasets
from reporting import Rows, print_table
from scene_renderer import FPS, PlacedFace, SceneRenderer

from face_svm_ros import FacePipeline, Settings
from face_svm_ros.cli.parameter_files import read_settings
from face_svm_ros.detection.model import POSE_BINS, DetectorModel
from face_svm_ros.media.images import read_image
from face_svm_ros.media.sources import open_source
from face_svm_ros.pipeline import create_detection_stage, create_pose_stage
from face_svm_ros.pose.cascade import PoseModel
from face_svm_ros.stage_data import Candidate
from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.training.detection.dataset import DatasetSplit, FaceExample, Sampler, Scene
from face_svm_ros.training.paper.detection import (
    WINDOW,
    bootstrap_detectors,
    crop_faces,
    fit_pose_estimators,
    mirror_alternate_crops,
)
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Tile

PAPER_YAML = Path(__file__).parents[1] / "config" / "paper.yaml"

# By PCA dimension: the support vector counts for yaw and tilt, then their errors in degrees.
LI_TABLE_1 = {
    5: (535, 164, 15.48, 9.77),
    10: (284, 99, 12.12, 7.67),
    20: (241, 108, 11.06, 8.69),
    30: (225, 130, 10.23, 8.78),
    50: (247, 163, 9.02, 10.51),
    100: (274, 186, 10.20, 9.06),
}
# The support vector count of each pose bin's SVC.
LI_TABLE_2 = {"frontal up": 188, "frontal down": 152, "profile up": 169, "profile down": 159}


class UngatedDetectorModel(DetectorModel):
    """Scores each patch with the maximum of all four SVCs, regardless of its pose."""

    def compute_outputs(self, features: Features, candidates: Sequence[Candidate]) -> Floats:
        return self.svm(features).max(axis=1)


class AblationModels(NamedTuple):
    single_svc: DetectorModel
    ungated: UngatedDetectorModel


def select_portraits(datasets: PublicDatasets, is_test: bool) -> list[Portrait]:
    """Return the portraits within the paper's tilt range of 30 degrees."""
    portraits = datasets.select_portraits(is_test)
    return [portrait for portrait in portraits if abs(portrait.pitch) <= 30]


def load_examples(datasets: PublicDatasets, is_test: bool) -> list[FaceExample]:
    examples = []
    for portrait in select_portraits(datasets, is_test):
        head = Head.from_box(portrait.box, portrait.yaw, portrait.pitch)
        tile = Tile.from_head(read_image(portrait.path), head, 1.3 * head.height)
        examples.append(
            FaceExample(tile, head, has_pose=True, has_precise_pose=True, is_tight_crop=False)
        )
    return examples


def measure_pose_errors(datasets: PublicDatasets, settings: Settings) -> Floats:
    """Return the pipeline's mean absolute yaw and pitch errors on the test portraits."""
    pipeline, errors = FacePipeline(replace(settings, min_face=80)), []
    for portrait in select_portraits(datasets, is_test=True):
        if face := find_best_match(pipeline.detect(read_image(portrait.path)), portrait.box, 0.2):
            errors.append((face.yaw_deg - portrait.yaw, face.pitch_deg - portrait.pitch))
    return np.abs(errors).mean(axis=0)


def reproduce_table_1(
    datasets: PublicDatasets, default_settings: Settings, aligner: PoseModel
) -> None:
    """Print the pose SVRs' support vector counts and errors, by PCA dimension."""
    rng = np.random.default_rng(0)
    train, test = (
        mirror_alternate_crops(crop_faces(load_examples(datasets, is_test), aligner, rng))
        for is_test in (False, True)
    )
    rows: Rows = []
    for dimension, published_values in LI_TABLE_1.items():
        pca, *svrs = fit_pose_estimators(train, dimension)
        features = pca.transform(WINDOW.compute_features(test.patches))
        errors = [
            round(np.abs(svr.predict(features) - targets).mean(), 1)
            for svr, targets in zip(svrs, (test.yaw, test.tilt), strict=True)
        ]
        measured_values = *(len(svr.support_) for svr in svrs), *errors
        pairs = zip(measured_values, published_values, strict=True)
        rows.append([dimension, *(f"{measured} ({published})" for measured, published in pairs)])
    shared_count = f"{len(aligner.fine.svm.support_vectors)}, shared"
    default_errors = measure_pose_errors(datasets, default_settings)
    rows.append(["default", shared_count, shared_count, *default_errors])
    print(
        f"\nTable 1: {len(train.yaw)} training faces, {len(test.yaw)} test faces. "
        "Li et al.'s values are in parentheses."
    )
    print_table(["PCA dimension", "Yaw SVs", "Tilt SVs", "Yaw error", "Tilt error"], rows)


def reproduce_table_2(
    datasets: PublicDatasets, paper_settings: Settings, aligner: PoseModel
) -> AblationModels:
    """Print the size of each pose bin's SVC, and return two ablations trained on the same data."""
    rng, paths = np.random.default_rng(0), datasets.list_backgrounds("train_backgrounds")[::40]
    scenes = [Scene(cv2.cvtColor(read_image(path), cv2.COLOR_BGR2GRAY), []) for path in paths]
    crops = crop_faces(load_examples(datasets, is_test=False), aligner, rng, copy_count=2)
    inputs = Sampler(DatasetSplit([], scenes), rng), create_pose_stage(paper_settings).model, crops
    _, svcs = bootstrap_detectors(*inputs, effort=1)
    single_svc_model, (single_svc,) = bootstrap_detectors(
        *inputs, effort=1, is_per_view=False, is_pose_gated=False
    )
    ungated_model, _ = bootstrap_detectors(*inputs, effort=1, is_pose_gated=False)
    rows: Rows = [
        [pose_bin, f"{svc.shape_fit_[0]} (980)", f"{len(svc.support_)} ({LI_TABLE_2[pose_bin]})"]
        for pose_bin, svc in zip(POSE_BINS, svcs, strict=True)
    ]
    rows.append(["one SVC for all views", single_svc.shape_fit_[0], len(single_svc.support_)])
    default_settings = replace(paper_settings, recipe="default")
    default_model = create_detection_stage(default_settings).classifier.model
    support_vector_count = sum(
        len(svm.support_vectors) for svm in (default_model.svm, *default_model.ensemble)
    )
    rows.append(["default, all four views", "see the model card", support_vector_count])
    print("\nTable 2. Li et al.'s values are in parentheses.")
    print_table(["Detector", "Training samples", "SVs"], rows)
    return AblationModels(single_svc_model, UngatedDetectorModel(**vars(ungated_model)))


def measure_pose_sequences(renderer: SceneRenderer, pipeline: FacePipeline) -> list[object]:
    """Stream each subject's second capture session, one pose per frame, with lateral motion."""
    yaws, pitches = range(-90, 91, 15), range(-30, 31, 15)
    poses = [(yaw, pitch) for row, pitch in enumerate(pitches) for yaw in yaws[:: (-1) ** row]]
    errors, recognition_outcomes, cpu_s = [], [], 0.0
    for index, background in enumerate(renderer.backgrounds):
        pipeline._detector.reset()
        for frame_index, pose in enumerate(poses):
            portrait = renderer.get_portrait(index + len(renderer.sessions) // 2, *pose)
            placed_face = PlacedFace(portrait, 320 + 60 * math.sin(frame_index / 8), 220, 170)
            image = renderer.render_frame(background, [placed_face])
            start_time = time.process_time()
            face = placed_face.find_match(pipeline.process(image, frame_index / FPS))
            cpu_s += time.process_time() - start_time
            if face:
                errors.append((face.pitch_deg - portrait.pitch, face.yaw_deg - portrait.yaw))
                if max(map(abs, pose)) <= 15:
                    recognition_outcomes.append(face.name == portrait.name)
    frame_count = len(renderer.backgrounds) * len(poses)
    return [
        frame_count,
        *np.abs(errors).mean(axis=0),
        f"{len(errors)} ({len(errors) / frame_count:.0%})",
        len(recognition_outcomes),
        f"{sum(recognition_outcomes)} ({np.mean(recognition_outcomes):.0%})",
        1e3 * cpu_s / frame_count,
    ]


def enroll_ten_subjects(datasets: PublicDatasets, settings: Settings) -> None:
    """Enroll p06 to p15 from nine frontal images each, cropped by the detector under test."""
    gallery = FacePipeline(replace(settings, min_face=90)).gallery
    for name in (f"p{number:02}" for number in range(6, 16)):
        gallery.enrol(name, datasets.read_frontal_images(name, series=1), force=True)


def reproduce_table_4(
    datasets: PublicDatasets,
    default_settings: Settings,
    paper_settings: Settings,
    ablations: AblationModels,
) -> None:
    """Print end-to-end results on synthetic sequences."""

    def create_paper_pipeline(model: DetectorModel | None = None, **overrides: Any) -> FacePipeline:
        pipeline = FacePipeline(replace(paper_settings, **overrides))
        if model is not None:
            pipeline._detector.detection.classifier.model = model
        return pipeline

    enroll_ten_subjects(datasets, default_settings)
    enroll_ten_subjects(datasets, paper_settings)
    pipelines = {
        "default": FacePipeline(default_settings),
        "paper recipe": create_paper_pipeline(),
        "... one SVC for all views": create_paper_pipeline(ablations.single_svc),
        "... all four SVCs on every patch": create_paper_pipeline(ablations.ungated),
        "... no Pose Change Smoothing": create_paper_pipeline(max_pose_change=180),
        "... no motion or skin cues": create_paper_pipeline(use_motion=False, skin_only=False),
    }
    portraits, backgrounds = datasets.select_portraits(), datasets.read_indoor_backgrounds(5)
    rows: Rows = [["Li et al.", 700, 9.7, 10.3, "691 (99%)", 257, "239 (93%)", 271]]
    for name, pipeline in pipelines.items():
        renderer = SceneRenderer(portraits, backgrounds)
        rows.append([name, *measure_pose_sequences(renderer, pipeline)])
    renderer = SceneRenderer(portraits, [np.full_like(image, 200) for image in backgrounds])
    metrics = measure_pose_sequences(renderer, create_paper_pipeline())
    rows.append(["... uniform background", *metrics])
    print("\nTable 4.")
    columns = "Frames", "Tilt error", "Yaw error", "Detected", "Frontal", "Recognized"
    print_table(["", *columns, "ms per frame"], rows)


def print_real_video_table(
    datasets: PublicDatasets, default_settings: Settings, paper_settings: Settings
) -> None:
    """Print results on real head turns, with the most accurate baseline as the ground truth."""
    baseline = create_detector(MOST_ACCURATE_BASELINE, datasets.image_directory)
    directory = datasets.media_directory / "intel" / "head_turns"
    clips = [
        [frame.image for frame in open_source(directory / f"{name}.gif")]
        for name in ("female", "male")
    ]
    true_faces_by_clip = [
        [max(baseline(image, 0), key=lambda face: face.box[3]) for image in clip] for clip in clips
    ]
    min_height = min(face.box[3] for faces in true_faces_by_clip for face in faces)
    paper_settings = replace(paper_settings, min_face=round(0.75 * min_height))
    variants = {
        "default": default_settings,
        "paper recipe": paper_settings,
        "... no Pose Change Smoothing": replace(paper_settings, max_pose_change=180),
    }
    frame_count = sum(map(len, clips))
    rows: Rows = []
    for name, settings in variants.items():
        errors, cpu_s = [], 0.0
        for clip, true_faces in zip(clips, true_faces_by_clip, strict=True):
            pipeline = FacePipeline(settings)
            # The clips are 12 fps. Stamps at 30 fps make the paper's gate of 20 degrees apply.
            for index, (image, truth) in enumerate(zip(clip, true_faces, strict=True)):
                start_time = time.process_time()
                face = find_best_match(pipeline.process(image, 1 + index / FPS), truth.box, 0.3)
                cpu_s += time.process_time() - start_time
                if face:
                    errors.append((face.pitch_deg - truth.pitch_deg, face.yaw_deg - truth.yaw_deg))
        mean_errors, recall = np.abs(errors).mean(axis=0), len(errors) / frame_count
        rows.append([name, frame_count, *mean_errors, recall, 1e3 * cpu_s / frame_count])
    print("\nReal video with smooth head motion.")
    print_table(["", "Frames", "Tilt error", "Yaw error", "Detected", "ms per frame"], rows)


def main() -> None:
    arguments = PublicDatasets.create_parser(__doc__).parse_args()
    datasets = PublicDatasets.from_arguments(arguments)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as directory:
        default_settings = Settings(models=arguments.models, gallery=f"{directory}/default.db")
        paper_settings = replace(
            read_settings(PAPER_YAML),
            models=default_settings.models,
            min_face=130,
            gallery=f"{directory}/paper.db",
        )
        aligner = create_pose_stage(default_settings).model
        reproduce_table_1(datasets, default_settings, aligner)
        ablations = reproduce_table_2(datasets, paper_settings, aligner)
        print("\nTable 3.")
        print_table(*compute_li_table_3(datasets, default_settings))
        reproduce_table_4(datasets, default_settings, paper_settings, ablations)
        print_real_video_table(datasets, default_settings, paper_settings)
        print("\nKarthik and Rajagopalan: false positives at equal recall.")
        print_table(*compute_karthik_table(datasets, default_settings))


if __name__ == "__main__":
    main()
