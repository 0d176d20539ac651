"""Imports a user's ONNX embedding and detects its input format."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from face_svm_ros.errors import InputError, report_missing_libraries
from face_svm_ros.recognition.alignment import Aligner, project_landmarks
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.recognition.network import MAX_FILE_BYTES, Network
from face_svm_ros.recognition.preprocessing import PREPROCESSORS
from face_svm_ros.svm.arrays import Floats, l2_normalize
from face_svm_ros.training.recognition.dataset import LabeledFace, group_indices

log = logging.getLogger(__name__)

_TRIAL_PERSON_COUNT = 24
_MIN_OUTPUT_SIZE, _MAX_OUTPUT_SIZE = 32, 4096


def import_network(source: Path, destination: Path) -> Path:
    """Copy an ONNX model to one self-contained file that has only its first output.

    OpenCV reads no external weights (`.onnx.data`), and returns the last of several outputs.
    """
    with report_missing_libraries():
        import onnx
        from google.protobuf.message import DecodeError

    try:
        if source.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{source}: a network may have at most {MAX_FILE_BYTES:,} bytes")
        model = onnx.load(source, format="protobuf")
    except (DecodeError, OSError, onnx.checker.ValidationError) as error:
        raise InputError(f"cannot read {source} as ONNX: {error}") from error
    del model.graph.output[1:]
    required_tensors = {output.name for output in model.graph.output}
    for index, node in reversed(list(enumerate(model.graph.node))):
        if required_tensors.isdisjoint(node.output):
            del model.graph.node[index]
        else:
            required_tensors.update(node.input)
    destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    destination.write_bytes(model.SerializeToString())
    try:
        Network(destination)
    except InputError as error:
        operator = re.search(r"Node \[(\w+)", str(error))
        cause = f"it fails at the operator {operator[1]}" if operator else error.__cause__
        raise InputError(f"OpenCV cannot read {source} as ONNX: {cause}") from error
    return destination


def compute_outputs(
    network: Network,
    preprocessor: str,
    aligner: Aligner,
    faces: Sequence[FaceCrop],
    description: str,
) -> Floats:
    preprocess = PREPROCESSORS[preprocessor]
    progress = tqdm(faces, desc=description, disable=None, leave=False)
    inputs = (preprocess(face.crop, project_landmarks(aligner(face))) for face in progress)
    return np.array([network(image) for image in inputs])


def select_preprocessor(
    path: Path, aligner: Aligner, faces: Sequence[LabeledFace], source: Path
) -> str:
    """Return the preprocessor that best separates different people. Messages name `source`.

    ONNX does not specify input scaling. With the wrong one, all embeddings are similar.
    """
    people = group_indices(face.label.person for face in faces)[:_TRIAL_PERSON_COUNT]
    crops, mean_norms = [faces[indices[0]].face for indices in people], {}
    for preprocessor in PREPROCESSORS:
        network = Network(path)  # A failed run leaves OpenCV's network unusable.
        try:
            outputs = compute_outputs(network, preprocessor, aligner, crops, "input format")
        except InputError:
            continue
        if _MIN_OUTPUT_SIZE <= outputs.shape[1] <= _MAX_OUTPUT_SIZE and np.isfinite(outputs).all():
            mean_norms[preprocessor] = np.linalg.norm(l2_normalize(outputs).mean(axis=0))
    if not mean_norms:
        raise InputError(
            f"{source} is not a face embedding: it must map a 1x3x112x112 image to a vector of "
            f"{_MIN_OUTPUT_SIZE} to {_MAX_OUTPUT_SIZE} numbers"
        )
    preprocessor = min(mean_norms, key=mean_norms.__getitem__)
    log.info("%s takes the input format %r", source, preprocessor)
    return preprocessor
