"""Prints CPU time and peak memory during a long run, in which people enter and leave the scene."""

import resource
import tempfile
import time

import cv2
from public_datasets import PublicDatasets
from reporting import print_table
from scene_renderer import FPS, PlacedFace, SceneRenderer

from face_svm_ros import FacePipeline, Settings
from face_svm_ros.media.images import read_image
from face_svm_ros.vision.tile import Pixels

_FRAMES_PER_WALK = 100
_INTERVAL_COUNT = 10


def render_walks(renderer: SceneRenderer) -> list[Pixels]:
    """Render ten walks across one background. In every second one, two people cross."""
    frames = []
    for walk_index in range(10):
        for step in range(_FRAMES_PER_WALK):
            placed_faces = [PlacedFace(renderer.get_portrait(walk_index), 10 * step - 150, 180, 90)]
            if walk_index % 2:
                portrait = renderer.get_portrait(walk_index + 3, -30)
                placed_faces.append(PlacedFace(portrait, 800 - 10 * step, 260, 70))
            frames.append(renderer.render_frame(renderer.backgrounds[0], placed_faces))
    return frames


def measure_interval(pipeline: FacePipeline, frames: list[Pixels], indices: range) -> list[object]:
    """Process the looped `frames` at `indices`, and return a row of the results table."""
    start_time, face_count, identified_count = time.process_time(), 0, 0
    for index in indices:
        faces = pipeline.process(frames[index % len(frames)], index / FPS)
        face_count += len(faces)
        identified_count += sum(bool(face.name) for face in faces)
    cpu_ms = 1e3 * (time.process_time() - start_time) / len(indices)
    peak_memory_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [indices.stop, cpu_ms, f"{peak_memory_mb:.1f}", face_count, identified_count]


def main() -> None:
    parser = PublicDatasets.create_parser(__doc__)
    parser.add_argument("--frames", type=int, default=200_000, help="number of frames to process")
    arguments = parser.parse_args()
    datasets = PublicDatasets.from_arguments(arguments)
    cv2.setNumThreads(1)
    renderer = SceneRenderer(datasets.pointing_portraits, datasets.read_indoor_backgrounds(1))
    frames, interval_length = render_walks(renderer), arguments.frames // _INTERVAL_COUNT
    with tempfile.TemporaryDirectory() as directory:
        settings = Settings(models=arguments.models, gallery=f"{directory}/gallery.db")
        pipeline = FacePipeline(settings)
        for index in range(3):
            images = [read_image(renderer.get_portrait(index, yaw).path) for yaw in (-15, 0, 15)]
            pipeline.gallery.enrol(f"person {index}", images)
        rows = [
            measure_interval(pipeline, frames, range(start, start + interval_length))
            for start in range(0, arguments.frames, interval_length)
        ]
    header = "Frames", "CPU ms per frame", "Peak MB, including the input", "Faces", "Identified"
    print_table(header, rows)


if __name__ == "__main__":
    main()
