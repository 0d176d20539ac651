"""Prints the single-threaded CPU time per image of `FacePipeline` and of the baselines."""

import math
import tempfile
import time
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from baselines import (
    DLIB_BASELINE,
    EMBEDDING_BASELINE,
    FASTEST_BASELINE,
    HAAR_BASELINE,
    LIBRARY_BASELINES,
    MOST_ACCURATE_BASELINE,
    THIS_PACKAGE,
    Detector,
    create_detector,
)
from public_datasets import TEST_SUBJECTS, VGA_SIZE, PublicDatasets
from reporting import print_table
from scene_renderer import FPS, PlacedFace, SceneRenderer, create_panorama

from face_svm_ros import FacePipeline, Settings
from face_svm_ros.media.images import read_image
from face_svm_ros.vision.tile import Pixels

FRAME_COUNT = 300
CROWD_SCENE = "3840x2160, 200 faces, synthetic"
_PHOTOGRAPH_COUNT = 100  # From each set, approximately.
_BATCH_SIZE = 30  # The detectors alternate after this many frames, so that they see the same load.
_SLOW_BASELINES = DLIB_BASELINE, HAAR_BASELINE  # These take about ten times as long per frame.
_SLOW_BASELINE_FRAME_COUNT = 60


def time_detectors(detectors: dict[str, Detector], frames: list[Pixels]) -> dict[str, np.ndarray]:
    """Return an array per detector, with the CPU milliseconds and face count of each frame."""
    rows: dict[str, list[tuple[float, int]]] = {name: [] for name in detectors}
    for batch_start in range(0, len(frames), _BATCH_SIZE):
        batch = frames[batch_start : batch_start + _BATCH_SIZE]
        for name, detector in detectors.items():
            if batch_start >= _SLOW_BASELINE_FRAME_COUNT and name in _SLOW_BASELINES:
                continue
            for index, frame in enumerate(batch, batch_start):
                image = frame.copy()  # Leaves it in the CPU cache, like a newly received frame.
                start_time = time.process_time()
                faces = detector(image, index / FPS)
                rows[name].append((1e3 * (time.process_time() - start_time), len(faces)))
    return {name: np.array(values) for name, values in rows.items()}


def render_face_grid(
    renderer: SceneRenderer,
    face_count: int,
    face_height: float,
    size: tuple[int, int] = VGA_SIZE,
    frame_count: int = FRAME_COUNT,
) -> list[Pixels]:
    """Render a grid of faces whose positions and yaws oscillate."""
    background = cv2.resize(renderer.backgrounds[0], size)
    column_count = min(face_count, round(size[0] / face_height / 2.4))
    row_count = math.ceil(face_count / column_count)
    motion_scale = max(face_height / 90, 1)

    def place_face(face_index: int, frame_index: int) -> PlacedFace:
        row, column = divmod(face_index, column_count)
        phase = frame_index / 15 + face_index
        portrait = renderer.get_portrait(face_index, 15 * round(3 * math.sin(phase / 2)))
        x = (column + 0.5) * size[0] / column_count + 12 * motion_scale * math.sin(phase)
        y = (row + 0.45) * size[1] / row_count + 6 * motion_scale * math.cos(phase)
        return PlacedFace(portrait, x, y, face_height)

    return [
        renderer.render_frame(
            background, [place_face(face_index, frame_index) for face_index in range(face_count)]
        )
        for frame_index in range(frame_count)
    ]


def render_camera_pan(renderer: SceneRenderer, face_count: int) -> list[Pixels]:
    placed_faces = [
        PlacedFace(renderer.get_portrait(index), 600 + 640 * index, 200, 90)
        for index in range(face_count)
    ]
    panorama = renderer.compose_frame(create_panorama(renderer.backgrounds), placed_faces)
    return [
        renderer.add_noise(panorama[:, left : left + VGA_SIZE[0]])
        for left in range(0, 6 * FRAME_COUNT, 6)
    ]


def create_scene_loaders(datasets: PublicDatasets) -> dict[str, Callable[[], list[Pixels]]]:
    renderer = SceneRenderer(datasets.select_portraits(), datasets.read_indoor_backgrounds(4))

    clip_directory = datasets.media_directory / "intel"
    intel_paths = sorted(
        str(path.relative_to(clip_directory)) for path in clip_directory.glob("people/*/*")
    )

    def read_vga_clip(name: str) -> list[Pixels]:
        return [cv2.resize(frame, VGA_SIZE) for frame in datasets.read_clip(name)]

    return {
        "One face: OTB david": lambda: datasets.read_otb_sequence("david")[0],
        "One face: OTB faceocc2": lambda: datasets.read_otb_sequence("faceocc2")[0],
        "One face: Intel": lambda: [
            frame for path in intel_paths[::4] for frame in read_vga_clip(path)
        ],
        "One face, synthetic": lambda: render_face_grid(renderer, 1, 90),
        "Three faces, synthetic": lambda: render_face_grid(renderer, 3, 90),
        "No face: bottle": lambda: read_vga_clip("no_faces/bottle.mp4"),
        "No face: car": lambda: read_vga_clip("no_faces/car.mp4"),
        "Panning, past three faces": lambda: render_camera_pan(renderer, 3),
        "Panning, no face": lambda: render_camera_pan(renderer, 0),
        "20 faces, synthetic": lambda: render_face_grid(renderer, 20, 52),
        "1920x1080, one face, synthetic": lambda: render_face_grid(renderer, 1, 202, (1920, 1080)),
        CROWD_SCENE: lambda: render_face_grid(renderer, 200, 80, (3840, 2160), 40),
    }


def enroll_test_subjects(datasets: PublicDatasets, settings: Settings) -> None:
    """Enroll the synthetic scenes' subjects, from their second capture session."""
    gallery = FacePipeline(settings).gallery
    for name in TEST_SUBJECTS:
        gallery.enrol(name, datasets.read_frontal_images(name, series=2))


def print_timings(
    datasets: PublicDatasets, settings: Settings, names: list[str], scene_filter: str
) -> None:
    """Time the detectors in `names`, of which the first two are ours and the fastest baseline."""
    mean_rows, p99_rows, first_frame_rows, face_count_rows = [], [], [], []
    for scene, load_frames in create_scene_loaders(datasets).items():
        if scene_filter not in scene:
            continue
        frames = load_frames()
        detectors = {
            name: create_detector(
                name,
                datasets.image_directory,
                min_face=60 if scene == CROWD_SCENE else len(frames[0]) // 12,
                model_directory=settings.models,
                gallery_path=settings.gallery,
            )
            for name in names
        }
        runs = time_detectors(detectors, frames).values()
        times_ms, face_counts = zip(*(run[1:].T for run in runs), strict=True)
        means_ms = [times.mean() for times in times_ms]
        first_frame_rows.append([scene, *(run[0, 0] for run in runs)])
        mean_rows.append([scene, *means_ms, means_ms[0] / means_ms[1]])
        p99_rows.append([scene, *(np.percentile(times, 99) for times in times_ms)])
        face_count_rows.append([scene, *(counts.mean() for counts in face_counts)])
    print_table(["Mean, ms", *names, "Ratio to the fastest baseline"], mean_rows)
    print_table(["99th percentile, ms", *names], p99_rows)
    print_table(["First frame, ms", *names], first_frame_rows)
    print_table(["Faces per frame", *names], face_count_rows)


def print_photograph_timings(datasets: PublicDatasets, settings: Settings) -> None:
    wider_paths = sorted(datasets.image_directory.glob("wider_val/*/*.jpg"))
    paths_by_set = {
        "FDDB, up to 450 px": list(datasets.read_face_labels("test_fddb")),
        "Caltech, one face": list(datasets.read_face_labels("test_caltech")),
        "Scenes without people": datasets.list_backgrounds(),
        "WIDER, 1,024 px": wider_paths,
    }
    create = partial(
        create_detector,
        data_directory=datasets.image_directory,
        is_still_image=True,
        model_directory=settings.models,
    )
    detectors = {
        FASTEST_BASELINE: create(FASTEST_BASELINE),
        "Five enrolled": create(THIS_PACKAGE, gallery_path=settings.gallery),
        "Nobody enrolled": create(THIS_PACKAGE, gallery_path=f"{settings.gallery}.absent"),
    }
    rows = []
    for name, paths in paths_by_set.items():
        images = [read_image(path) for path in paths[:: len(paths) // _PHOTOGRAPH_COUNT]]
        baseline_ms, *means_ms = (
            run[:, 0].mean() for run in time_detectors(detectors, images).values()
        )
        rows.append([name, baseline_ms, *means_ms, *np.divide(means_ms, baseline_ms)])
    print_table(["Photographs, ms", *detectors, "Ratio", "Ratio, nobody enrolled"], rows)


def main() -> None:
    parser = PublicDatasets.create_parser(__doc__)
    parser.add_argument("--only", default="", help="run the scenes whose name contains this text")
    parser.add_argument("--fastest", action="store_true", help="skip the slower baselines")
    arguments = parser.parse_args()
    datasets = PublicDatasets.from_arguments(arguments)
    names = [THIS_PACKAGE, FASTEST_BASELINE, EMBEDDING_BASELINE]
    if not arguments.fastest:
        names += [MOST_ACCURATE_BASELINE, *LIBRARY_BASELINES]
    with tempfile.TemporaryDirectory() as directory:
        settings = Settings(models=arguments.models, gallery=f"{directory}/gallery.db")
        enroll_test_subjects(datasets, settings)
        print_timings(datasets, settings, names, arguments.only)
        if arguments.only in "Photographs":
            print_photograph_timings(datasets, settings)


if __name__ == "__main__":
    main()
