"""Enrollment from images and recordings, through the command line and the enroller."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from face_svm_ros.cli import main
from face_svm_ros.errors import InputError
from face_svm_ros.gallery.errors import EnrollmentError, EnrollmentErrorCode
from face_svm_ros.gallery.storage import MAX_SAMPLES
from face_svm_ros.gallery.subject import embed_enrollable_face
from face_svm_ros.media.scenes import (
    create_sprites,
    create_wall_image,
    load_collins_portrait,
    load_hopper_portrait,
)
from face_svm_ros.media.sources import open_source
from face_svm_ros.pipeline import FaceDetector
from face_svm_ros.settings import Settings
from face_svm_ros.stage_data import Detection
from face_svm_ros.svm.arrays import l2_normalize
from face_svm_ros.training.recognition.degradation import CameraDegradation
from face_svm_ros.vision.regions import crop_face


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    """A function that runs a command on the default gallery, in a directory with both portraits."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))
    cv2.imwrite("grace.png", load_hopper_portrait())
    cv2.imwrite("eileen.png", load_collins_portrait())

    def run_cli(*arguments, expected_exit_code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == expected_exit_code, result.output
        return result.output

    return run_cli


def detect_name(run_cli, image_path):
    run_cli("detect", image_path, "--output", "faces.jsonl")
    with open("faces.jsonl", encoding="utf-8") as file:
        return json.load(file)["faces"][0]["name"]


def render_two_faces():
    image = create_wall_image(640, 360)
    for sprite, x in zip(create_sprites(90), (180, 460), strict=True):
        sprite.draw(image, x, 150)
    return image


def test_enroll_list_rename_and_forget_commands(run_cli, tmp_path):
    name = "<b>Zoë 李 %s {0}"
    assert "Nobody is enrolled" in run_cli("people")
    assert "1 new sample." in run_cli("enroll", "Grace", "grace.png")
    assert "0 new samples" in run_cli("enroll", "Grace", "grace.png")
    assert (tmp_path / "ros/face_svm_ros/gallery.db").exists()
    run_cli("rename", "Grace", name)
    assert json.loads(run_cli("people", "--json")) == {"name": name, "samples": 1}
    assert (detect_name(run_cli, "grace.png"), detect_name(run_cli, "eileen.png")) == (name, None)
    run_cli("forget", name)
    assert detect_name(run_cli, "grace.png") is None
    assert "no person named" in run_cli("forget", name, expected_exit_code=1)


def test_exif_orientation_is_applied(run_cli):
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation: rotate 90 degrees clockwise to display.
    Image.fromarray(np.rot90(load_hopper_portrait()[..., ::-1])).save("PHONE.JPG", exif=exif)
    run_cli("enroll", "Grace", "PHONE.JPG")
    assert detect_name(run_cli, "grace.png") == "Grace"


def test_unusable_images_are_skipped_with_logged_reason(run_cli, tmp_path, caplog):
    cv2.imwrite("wall.png", create_wall_image(320, 240))
    cv2.imwrite("pair.png", render_two_faces())
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8 truncated")
    unusable_paths = "wall.png", "pair.png", "broken.jpg"
    assert "found no face of 'Grace'" in run_cli(
        "enroll", "Grace", *unusable_paths, expected_exit_code=1
    )
    assert "wall.png: no face was found" in caplog.text
    assert "pair.png: it shows 2 faces of similar size" in caplog.text
    assert "skipped broken.jpg" in caplog.text
    assert "1 new sample." in run_cli("enroll", "Grace", *unusable_paths, "grace.png")


def test_already_enrolled_face_is_rejected_unless_forced(run_cli):
    run_cli("enroll", "Grace", "grace.png")
    assert "already enrolled as 'Grace'" in run_cli(
        "enroll", "Twin", "grace.png", expected_exit_code=1
    )
    assert "different people" in run_cli(
        "enroll", "Twin", "eileen.png", "grace.png", expected_exit_code=1
    )
    assert run_cli("people") == "Grace\t1\n"
    run_cli("enroll", "Twin", "grace.png", "--force")
    assert run_cli("people") == "Grace\t1\nTwin\t1\n"


def test_directory_enrollment_continues_after_a_failure(run_cli, tmp_path):
    for directory in "Ann", "Eileen", "Grace/1984", ".hidden":
        (tmp_path / "team" / directory).mkdir(parents=True)
    shutil.copy("grace.png", "team/Grace/1984")
    shutil.copy("eileen.png", "team/Eileen")
    (tmp_path / "team/Eileen/Thumbs.db").write_text("not an image")
    assert "1 of 3 people were not enrolled: ['Ann']" in run_cli(
        "enroll", "--people", "team", expected_exit_code=1
    )
    assert run_cli("people") == "Eileen\t1\nGrace\t1\n"


def test_enrolls_from_video_and_bag(run_cli, media_directory):
    clips = media_directory / "intel/people"
    run_cli("bag", clips / "c/learn.mkv", "recording")
    assert "15 new samples" in run_cli("enroll", "C", "recording")
    assert "15 new samples" in run_cli("enroll", "D", clips / "d/eat.mkv")
    assert "already enrolled as 'D'" in run_cli(
        "enroll", "Other", clips / "d/night.mkv", expected_exit_code=1
    )


def test_print_on_shirt_is_not_selected_as_subject(empty_enroller, media_directory):
    frames = open_source(media_directory / "intel/people/a/again.mkv")
    subject = empty_enroller.embed_recording((frame.image, frame.stamp) for frame in frames)
    # The skull that is printed on the shirt is twice as tall as the face.
    assert all(embedding.face.head.height < 92 for embedding in subject.embeddings)


def test_recording_of_two_consecutive_people_is_rejected(empty_enroller):
    frames = [(load_hopper_portrait(), index / 30) for index in range(8)]
    frames += [(load_collins_portrait(), 10 + index / 30) for index in range(8)]
    with pytest.raises(InputError, match="several people"):
        empty_enroller.embed_recording(frames)


def test_excess_samples_are_reduced_to_the_limit(enroller, grace_embedding):
    noise = np.random.default_rng(0).standard_normal(
        (MAX_SAMPLES + 20, len(grace_embedding.vector))
    )
    vectors = l2_normalize(grace_embedding.vector + 0.02 * noise.astype(np.float32))
    embeddings = [grace_embedding._replace(vector=vector) for vector in vectors]
    assert enroller.add_embeddings("Grace", embeddings).sample_count == MAX_SAMPLES


def test_different_face_under_existing_name_is_rejected_unless_forced(run_cli):
    run_cli("enroll", "Grace", "grace.png")
    for name in "Grace", "grace", " GRACE ":
        assert "not the face of the 'Grace'" in run_cli(
            "enroll", name, "eileen.png", expected_exit_code=1
        )
    assert "Enrolled Grace: 1 new" in run_cli("enroll", "grace", "eileen.png", "--force")
    assert run_cli("people") == "Grace\t2\n"
    assert "did you mean 'Grace'" in run_cli("forget", "grace", expected_exit_code=1)


def test_existing_name_rejects_impostors_and_accepts_relit_genuine_face(
    enroller, gallery, pointing
):
    rng, model = np.random.default_rng(0), enroller.model
    for name in pointing.TEST_NAMES:
        gallery.enrol("Ada", [pointing.load_image(name, 1)])
        for other in set(pointing.TEST_NAMES) - {name}:
            with pytest.raises(EnrollmentError) as error:
                enroller.add_embeddings("Ada", pointing.get_embeddings(other))
            assert error.value.code is EnrollmentErrorCode.NAME_TAKEN
            assert error.value.conflict == "Ada"
        second_session = enroller.embed_image(pointing.load_image(name, 2, 15))
        relit = CameraDegradation(shadow_strength=0.75, gain=0.7, noise_sigma=2).apply(
            second_session.face, rng
        )
        assert enroller.add_embeddings("Ada", [model.compute_embedding(relit)]).sample_count == 1
        gallery.forget("Ada")


@pytest.mark.parametrize("is_enrolled", [False, True])
def test_outlier_image_is_skipped(run_cli, pointing, caplog, is_enrolled):
    if is_enrolled:
        run_cli("enroll", "Ada", pointing.get_path("p11", 2))
    genuine_paths = [pointing.get_path("p11", 1, yaw) for yaw in (-15, 0, 15)]
    assert "3 new samples" in run_cli("enroll", "Ada", pointing.get_path("p12"), *genuine_paths)
    assert f"skipped {pointing.get_path('p12')}: it shows someone other than Ada" in caplog.text


def test_two_entries_of_one_person_are_merged(run_cli):
    cv2.imwrite("mirrored.png", load_hopper_portrait()[:, ::-1])
    run_cli("enroll", "Grace", "grace.png")
    run_cli("enroll", "Admiral", "mirrored.png", "--force")
    assert "already has a 'Grace'" in run_cli("rename", "Admiral", "GRACE", expected_exit_code=1)
    assert "with themselves" in run_cli("merge", "Grace", "Grace", expected_exit_code=1)
    run_cli("merge", "Admiral", "Grace")
    assert run_cli("people") == "Grace\t2\n"
    assert detect_name(run_cli, "mirrored.png") == "Grace"


def test_video_of_two_people_reports_the_enrolled_face(run_cli, tmp_path):
    pytest.importorskip("av")
    image = create_wall_image(640, 360)
    create_sprites(130)[0].draw(image, 180, 150)
    create_sprites(70)[1].draw(image, 480, 150)
    video = cv2.VideoWriter("two.avi", cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 360))
    for _ in range(6):
        video.write(image)
    video.release()
    output = run_cli("enroll", "Grace", "two.avi")
    assert "two.avi shows more than one face" in output
    assert int(re.search(r"x=(\d+)", output)[1]) == pytest.approx(180, abs=10)


def test_masked_face_is_not_enrollable(enroller):
    masked = load_hopper_portrait().copy()
    head = FaceDetector(Settings()).detect_faces(load_hopper_portrait()).detections[0].head
    corners = [(195, 245), (265, 222), (335, 245), (320, 300), (265, 325), (210, 300)]
    cv2.fillPoly(masked, [np.array(corners)], (190, 170, 150))
    detection = Detection(1, head, 1.0, crop=crop_face(masked, head))
    with pytest.raises(InputError, match="the eyes, nose or mouth are covered"):
        embed_enrollable_face(enroller.model, detection)


def test_people_directory_takes_loose_files_and_reports_skipped_ones(run_cli, tmp_path, caplog):
    (tmp_path / "ids" / "Eileen").mkdir(parents=True)
    shutil.copy("grace.png", "ids/Grace B. Hopper.png")
    shutil.copy("eileen.png", "ids/Eileen/1.png")
    (tmp_path / "ids" / "notes.txt").write_text("Not an image.")
    run_cli("enroll", "--people", "ids")
    assert run_cli("people") == "Eileen\t1\nGrace B. Hopper\t1\n"
    assert "skipped ids/notes.txt" in caplog.text and "resembles" not in caplog.text
    run_cli("enroll", "Twin", "grace.png", "--force")
    assert "'Twin' resembles 'Grace B. Hopper'" in caplog.text


def test_name_that_is_an_existing_file_is_rejected(run_cli):
    output = run_cli("enroll", "grace.png", "eileen.png", expected_exit_code=1)
    assert "NAME is the existing file 'grace.png'" in output
    assert "Nobody is enrolled" in run_cli("people")


def test_live_enrollment_accepts_exactly_the_scores_that_give_a_candidate(
    enroller, gallery, grace_embedding, perturb_embedding
):
    thresholds = enroller.model.thresholds
    for offset in -0.1, 0.1:
        score = thresholds.reject + offset * thresholds.ambiguous_width
        enroller.add_embeddings("Grace", [perturb_embedding(grace_embedding, score)])
        match = enroller.classifiers.snapshot.match_embedding(grace_embedding.vector)
        assert bool(match.candidate) == (offset > 0)
        with pytest.raises(EnrollmentError, match="not the face of"):
            enroller.add_embeddings("Grace", [grace_embedding], is_live=not match.candidate)
        if match.candidate:
            assert enroller.add_embeddings("Grace", [grace_embedding], is_live=True).sample_count
        gallery.forget("Grace")
