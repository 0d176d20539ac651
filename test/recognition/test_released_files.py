"""Compatibility with the files of earlier releases: `released/` was written by 0.1.0, and
`released_0.2.0/` by 0.2.0.

`gallery.db` holds the two public-domain portraits, and `faces.mcap` the results for them.
`identity.npz` was trained on Pointing'04's p01 to p10 (Gourier, Hall and Crowley 2004).
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from face_svm_ros import FacePipeline, Settings
from face_svm_ros.cli import main
from face_svm_ros.media.bag_reader import BagReader
from face_svm_ros.media.scenes import load_collins_portrait, load_hopper_portrait
from face_svm_ros.messages.faces import faces_from_message

RELEASED_DIRECTORY = Path(__file__).with_name("released")


def read_samples(gallery_path):
    with closing(sqlite3.connect(gallery_path)) as database:
        query = "SELECT name, head, png FROM people JOIN samples ON person = people.id"
        return sorted(database.execute(query))


@pytest.mark.parametrize(
    "models", ["", RELEASED_DIRECTORY], ids=["shipped models", "its own model"]
)
def test_gallery_of_0_1_0_opens_and_names_its_people(gallery_path, models):
    shutil.copy(RELEASED_DIRECTORY / "gallery.db", gallery_path)
    original_samples = read_samples(gallery_path)
    for _ in "computed", "cached":
        pipeline = FacePipeline(Settings(gallery=gallery_path, models=models))
        assert pipeline.gallery.people() == [("Eileen Collins", 1), ("Grace Hopper", 2)]
        names = [
            pipeline.detect(image)[0].name
            for image in (load_hopper_portrait(), load_collins_portrait())
        ]
        assert names == ["Grace Hopper", "Eileen Collins"]
    assert read_samples(gallery_path) == original_samples


def test_gradient_model_of_0_1_0_enrolls_and_identifies(gallery_path):
    pipeline = FacePipeline(Settings(gallery=gallery_path, models=RELEASED_DIRECTORY))
    assert pipeline.gallery.enrol("Grace", [load_hopper_portrait()]) == 1
    assert [
        pipeline.detect(image)[0].name
        for image in (load_hopper_portrait(), load_collins_portrait())
    ] == ["Grace", None]


def test_results_bag_of_0_1_0_evaluates():
    arguments = ["evaluate", str(RELEASED_DIRECTORY / "faces.mcap"), "--json", "-"]
    (run,) = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).output)["runs"]
    assert (run["figures"]["frames"], run["figures"]["tracks"]) == (12, 2)
    assert set(run["people"]) == {"Grace Hopper", "Eileen Collins"}
    *_, last_record = BagReader(RELEASED_DIRECTORY / "faces.mcap").read_records(["/faces"])
    face = min(faces_from_message(last_record.deserialize()), key=lambda face: face.box)
    assert (face.name, face.person) == ("Grace Hopper", None)
    assert (face.landmarks, face.looking) == ((), True)
    assert face.distance == pytest.approx(1.0, abs=0.2)


@pytest.mark.parametrize("has_own_model", [False, True])
def test_gallery_and_network_model_of_0_2_0_name_their_people(
    gallery_path, media_directory, pointing, has_own_model
):
    """Its `identity.npz` is for `mfn.onnx`, and was calibrated on Pointing'04's p01 to p10."""
    models = shutil.copytree(
        RELEASED_DIRECTORY.with_name("released_0.2.0"), gallery_path.parent / "models"
    )
    shutil.copy(media_directory.parent / "embeddings" / "mfn.onnx", models / "network.onnx")
    shutil.copy(models / "gallery.db", gallery_path)
    original_samples = read_samples(gallery_path)
    pipeline = FacePipeline(Settings(gallery=gallery_path, models=models if has_own_model else ""))
    faces = [
        pipeline.detect(image)[0] for image in (load_hopper_portrait(), load_collins_portrait())
    ]
    assert [(face.name, face.person) for face in faces] == [
        ("Grace Hopper", "p1"),
        ("Eileen Collins", "p2"),
    ]
    pipeline.gallery.enrol("p11", pointing.load_frontal_images("p11", 1))
    names = [pipeline.detect(pointing.load_image(name, 2))[0].name for name in pointing.TEST_NAMES]
    assert names == ["p11", None, None, None, None]
    assert set(original_samples) < set(read_samples(gallery_path))
