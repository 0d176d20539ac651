"""Prints how many synthetic visits cause exactly one arrival event, and how many ids are shared.

London's test subjects move, roll their heads and smile. A third of them are enrolled. Each visit
starts after a gap, in the frame after the previous visit ends, or overlaps the previous visit.
"""

import itertools
import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np
from identity_trials import IdentityDatasets
from public_datasets import VGA_SIZE, PublicDatasets
from reporting import format_rate, print_table

from face_svm_ros import EventKind, FacePipeline, Settings
from face_svm_ros.media.images import read_image
from face_svm_ros.threads import use_one_thread
from face_svm_ros.training.recognition.dataset import Split
from face_svm_ros.vision.tile import Pixels

FPS, VISIT_COUNT = 30, 204
PORTRAIT_SIZE, FACE_HEIGHT = 256, 128


@dataclass
class Visit:
    name: str
    portraits: list[Pixels]  # Neutral and smiling.
    frame_indices: range
    x: float
    height: float
    phases: np.ndarray  # Of the oscillations in x, y, roll, scale and smile.
    arrival_count: int = 0
    person_ids: set[str] = field(default_factory=set)

    def get_position(self, index: int) -> tuple[float, float]:
        x, y = np.sin(index / FPS * np.array([2.0, 3.1]) + self.phases[:2])
        return self.x + 55 * x, 220 + 25 * y

    def draw_face(self, image: Pixels, index: int) -> None:
        roll, zoom, smile = np.sin(index / FPS * np.array([2.6, 1.3, 3.5]) + self.phases[2:])
        smile = float(np.clip(0.5 + 2 * smile, 0, 1))
        portrait = cv2.addWeighted(self.portraits[0], 1 - smile, self.portraits[1], smile, 0)
        center, scale = (PORTRAIT_SIZE / 2,) * 2, self.height / FACE_HEIGHT * (1 + 0.15 * zoom)
        transform = cv2.getRotationMatrix2D(center, 15 * roll, scale)
        transform[:, 2] += np.subtract(self.get_position(index), center)
        mask = cv2.ellipse(np.zeros(portrait.shape[:2], np.float32), (center, (170, 240), 0), 1, -1)
        left = max(int(self.get_position(index)[0] - 1.3 * self.height), 0)
        region = image[40:400, left : left + int(2.6 * self.height)]
        transform[:, 2] -= left, 40
        alpha, foreground = (
            cv2.warpAffine(layer, transform, region.shape[1::-1])
            for layer in (cv2.blur(mask, (9, 9)), portrait)
        )
        region[:] = cv2.blendLinear(foreground, region, alpha, 1 - alpha)


def load_portraits(datasets: IdentityDatasets) -> dict[str, list[Pixels]]:
    people = defaultdict(list)
    for name, face_images in datasets.read_split("london").items():
        for face_image in face_images:
            head = face_image.detection_result.detections[0].head
            scale = FACE_HEIGHT / head.height
            image = read_image(face_image.path)
            image = cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA)
            center = head.x * scale, head.y * scale
            people[name].append(cv2.getRectSubPix(image, (PORTRAIT_SIZE,) * 2, center))
    return people


def generate_visits(people: dict[str, list[Pixels]], rng: np.random.Generator) -> Iterator[Visit]:
    start, x, phases = 0, 170.0, rng.uniform(0, 2 * math.pi, 5)
    for name in itertools.islice(itertools.cycle(people), VISIT_COUNT):
        frame_indices = range(start, start + round(FPS * rng.uniform(5, 8)))
        yield Visit(name, people[name], frame_indices, x, rng.uniform(60, 130), phases)
        gap_s = rng.choice([-2.0, 0.0, 1.0, 4.0])
        start, x = frame_indices.stop + round(FPS * gap_s), VGA_SIZE[0] - x if gap_s < 0 else x
        phases = rng.uniform(0, 2 * math.pi, 5) if gap_s else phases


def run_visits(pipeline: FacePipeline, visits: list[Visit], background: Pixels) -> None:
    """Render and process the visits, and update each one's `arrival_count` and `person_ids`."""
    noise = np.random.default_rng(0).normal(0, 2.5, (7, *background.shape)).round().astype(np.int8)
    for index in range(visits[-1].frame_indices.stop):
        image = background.copy()
        active_visits = [visit for visit in visits if index in visit.frame_indices]
        for visit in active_visits:
            visit.draw_face(image, index)
        faces = pipeline.process(cv2.add(image, noise[index % 7], dtype=cv2.CV_8U), index / FPS)
        for face, visit in itertools.product(faces, active_visits):
            x, y, width, height = face.box
            distance = math.dist((x + width / 2, y + height / 2), visit.get_position(index))
            if distance < visit.height / 2 and not face.coasting:
                events = [event for event in pipeline.events if event.track == face.track]
                arrivals = [event.person for event in events if event.kind is EventKind.ARRIVED]
                visit.arrival_count += len(arrivals)
                visit.person_ids.update(arrivals, filter(None, [face.person]))


def main() -> None:
    parser = IdentityDatasets.create_parser(__doc__)
    parser.add_argument(
        "--split", type=Split, default=Split.TEST, help="test (default), or calibration for tuning"
    )
    arguments = parser.parse_args()
    public = PublicDatasets.from_arguments(arguments)
    people = load_portraits(IdentityDatasets(public, arguments.people, arguments.split))
    visits = list(generate_visits(people, np.random.default_rng(0)))
    with tempfile.TemporaryDirectory() as directory:
        pipeline = FacePipeline(
            Settings(gallery=f"{directory}/gallery.db", models=arguments.models)
        )
        for name in list(people)[::3]:
            pipeline.gallery.enrol(name, people[name][:1])
        run_visits(pipeline, visits, public.read_indoor_backgrounds(1)[0])
    assignments = {(person_id, visit.name) for visit in visits for person_id in visit.person_ids}
    subject_counts = Counter(person_id for person_id, _ in assignments)
    is_id_shared = [count > 1 for count in subject_counts.values()]
    arrival_counts = np.array([visit.arrival_count for visit in visits])
    rows = [
        ["Visits with exactly one arrival event", format_rate(arrival_counts == 1)],
        ["... with none", format_rate(arrival_counts == 0)],
        ["Person ids shared by different people", format_rate(is_id_shared)],
    ]
    print_table([f"{len(people)} people", ""], rows)


if __name__ == "__main__":
    use_one_thread()
    main()
