"""`face-svm bag`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from face_svm_ros.cli.options import fps_option, topic_option
from face_svm_ros.cli.progress import iterate_until_interrupted, show_progress
from face_svm_ros.media.paths import is_bag

if TYPE_CHECKING:
    from face_svm_ros.media.bag_reader import BagReader
    from face_svm_ros.media.bag_writer import BagWriter
    from face_svm_ros.media.frames import FrameSource

logger = logging.getLogger(__name__)


@click.command("bag")
@click.argument("input_name", metavar="INPUT")
@click.argument("output", type=Path)
@topic_option
@fps_option
@click.option(
    "--jpeg",
    "jpeg_quality",
    type=click.IntRange(1, 100),
    metavar="QUALITY",
    help="Store JPEG on /image/compressed: much smaller, but lossy.",
)
def convert_to_bag(
    input_name: str, output: Path, topic: str | None, fps: float, jpeg_quality: int | None
) -> None:
    """Convert a video, a directory of frames or a camera to a new rosbag with the topic /image.

    OUTPUT is a directory, or a single file if it ends in .mcap. Pixels and stamps are preserved
    exactly. If INPUT is a bag with results, from any release, they are converted to the current
    message definitions.
    """
    from face_svm_ros.media.bag_reader import BagReader
    from face_svm_ros.media.bag_types import RESULT_TYPES
    from face_svm_ros.media.bag_writer import BagWriter
    from face_svm_ros.media.sources import open_source

    bag = BagReader(Path(input_name)) if is_bag(Path(input_name)) else None
    results_bag = bag if bag and bag.list_topics(*RESULT_TYPES) else None
    has_only_results = results_bag and not (topic or results_bag.list_camera_topics())
    source = None if has_only_results else open_source(input_name, topic, fps)
    with BagWriter(output) as writer:
        if source is not None:
            _write_frames(source, writer, jpeg_quality)
        if results_bag:
            _write_results(results_bag, writer, copy_other_topics=source is None)


def _write_frames(source: "FrameSource", writer: "BagWriter", jpeg_quality: int | None) -> None:
    from face_svm_ros.media.bag_types import make_header
    from face_svm_ros.media.bag_writer import create_image_message

    image_topic, frame_count = "/image/compressed" if jpeg_quality else "/image", 0
    frames = show_progress(source, source.frame_count)
    for frame in iterate_until_interrupted(frames, source.is_live):
        if frame.camera_info:
            writer.write_message("/camera_info", frame.recorded_ns, frame.camera_info)
        header = make_header(frame.stamp_ns, frame.frame_id)
        message = create_image_message(frame.image, header, jpeg_quality)
        writer.write_message(image_topic, frame.recorded_ns, message)
        frame_count += 1
    click.echo(f"Wrote {frame_count} frames to {writer.path} on {image_topic}")


def _write_results(bag: "BagReader", writer: "BagWriter", copy_other_topics: bool) -> None:
    from face_svm_ros.media.bag_types import RESULT_TYPES, get_typestore

    topics = bag.list_topics(*RESULT_TYPES)
    for name, info in bag.topics.items() if copy_other_topics else ():
        if info.message_type not in get_typestore(info.message_type).types:
            logger.warning("skipped %s: its type %s is unknown", name, info.message_type)
        elif name not in topics:
            topics.append(name)
    message_count = 0
    for record in bag.read_records(topics):
        if record.message_type in RESULT_TYPES:
            writer.write_message(record.topic, record.time_ns, record.deserialize())
        else:
            writer.write(*record)
        message_count += 1
    click.echo(f"Wrote {message_count} messages to {writer.path} on {', '.join(sorted(topics))}")
