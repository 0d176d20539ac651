"""Prints the four nodes' CPU and memory during a long run, in which people enter and leave.

python benchmarks/graph_soak.py MEDIA
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import click
import cv2
from graph_harness import STAGE_NODES, create_temporary_gallery, open_harness
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from face_svm_ros.media.sources import open_source
from face_svm_ros.ros.conversions.images import image_to_message
from face_svm_ros.threads import use_one_thread

GAP_FRAME_COUNT = 30  # Frames without a face between consecutive clips.


def loop_clips(clip_paths: list[Path], empty_clip_path: Path) -> Iterator[Image]:
    for clip_path in itertools.cycle(clip_paths):
        gap_frames = itertools.islice(open_source(empty_clip_path), GAP_FRAME_COUNT)
        for frame in itertools.chain(open_source(clip_path), gap_frames):
            yield image_to_message(cv2.resize(frame.image, (640, 480)), Header(frame_id="camera"))


@click.command(help=__doc__)
@click.argument("media", type=click.Path(exists=True, path_type=Path))
@click.option("--minutes", default=20, show_default=True, help="Duration of the run.")
@click.option("--rate", default=10.0, show_default=True, help="Images per second.")
def main(media: Path, minutes: int, rate: float) -> None:
    use_one_thread()
    person_directories = sorted((media / "intel/people").iterdir())
    clips_by_person = [sorted(directory.iterdir()) for directory in person_directories]
    # The same clips repeat, so that the measurement intervals are comparable.
    images = loop_clips(
        [clips[-1] for clips in clips_by_person], media / "intel/no_faces/bottle.mp4"
    )
    with (
        create_temporary_gallery(clips[0] for clips in clips_by_person[:3]) as gallery_path,
        open_harness({"gallery": gallery_path}) as harness,
    ):
        harness.start_nodes(*STAGE_NODES)
        harness.warm_up_nodes(images, rate)
        print("| Minute | Results | With a face | Identified | CPU ms | MB per node |")
        for minute in range(2, minutes + 1, 2):
            stats = harness.stream_images(images, rate, 120)
            memory_text = ", ".join(f"{memory_mb:.1f}" for memory_mb in stats.memory_mb.values())
            print(
                f"| {minute} | {len(stats.latencies_ms)} of {stats.sent_count} | "
                f"{stats.detected_count} | {stats.identified_count} | {stats.cpu_ms:.1f} | "
                f"{memory_text} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
