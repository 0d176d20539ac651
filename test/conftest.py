"""Fixtures that several test directories share."""

import copy
import csv
import importlib.util
import itertools
import os
import time
from fractions import Fraction
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from face_svm_ros import FacePipeline, Settings
from face_svm_ros.media.images import read_image
from face_svm_ros.media.scenes import load_collins_portrait, load_hopper_portrait
from face_svm_ros.pipeline import create_enroller
from face_svm_ros.recognition.classifiers import fit_svc
from face_svm_ros.svm.arrays import l2_normalize

if importlib.util.find_spec("rosbags") is None:  # rosdep does not install it.
    collect_ignore = [
        "media/test_bag_depth.py",
        "messages/test_released_layouts.py",
        "recognition/test_released_files.py",
        "messages/test_signal_messages.py",
        "ros/test_launch.py",
    ]

_NAME_TIMEOUT_S = 30


@pytest.fixture(scope="session")
def media_directory():
    """The directory of public clips, images and bags."""
    directory = os.environ.get("FACE_SVM_TEST_DATA")
    if not directory:
        pytest.skip("FACE_SVM_TEST_DATA is not set to the directory of test media")
    return Path(directory).resolve(strict=True)


@pytest.fixture(scope="session")
def public(media_directory):
    from public_datasets import PublicDatasets

    return PublicDatasets(media_directory)


@pytest.fixture(scope="session")
def encode_packets():
    """A function that encodes images as video packets, with a key frame every five frames."""

    def encode_packets(images, encoder="libx264"):
        av = pytest.importorskip("av")
        context = av.CodecContext.create(encoder, "w")
        context.height, context.width = images[0].shape[:2]
        context.pix_fmt, context.gop_size, context.time_base = "yuv420p", 5, Fraction(1, 30)
        fixed_gop_options = "scenecut=0:repeat-headers=1:open-gop=0"
        context.options = {
            "tune": "zerolatency",
            "preset": "ultrafast",
            f"{encoder.removeprefix('lib')}-params": fixed_gop_options,
        }
        frames = [av.VideoFrame.from_ndarray(image, "bgr24") for image in images]
        return [bytes(packet) for frame in [*frames, None] for packet in context.encode(frame)]

    return encode_packets


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    """The default settings, with an empty gallery instead of the user's."""
    return Settings(gallery=tmp_path_factory.mktemp("empty_gallery") / "gallery.db")


@pytest.fixture
def gallery_path(tmp_path):
    return tmp_path / "gallery.db"


@pytest.fixture
def pipeline(gallery_path, empty_enroller):
    # The identity model is read-only and slow to load, so all tests share one.
    with patch("face_svm_ros.pipeline.load_identity_model", return_value=empty_enroller.model):
        pipeline = FacePipeline(Settings(gallery=gallery_path))
    yield pipeline
    pipeline._identifier.cancel_enrollments()


@pytest.fixture
def identifier(pipeline):
    return pipeline._identifier


@pytest.fixture
def enroller(identifier):
    return identifier.enroller


@pytest.fixture
def gallery(pipeline):
    return pipeline.gallery


@pytest.fixture(scope="session")
def empty_enroller(tmp_path_factory):
    """An enroller for computing embeddings. Tests must not add to its gallery."""
    gallery_path = tmp_path_factory.mktemp("empty_gallery") / "gallery.db"
    return create_enroller(Settings(gallery=gallery_path))


@pytest.fixture(scope="session")
def grace_embedding(empty_enroller):
    return empty_enroller.embed_image(load_hopper_portrait())


@pytest.fixture(scope="session")
def eileen_embedding(empty_enroller):
    return empty_enroller.embed_image(load_collins_portrait())


@pytest.fixture(scope="session")
def perturb_embedding(empty_enroller):
    """A function that returns a sample whose SVC gives `embedding` the requested `score`.

    Tests thus place a face relative to the thresholds, whichever network is shipped.
    """

    def perturb_embedding(embedding, score, seed=0):
        from scipy.optimize import brentq

        noise = l2_normalize(np.random.default_rng(seed).normal(size=len(embedding.vector)))

        def blend_vector(noise_weight):
            vector = (1 - noise_weight) * embedding.vector + noise_weight * noise
            return l2_normalize(vector).astype(np.float32)

        def compute_error(noise_weight):
            svc = fit_svc(empty_enroller.model, blend_vector(noise_weight)[None])
            return svc[:-1] @ embedding.vector - score

        return embedding._replace(vector=blend_vector(brentq(compute_error, 0, 1, xtol=1e-3)))

    return perturb_embedding


@pytest.fixture(scope="session")
def render_relief():
    """A function that returns a 640x480 depth image, flat but for a dome at a face's `center`."""

    def render_relief(center):
        rows, columns = np.indices((480, 640))
        squared_radii = (columns - center[0]) ** 2 + (rows - center[1]) ** 2
        return np.minimum(0.8 + 3.5e-5 * squared_radii, 0.95).astype(np.float32)

    return render_relief


class PipelineStream:
    """Feeds images to a pipeline, with stamps at 30 Hz."""

    def __init__(self, pipeline):
        self.pipeline, self.stamps = pipeline, itertools.count(0, 1 / 30)

    def process_frame(self, image):
        """Return the faces from left to right."""
        faces = self.pipeline.process(image, next(self.stamps))
        return sorted(faces, key=lambda face: face.box[0])

    def repeat_frame(self, image, frame_count):
        """Return the faces of the last frame."""
        return [self.process_frame(image) for _ in range(frame_count)][-1]

    def skip_frames(self, frame_count):
        """Leave a gap in the stamps, as a stalled camera does."""
        for _ in range(frame_count):
            next(self.stamps)

    def collect_names(self, image, frame_count):
        """Return the name of the largest face in each frame."""
        frames = (self.process_frame(image) for _ in range(frame_count))
        return [
            max(faces, key=lambda face: face.box[3]).name if faces else None for faces in frames
        ]

    def wait_for_names(self, image, expected):
        deadline = time.monotonic() + _NAME_TIMEOUT_S
        while [face.name for face in self.process_frame(image)] != expected:
            assert time.monotonic() < deadline


@pytest.fixture
def stream(pipeline):
    return PipelineStream(pipeline)


class PointingDataset:
    """The Pointing'04 head pose images. A series is one capture session."""

    TEST_NAMES = ("p11", "p12", "p13", "p14", "p15")  # No model was trained on these people.

    def __init__(self, directory, enroller):
        with (directory / "labels.csv").open() as file:
            self.rows = list(csv.DictReader(file))
        self.directory = directory
        self.paths = {
            (row["name"], *(int(row[key]) for key in ("series", "yaw", "pitch"))): row["image"]
            for row in self.rows
        }
        self._enroller, self._embeddings = enroller, {}

    def get_path(self, name, series=1, yaw=0, pitch=0):
        return self.directory / self.paths[name, series, yaw, pitch]

    def load_image(self, name, series=1, yaw=0, pitch=0):
        return read_image(self.get_path(name, series, yaw, pitch))

    def load_frontal_images(self, name, series):
        angles = (-15, 0, 15)
        return [self.load_image(name, series, yaw, pitch) for yaw in angles for pitch in angles]

    def get_embeddings(self, name, series=1):
        """Return the embeddings of the frontal images, which are computed once."""
        if (name, series) not in self._embeddings:
            images = self.load_frontal_images(name, series)
            self._embeddings[name, series] = list(map(self._enroller.embed_image, images))
        return self._embeddings[name, series]

    def enroll_people(self, enroller, *names):
        for name in names:
            enroller.add_embeddings(name, self.get_embeddings(name))


@pytest.fixture(scope="session")
def pointing(media_directory, empty_enroller):
    return PointingDataset(media_directory / "pointing04", empty_enroller)


@pytest.fixture(scope="session")
def _shared_pointing_renderer(public):
    from scene_renderer import SceneRenderer

    names = PointingDataset.TEST_NAMES
    portraits = [portrait for portrait in public.pointing_portraits if portrait.name in names]
    return SceneRenderer(portraits, [])


@pytest.fixture
def pointing_renderer(_shared_pointing_renderer):
    """Renders Pointing'04's test people. Every test starts from the same random state."""
    renderer = copy.copy(_shared_pointing_renderer)
    renderer.rng = copy.deepcopy(renderer.rng)
    return renderer
