"""Prints the share of labeled faces that anonymization covers, and its cost.

A face is covered if 90% of the part of its box inside the image is masked. The teacher network
compares each face with the same region of the masked image, and as a control with a black image.
"""

import itertools
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from baselines import WEIGHTS_SUBDIRECTORY, YunetDetector, create_onnx_session
from public_datasets import PublicDatasets
from reporting import format_rate, print_table

from face_svm_ros.anonymization.anonymizer import Anonymizer
from face_svm_ros.anonymization.masks import MaskedImage
from face_svm_ros.anonymization.settings import AnonymizationSettings
from face_svm_ros.media.bag_types import make_header
from face_svm_ros.media.bag_writer import BagWriter, create_image_message
from face_svm_ros.media.images import read_image
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.model import load_identity_model
from face_svm_ros.recognition.preprocessing import ARCFACE_LANDMARKS, ARCFACE_SIZE, fit_similarity
from face_svm_ros.results import Box
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.regions import crop_face
from face_svm_ros.vision.tile import Pixels

FPS = 30
MIN_COVERED_FRACTION = 0.9
MIN_FDDB_HEIGHT = 32
TEACHER_THRESHOLD = 0.38  # The lowest cosine at which it names no stranger on webcam recordings.
TEACHER_FRAME_STRIDE = 10
SECTIONS = "otb", "fddb", "intel", "backgrounds", "memory"

Result = tuple[Sequence[Box], MaskedImage]


class Teacher:
    def __init__(self, path: Path, models: str) -> None:
        self._session = create_onnx_session(path)
        self._embedder = load_identity_model(models).embedder
        self._black_vector = self._compute_vector(np.zeros((ARCFACE_SIZE, ARCFACE_SIZE, 3), "u1"))

    def compute_similarities(self, image: MaskedImage, box: Box) -> tuple[float, float]:
        """Return the original face's cosines with the masked one, and with a black image."""
        head = Head.from_box(box)
        crop = FaceCrop(crop_face(image.original, head), head)
        matrix = fit_similarity(self._embedder.compute_landmarks(crop), ARCFACE_LANDMARKS)
        original, masked = (
            self._compute_vector(
                cv2.warpAffine(pixels, matrix, (ARCFACE_SIZE,) * 2, borderMode=cv2.BORDER_REPLICATE)
            )
            for pixels in (image.original, image.render_image())
        )
        return float(original @ masked), float(original @ self._black_vector)

    def _compute_vector(self, face: Pixels) -> np.ndarray:
        blob = cv2.dnn.blobFromImage(face, 1 / 127.5, face.shape[:2], (127.5,) * 3, swapRB=True)
        vector = self._session.run(None, {self._session.get_inputs()[0].name: blob})[0][0]
        return vector / np.linalg.norm(vector)


class Benchmark:
    def __init__(
        self,
        datasets: PublicDatasets,
        settings: AnonymizationSettings,
        teacher: Teacher,
        stride: int,
    ) -> None:
        self._datasets, self._settings, self._teacher = datasets, settings, teacher
        self._stride, self._cpu_s = stride, 0.0

    def measure_otb(self) -> Iterator[list[object]]:
        for name in "david", "faceocc2":
            frames, boxes = self._datasets.read_otb_sequence(name)
            frames = frames[: len(frames) // self._stride]
            for divisor in 1, 2:
                size = 640 // divisor, 480 // divisor
                images = (cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames)
                results = self._mask_clip(images, [[box / divisor] for box in boxes])
                yield self._summarize(f"OTB {name}, {size[0]} px", results, TEACHER_FRAME_STRIDE)

    def measure_fddb(self) -> Iterator[list[object]]:
        labels_by_path = self._datasets.read_face_labels("test_fddb")
        labeled_paths = [
            (path, [label.box for label in labels if label.box[3] >= MIN_FDDB_HEIGHT])
            for path, labels in labels_by_path.items()
        ]
        yield self._summarize("FDDB, 32 px or more", self._mask_photographs(labeled_paths), 1)

    def measure_intel(self) -> Iterator[list[object]]:
        """The clips have no labels, so YuNet-n provides them."""
        weights_directory = self._datasets.image_directory / WEIGHTS_SUBDIRECTORY
        labeler = YunetDetector(weights_directory, False, score_threshold=0.75, has_pose=False)
        directory = self._datasets.media_directory / "intel"

        def generate_results() -> Iterator[Result]:
            for path in sorted(directory.glob("people/*/*.mkv"))[:: self._stride]:
                images = self._datasets.read_clip(str(path.relative_to(directory)))
                boxes = [[box for box, _ in labeler.detect_boxes(image)] for image in images]
                yield from self._mask_clip(images, boxes)

        yield self._summarize("Intel's people", generate_results(), TEACHER_FRAME_STRIDE)

    def measure_backgrounds(self) -> Iterator[list[object]]:
        labeled_paths = [(path, []) for path in self._datasets.list_backgrounds()[::8]]
        yield self._summarize(
            "Photographs without people", self._mask_photographs(labeled_paths), 1
        )
        images = self._datasets.read_clip("no_faces/bottle.mp4")[: 300 // self._stride]
        yield self._summarize("Intel's bottle", self._mask_clip(images, [[]] * len(images)), 1)

    def _mask_clip(
        self, images: Iterable[Pixels], boxes: Sequence[Sequence[Box]]
    ) -> Iterator[Result]:
        frames = ((boxes[index], image, index / FPS) for index, image in enumerate(images))
        return self._measure_cpu(Anonymizer[Sequence[Box]](self._settings).mask_stream(frames))

    def _mask_photographs(self, labeled_paths: list[tuple[Path, list[Box]]]) -> Iterator[Result]:
        anonymizer = Anonymizer[None](self._settings)
        return self._measure_cpu(
            (boxes, anonymizer.mask_photograph(read_image(path)))
            for path, boxes in labeled_paths[:: self._stride]
        )

    def _measure_cpu(self, results: Iterable[Result]) -> Iterator[Result]:
        start_s = time.process_time()
        for result in results:
            self._cpu_s += time.process_time() - start_s
            yield result
            start_s = time.process_time()

    def _summarize(self, name: str, results: Iterable[Result], teacher_stride: int) -> list[object]:
        self._cpu_s = 0.0
        covered, masked_fractions, similarities = [], [], []
        for index, (boxes, image) in enumerate(results):
            masked_fractions.append(image.mask.mean())
            for box in boxes:
                left, top, right, bottom = np.rint([*box[:2], *np.add(box[:2], box[2:])]).clip(0)
                region = image.mask[int(top) : int(bottom), int(left) : int(right)]
                covered.append(region.mean() >= MIN_COVERED_FRACTION)
                if covered[-1] and index % teacher_stride == 0:
                    similarities.append(self._teacher.compute_similarities(image, box))
        is_match, is_black_match = (np.reshape(similarities, (-1, 2)) >= TEACHER_THRESHOLD).T
        return [
            name,
            format_rate(covered),
            f"{np.mean(masked_fractions):.1%}",
            f"{is_match.sum()} of {len(is_match)}" if similarities else "",
            (is_match & is_black_match).sum() if similarities else "",
            round(1000 * self._cpu_s / len(masked_fractions)),
        ]


def measure_peak_memory(images: list[Pixels], frame_count: int) -> int:
    """Return the command's peak RSS in MB for a raw bag. A large minimum face shortens the run."""
    with tempfile.TemporaryDirectory() as directory:
        with BagWriter(Path(directory, "input")) as writer:
            for index, image in zip(range(frame_count), itertools.cycle(images)):
                time_ns = index * 10**9 // FPS
                message = create_image_message(image, make_header(time_ns, "camera"))
                writer.write_message("/image", time_ns, message)
        paths = writer.path, Path(directory, "output")
        command = sys.executable, "-m", "face_svm_ros", "anonymize", *paths, "--min-face", "80"
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            peak_kib = 0
            # `ru_maxrss` would include the memory of this process at the fork.
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
                time.sleep(0.1)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
    return round(peak_kib * 1024 / 1e6)


def main() -> None:
    parser = PublicDatasets.create_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--stride", type=int, default=1, help="use 1/STRIDE of each dataset")
    parser.add_argument("--min-score", type=float, default=AnonymizationSettings.mask_min_score)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    datasets = PublicDatasets.from_arguments(arguments)
    settings = AnonymizationSettings(models=arguments.models, mask_min_score=arguments.min_score)
    teacher = Teacher(arguments.tables / "embeddings" / "mbf.onnx", arguments.models)
    benchmark = Benchmark(datasets, settings, teacher, arguments.stride)
    header = (
        "",
        "Faces covered",
        "Area masked",
        "Teacher's matches",
        "Also matching black",
        "CPU, ms/image",
    )
    for section in arguments.only:
        if section != "memory":
            print_table(header, getattr(benchmark, f"measure_{section}")())
            continue
        images = datasets.read_clip("people/b/milk.mkv")
        counts = 300 // arguments.stride, 3000 // arguments.stride
        rows = [[count, measure_peak_memory(images, count)] for count in counts]
        print_table(["Frames in the bag", "Peak RSS, MB"], rows)


if __name__ == "__main__":
    main()
