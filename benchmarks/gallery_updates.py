"""Measures `update_gallery`, `match_margin` and confirmation, for people enrolled from one image.

Every visit runs through the stream's recognition stage. Use `--models` for another network.
"""

import csv
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from identity_trials import FaceImage, IdentityDatasets, ImagesByPerson, Recognizer
from people_tables import compute_light_angle
from public_datasets import TEST_SUBJECTS, PublicDatasets
from reporting import format_rate, print_table
from threadpoolctl import threadpool_limits

from face_svm_ros import Face, Settings
from face_svm_ros.gallery import learner
from face_svm_ros.identification import FaceIdentifier
from face_svm_ros.recognition.segment import WINDOW_LENGTH
from face_svm_ros.training.recognition.dataset import Split

LEARNING_VISIT_COUNT = 5
GALLERY_SIZE = 10
MATCH_MARGINS = -0.1, 0.0, 0.1
FRAME_INTERVAL_S = 0.1
MAX_LATER_VISITS = 10
MAX_IMAGES_PER_RELATIVE = 3

Visit = Sequence[FaceImage]
"""The views of one person that a track shows, in order."""


@dataclass
class Visitor:
    enrollment_image: FaceImage
    visits: list[Visit]  # The learning visits, and then the later ones.


def play_visit(identifier: FaceIdentifier, visit: Visit) -> list[Face]:
    """Show the largest face of each image for a full window, on one new track."""
    faces: list[Face] = []
    for result in (image.detection_result for image in visit if image.largest_face):
        detections = [replace(result.detections[0], track_id=1)]
        for _ in range(WINDOW_LENGTH):
            frame = replace(
                result.frame, elapsed=FRAME_INTERVAL_S, reset=not faces, is_still_image=False
            )
            faces += identifier.process(replace(result, frame=frame, detections=detections)).faces
            identifier.learner.wait_until_idle()
    return faces


def count_samples(identifier: FaceIdentifier) -> dict[str, int]:
    return dict(identifier.enroller.file.list_people())


def sample_photograph_visitors(
    recognizer: Recognizer, people: ImagesByPerson, rng: np.random.Generator
) -> dict[str, Visitor]:
    """Each visit is one photograph. The first enrollable one, in random order, is enrolled."""
    visitors = {}
    for name, images in people.items():
        if len(images) >= 2 * LEARNING_VISIT_COUNT + 1:
            shuffled = rng.permutation(images).tolist()[
                : 1 + LEARNING_VISIT_COUNT + MAX_LATER_VISITS
            ]
            enrollable = (item for item in shuffled if recognizer.embed_enrollable_images([item]))
            if first := next(enrollable, None):
                visitors[name] = Visitor(first, [[item] for item in shuffled if item is not first])
    return visitors


def sample_lighting_visitors(
    datasets: IdentityDatasets, rng: np.random.Generator
) -> dict[str, Visitor]:
    """Yale B: enrolled in frontal light, and each visit is under another light."""
    visitors = {}
    for name, images in datasets.read_split("yale_b", is_tight_crop=True).items():
        first, *others = sorted(images, key=lambda image: compute_light_angle(image.path))
        visits = rng.permutation(others)[: LEARNING_VISIT_COUNT + MAX_LATER_VISITS]
        visitors[name] = Visitor(first, [[image] for image in visits])
    return visitors


def sample_pose_visitors(
    datasets: IdentityDatasets, rng: np.random.Generator
) -> dict[str, Visitor]:
    """Pointing'04: enrolled from series 1, and visiting in series 2, within 30 degrees.

    A learning visit turns the head through three adjacent poses. Each pose that no learning visit
    showed is a later visit.
    """
    names = {portrait.name for portrait in datasets.public.pointing_portraits}
    names = set(TEST_SUBJECTS) if datasets.split is Split.TEST else names - set(TEST_SUBJECTS)
    frontal = datasets.select_pointing_images(sorted(names), series=1, max_angle_deg=0)
    visitors = {}
    for name, images in datasets.select_pointing_images(sorted(names), 2, 30).items():
        starts = rng.choice(len(images) - 2, LEARNING_VISIT_COUNT, replace=False)
        visits = [images[start : start + 3] for start in starts]
        unseen = [[image] for image in images if not any(image in visit for visit in visits)]
        visitors[name] = Visitor(frontal[name][0], visits + unseen)
    return visitors


def measure_learning(recognizer: Recognizer, visitors: Mapping[str, Visitor]) -> list[object]:
    """Return the miss rates of later visits in each mode, and the samples learned."""
    misses, learned_counts = defaultdict(list), []
    for names in itertools.batched(visitors, GALLERY_SIZE):
        samples = recognizer.embed_samples(
            {name: [visitors[name].enrollment_image] for name in names}
        )
        for mode in "off", "on", "confirmed":
            with recognizer.open_gallery(samples) as identifier:
                identifier.configure(replace(recognizer.settings, update_gallery=True))
                for index, name in itertools.product(range(LEARNING_VISIT_COUNT), names):
                    if mode != "off":
                        visit = visitors[name].visits[index]
                        faces = play_visit(identifier, visit)
                        if mode == "confirmed" and faces and faces[-1].candidate == name:
                            confirm_candidate(recognizer, identifier, name, visit[-1])
                if mode == "on":
                    learned_counts += (count - 1 for count in count_samples(identifier).values())
                identifier.configure(recognizer.settings)
                misses[mode] += (
                    all(face.name != name for face in play_visit(identifier, visit))
                    for name in names
                    for visit in visitors[name].visits[LEARNING_VISIT_COUNT:]
                )
    return [len(visitors), *map(format_rate, misses.values()), float(np.mean(learned_counts))]


def confirm_candidate(
    recognizer: Recognizer, identifier: FaceIdentifier, name: str, image: FaceImage
) -> None:
    if embeddings := recognizer.embed_enrollable_images([image]):
        identifier.enroller.add_embeddings(name, embeddings, is_live=True)


def generate_relative_trials(
    datasets: IdentityDatasets,
) -> Iterator[tuple[ImagesByPerson, list[FaceImage]]]:
    """Yield each FIW family's member with the most blood relatives, and the relatives' images."""
    people, relatives = datasets.read_split("fiw"), defaultdict(set)
    with (datasets.public.image_directory / "fiw_meta" / "relationships.csv").open() as file:
        for row in csv.DictReader(file):
            pair = [f"fiw {member.replace('/', ' ')}" for member in row.values()]
            for first, second in itertools.permutations(pair) if {*pair} <= people.keys() else ():
                relatives[first].add(second)
    for _, members in itertools.groupby(sorted(relatives), key=lambda name: name.split()[1]):
        for name in sorted(members, key=lambda name: -len(relatives[name]))[:2]:
            images = [people[other][:MAX_IMAGES_PER_RELATIVE] for other in sorted(relatives[name])]
            yield {name: people[name][:1]}, list(itertools.chain(*images))


def generate_stranger_trials(
    datasets: IdentityDatasets,
) -> Iterator[tuple[ImagesByPerson, list[FaceImage]]]:
    """Yield galleries of ten from London's studio, each with everyone else's images."""
    people = datasets.read_split("london")
    for names in itertools.batched(people, GALLERY_SIZE):
        strangers = [image for name in people if name not in names for image in people[name]]
        yield {name: people[name][:1] for name in names}, strangers


def measure_impostors(
    recognizer: Recognizer, trials: Iterator[tuple[ImagesByPerson, list[FaceImage]]]
) -> list[object]:
    """Return the rates of a name at each margin, of a candidate, and of a learned sample."""
    outcomes = defaultdict(list)
    for enrolled, images in trials:
        with recognizer.open_gallery(recognizer.embed_samples(enrolled)) as identifier:
            if not (counts := count_samples(identifier)):
                continue
            images = [image for image in images if image.probe_face]
            for margin in MATCH_MARGINS:
                identifier.configure(replace(recognizer.settings, match_margin=margin))
                results = (identifier.process(image.detection_result) for image in images)
                outcomes[margin] += (bool(result.faces[0].name) for result in results)
            identifier.configure(replace(recognizer.settings, update_gallery=True))
            for image in images:
                outcomes["candidate"].append(bool(play_visit(identifier, [image])[-1].candidate))
                counts, previous_counts = count_samples(identifier), counts
                outcomes["learned"].append(counts != previous_counts)
                if counts != previous_counts:  # Identity labels have errors, so inspect these.
                    print(f"Learned {image.path} in the gallery of {list(enrolled)}")
    return list(map(format_rate, outcomes.values()))


def measure_margins(recognizer: Recognizer, visitors: Mapping[str, Visitor]) -> list[object]:
    """Return the miss rate of single images at each margin, and the misses' right candidates."""
    misses, has_candidate = defaultdict(list), []
    for names in itertools.batched(visitors, GALLERY_SIZE):
        samples = recognizer.embed_samples(
            {name: [visitors[name].enrollment_image] for name in names}
        )
        with recognizer.open_gallery(samples) as identifier:
            for margin, name in itertools.product(MATCH_MARGINS, names):
                identifier.configure(replace(recognizer.settings, match_margin=margin))
                for image, *_ in visitors[name].visits:
                    faces = identifier.process(image.detection_result).faces[:1]
                    misses[margin].append(all(face.name != name for face in faces))
                    if not margin and misses[margin][-1]:
                        has_candidate.append(any(face.candidate == name for face in faces))
    return [*map(format_rate, misses.values()), format_rate(has_candidate)]


def main() -> None:
    parser = IdentityDatasets.create_parser(__doc__)
    parser.add_argument(
        "--split", type=Split, default=Split.TEST, help="test (default), or calibration for tuning"
    )
    parser.add_argument(
        "--learning-margins",
        type=float,
        nargs="+",
        default=[learner.LEARNING_MARGIN],
        help="values of LEARNING_MARGIN to compare",
    )
    arguments = parser.parse_args()
    public = PublicDatasets.from_arguments(arguments)
    datasets = IdentityDatasets(public, arguments.people, arguments.split)
    recognizer, rng = Recognizer(Settings(models=arguments.models)), np.random.default_rng(0)
    visitor_sets = {
        "LFW": sample_photograph_visitors(recognizer, datasets.read_split("lfw"), rng),
        "Yale B": sample_lighting_visitors(datasets, rng),
        "Pointing'04": sample_pose_visitors(datasets, rng),
    }
    impostor_sets = {"FIW relatives": generate_relative_trials, "London": generate_stranger_trials}
    margin_titles = [f"match_margin {margin:g}" for margin in MATCH_MARGINS]
    print_table(
        ["Images missed", *margin_titles, "Misses with the right candidate"],
        [[title, *measure_margins(recognizer, people)] for title, people in visitor_sets.items()],
    )
    for learning_margin in arguments.learning_margins:
        learner.LEARNING_MARGIN = learning_margin
        print(f"\nLEARNING_MARGIN = {learning_margin:g}")
        print_table(
            ["Later visits missed", "People", "Off", "On", "On, and confirming", "Learned each"],
            [
                [title, *measure_learning(recognizer, people)]
                for title, people in visitor_sets.items()
            ],
        )
        print_table(
            ["Impostors named", *margin_titles, "Given a candidate", "Learned"],
            [
                [title, *measure_impostors(recognizer, generate_trials(datasets))]
                for title, generate_trials in impostor_sets.items()
            ],
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        main()
