"""Prints how often a face is found and named by its height, and the distance of each height.

Pointing'04's test people are enrolled from one photograph, and their second session is scaled down.
"""

import math

import cv2
from identity_trials import IdentityDatasets, Recognizer
from public_datasets import TEST_SUBJECTS, PublicDatasets
from reporting import format_rate, print_table

from face_svm_ros import Settings
from face_svm_ros.media.images import read_image
from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.training.recognition.dataset import Split
from face_svm_ros.vision.localization import _FACE_HEIGHT_M

FACE_HEIGHTS_PX = 96, 64, 48, 40, 32
IMAGE_WIDTHS = {"480p": 640, "720p": 1280, "1080p": 1920}


def compute_distance(face_height_px: int, image_width: int, field_of_view_deg: float) -> float:
    focal_length = image_width / 2 / math.tan(math.radians(field_of_view_deg / 2))
    return focal_length * _FACE_HEIGHT_M / face_height_px


def main() -> None:
    arguments = PublicDatasets.create_parser(__doc__).parse_args()
    datasets = IdentityDatasets(
        PublicDatasets.from_arguments(arguments), arguments.tables, Split.TEST
    )
    settings = Settings(models=arguments.models)
    recognizer, detector, rows = Recognizer(settings), FaceDetector(settings), []
    samples = recognizer.embed_samples(datasets.select_pointing_images(TEST_SUBJECTS, 1, 0))
    people = datasets.select_pointing_images(TEST_SUBJECTS, series=2)
    probes = [(name, image) for name, images in people.items() for image in images]
    with recognizer.open_gallery(samples) as identifier:
        for height in FACE_HEIGHTS_PX:
            is_found, is_named = [], []
            for name, probe in probes:
                scale = height / probe.largest_face.head.height
                image = cv2.resize(
                    read_image(probe.path), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
                )
                faces = identifier.process(detector.detect_faces(image)).faces
                is_found.append(bool(faces))
                is_named.append(any(face.name == name for face in faces))
            distances = [
                f"{compute_distance(height, width, settings.field_of_view):.1f} m"
                for width in IMAGE_WIDTHS.values()
            ]
            rows.append([f"{height} px", *distances, format_rate(is_found), format_rate(is_named)])
    print_table(["Face height", *IMAGE_WIDTHS, "Found", "Named"], rows)


if __name__ == "__main__":
    main()
