"""Times the CLI, bag reading, drawing and enrollment, or measures memory use on a large bag.

    python benchmarks/commands.py IMAGE_DIRECTORY CLIP [--bag-gb 10]

Requires the packages in benchmarks/requirements.txt.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from baselines import DLIB_BASELINE, THIS_PACKAGE, create_detector
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import StoragePlugin, Writer
from threadpoolctl import threadpool_limits

from face_svm_ros.media.bag_types import IMAGE, get_typestore, make_header
from face_svm_ros.media.bag_writer import create_image_message
from face_svm_ros.media.drawing import draw_faces
from face_svm_ros.media.images import read_image
from face_svm_ros.media.paths import list_images
from face_svm_ros.media.sources import open_source
from face_svm_ros.results import Face, Identity
from face_svm_ros.vision.tile import Pixels

MAX_IMAGE_COUNT = 200

# A child inherits its parent's peak memory, so this small intermediate process starts the command.
_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""

# Upsampling once makes dlib's 80-pixel window equivalent to our default `min_face` of 40.
_DLIB_SCRIPT = """
import dlib, sys
detector = dlib.get_frontal_face_detector()
for path in sys.argv[1:]:
    print(detector(dlib.load_grayscale_image(path), 1))
"""


def time_python(label: str, *arguments: object, run_count: int = 3) -> None:
    """Print the wall time, CPU time and peak memory of the fastest of `run_count` runs."""
    command = [sys.executable, "-c", _MEASUREMENT_SCRIPT, sys.executable, *map(str, arguments)]
    outputs = [subprocess.check_output(command) for _ in range(run_count)]
    wall_s, cpu_s, memory_mb = min(tuple(map(float, output.split())) for output in outputs)
    print(f"{label:48}{wall_s:7.2f} s{cpu_s:7.2f} s of CPU{memory_mb:6.0f} MB", flush=True)


def time_command(label: str, *arguments: object, run_count: int = 1) -> None:
    time_python(label, "-m", "face_svm_ros", *arguments, run_count=run_count)


def time_frames(label: str, results: Iterable[object]) -> None:
    """Consume the lazy iterable `results`, and print the mean CPU time per item."""
    start_time = time.process_time()
    count = sum(1 for _ in results)
    print(f"{label:48}{1000 * (time.process_time() - start_time) / count:7.2f} ms of CPU per frame")


def write_bag(path: Path, images: list[Pixels], size_bytes: float, storage: StoragePlugin) -> None:
    """Write about `size_bytes` without compression, as `ros2 bag record` does by default."""
    typestore = get_typestore(IMAGE)
    with Writer(path, version=9, storage_plugin=storage) as writer:
        connection = writer.add_connection("/image", IMAGE, typestore=typestore)
        frame_count = int(size_bytes / images[0].size)
        looped_images = itertools.islice(itertools.cycle(images + images[::-1]), frame_count)
        for index, image in enumerate(looped_images):
            stamp_ns = index * 10**9 // 30
            message = create_image_message(image, make_header(stamp_ns, "camera"))
            writer.write(connection, stamp_ns, typestore.serialize_cdr(message, IMAGE))


def time_detection(image_directory: Path, temp_directory: Path) -> None:
    source_paths = list_images(image_directory, recursive=True)[:MAX_IMAGE_COUNT]
    images = [cv2.resize(read_image(path), (640, 480)) for path in source_paths]
    for min_face, name in itertools.product((40, 80), (THIS_PACKAGE, DLIB_BASELINE)):
        detector = create_detector(name, Path(), min_face, is_still_image=True)
        results = (detector(image, 0) for image in images[:50])
        time_frames(f"still image, min_face {min_face}, {name}", results)

    input_directory = temp_directory / "images"
    input_directory.mkdir()
    paths = [input_directory / f"{index}.jpg" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        cv2.imwrite(str(path), image)
    time_command("detect, one image", "detect", paths[0], run_count=3)
    time_python("dlib HOG script, one image", "-c", _DLIB_SCRIPT, paths[0])
    mosaic = np.vstack([np.hstack(row) for row in np.resize(images, (13, 13, 480, 640, 3))])
    mosaic_path = temp_directory / "mosaic.jpg"
    cv2.imwrite(str(mosaic_path), mosaic[:6000, :8000])
    time_command("detect, 48-megapixel mosaic", "detect", mosaic_path)
    time_command(f"detect, {len(paths)} images, one process", "detect", input_directory, "--jobs=1")
    time_command(f"detect, {len(paths)} images, all cores", "detect", input_directory)
    time_python(f"dlib HOG script, {len(paths)} images", "-c", _DLIB_SCRIPT, *paths, run_count=1)


def time_video_commands(clip_path: Path, frame_count: int, temp_directory: Path) -> None:
    time_command("--help", "--help", run_count=5)
    time_command(f"track, {frame_count} frames", "track", clip_path, run_count=3)
    time_command("track --draw", "track", clip_path, "--draw", temp_directory / "annotated.mp4")
    time_command("bag", "bag", clip_path, temp_directory / "zstd.mcap")
    time_command("bag --jpeg 90", "bag", clip_path, temp_directory / "jpeg.mcap", "--jpeg", 90)
    time_command("evaluate", "evaluate", clip_path)
    time_command("evaluate --html", "evaluate", clip_path, "--html", temp_directory / "report.html")
    gallery_path = temp_directory / "people.db"
    time_command("enroll, from the clip", "enroll", "Ann", clip_path, "--gallery", gallery_path)


def time_bag_reading(images: list[Pixels], temp_directory: Path) -> None:
    """Read two uncompressed bags, and the two compressed ones from `time_video_commands`."""
    for storage in StoragePlugin:
        write_bag(temp_directory / storage.name.lower(), images, 100e6, storage)
    for name in ("mcap", "sqlite3", "zstd.mcap", "jpeg.mcap"):
        time_frames(f"reading a bag, {name}", open_source(temp_directory / name))
    for name in ("mcap", "sqlite3"):
        with AnyReader([temp_directory / name]) as reader:
            messages = (reader.deserialize(data, IMAGE) for _, _, data in reader.messages())
            time_frames(f"rosbags alone, {name}", messages)


def time_drawing(images: list[Pixels]) -> None:
    for face_count in (1, 20):
        faces = [
            Face((25 * track_id, 90, 80, 100), 1, 20, 10, 5, track_id, "Zoë", Identity.KNOWN)
            for track_id in range(face_count)
        ]
        draw_faces(images[0], faces)  # Loads the font before timing starts.
        time_frames(f"drawing faces: {face_count}", (draw_faces(image, faces) for image in images))


def measure_bag_memory(images: list[Pixels], large_size_gb: float, temp_directory: Path) -> None:
    bag_path = temp_directory / "bag"
    for storage, size_gb in itertools.product(StoragePlugin, (0.1, large_size_gb)):
        write_bag(bag_path, images, size_gb * 1e9, storage)
        time_command(f"evaluate, {size_gb:g} GB of {storage.name.lower()}", "evaluate", bag_path)
        shutil.rmtree(bag_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image_directory", type=Path, help="directory of still images")
    parser.add_argument("clip", type=Path, help="640x480 video of one person")
    parser.add_argument("--bag-gb", type=float, help="measure memory on bags of this size instead")
    arguments = parser.parse_args()
    images = [frame.image for frame in open_source(arguments.clip)]
    with threadpool_limits(1), tempfile.TemporaryDirectory() as directory:
        os.environ["ROS_HOME"] = directory  # Keeps the commands from using the user's gallery.
        temp_directory = Path(directory)
        if arguments.bag_gb:
            measure_bag_memory(images, arguments.bag_gb, temp_directory)
        else:
            time_detection(arguments.image_directory, temp_directory)
            time_video_commands(arguments.clip, len(images), temp_directory)
            time_bag_reading(images, temp_directory)
            time_drawing(images)


if __name__ == "__main__":
    main()
