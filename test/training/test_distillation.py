"""Distillation of the embedding network. PyTorch is optional, so its imports are deferred."""

import numpy as np
import pytest

from face_svm_ros.recognition.model import load_identity_model
from face_svm_ros.recognition.network import Network
from face_svm_ros.recognition.preprocessing import ARCFACE_LANDMARKS, STUDENT_INPUT, align_face
from face_svm_ros.svm.arrays import l2_normalize
from face_svm_ros.training.distillation import recipe
from face_svm_ros.training.distillation.faces import FACE_HEIGHT, FACE_WIDTH, AlignedFaces


@pytest.fixture(scope="module")
def teacher_path(embedding_directory):
    return embedding_directory / "mfn.onnx"


@pytest.fixture(scope="module")
def shadings():
    """Rendered once, since this takes most of a trainer's construction time."""
    pytest.importorskip("torch").manual_seed(0)
    from face_svm_ros.training.distillation.templates import render_shadings

    return render_shadings()


@pytest.fixture
def create_trainer(teacher_path, shadings, monkeypatch):
    from face_svm_ros.training.distillation import degradation
    from face_svm_ros.training.distillation.trainer import Trainer

    monkeypatch.setattr(degradation, "render_shadings", shadings.clone)
    return lambda: Trainer(teacher_path, "arcface", seed=0)


@pytest.fixture
def aligned_faces(pointing):
    samples = [
        sample for name in pointing.TEST_NAMES for sample in pointing.get_embeddings(name)[:4]
    ]
    images = [
        align_face(sample.face.crop, sample.landmarks, ARCFACE_LANDMARKS, (FACE_WIDTH, FACE_HEIGHT))
        for sample in samples
    ]
    noses = np.tile(np.float32(ARCFACE_LANDMARKS[2]), (20, 1))
    return AlignedFaces(np.array(images), np.arange(20) // 4, np.ones(20, np.float32), noses)


def test_teacher_option_trains_and_calibrates_network(
    create_trainer,
    run_train,
    small_people_table,
    teacher_path,
    embedding_directory,
    tmp_path,
    monkeypatch,
):
    monkeypatch.setattr(recipe, "_FACES_PER_EFFORT", 128_000)  # Two batches on a CPU.
    initial_path, model_directory = tmp_path / "initial.onnx", tmp_path / "models"
    create_trainer().student.save_onnx(initial_path)
    options = "--people", small_people_table, "--teacher", teacher_path, "--effort", 0.001
    foreign_path = embedding_directory / "mbf.onnx"
    output = run_train(
        model_directory, *options, "--start-from", foreign_path, expected_exit_code=1
    )
    assert "not a network that" in output

    run_train(model_directory, *options, "--start-from", initial_path)
    embedder = load_identity_model(model_directory).embedder
    assert embedder.preprocessor == "own96"
    assert embedder.network_hash != Network(initial_path).hash
    assert not (model_directory / "cache" / "checkpoint.pt").exists()


def test_training_resumes_from_checkpoint_and_lowers_loss(create_trainer, aligned_faces, tmp_path):
    from face_svm_ros.training.distillation.schedule import run_schedule

    first, resumed, checkpoint = create_trainer(), create_trainer(), tmp_path / "checkpoint.pt"
    first.batch_size = resumed.batch_size = 16
    run_schedule(first, aligned_faces, 2, checkpoint, is_pretrained=False)
    assert not resumed.student[0].convolution.weight.equal(first.student[0].convolution.weight)
    run_schedule(resumed, aligned_faces, 2, checkpoint, is_pretrained=False)
    assert resumed.student[0].convolution.weight.equal(first.student[0].convolution.weight)
    losses = [float(resumed.run_step(1.0)) for _ in range(24)]
    assert np.mean(losses[-6:]) < 0.96 * np.mean(losses[:3])


def test_pytorch_and_opencv_agree_on_teacher_and_student(
    create_trainer, aligned_faces, teacher_path, tmp_path
):
    import torch

    trainer, images = create_trainer(), aligned_faces.images[:1]
    inputs = np.array([images[0, :112] / 127.5 - 1] * 3, np.float32)
    expected = l2_normalize(Network(teacher_path)(inputs))
    assert trainer.teacher(torch.tensor(images).float())[0].numpy() @ expected > 0.9999

    trainer.student.save_onnx(tmp_path / "network.onnx")
    left, top, side = STUDENT_INPUT.region
    inputs = STUDENT_INPUT.normalize_face(images[0, top : top + side, left : left + side])
    expected = l2_normalize(Network(tmp_path / "network.onnx")(inputs))
    assert trainer.embed_faces(torch.tensor(images))[0].numpy() @ expected > 0.999
