"""`face-svm train` on small tables of people."""

import shutil

import numpy as np
import pytest

from face_svm_ros import FacePipeline, InputError, Settings
from face_svm_ros.pipeline import create_enroller
from face_svm_ros.recognition.model import load_identity_model
from face_svm_ros.recognition.network import Network
from face_svm_ros.svm.model_files import SHIPPED_MODEL_DIRECTORY


@pytest.fixture
def model_directory(tmp_path):
    return tmp_path / "models"


@pytest.fixture
def onnx():
    return pytest.importorskip("onnx")


def compute_margins(model_directory, pointing, gallery_path, sample_count):
    """Return the genuine and the best impostor scores, minus the accept threshold.

    The test people are enrolled from their first capture session, and probed with the second.
    """
    enroller = create_enroller(Settings(gallery=gallery_path, models=model_directory))
    model = enroller.model
    for name in pointing.TEST_NAMES:
        samples = pointing.get_embeddings(name)[::-1][:sample_count]
        embeddings = [model.compute_embedding(sample.face) for sample in samples]
        enroller.add_embeddings(name, embeddings, force=True)
    gallery, genuine_scores, impostor_scores = enroller.classifiers.snapshot, [], []
    for index, name in enumerate(pointing.TEST_NAMES):
        for probe in pointing.get_embeddings(name, 2)[:3]:
            scores = gallery.compute_scores(model.compute_embedding(probe.face).vector)
            genuine_scores.append(scores[index])
            impostor_scores.append(np.delete(scores, index).max())
    return np.array([genuine_scores, impostor_scores]) - gallery.thresholds.accept


def test_people_option_alone_recalibrates_shipped_network(
    run_train, people_rows, write_people_table, pointing, gallery_path, tmp_path
):
    # One person under two names is the hardest possible impostor.
    hard_rows = [row | {"name": f"{row['name']}{i % 2}"} for i, row in enumerate(people_rows)]
    shipped_model, accept_thresholds = load_identity_model(""), []
    for name, rows in ("distinct", people_rows[::4]), ("hard", hard_rows[::3]):
        run_train(tmp_path / name, "--people", write_people_table(rows))
        model = load_identity_model(tmp_path / name)
        assert model.embedder.network_hash == shipped_model.embedder.network_hash
        accept_thresholds.append(model.thresholds.accept)
    assert shipped_model.thresholds.accept <= accept_thresholds[0] < accept_thresholds[1]
    genuine, impostor = compute_margins(tmp_path / "distinct", pointing, gallery_path, 9)
    assert (impostor < 0).all()
    assert np.mean(genuine > 0) > 0.9


@pytest.mark.parametrize("file_name", ["mbf.onnx", "mfn.onnx"])
def test_third_party_embedding_is_calibrated_from_directories_of_people(
    run_train, people_rows, embedding_directory, pointing, gallery_path, tmp_path, file_name
):
    people_directory, model_directory = tmp_path / "people", tmp_path / "models"
    for row in people_rows[::6]:
        (people_directory / row["name"]).mkdir(parents=True, exist_ok=True)
        shutil.copy(row["image"], people_directory / row["name"])
    embedding_path = embedding_directory / file_name
    run_train(model_directory, "--embedding", embedding_path, "--people", people_directory)
    genuine, impostor = compute_margins(model_directory, pointing, gallery_path, 1)
    assert (impostor < 0).all()
    assert np.mean(genuine > 0) > 0.9

    shutil.copy(SHIPPED_MODEL_DIRECTORY / "network.onnx", model_directory)
    with pytest.raises(InputError, match="for another network"):
        FacePipeline(Settings(gallery=gallery_path, models=model_directory))


def test_embedding_that_normalizes_its_input_gets_sface_preprocessor(
    onnx, run_train, small_people_table, embedding_directory, model_directory, tmp_path
):
    model = onnx.load(embedding_directory / "mfn.onnx")
    original_input, model.graph.input[0].name = model.graph.input[0].name, "pixels"
    for name, value in ("mean", 127.5), ("gain", 1 / 127.5):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([value]), name))
    model.graph.node.insert(0, onnx.helper.make_node("Mul", ["centered", "gain"], [original_input]))
    model.graph.node.insert(0, onnx.helper.make_node("Sub", ["pixels", "mean"], ["centered"]))
    onnx.save(model, source := tmp_path / "normalizing.onnx")
    run_train(model_directory, "--embedding", source, "--people", small_people_table)
    assert load_identity_model(model_directory).embedder.preprocessor == "sface"


def test_embedding_with_two_outputs_and_external_weights_is_imported(
    onnx, run_train, small_people_table, embedding_directory, model_directory, tmp_path
):
    model, source = onnx.load(embedding_directory / "mfn.onnx"), tmp_path / "two.onnx"
    norm_node = onnx.helper.make_node("ReduceL2", [model.graph.output[0].name], ["norm"])
    model.graph.node.append(norm_node)
    model.graph.output.append(onnx.helper.make_tensor_value_info("norm", 1, (1, 1)))
    onnx.save(model, source, save_as_external_data=True, location="two.onnx.data")
    run_train(model_directory, "--embedding", source, "--people", small_people_table)
    (tmp_path / "two.onnx.data").unlink()
    inputs = np.random.default_rng(0).uniform(-1, 1, (3, 112, 112)).astype(np.float32)
    network = load_identity_model(model_directory).embedder.network
    assert np.array_equal(network(inputs), Network(embedding_directory / "mfn.onnx")(inputs))


def test_unreadable_embedding_is_rejected_with_the_cause(
    onnx, run_train, small_people_table, embedding_directory, model_directory, tmp_path
):
    arguments = model_directory, "--people", small_people_table, "--embedding"
    output = run_train(*arguments, small_people_table, expected_exit_code=1)
    assert f"cannot read {small_people_table} as ONNX" in output

    model = onnx.load(embedding_directory / "mfn.onnx")
    model.graph.node[1].op_type = "Unsupported"
    onnx.save(model, source := tmp_path / "unsupported.onnx")
    output = run_train(*arguments, source, expected_exit_code=1)
    assert f"{source} as ONNX: it fails at the operator Unsupported" in output


def test_seed_determines_landmark_regressors(run_train, small_people_table, tmp_path):
    def train_landmark_weights(directory_name, seed):
        options = "--people", small_people_table, "--only", "landmarks", "--effort", 0.01
        run_train(tmp_path / directory_name, *options, "--seed", seed)
        aligner = load_identity_model(tmp_path / directory_name).embedder.aligner
        return aligner.coarse_regressor.weights

    weights = train_landmark_weights("first", 1)
    assert np.array_equal(weights, train_landmark_weights("same_seed", 1))
    assert not np.array_equal(weights, train_landmark_weights("other_seed", 2))


def test_paper_embedder_has_30_components(
    run_train, people_rows, write_people_table, model_directory
):
    run_train(model_directory, "--people", write_people_table(people_rows), "--recipe", "paper")
    with np.load(model_directory / "identity_paper.npz") as arrays:
        assert arrays["projection.weights"].shape[0] == 30


def test_too_few_people_are_rejected_before_any_fitting(
    run_train, people_rows, write_people_table, model_directory
):
    table = write_people_table(people_rows[:30])
    output = run_train(model_directory, "--people", table, expected_exit_code=1)
    assert "too few people for calibration" in output
    assert not list(model_directory.iterdir())
