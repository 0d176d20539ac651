"""Real people through the four nodes, each in a process of its own.

Each frame waits for the previous result, so the test does not depend on the machine's speed.
"""

import numpy as np
from harness import STAGE_NODE_NAMES, create_header

from face_svm_ros import Settings
from face_svm_ros.media.sources import open_source
from face_svm_ros.pipeline import create_enroller
from face_svm_ros.ros.conversions.images import image_to_message

ENROLLED = ("a", "b", "c")


def test_faces_are_detected_and_only_enrolled_people_are_identified(
    harness, media_directory, tmp_path
):
    gallery_path = str(tmp_path / "gallery.db")
    clips = sorted((media_directory / "intel/people").glob("*/*.mkv"))
    enroller = create_enroller(Settings(gallery=gallery_path))
    for person in ENROLLED:
        clip = next(clip for clip in clips if clip.parent.name == person)
        clips.remove(clip)
        frames = ((frame.image, frame.stamp) for frame in open_source(clip))
        enroller.add_embeddings(person, enroller.embed_recording(frames).embeddings)
    for node in STAGE_NODE_NAMES:
        harness.spawn_node(node, gallery=gallery_path)
    camera, faces = harness.connect_camera()
    harness.publish_and_wait(camera, faces, np.zeros((1, 1), np.uint8))  # Waits for discovery.

    frame_count = detected_count = identified_count = enrolled_frame_count = 0
    for index, clip in enumerate(clips):
        start = 100 * (index + 1)  # The gap between clips resets the tracks.
        images = (
            image_to_message(frame.image, create_header(start + frame.index / 30))
            for frame in open_source(clip)
        )
        arrays = [harness.publish_and_wait(camera, faces, image) for image in images]

        person = clip.parent.name
        assigned_names = [face.name for array in arrays for face in array.faces if face.name]
        assert set(assigned_names) == ({person} if person in ENROLLED else set()), clip
        frame_count += len(arrays)
        detected_count += sum(any(not face.coasting for face in array.faces) for array in arrays)
        identified_count += len(assigned_names)
        enrolled_frame_count += len(arrays) * (person in ENROLLED)
    print(
        f"detected in {detected_count} of {frame_count} frames; "
        f"identified in {identified_count} of {enrolled_frame_count}"
    )
    assert detected_count >= 0.95 * frame_count
    assert identified_count >= 0.8 * enrolled_frame_count
