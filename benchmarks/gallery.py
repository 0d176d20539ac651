"""Prints the cost of startup, enrollment and deletion with a gallery of 1,000 people."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from identity_trials import IdentityDatasets, Recognizer
from public_datasets import PublicDatasets
from reporting import Rows, print_table

from face_svm_ros import FacePipeline, Settings
from face_svm_ros.gallery.classifier_cache import encode_vector
from face_svm_ros.gallery.storage import MAX_PEOPLE, GalleryFile
from face_svm_ros.media.scenes import load_hopper_portrait
from face_svm_ros.threads import use_one_thread
from face_svm_ros.training.recognition.dataset import Split

SAMPLES_PER_PERSON = 20
BATCH_PERSON_COUNT = 20
LAST_PERSON_NAME = "Last"


def populate_gallery(public: PublicDatasets, table_directory: Path, gallery_path: Path) -> None:
    """Store CelebA's people, each with repeated copies of their first three images."""
    recognizer, gallery_file = Recognizer(Settings()), GalleryFile(gallery_path)
    people = IdentityDatasets(public, table_directory, Split.TRAINING).read_split("celeba")
    enrollable_people = (
        (name, embeddings)
        for name, images in people.items()
        if (embeddings := recognizer.embed_enrollable_images(images[:3]))
    )
    with gallery_file.check_integrity_once():
        for _ in range(MAX_PEOPLE - BATCH_PERSON_COUNT - 1):
            name, embeddings = next(enrollable_people)
            samples = [
                (embedding.face, encode_vector(embedding.vector))
                for embedding in (embeddings * SAMPLES_PER_PERSON)[:SAMPLES_PER_PERSON]
            ]
            gallery_file.add_samples(name, recognizer.model.fingerprint, samples)


def measure_command(*arguments: object) -> list[float]:
    """Run `face-svm` with `arguments`, and return its CPU seconds and peak memory in MB."""
    command = [sys.executable, "-m", "face_svm_ros", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed with exit code {os.waitstatus_to_exitcode(status)}")
    return [usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000]


def measure_commands(public: PublicDatasets, gallery_path: Path, temp_directory: Path) -> Rows:
    """Measure `detect` and `enroll`, which fill the rest of the gallery with people from Pins."""
    person_directories = sorted((public.image_directory / "pins").iterdir())
    last_image_paths = sorted(person_directories[0].iterdir())[:SAMPLES_PER_PERSON]
    batch_directory = temp_directory / "people"
    for directory in person_directories[1 : BATCH_PERSON_COUNT + 1]:
        (batch_directory / directory.name).mkdir(parents=True)
        for image_path in sorted(directory.iterdir())[:SAMPLES_PER_PERSON]:
            shutil.copy(image_path, batch_directory / directory.name)
    batch_command = "enroll", "--force", "--people", batch_directory, "--gallery"
    enroll_command = "enroll", LAST_PERSON_NAME, *last_image_paths, "--gallery", gallery_path
    detect_command = "detect", last_image_paths[0], "--gallery", gallery_path
    return [
        ["Fitting all the SVCs, once per model", *measure_command(*detect_command)],
        [
            f"`enroll --people`, {BATCH_PERSON_COUNT} people, into an empty gallery",
            *measure_command(*batch_command, temp_directory / "empty.db"),
        ],
        ["... into the full gallery", *measure_command(*batch_command, gallery_path)],
        ["Enrolling one more person", *measure_command(*enroll_command)],
        ["Startup, and identification in one image", *measure_command(*detect_command)],
    ]


def measure_deletion_latency(gallery_path: Path, name: str) -> float:
    """Delete `name` through another connection, and return the seconds until a stream drops it."""
    pipeline, image = FacePipeline(Settings(gallery=gallery_path)), load_hopper_portrait()
    pipeline.gallery.forget(name)
    pipeline.gallery.enrol(name, [image])  # Enrolling the streamed image guarantees a match.
    stamps = iter(np.arange(0, 60, 1 / 30))

    def is_identified_in_next_frame() -> bool:
        time.sleep(1 / 30)
        return name in [face.name for face in pipeline.process(image, next(stamps))]

    while not is_identified_in_next_frame():
        pass
    GalleryFile(gallery_path).forget_person(name)
    start_time = time.monotonic()
    while is_identified_in_next_frame():
        pass
    return time.monotonic() - start_time


def main() -> None:
    arguments = IdentityDatasets.create_parser(__doc__).parse_args()
    public = PublicDatasets.from_arguments(arguments)
    use_one_thread()
    with tempfile.TemporaryDirectory() as directory:
        gallery_path = Path(directory) / "full.db"
        # This process must stay small, because the measured commands inherit its peak memory.
        process = multiprocessing.Process(
            target=populate_gallery, args=(public, arguments.people, gallery_path)
        )
        process.start()
        process.join()
        rows = measure_commands(public, gallery_path, Path(directory))
        person_count = len(GalleryFile(gallery_path).list_people())
        print(f"{person_count} people in {gallery_path.stat().st_size / 1e6:.0f} MB")
        print_table(["Operation", "CPU s", "Peak MB"], rows)
        print(f"Deletion latency: {measure_deletion_latency(gallery_path, LAST_PERSON_NAME):.2f} s")


if __name__ == "__main__":
    main()
