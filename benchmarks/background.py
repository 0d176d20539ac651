"""Prints the effect of background learning on false positives and on recall, in synthetic video."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from accuracy import find_best_match
from public_datasets import VGA_SIZE, PublicDatasets
from reporting import Rows, print_table
from scene_renderer import FPS, PlacedFace, SceneRenderer

from face_svm_ros import FacePipeline, Settings
from face_svm_ros.detection.background import BackgroundModel, fit_background
from face_svm_ros.evaluation.matching import compute_box_iou_matrix
from face_svm_ros.media.images import read_image
from face_svm_ros.results import Box
from face_svm_ros.segmentation.regions import create_full_scan_regions
from face_svm_ros.svm.model_files import find_model_path, load_model
from face_svm_ros.vision.head import Head, non_max_suppression
from face_svm_ros.vision.regions import iterate_windows
from face_svm_ros.vision.tile import Pixels

ScoredBoxes = list[tuple[Box, float]]
_RECALLS = 0.8, 0.9, 0.95, 0.99


def create_pipeline_pair(settings: Settings, learning_mode: str = "streams") -> list[FacePipeline]:
    """Return a pipeline without background learning, and one with it."""
    return [
        FacePipeline(replace(settings, learn_background=mode)) for mode in ("never", learning_mode)
    ]


def select_hard_backgrounds(
    renderer: SceneRenderer, images: Iterable[Pixels], settings: Settings
) -> Iterator[Pixels]:
    """Yield the backgrounds that cause a false positive.

    Few images do, so each is also tried mirrored and center-cropped.
    """
    pipeline = FacePipeline(settings)
    for image in images:
        height, width = image.shape[:2]
        center_crop = image[height // 8 : -height // 8, width // 8 : -width // 8]
        for variant in image, image[:, ::-1], center_crop, center_crop[:, ::-1]:
            background = cv2.resize(variant, VGA_SIZE)
            if pipeline.detect(renderer.add_noise(background)):
                yield background
                break


def count_detections(
    renderer: SceneRenderer, background: Pixels, index: int, settings: Settings
) -> np.ndarray:
    """Count detections in 30 s of people who walk across `background`.

    The rows are without and with background learning. The columns are false positives, true
    positives and visible faces.
    """
    pipelines, counts = create_pipeline_pair(settings), np.zeros((2, 3), int)
    for frame_index in range(30 * FPS):
        walk_index, step = divmod(frame_index, 225)
        yaw = 15 * ((index + 3 * walk_index) % 13 - 6)
        portrait = renderer.get_portrait(index + walk_index, yaw)
        x, y, height = 8 * (step - 140), 150 + 50 * walk_index, 60 + 25 * walk_index
        placed_faces = [PlacedFace(portrait, x, y, height)] if -2 * height < x else []
        image = renderer.render_frame(background, placed_faces)
        for pipeline, row in zip(pipelines, counts, strict=True):
            faces = pipeline.process(image, frame_index / FPS)
            matches = [placed_face.find_match(faces) for placed_face in placed_faces]
            row[0] += sum(face not in matches for face in faces)
            if height < x < VGA_SIZE[0] - height / 2:
                row[1:] += matches != [None], 1
    return counts


def generate_static_scenes(renderer: SceneRenderer) -> Iterator[tuple[Pixels, PlacedFace]]:
    """Yield the worst case for background learning: a motionless face, present from the start."""
    for index in range(len(renderer.sessions)):
        for yaw, pitch, brightness in (0, 0, 0.15), (90, 0, 1), (-90, 0, 0.15), (-75, 30, 0.3):
            placed_face = PlacedFace(renderer.get_portrait(index, yaw, pitch), 320, 220, 80)
            scene = renderer.compose_frame(renderer.sample_background(), [placed_face])
            yield cv2.convertScaleAbs(scene, None, brightness), placed_face


def is_face_retained(
    renderer: SceneRenderer,
    scene: Pixels,
    placed_face: PlacedFace,
    pipeline: FacePipeline,
    duration_s: int,
) -> bool:
    """Stream `scene` at 10 fps, and return whether the face is reported in the last 10 frames."""
    matches = [
        placed_face.find_match(pipeline.process(renderer.add_noise(scene), frame_index / 10))
        for frame_index in range(10 * duration_s)
    ]
    return all(matches[-10:])


def select_low_confidence_faces(
    datasets: PublicDatasets, settings: Settings, table_name: str
) -> Iterator[tuple[Pixels, Box]]:
    """Yield each image with a labeled face that is detected at a score below 0.98, and its box."""
    pipeline = FacePipeline(settings)
    for path, labels in datasets.read_face_labels(table_name).items():
        image = read_image(path)
        faces = [face for face in pipeline.detect(image) if face.score < 0.98]
        for label in labels:
            if find_best_match(faces, label.box, 0.3):
                yield image, label.box
                break


def is_oscillating_face_retained(
    renderer: SceneRenderer, image: Pixels, box: Box, pipeline: FacePipeline, amplitude_px: float
) -> bool:
    """Return whether the face is reported after 8 s of sensor noise and horizontal oscillation."""
    renderer.rng = np.random.default_rng(0)  # The same noise with and without learning.
    for frame_index in range(80):
        transform = np.array([[1, 0, amplitude_px * math.sin(frame_index / 5)], [0, 1, 0]])
        shifted_image = cv2.warpAffine(
            image, transform, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE
        )
        faces = pipeline.process(renderer.add_noise(shifted_image), frame_index / 10)
    return find_best_match(faces, box, 0.3) is not None


def count_false_positives(results: Sequence[tuple[ScoredBoxes, Box]], recall: float) -> int | str:
    """Return the total over all images, at the score threshold that achieves `recall`."""
    true_positive_scores, false_positive_scores = [], []
    for scored_boxes, true_box in results:
        ious = compute_box_iou_matrix([true_box], [box for box, _ in scored_boxes])[0]
        scores = np.array([score for _, score in scored_boxes])
        true_positive_scores.append(scores[ious >= 0.25].max(initial=-np.inf))
        false_positive_scores += list(scores[ious < 0.1])
    threshold = np.quantile(true_positive_scores, 1 - recall, method="lower")
    if not np.isfinite(threshold):
        return "not reached"
    return int(np.sum(np.array(false_positive_scores) >= threshold))


def detect_with_eigenfaces(
    model: BackgroundModel, image: Pixels
) -> tuple[ScoredBoxes, ScoredBoxes]:
    """Return the detections of Karthik and Rajagopalan, without and with background learning."""
    windows = [
        (region.tile, head)
        for region in create_full_scan_regions(image, 100)[:2]
        for head in iterate_windows(region, 0.12)
    ]
    patches = [model.window.extract_patch(tile, head) for tile, head in windows]
    features, heads = model.window.compute_features(patches), [head for _, head in windows]
    classifier = fit_background(model, features)
    eigenface_boxes = _suppress_overlaps(heads, -model.compute_face_space_distances(features))
    if not classifier:
        return eigenface_boxes, eigenface_boxes
    return eigenface_boxes, _suppress_overlaps(heads, classifier(features))


def _suppress_overlaps(heads: list[Head], scores: np.ndarray) -> ScoredBoxes:
    indices = non_max_suppression(heads, scores.tolist(), 0.2)
    return [(heads[index].to_box(), scores[index]) for index in indices]


def compute_karthik_table(datasets: PublicDatasets, settings: Settings) -> tuple[list[str], Rows]:
    """Return the header and rows of a table of false positives at equal recall, on Caltech.

    Caltech's boxes are loose, so a true positive needs an IoU of only 0.25.
    """
    model = load_model(BackgroundModel, find_model_path(settings.models, "background_paper"))
    pipelines = create_pipeline_pair(replace(settings, min_score=0.02), "always")
    results = []
    for path, (label, *_) in datasets.read_face_labels("test_caltech").items():
        image = read_image(path)
        detections = list(detect_with_eigenfaces(model, image))
        for pipeline in pipelines:
            detections.append([(face.box, face.score) for face in pipeline.detect(image)])
        results.append([(scored_boxes, label.box) for scored_boxes in detections])
    method_names = (
        "Eigenfaces alone",
        "... with background learning",
        "Default detector",
        "... with background learning",
    )
    rows: Rows = [
        [name, *(count_false_positives(method_results, recall) for recall in _RECALLS)]
        for name, method_results in zip(method_names, zip(*results, strict=True), strict=True)
    ]
    return [f"In {len(results)} images", *(f"Recall {recall}" for recall in _RECALLS)], rows


def measure_moving_faces(
    renderer: SceneRenderer, images: Iterable[Pixels], settings: Settings
) -> Rows:
    backgrounds = list(select_hard_backgrounds(renderer, images, settings))
    counts = [
        count_detections(renderer, background, index, settings)
        for index, background in enumerate(backgrounds)
    ]
    false_positive_counts, true_positive_counts, face_counts = np.sum(counts, axis=0).T
    frame_count = 30 * FPS * len(backgrounds)
    return [
        [
            f"False positives in {frame_count} frames of {len(backgrounds)} backgrounds",
            *false_positive_counts,
        ],
        ["Recall of moving faces", *(true_positive_counts / face_counts)],
    ]


def measure_static_faces(renderer: SceneRenderer, settings: Settings) -> Rows:
    scenes = list(generate_static_scenes(renderer))
    row: list[object] = [f"Of {len(scenes)} motionless faces, reported after 20 s"]
    for mode in "never", "streams":
        mode_settings = replace(settings, learn_background=mode)
        outcomes = (
            is_face_retained(renderer, scene, placed_face, FacePipeline(mode_settings), 20)
            for scene, placed_face in scenes
        )
        row.append(sum(outcomes))
    return [row]


def measure_low_confidence_faces(
    renderer: SceneRenderer, faces: Sequence[tuple[Pixels, Box]], settings: Settings
) -> Rows:
    titles_by_amplitude = {
        1: f"Of {len(faces)} low-confidence faces that oscillate by 1 px, reported after 8 s",
        0: "... that are motionless",
    }
    rows: Rows = []
    for amplitude_px, title in titles_by_amplitude.items():
        outcomes = [
            [
                is_oscillating_face_retained(renderer, image, box, pipeline, amplitude_px)
                for pipeline in create_pipeline_pair(settings)
            ]
            for image, box in faces
        ]
        rows.append([title, *np.sum(outcomes, axis=0)])
    return rows


def main() -> None:
    parser = PublicDatasets.create_parser(__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the training data")
    arguments = parser.parse_args()
    datasets, settings = PublicDatasets.from_arguments(arguments), Settings(models=arguments.models)
    background_table = "train_backgrounds" if arguments.tuning else "test_backgrounds"
    face_table = "train_wider_boxes" if arguments.tuning else "test_fddb"
    renderer = SceneRenderer(
        datasets.select_portraits(is_test=not arguments.tuning),
        datasets.read_indoor_backgrounds(20, background_table),
    )
    images = map(read_image, datasets.list_backgrounds(background_table))
    rows = measure_moving_faces(renderer, images, settings)
    rows += measure_static_faces(renderer, settings)
    faces = list(itertools.islice(select_low_confidence_faces(datasets, settings, face_table), 72))
    rows += measure_low_confidence_faces(renderer, faces, settings)
    print_table(["", "Without learning", "With learning"], rows)


if __name__ == "__main__":
    main()
