"""The embeddings and SVCs that a gallery file caches."""

import subprocess
import sys
import time
from unittest.mock import Mock

import numpy as np

from face_svm_ros.gallery.storage import GalleryFile
from face_svm_ros.media.scenes import load_hopper_portrait
from face_svm_ros.pipeline import FaceDetector, create_enroller, create_identifier
from face_svm_ros.results import Identity
from face_svm_ros.settings import Settings


def test_change_refits_only_affected_svcs(
    enroller, gallery, gallery_path, grace_embedding, eileen_embedding
):
    def read_cached_weights():
        _, records = enroller.file.read_records(enroller.model.fingerprint)
        return {record.name: record.weights for record in records}

    enroller.add_embeddings("Grace", [grace_embedding])
    enroller.add_embeddings("Eileen", [eileen_embedding])
    initial_weights = read_cached_weights()
    twin_vector = np.sqrt(0.5, dtype="f") * (
        grace_embedding.vector + np.roll(grace_embedding.vector, 1)
    )
    enroller.add_embeddings("Twin", [grace_embedding._replace(vector=twin_vector)], force=True)
    twin_weights = read_cached_weights()
    assert twin_weights["Eileen"] == initial_weights["Eileen"]
    assert twin_weights["Grace"] not in (initial_weights["Grace"], None)

    enroller.file.forget_person("Twin")
    # That SVC was fitted on Twin's embedding, so it must be erased too.
    assert twin_weights["Grace"][:64] not in gallery_path.read_bytes()
    gallery.rename("Eileen", "Commander")
    assert read_cached_weights() == {
        "Commander": initial_weights["Eileen"],
        "Grace": initial_weights["Grace"],
    }


def test_startup_uses_cached_svcs_without_importing_sklearn(
    enroller, gallery_path, grace_embedding
):
    enroller.add_embeddings("Grace", [grace_embedding])
    script = f"""
import sys
from face_svm_ros import FacePipeline, Settings
from face_svm_ros.media.scenes import load_hopper_portrait
(face,) = FacePipeline(Settings(gallery={str(gallery_path)!r})).detect(load_hopper_portrait())
print(face.name, "sklearn" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "Grace False\n"


def test_faces_are_undecided_while_large_gallery_is_recomputed_in_background(
    gallery_path, grace_embedding, eileen_embedding
):
    for name, embedding in ("Eileen", eileen_embedding), ("Grace", grace_embedding):
        GalleryFile(gallery_path).add_samples(name, "an older model", [(embedding.face, b"")] * 60)
    enroller = create_enroller(Settings(gallery=gallery_path))
    enroller.classifiers.start_loading()
    assert enroller.file.count_missing_embeddings(enroller.model.fingerprint) == 120
    identifier, detector = create_identifier(Settings(), enroller), FaceDetector(Settings())
    image = load_hopper_portrait()
    identities, deadline = [], time.monotonic() + 120
    while Identity.KNOWN not in identities:
        assert time.monotonic() < deadline
        (face,) = identifier.process(detector.track_faces(image, len(identities) / 30)).faces
        identities.append(face.identity)
    assert face.name == "Grace"
    assert len(identities) > 5 and set(identities[:-1]) == {Identity.UNDECIDED}


def test_background_loading_checks_integrity_once(gallery_path, grace_embedding, monkeypatch):
    for name in "Ann", "Bob":
        samples = [(grace_embedding.face, b"")] * 51
        GalleryFile(gallery_path).add_samples(name, "an older model", samples)
    enroller = create_enroller(Settings(gallery=gallery_path))
    check_integrity = Mock(wraps=enroller.file.check_integrity)
    monkeypatch.setattr(enroller.file, "check_integrity", check_integrity)
    monkeypatch.setattr(enroller.model, "compute_embedding", lambda _: grace_embedding)
    enroller.classifiers.start_loading()
    assert check_integrity.call_count == 1 and not enroller.classifiers.snapshot.is_complete
    enroller.classifiers.refresh()
    assert check_integrity.call_count == 1 and enroller.classifiers.snapshot.is_complete
