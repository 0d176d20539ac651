"""Sets the thresholds from impostor scores, on people who are not in the embedder's training."""

import logging
import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from tqdm import tqdm

from face_svm_ros.errors import InputError
from face_svm_ros.recognition.classifiers import fit_svc
from face_svm_ros.recognition.model import IdentityModel
from face_svm_ros.recognition.quality import ENROLLMENT_LIMITS, MATCH_LIMITS, REJECTION_LIMITS
from face_svm_ros.recognition.thresholds import REFERENCE_GALLERY_SIZE, Thresholds
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.training.recognition.dataset import LabeledFace, group_indices
from face_svm_ros.training.recognition.degradation import CameraDegradation

log = logging.getLogger(__name__)

# The fraction of impostor pairs that may exceed each threshold.
_ACCEPT_RATE = 0.003 / REFERENCE_GALLERY_SIZE
_REJECT_RATE = 0.04 / REFERENCE_GALLERY_SIZE
_OUTLIER_RATE = 0.03
_TAIL_RATES = 5e-3, 5e-4  # Rarer scores are extrapolated from these two quantiles.
# Impostors in front of the enrollment camera outscore the hardest group of web images by at least
# this factor. A weak network needs a larger one, which the same-camera sets then measure.
_SAME_CAMERA_FACTOR = 1.2
# Divided by the square root of the person count, since a small set lacks hard impostors.
_SMALL_SAMPLE_MARGIN = 0.2
_TRIAL_COUNT = 300  # People enrolled from each group.
_MAX_SAMPLE_COUNT = 10  # Images enrolled for each of them.
_MIN_GROUP_SIZE = 100  # People.
_CAMERA_COUNT, _FACES_PER_CAMERA = 24, 100  # Simulated for each same-camera set.


def calibrate_thresholds(
    model: IdentityModel,
    faces: Sequence[LabeledFace],
    same_camera_sets: Sequence[Sequence[LabeledFace]],
    rng: np.random.Generator,
    effort: float,
) -> Thresholds:
    """Each of `same_camera_sets` holds different people's faces from one camera."""
    faces = [labeled for labeled in faces if not MATCH_LIMITS.find_issue(labeled.face.head)]
    groups = [
        [faces[index] for index in indices]
        for indices in group_indices(labeled.label.group for labeled in faces)
    ]
    groups = [group for group in groups if _count_people(group) >= _MIN_GROUP_SIZE] or [faces]
    trial_count = max(round(_TRIAL_COUNT * effort), 20)
    progress = tqdm(groups, "identity: groups", disable=None)
    group_scores = [_score_impostors(model, group, trial_count, rng) for group in progress]
    if min(map(len, group_scores)) < 2:
        raise InputError("too few calibration faces meet the quality limits for enrollment")

    def estimate_group_thresholds(rate: float) -> Floats:
        return np.array([_estimate_thresholds(model, scores, rate) for scores in group_scores])

    group_accepts = estimate_group_thresholds(_ACCEPT_RATE)
    for group, pair in zip(groups, group_accepts, strict=True):
        log.info(
            "impostors of the group %r: score %.3f, similarity %.3f", group[0].label.group, *pair
        )
    camera_count = max(round(_CAMERA_COUNT * effort), 2)
    same_camera_accepts = [
        _calibrate_same_camera_set(model, same_camera_faces, camera_count, rng)
        for same_camera_faces in same_camera_sets
    ]
    scaled_group_accepts = _SAME_CAMERA_FACTOR * group_accepts.max(axis=0)
    accept, match = np.max([scaled_group_accepts, *same_camera_accepts], axis=0)
    reject = estimate_group_thresholds(_REJECT_RATE)[:, 0].mean()
    increases = estimate_group_thresholds(_ACCEPT_RATE / 10) - group_accepts
    margin = _SMALL_SAMPLE_MARGIN / math.sqrt(_count_people(faces))
    return Thresholds(
        accept=float(accept + margin),
        reject=float(reject),
        match=float(match + margin),
        mismatch=float(match + reject) / 2,
        outlier=float(estimate_group_thresholds(_OUTLIER_RATE)[:, 1].mean()),
        increase_per_decade=float(increases[:, 0].mean()),
    )


def _calibrate_same_camera_set(
    model: IdentityModel, faces: Sequence[LabeledFace], camera_count: int, rng: np.random.Generator
) -> Floats:
    """Return `accept` and `match` for frontal impostors in one capture session and camera."""
    faces = [labeled for labeled in faces if not REJECTION_LIMITS.find_issue(labeled.face.head)]
    sessions = group_indices(labeled.label.session for labeled in faces)
    score_blocks = [np.empty((0, 2))]
    for camera in tqdm(range(camera_count if faces else 0), "identity: same camera", disable=None):
        degradation = CameraDegradation.sample(rng) if rng.random() < 0.7 else CameraDegradation()
        indices = rng.permutation(sessions[camera % len(sessions)])[:_FACES_PER_CAMERA].tolist()
        degraded_faces = [
            LabeledFace(degradation.apply(faces[index].face, rng), faces[index].label)
            for index in indices
        ]
        score_blocks.append(_score_impostors(model, degraded_faces, _FACES_PER_CAMERA, rng))
    if len(scores := np.concatenate(score_blocks)) < 2:
        raise InputError("a table of --room has too few frontal faces of different people")
    thresholds = _estimate_thresholds(model, scores, _ACCEPT_RATE)
    log.info("same-camera impostors: score %.3f, similarity %.3f", *thresholds)
    return thresholds


def _score_impostors(
    model: IdentityModel, faces: Sequence[LabeledFace], trial_count: int, rng: np.random.Generator
) -> Floats:
    """Enroll `trial_count` people, each alone, from one sample and from several.

    Return a row for each impostor: the SVC's score, and the similarity with one sample.
    """
    embeddings = [model.compute_embedding(labeled.face) for labeled in faces]
    vectors = np.array([embedding.gated_vector for embedding in embeddings])
    is_enrollable = [
        not (embedding.issue or ENROLLMENT_LIMITS.find_issue(embedding.face.head))
        for embedding in embeddings
    ]
    people = group_indices(labeled.label.person for labeled in faces)
    score_blocks = [np.empty((0, 2))]
    for person_index in rng.permutation(len(people))[:trial_count]:
        indices = people[person_index]
        samples = vectors[[index for index in rng.permutation(indices) if is_enrollable[index]]]
        for count in {min(len(samples), 1), min(len(samples), _MAX_SAMPLE_COUNT)} - {0}:
            references = np.column_stack([fit_svc(model, samples[:count])[:-1], samples[count - 1]])
            score_blocks.append(np.delete(vectors @ references, indices, axis=0))
    return np.concatenate(score_blocks)


def _estimate_thresholds(model: IdentityModel, impostor_scores: Floats, rate: float) -> Floats:
    """Return, for each column, the value that the fraction `rate` of `impostor_scores` exceed.

    Hard impostors make the tail exponential. With too few scores to fit it, assume a normal one.
    """
    if len(impostor_scores) * _TAIL_RATES[1] < 5:
        # A small set can have a lower deviation than random unit vectors, but a large one cannot.
        deviations = np.maximum(impostor_scores.std(axis=0), model.cohort.shape[1] ** -0.5)
        return impostor_scores.mean(axis=0) + NormalDist().inv_cdf(1 - rate) * deviations
    if rate >= _TAIL_RATES[1]:
        return np.quantile(impostor_scores, 1 - rate, axis=0)
    low, high = np.quantile(impostor_scores, 1 - np.array(_TAIL_RATES), axis=0)
    step_count = math.log(_TAIL_RATES[1] / rate, _TAIL_RATES[0] / _TAIL_RATES[1])
    return high + (high - low) * step_count


def _count_people(faces: Sequence[LabeledFace]) -> int:
    return len({face.label.person for face in faces})
