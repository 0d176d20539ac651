"""Prints each identity model's true and false positive identification rates (TPIR and FPIR)."""

import csv
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from identity_streams import measure_streams
from identity_trials import FaceImage, IdentityDatasets, ImagesByPerson, Recognizer
from people_tables import compute_light_angle
from public_datasets import TEST_SUBJECTS, PublicDatasets
from reporting import Column, Rows, format_rate, print_table
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from face_svm_ros import Settings
from face_svm_ros.recognition.classifiers import fit_svc
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.training.recognition.dataset import Split

GALLERY_SIZES = 1, 5, 50
MAX_CHILD_AGE = 12
Trial = tuple[ImagesByPerson, ImagesByPerson]
"""The images to enroll, and the probes."""


def slice_images(people: ImagesByPerson, start: int, stop: int) -> ImagesByPerson:
    return {name: images[start:stop] for name, images in people.items()}


def sample_trials(
    people: ImagesByPerson, sample_count: int, min_image_count: int, round_count: int
) -> Iterator[Trial]:
    """In each round, partition the people with `min_image_count` images into galleries of ten.

    Each person is enrolled from `sample_count` random images, and has up to 20 others as probes.
    """
    rng = np.random.default_rng(0)
    eligible_names = [name for name, images in people.items() if len(images) >= min_image_count]
    for _ in range(round_count):
        names = rng.permutation(eligible_names)
        for start in range(0, len(names) - 9, 10):
            shuffled = {
                name: rng.permutation(people[name]).tolist() for name in names[start : start + 10]
            }
            probes = slice_images(shuffled, sample_count, sample_count + 20)
            yield slice_images(shuffled, 0, sample_count), probes


def generate_test_only_protocols(datasets: IdentityDatasets) -> Iterator[tuple[str, list[Trial]]]:
    """Yield the protocols on Caltech and Pointing'04, which have no calibration split."""
    caltech = datasets.read_grouped_images("test_caltech")
    enrolled_names = [name for name in sorted(caltech) if len(caltech[name]) >= 14][::2]
    for title, count in ("Caltech, 10 people, 1 image each", 1), ("... 5 images each", 5):
        enrolled = {name: caltech[name][:count] for name in enrolled_names}
        probes = {
            name: images[count:] if name in enrolled else images for name, images in caltech.items()
        }
        yield title, [(enrolled, probes)]
    frontal = datasets.select_pointing_images(TEST_SUBJECTS, series=1, max_angle_deg=0)
    second_session = datasets.select_pointing_images(TEST_SUBJECTS, series=2)
    pitched = datasets.select_pitched_images(TEST_SUBJECTS)
    yield "Pointing'04, another capture session, 1 image each", [(frontal, second_session)]
    yield "... with the head 30 degrees down", [(frontal, pitched)]


def generate_protocols(datasets: IdentityDatasets) -> Iterator[tuple[str, Iterable[Trial]]]:
    """Yield the title and the trials of each TPIR measurement."""
    lfw = datasets.read_split("lfw")
    yield "LFW, 10 people, 1 image each", sample_trials(lfw, 1, min_image_count=11, round_count=10)
    yield "... 5 images each", sample_trials(lfw, 5, min_image_count=11, round_count=10)
    if datasets.split is Split.TEST:
        yield from generate_test_only_protocols(datasets)
    london = datasets.read_split("london")
    neutral, smiling = slice_images(london, 0, 1), slice_images(london, 1, 2)
    yield "London, smiling, all enrolled from 1 neutral image", [(neutral, smiling)]
    yale = datasets.read_split("yale_b", is_tight_crop=True)
    frontal, off_axis = select_by_light_angle(yale, 0, 0), select_by_light_angle(yale, 1, 50.5)
    yield "Yale B, lit up to 50 degrees off axis, enrolled in frontal light", [(frontal, off_axis)]
    rmfrd = datasets.read_split("rmfrd", is_tight_crop=True)
    bollywood = datasets.read_split("bollywood", is_tight_crop=True)
    groups = {
        "Chinese celebrities (RMFRD), some masked": rmfrd,
        "Indian celebrities (Bollywood), at 64 px": bollywood,
        "Children (FIW)": select_children(datasets),
    }
    for title, people in groups.items():
        yield f"{title}, 1 image each", sample_trials(people, 1, min_image_count=4, round_count=2)
        yield "... 3 images each", sample_trials(people, 3, min_image_count=4, round_count=2)


def select_by_light_angle(
    people: ImagesByPerson, min_angle_deg: float, max_angle_deg: float
) -> ImagesByPerson:
    return {
        name: [
            image
            for image in images
            if min_angle_deg <= compute_light_angle(image.path) <= max_angle_deg
        ]
        for name, images in people.items()
    }


@cache
def select_children(datasets: IdentityDatasets) -> ImagesByPerson:
    """Return FIW's images of children.

    FIW has no age labels, so an SVC selects them. It is fitted to UTKFace's ages, on embeddings
    from the shipped model.
    """
    model = Recognizer(Settings()).model

    def embed_image(image: FaceImage) -> Floats | None:
        return model.compute_embedding(face).vector if (face := image.largest_face) else None

    embeddings, targets = [], []
    for path in sorted((datasets.public.image_directory / "utkface").glob("*.jpg"))[::12]:
        if (embedding := embed_image(datasets.get_image(path))) is not None:
            embeddings.append(embedding)
            targets.append(int(path.name.split("_")[0]) <= MAX_CHILD_AGE)
    svc = LinearSVC().fit(embeddings, targets)

    def is_child(image: FaceImage) -> bool:
        return (embedding := embed_image(image)) is not None and svc.predict([embedding])[0]

    return {
        name: list(filter(is_child, images))
        for name, images in datasets.read_split("fiw").items()
        if len(images) >= 4
    }


def measure_enrolled(datasets: IdentityDatasets, recognizer: Recognizer) -> Column:
    misidentifications = []
    for title, trials in generate_protocols(datasets):
        true_positives = []
        for enrolled, probes in trials:
            for true_name, predicted_name in recognizer.identify_probes(enrolled, probes):
                misidentifications.append(predicted_name not in (true_name, None))
                if true_name in enrolled:
                    true_positives.append(predicted_name == true_name)
        yield title, format_rate(true_positives)
    yield "Misidentification rate over all those probes", format_rate(misidentifications)


def read_impostor_groups(datasets: IdentityDatasets) -> dict[str, ImagesByPerson]:
    """Return FairFace's demographic groups and LFW, with one image per person."""
    groups: dict[str, ImagesByPerson] = {}
    if datasets.split is Split.TEST:
        unique_paths = {images[0].path for images in datasets.read_split("fairface_test").values()}
        for group, images in sorted(datasets.read_grouped_images("test_fairface", "group").items()):
            groups[f"FairFace, {group}"] = {
                image.path.name: [image] for image in images if image.path in unique_paths
            }
            groups[f"FairFace, {group}, with duplicate identities"] = {
                image.path.name: [image] for image in images
            }
    groups["LFW"] = slice_images(datasets.read_split("lfw"), 0, 1)
    return groups


def measure_impostors(datasets: IdentityDatasets, recognizer: Recognizer) -> Column:
    rng = np.random.default_rng(0)
    for title, people in read_impostor_groups(datasets).items():
        for size, max_person_count in zip(GALLERY_SIZES, (100, 100, 200), strict=True):
            outcomes = recognizer.run_impostor_trials(people, people, size, max_person_count, rng)
            yield f"{title}, {size} enrolled", format_rate(outcomes)
    london = datasets.read_split("london")
    neutral = slice_images(london, 0, 1)
    for size in GALLERY_SIZES[:2]:
        outcomes = recognizer.run_impostor_trials(neutral, london, size, len(london), rng)
        yield f"London, same studio, {size} enrolled", format_rate(outcomes)
    people_by_lighting: dict[str, dict[str, list[FaceImage]]] = defaultdict(dict)
    for name, images in datasets.read_split("yale_b", is_tight_crop=True).items():
        for image in images:
            people_by_lighting[image.path.stem[-10:]][name] = [image]
    for size in GALLERY_SIZES[:2]:
        outcomes_by_lighting = [
            recognizer.run_impostor_trials(people, people, size, len(people), rng)
            for people in people_by_lighting.values()
        ]
        all_outcomes = np.concatenate(outcomes_by_lighting)
        worst_outcomes = max(filter(None, outcomes_by_lighting), key=np.mean)
        yield f"Yale B, same lighting, {size} enrolled", format_rate(all_outcomes)
        yield "... in the worst lighting", format_rate(worst_outcomes)


def measure_hard_impostors(datasets: IdentityDatasets, recognizer: Recognizer) -> Column:
    """Measure FPIR by sample count: more samples denoise an SVC, so hard impostors score higher."""
    for table_name in "rmfrd", "bollywood":
        people = datasets.read_split(table_name, is_tight_crop=True)
        probes = slice_images(people, 0, 20)
        for count in 1, 5, 10:
            enrolled = {
                name: images[:count] for name, images in people.items() if len(images) >= count
            }
            outcomes = recognizer.run_impostor_trials(
                enrolled, probes, gallery_size=5, max_person_count=50, rng=np.random.default_rng(0)
            )
            yield f"{table_name}, 5 enrolled, images per person: {count}", format_rate(outcomes)


def measure_verification(datasets: IdentityDatasets, recognizer: Recognizer) -> Column:
    """Compare all pairs of up to ten LFW images per person, using the face nearest the center."""
    embeddings, names = [], []
    for name, images in datasets.read_split("lfw").items():
        for faces in filter(None, (image.detection_result.detections for image in images[:10])):
            face = min(faces, key=lambda face: abs(face.head.x - 125) + abs(face.head.y - 125))
            embedding = recognizer.model.compute_embedding(FaceCrop(face.crop, face.head))
            embeddings.append(embedding.vector)
            names.append(name)
    rows, columns = np.triu_indices(len(names), 1)
    similarities = (np.array(embeddings) @ np.transpose(embeddings))[rows, columns]
    is_genuine = np.array(names)[rows] == np.array(names)[columns]
    threshold = np.quantile(similarities[~is_genuine], 1 - 1e-4)
    true_accepts = similarities[is_genuine] > threshold
    yield "LFW, true accept rate at a false accept rate of 0.0001", format_rate(true_accepts)


def measure_enrollment(datasets: IdentityDatasets, recognizer: Recognizer) -> Column:
    failures, identity_mismatches = [], []
    for name, images in datasets.read_split("lfw").items():
        if 2 <= len(images) <= 4:
            embeddings = recognizer.embed_enrollable_images(images)
            with recognizer.open_gallery({name: embeddings}) as identifier:
                has_failed = not identifier.enroller.file.list_people()
            failures.append(has_failed)
            identity_mismatches.append(has_failed and bool(embeddings))
    yield "LFW, failure-to-enroll rate with 2 to 4 images", format_rate(failures)
    yield "... because the images did not match each other", format_rate(identity_mismatches)


def measure_relatives(datasets: IdentityDatasets, recognizer: Recognizer) -> Column:
    """Enroll each person of FIW alone, and probe with the images of their blood relatives."""
    people, relatives_by_name = datasets.read_split("fiw"), defaultdict(set)
    with (datasets.public.image_directory / "fiw_meta" / "relationships.csv").open() as file:
        for row in csv.DictReader(file):
            first, second = (f"fiw {member.replace('/', ' ')}" for member in row.values())
            if first in people and second in people:
                relatives_by_name[first].add(second)
                relatives_by_name[second].add(first)
    for count in 1, 5:
        outcomes = [
            predicted_name is not None
            for name, relatives in relatives_by_name.items()
            if len(people[name]) >= count
            for _, predicted_name in recognizer.identify_probes(
                {name: people[name][:count]}, {relative: people[relative] for relative in relatives}
            )
        ]
        yield f"FIW, 1 enrolled, images per person: {count}", format_rate(outcomes)


def measure_cost(datasets: IdentityDatasets, recognizer: Recognizer) -> Column:
    model = recognizer.model
    faces = [
        embedding.face
        for images in list(datasets.read_split("lfw").values())[:150]
        for embedding in recognizer.embed_enrollable_images(images[:1])
    ]
    start_time = time.process_time()
    for face in faces:
        type(model).compute_embedding(model, face)  # Bypasses the recognizer's cache.
    yield "CPU ms per embedding", 1000 * (time.process_time() - start_time) / len(faces)


def count_support_vectors(recognizer: Recognizer, enrolled: ImagesByPerson) -> list[object]:
    """Fit one-vs-rest SVCs. Return each one's support vector count, then the distinct count."""
    samples = {
        name: np.array([embedding.vector for embedding in embeddings])
        for name, embeddings in recognizer.embed_samples(enrolled).items()
    }
    all_samples = np.concatenate(list(samples.values()))
    sample_names = np.repeat(list(samples), list(map(len, samples.values())))
    support_masks = []
    for name, positives in samples.items():
        coefficients = fit_svc(recognizer.model, positives, [all_samples[sample_names != name]])
        scores = all_samples @ coefficients[:-1] + coefficients[-1]
        support_masks.append(np.where(sample_names == name, 1, -1) * scores < 1)
    distinct_count = np.any(support_masks, axis=0).sum()
    return [*np.sum(support_masks, axis=1), f"{distinct_count} of {len(all_samples)}"]


def compute_li_table_3(public: PublicDatasets, settings: Settings) -> tuple[list[str], Rows]:
    """Return the header and rows of Li et al.'s Table 3: the support vectors of each person's SVC.

    Pointing'04's p06 to p15 are enrolled from the nine frontal images of series 1, and probed with
    those of series 2. Only the paper's recipe fits one-vs-rest SVCs.
    """
    datasets = IdentityDatasets(public, Path(), Split.TEST)
    names = [f"p{number:02}" for number in range(6, 16)]
    enrolled, probes = (datasets.select_pointing_images(names, series) for series in (1, 2))
    rows: Rows = [["Li et al.", 27, 16, 16, 25, 16, 13, 19, 23, 14, 17, "83 of 90", ""]]
    for recipe in "paper", "default":
        recognizer = Recognizer(replace(settings, recogniser=recipe))
        counts: list[object] = [""] * (len(names) + 1)
        if recipe == "paper":
            counts = count_support_vectors(recognizer, enrolled)
        outcomes = [
            predicted_name == true_name
            for true_name, predicted_name in recognizer.identify_probes(enrolled, probes)
        ]
        rows.append([recipe, *counts, format_rate(outcomes)])
    return ["Recipe", *map(str, range(1, 11)), "Distinct", "Recognized"], rows


BENCHMARKS = {
    "enrolled": ("TPIR", measure_enrolled),
    "verification": ("Verification", measure_verification),
    "enrollment": ("Enrollment", measure_enrollment),
    "impostors": ("FPIR", measure_impostors),
    "hard_impostors": ("FPIR of hard impostors", measure_hard_impostors),
    "relatives": ("FPIR of blood relatives", measure_relatives),
    "streams": ("Video", measure_streams),
    "cost": ("Cost", measure_cost),
}


def main() -> None:
    parser = IdentityDatasets.create_parser(__doc__)
    parser.add_argument("--compare", nargs="+", default=[], help="additional model directories")
    parser.add_argument(
        "--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS, help="benchmarks to run"
    )
    parser.add_argument(
        "--split", type=Split, default=Split.TEST, help="test (default), or calibration for tuning"
    )
    arguments = parser.parse_args()
    public = PublicDatasets.from_arguments(arguments)
    datasets = IdentityDatasets(public, arguments.people, arguments.split)
    directories = [arguments.models, *arguments.compare]
    recognizers = [Recognizer(Settings(models=directory)) for directory in directories]
    model_names = [Path(directory).name or "shipped" for directory in directories]
    for name in arguments.only:
        title, measure_model = BENCHMARKS[name]
        rows = zip(
            *(measure_model(datasets, recognizer) for recognizer in recognizers), strict=True
        )
        print_table(
            [title, *model_names], [[row[0][0], *(value for _, value in row)] for row in rows]
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        main()
