"""Prints detection, head pose and tracking accuracy, for this package and the YuNet baselines."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
from baselines import (
    THIS_PACKAGE,
    WEIGHTS_SUBDIRECTORY,
    YUNET_BASELINES,
    Detector,
    YunetDetector,
    create_detector,
)
from public_datasets import FaceLabel, PublicDatasets
from reporting import Rows, print_table

from face_svm_ros import Face, open_source
from face_svm_ros.evaluation.matching import compute_box_iou_matrix
from face_svm_ros.media.images import read_image
from face_svm_ros.media.tables import read_table
from face_svm_ros.results import Box
from face_svm_ros.segmentation.cues import compute_skin_mask

Metrics = dict[str, object]
DetectorFactory = Callable[..., Detector]


def find_best_match(faces: Sequence[Face], box: Box, min_iou: float) -> Face | None:
    ious = compute_box_iou_matrix([box], [face.box for face in faces])[0]
    return faces[ious.argmax()] if len(faces) and ious.max() >= min_iou else None


def create_reference_detector(datasets: PublicDatasets) -> YunetDetector:
    weights_directory = datasets.image_directory / WEIGHTS_SUBDIRECTORY
    return YunetDetector(weights_directory, is_fast=False, score_threshold=0.75, has_pose=False)


def match_at_false_positive_rate(
    results: Sequence[tuple[list[Face], list[FaceLabel]]],
    false_positives_per_image: float,
    min_iou: float = 0.4,
) -> list[tuple[FaceLabel, bool]]:
    """Return each label of 48 px or more, and whether it is detected at that operating point."""
    false_positive_scores, scored_labels = [], []
    for faces, labels in results:
        scores = np.full(len(labels), -1.0)  # Negative until the label is matched.
        label_boxes = [label.box for label in labels]
        for face in sorted(faces, key=lambda face: -face.score):
            ious = compute_box_iou_matrix([face.box], label_boxes)[0] * (scores < 0)
            if len(labels) and ious.max() >= min_iou:
                scores[ious.argmax()] = face.score
            else:
                false_positive_scores.append(face.score)
        scored_labels += [
            (label, score)
            for label, score in zip(labels, scores, strict=True)
            if label.box[3] >= 48
        ]
    allowed_count = int(false_positives_per_image * len(results))
    threshold = -0.5
    if len(false_positive_scores) > allowed_count:
        threshold = sorted(false_positive_scores, reverse=True)[allowed_count]
    return [(label, score > threshold) for label, score in scored_labels]


def measure_fddb(datasets: PublicDatasets, factory: DetectorFactory) -> Metrics:
    detector = factory(min_face=32, is_still_image=True, include_low_scores=True)
    results = [
        (detector(read_image(path), 0), labels)
        for path, labels in datasets.read_face_labels("test_fddb").items()
    ]
    outcomes = match_at_false_positive_rate(results, 0.05)
    metrics: Metrics = {"FDDB recall": np.mean([is_hit for _, is_hit in outcomes])}
    for min_height, max_height in (48, 80), (80, 160), (160, 999):
        hits = [is_hit for label, is_hit in outcomes if min_height <= label.box[3] < max_height]
        metrics[f"... faces of {min_height} to {max_height} px"] = np.mean(hits)
    return metrics


def measure_backgrounds(datasets: PublicDatasets, factory: DetectorFactory) -> Metrics:
    detector = factory(is_still_image=True)
    counts = [len(detector(read_image(path), 0)) for path in datasets.list_backgrounds()]
    return {"False positives per image": np.mean(counts)}


def measure_outdoors(datasets: PublicDatasets, factory: DetectorFactory) -> Metrics:
    """Count false positives in streets and landscapes, upscaled to a camera's resolution."""
    detector = factory(is_still_image=True)
    table = read_table(datasets.image_directory / "more" / "test_outdoors.csv", ("image",))
    counts = [
        len(detector(cv2.resize(read_image(path), None, fx=2, fy=2), 0))
        for path in table.get_paths("image", datasets.image_directory)
    ]
    return {"False positives per image, outdoors": np.mean(counts)}


def measure_masks(datasets: PublicDatasets, factory: DetectorFactory) -> Metrics:
    detector, hits = factory(is_still_image=True), []
    for path, labels in datasets.read_face_labels("test_masks", "masked").items():
        if boxes := [label.box for label in labels if label.tag == "1" and label.box[3] >= 64]:
            faces = detector(read_image(path), 0)
            hits += [find_best_match(faces, box, 0.3) is not None for box in boxes]
    return {"Recall of masked faces": np.mean(hits)}


def measure_edges(datasets: PublicDatasets, factory: DetectorFactory) -> Metrics:
    """Measure recall on Caltech images, cropped so that 45% of the face is outside the image.

    Caltech's boxes are loose, so the ground truth is YuNet-n's box in the uncropped image.
    """
    detector, hits_by_edge = factory(is_still_image=True), defaultdict(list)
    reference_detector = create_reference_detector(datasets)
    for path in list(datasets.read_face_labels("test_caltech"))[::2]:
        image = read_image(path)
        x, y, width, height = max(reference_detector(image), key=lambda face: face.box[3]).box
        left, right = round(x + 0.45 * width), round(x + 0.55 * width)
        top, bottom = round(y + 0.45 * height), round(y + 0.55 * height)
        crops = {
            "left": (image[:, left:], (x - left, y)),
            "right": (image[:, :right], (x, y)),
            "top": (image[top:], (x, y - top)),
            "bottom": (image[:bottom], (x, y)),
        }
        for edge, (crop, corner) in crops.items():
            match = find_best_match(detector(crop, 0), (*corner, width, height), 0.3)
            hits_by_edge[edge].append(match is not None)
    return {
        f"Recall with 45% truncated at the {edge} edge": np.mean(hits)
        for edge, hits in hits_by_edge.items()
    }


def measure_sideways(datasets: PublicDatasets, factory: DetectorFactory) -> Metrics:
    """Measure recall on Caltech images, rotated by 90 degrees in alternating directions."""
    detector, hits = factory(is_still_image=True), []
    for index, (path, (label, *_)) in enumerate(datasets.read_face_labels("test_caltech").items()):
        image = read_image(path)
        (rows, columns), (x, y, width, height) = image.shape[:2], label.box
        rotation, corner = (
            (cv2.ROTATE_90_CLOCKWISE, (rows - y - height, x)),
            (cv2.ROTATE_90_COUNTERCLOCKWISE, (y, columns - x - width)),
        )[index % 2]
        faces = detector(cv2.rotate(image, rotation), 0)
        hits.append(find_best_match(faces, (*corner, height, width), 0.3) is not None)
    return {"Recall at 90 degrees of roll": np.mean(hits)}


def measure_false_tracks(datasets: PublicDatasets, factory: DetectorFactory) -> Metrics:
    """Count the tracks in Intel's clips of people that never overlap a YuNet-n detection."""
    reference_detector = create_reference_detector(datasets)
    false_track_count = 0
    for path in sorted((datasets.media_directory / "intel" / "people").glob("*/*")):
        detector, tracks, true_tracks = factory(), set(), set()
        for index, frame in enumerate(open_source(path)):
            for face in detector(frame.image, index / 30):
                tracks.add(face.track)
                if face.track not in true_tracks and find_best_match(
                    reference_detector(frame.image), face.box, 0.3
                ):
                    true_tracks.add(face.track)
        false_track_count += len(tracks - true_tracks)
    return {"False tracks in Intel's clips of people": false_track_count}


def measure_aflw2000(datasets: PublicDatasets, factory: DetectorFactory) -> Metrics:
    detector = factory(min_face=80, is_still_image=True)
    rows = []
    for path, (label, *_) in datasets.read_face_labels("test_aflw2000").items():
        face = find_best_match(detector(read_image(path), 0), label.box, 0.3)
        angles = (face.yaw_deg, face.pitch_deg, face.roll_deg) if face else (np.nan,) * 3
        rows.append((abs(label.angles[0]), *np.abs(np.subtract(angles, label.angles))))
    yaw, errors = np.array(rows)[:, 0], np.array(rows)[:, 1:]
    is_detected = ~np.isnan(errors[:, 0])
    yaw_bins = {"0 to 30": yaw <= 30, "30 to 60": (yaw > 30) & (yaw <= 60), "over 60": yaw > 60}
    metrics: Metrics = {"AFLW2000 recall": is_detected.mean()}
    for name, mask in yaw_bins.items():
        metrics[f"... recall, yaw {name}"] = is_detected[mask].mean()
    metrics["Pose error, degrees"] = np.nanmean(errors)
    metrics["... yaw / pitch / roll"] = " / ".join(
        f"{error:.1f}" for error in np.nanmean(errors, axis=0)
    )
    for name, mask in yaw_bins.items():
        metrics[f"... error, yaw {name}"] = np.nanmean(errors[mask])
    return metrics


def measure_otb(datasets: PublicDatasets, factory: DetectorFactory) -> Metrics:
    recalls, track_counts = [], []
    for name in "david", "faceocc2":
        detector = factory()
        frames, boxes = datasets.read_otb_sequence(name)
        matches = [
            find_best_match(detector(frame, index / 30), box, 0.3)
            for index, (frame, box) in enumerate(zip(frames, boxes, strict=True))
        ]
        recalls.append(np.mean([face is not None for face in matches]))
        track_counts.append(len({face.track for face in matches if face and face.track}) or "none")
    return {"OTB recall": np.mean(recalls), "Track ids": "{} and {}".format(*track_counts)}


def measure_fairface(datasets: PublicDatasets, factory: DetectorFactory) -> Metrics:
    """Measure recall by group. The crops are tight, so each is padded by half of its size."""
    detector = factory(min_face=80, is_still_image=True)
    hits_by_group = defaultdict(list)
    for path, (label, *_) in datasets.read_face_labels("test_fairface", "group").items():
        image = read_image(path)
        padding = len(image) // 2
        padded_image = cv2.copyMakeBorder(image, *[padding] * 4, cv2.BORDER_REPLICATE)
        box = np.add(label.box, (padding, padding, 0, 0))
        match = find_best_match(detector(padded_image, 0), box, 0.3)
        hits_by_group[label.tag].append(match is not None)
    recalls = {group: np.mean(hits) for group, hits in sorted(hits_by_group.items())}
    metrics: Metrics = {"FairFace recall, range over groups": np.ptp(list(recalls.values()))}
    return metrics | {f"... {group}": recall for group, recall in recalls.items()}


def measure_skin_coverage(datasets: PublicDatasets) -> Rows:
    """Return, by group, the mean fraction of a face's central region that is in the skin mask."""
    coverage_by_group = defaultdict(list)
    for path, (label, *_) in datasets.read_face_labels("test_fairface", "group").items():
        x, y, width, height = label.box
        size = round(0.6 * width), round(0.6 * height)
        central_region = cv2.getRectSubPix(read_image(path), size, (x + width / 2, y + height / 2))
        coverage_by_group[label.tag].append(np.mean(compute_skin_mask(central_region) > 0))
    return [[group, np.mean(coverage)] for group, coverage in sorted(coverage_by_group.items())]


BENCHMARKS = {
    "fddb": measure_fddb,
    "masks": measure_masks,
    "edges": measure_edges,
    "backgrounds": measure_backgrounds,
    "outdoors": measure_outdoors,
    "aflw2000": measure_aflw2000,
    "otb": measure_otb,
    "false_tracks": measure_false_tracks,
    "sideways": measure_sideways,
    "fairface": measure_fairface,
}


def main() -> None:
    parser = PublicDatasets.create_parser(__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS, help="benchmarks to run"
    )
    parser.add_argument("--no-baselines", action="store_true", help="measure only this package")
    arguments = parser.parse_args()
    datasets = PublicDatasets.from_arguments(arguments)
    names = [THIS_PACKAGE] if arguments.no_baselines else [THIS_PACKAGE, *YUNET_BASELINES]
    factories = [
        partial(create_detector, name, datasets.image_directory, model_directory=arguments.models)
        for name in names
    ]
    rows = []
    for benchmark in arguments.only:
        columns = [BENCHMARKS[benchmark](datasets, factory) for factory in factories]
        rows += [[metric, *(column[metric] for column in columns)] for metric in columns[0]]
    print_table(["", *names], rows)
    if "fairface" in arguments.only:
        print_table(["Group", "Skin mask coverage"], measure_skin_coverage(datasets))


if __name__ == "__main__":
    main()
