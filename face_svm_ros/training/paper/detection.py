"""Trains the pose, detector and background models as the papers describe them."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC, SVR

from face_svm_ros.detection.background import BackgroundModel
from face_svm_ros.detection.model import POSE_BINS, DetectorModel, get_pose_bin
from face_svm_ros.paper.pose import estimate_window_poses
from face_svm_ros.pose.cascade import THOROUGH_SCAN, PoseModel, Proposal
from face_svm_ros.pose.regressor import PoseRegressor, RegressionTarget
from face_svm_ros.segmentation.regions import create_full_scan_regions
from face_svm_ros.svm.arrays import Features, Floats
from face_svm_ros.training.detection.background import fit_face_space
from face_svm_ros.training.detection.dataset import FaceExample, Sampler
from face_svm_ros.training.detection.detector import compute_bin_membership
from face_svm_ros.training.detection.sampling import jitter_head, stack_samples
from face_svm_ros.training.paper.exact_svm import QuantizedPca
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Pixels
from face_svm_ros.vision.window import Window

log = logging.getLogger(__name__)

WINDOW = Window(size=20, span=1.0, feature_type="sobel")
_BACKGROUND_WINDOW = Window(size=20, span=1.0, feature_type="brightness")
_COMPONENT_COUNT = 20
_MAX_TILT_DEG = 30.5
_REGRESSOR_OUTPUTS = "svc", *RegressionTarget._fields
_NEGATIVES_PER_ROUND = 500  # Added for each pose bin in each round of bootstrapping.


class FaceCrops(NamedTuple):
    """Upright face patches and their angles in degrees."""

    patches: list[Pixels]
    yaw: Floats
    tilt: Floats


def crop_faces(
    faces: Sequence[FaceExample], aligner: PoseModel, rng: np.random.Generator, copy_count: int = 0
) -> FaceCrops:
    """Return crops that are mirrored to a non-negative yaw.

    `aligner` replaces the camera rig that aligned Li et al.'s faces. Each face gets `copy_count`
    more crops with the scan grid's misalignment.
    """
    patches, angles = [], []
    for face in faces:
        yaw, tilt, _ = face.head.to_euler_angles()
        if not face.has_pose or abs(tilt) > _MAX_TILT_DEG:
            continue
        initial = Proposal(face.tile, face.head._replace(height=1.3 * face.head.height, roll=0), 0)
        for proposal in aligner.refine_proposals([initial], THOROUGH_SCAN):
            aligned = proposal.head._replace(roll=0)
            copies = [jitter_head(aligned, rng, 0.035, 0.065, 0) for _ in range(copy_count)]
            for head in aligned, *copies:
                patches.append(WINDOW.extract_patch(face.tile, head._replace(local_yaw=round(yaw))))
                angles.append((abs(yaw), tilt))
    return FaceCrops(patches, *np.array(angles).reshape(-1, 2).T)


def mirror_alternate_crops(crops: FaceCrops) -> FaceCrops:
    signs = np.resize([1, -1], len(crops.patches))
    patches = [patch[:, ::sign].copy() for patch, sign in zip(crops.patches, signs, strict=True)]
    return FaceCrops(patches, signs * crops.yaw, crops.tilt)


def fit_pose_estimators(crops: FaceCrops, component_count: int) -> tuple[QuantizedPca, SVR, SVR]:
    """Return the PCA and the SVRs for yaw and tilt, with the paper's hyperparameters."""
    features = WINDOW.compute_features(crops.patches)
    pca = QuantizedPca(features, component_count)
    projected = pca.transform(features)
    yaw_svr, tilt_svr = (
        SVR(gamma=1, C=1000, epsilon=20).fit(projected, angles)
        for angles in (crops.yaw, crops.tilt)
    )
    return pca, yaw_svr, tilt_svr


def train_paper_models(
    sampler: Sampler, aligner: PoseModel, effort: float, stages: Collection[str]
) -> Iterator[tuple[str, PoseModel | DetectorModel | BackgroundModel]]:
    """Yield each of `stages` and its model. The pose SVRs are cheap, so they are always fitted."""
    crops = crop_faces(sampler.split.faces, aligner, sampler.rng, copy_count=2)
    pca, yaw_svr, tilt_svr = fit_pose_estimators(mirror_alternate_crops(crops), _COMPONENT_COUNT)
    svrs = {
        _REGRESSOR_OUTPUTS.index("local_pitch"): tilt_svr,
        _REGRESSOR_OUTPUTS.index("local_yaw"): yaw_svr,
    }
    svm = pca.build_svm(svrs, len(_REGRESSOR_OUTPUTS))
    regressor = PoseRegressor(WINDOW, svm, np.ones(len(RegressionTarget._fields)))
    pose_model = PoseModel(regressor, regressor, WINDOW)
    if "pose" in stages:
        yield "pose", pose_model
    if "detector" in stages:
        yield "detector", bootstrap_detectors(sampler, pose_model, crops, effort)[0]
    if "background" in stages:
        frontal = [patch for patch, yaw in zip(crops.patches, crops.yaw, strict=True) if yaw < 20]
        shuffled = [frontal[index] for index in sampler.rng.permutation(len(frontal))]
        yield "background", fit_face_space(_BACKGROUND_WINDOW, shuffled, distance_quantile=0.99)


def bootstrap_detectors(
    sampler: Sampler,
    pose_model: PoseModel,
    crops: FaceCrops,
    effort: float,
    is_per_view: bool = True,
    is_pose_gated: bool = True,
) -> tuple[DetectorModel, list[SVC]]:
    """Train SVCs in rounds, adding their own false positives as negatives.

    If `is_per_view`, there is one SVC for each pose bin, and otherwise one for all.
    If `is_pose_gated`, each mines only the windows whose estimated pose is in its bin.
    """
    rng, face_features = sampler.rng, WINDOW.compute_features(crops.patches)
    pca, bin_count = QuantizedPca(face_features, _COMPONENT_COUNT), len(POSE_BINS)
    positives = [face_features]
    if is_per_view:
        angles = zip(crops.yaw, crops.tilt, strict=True)
        masks = compute_bin_membership([Head.from_box((0, 0, 1, 1), *pair) for pair in angles]).T
        positives = [face_features[mask] if mask.any() else face_features for mask in masks]
    negatives: list[Features] = [face_features[:0]] * len(positives)
    max_mined_count = _NEGATIVES_PER_ROUND * bin_count // len(positives)
    svm = None
    for scene_count in 3, 10, 25, 50:
        features, pose_bins = _collect_background_windows(sampler, pose_model, scene_count * effort)
        is_hard = np.ones((len(features), bin_count), bool)
        if svm is not None:
            is_hard = svm(features) > -0.7
            if is_pose_gated:
                is_hard &= pose_bins[:, None] == np.arange(bin_count)
        svcs = []
        for index, bin_positives in enumerate(positives):
            mined_rows = rng.permutation(np.flatnonzero(is_hard[:, index]))[:max_mined_count]
            negatives[index] = np.concatenate([negatives[index], features[mined_rows]])
            samples, labels = stack_samples(bin_positives, negatives[index])
            svcs.append(SVC(gamma=1, C=10).fit(pca.transform(samples), labels[:, 0]))
        svm = pca.build_svm(dict(enumerate(svcs)), len(svcs))
        if not is_per_view:
            weights, bias = np.tile(svm.weights, bin_count), np.tile(svm.bias, bin_count)
            svm = replace(svm, weights=weights, bias=bias)
    assert svm is not None
    log.info("support vectors: %s", [len(svc.support_) for svc in svcs])
    return DetectorModel(WINDOW, svm, pose_weight=0.0, threshold=0.0, logit_scale=3.0), svcs


def _collect_background_windows(
    sampler: Sampler, pose_model: PoseModel, scene_count: float
) -> tuple[Features, Floats]:
    """Return the features and the pose bin of every background window in `scene_count` scenes."""
    epoch_count = scene_count / len(sampler.split.scenes)
    candidates = [
        candidate
        for scene, min_face in sampler.sample_scenes(epoch_count, "bootstrapping")
        for candidate in estimate_window_poses(
            pose_model, create_full_scan_regions(scene.pixels, 3 * min_face)
        )
        if scene.is_background(candidate.head)
    ]
    pose_bins = np.array([get_pose_bin(candidate.head) for candidate in candidates])
    return WINDOW.compute_features([candidate.patch for candidate in candidates]), pose_bins
