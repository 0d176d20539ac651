"""Identification rates on video: the Intel clips, with and without motion blur, and Pointing'04."""

import math
from collections.abc import Iterable, Iterator, Mapping

import cv2
import numpy as np
from identity_trials import FaceImage, IdentityDatasets, Recognizer
from public_datasets import TEST_SUBJECTS
from reporting import Column, format_rate

from face_svm_ros import Face, Identity, Settings
from face_svm_ros.identification import FaceIdentifier
from face_svm_ros.media.images import read_image
from face_svm_ros.media.sources import open_source
from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.recognition.embedder import FaceEmbedding
from face_svm_ros.stage_data import Detections
from face_svm_ros.vision.tile import Pixels

FPS = 30
MAX_BLUR_PX = 15  # A pan of 1.5 rad/s, with a 60 degree field of view over 640 px, at 1/60 s.
TrackedClip = list[Detections]
SamplesByPerson = Mapping[str, list[FaceEmbedding]]
ClipsByPerson = Mapping[str, list[TrackedClip]]


def track_faces(frames: Iterable[Pixels]) -> TrackedClip:
    detector = FaceDetector(Settings())
    return [detector.track_faces(image, index / FPS) for index, image in enumerate(frames)]


def simulate_camera_pan(frames: Iterable[Pixels]) -> Iterator[Pixels]:
    """Add a sinusoidal pan at 1 Hz and its motion blur, after the first 10 frames."""
    offset = 0.0
    for index, image in enumerate(frames):
        blur_px = MAX_BLUR_PX * math.cos(2 * math.pi * (index - 10) / FPS) * (index >= 10)
        offset += 2 * blur_px
        transform = np.float32([[1, 0, offset], [0, 1, 0]])
        shifted_image = cv2.warpAffine(
            image, transform, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE
        )
        yield cv2.blur(shifted_image, (max(round(abs(blur_px)), 1), 1))


def repeat_images(images: Iterable[FaceImage], frames_per_image: int) -> Iterator[Pixels]:
    for image in images:
        yield from [read_image(image.path)] * frames_per_image


def measure_streams(datasets: IdentityDatasets, recognizer: Recognizer) -> Column:
    samples, static_clips, panning_clips = {}, {}, {}
    with recognizer.open_gallery({}) as identifier:
        for directory in sorted((datasets.public.media_directory / "intel" / "people").iterdir()):
            paths, name = sorted(directory.iterdir()), directory.name
            frames = ((frame.image, frame.stamp) for frame in open_source(paths[0]))
            samples[name] = identifier.enroller.embed_recording(frames).embeddings
            for clips, transform in (static_clips, iter), (panning_clips, simulate_camera_pan):
                videos = ((frame.image for frame in open_source(path)) for path in paths)
                clips[name] = [track_faces(transform(video)) for video in videos]
    yield from measure_clips("Intel", recognizer, samples, static_clips)
    yield from measure_clips("Intel, panning camera", recognizer, samples, panning_clips)

    samples = recognizer.embed_samples(datasets.select_pointing_images(TEST_SUBJECTS, 1, 0))
    sessions = [datasets.select_pointing_images(TEST_SUBJECTS, series, 90) for series in (1, 2)]
    clips = {
        name: [track_faces(repeat_images(session[name], 4)) for session in sessions]
        for name in TEST_SUBJECTS
    }
    yield from measure_clips("Pointing'04, all poses", recognizer, samples, clips)


def identify_clip(identifier: FaceIdentifier, clip: TrackedClip) -> list[list[Face]]:
    return [identifier.process(detections).faces for detections in clip]


def measure_clips(
    title: str, recognizer: Recognizer, samples: SamplesByPerson, clips: ClipsByPerson
) -> Column:
    false_positives = list(run_impostor_clips(recognizer, samples, clips))
    yield f"{title}: FPIR per clip, 4 or 1 enrolled", format_rate(false_positives)
    yield from measure_genuine_clips(recognizer, samples, clips)


def run_impostor_clips(
    recognizer: Recognizer, samples: SamplesByPerson, clips: ClipsByPerson
) -> Iterator[bool]:
    """Yield whether any frame of each impostor clip is falsely identified.

    Each person defines two galleries: one of everyone else, and one of that person alone.
    """
    for person in samples:
        for names in samples.keys() - {person}, {person}:
            with recognizer.open_gallery({name: samples[name] for name in names}) as identifier:
                for clip in (clip for name in sorted(clips.keys() - names) for clip in clips[name]):
                    faces_by_frame = identify_clip(identifier, clip)
                    yield any(face.name for faces in faces_by_frame for face in faces)


def measure_genuine_clips(
    recognizer: Recognizer, samples: SamplesByPerson, clips: ClipsByPerson
) -> Column:
    """Enroll everyone, and probe with all their clips but the first, which gave the samples."""
    delays, correct_outcomes, error_outcomes = [], [], []
    with recognizer.open_gallery(samples) as identifier:
        for person, clip in ((name, clip) for name in samples for clip in clips[name][1:]):
            faces_by_frame, identified_tracks = identify_clip(identifier, clip), set()
            is_identified = [any(face.name == person for face in faces) for faces in faces_by_frame]
            delays.append(is_identified.index(True) + 1 if any(is_identified) else math.inf)
            for face in (face for faces in faces_by_frame for face in faces):
                if face.name:
                    identified_tracks.add(face.track)
                if face.track in identified_tracks and not face.coasting:
                    is_correct = face.name == person
                    correct_outcomes.append(is_correct)
                    error_outcomes.append(
                        not is_correct and face.identity is not Identity.UNDECIDED
                    )
    yield "... TPIR per clip", format_rate(np.isfinite(delays))
    yield "... median frames until identification", f"{np.median(delays):g}"
    yield "... TPIR per frame, after a track is identified", format_rate(correct_outcomes)
    yield "... misidentified or rejected, in those frames", format_rate(error_outcomes)
