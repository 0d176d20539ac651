"""Sets the detector's threshold and logit scale on the false candidates of validation images."""

import logging
import math
from dataclasses import replace

import numpy as np

from face_svm_ros.detection.model import DetectorModel
from face_svm_ros.detection.verifier import Verifier
from face_svm_ros.errors import InputError
from face_svm_ros.stage_data import Candidate
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.vision.head import non_max_suppression

log = logging.getLogger(__name__)

_FALSE_POSITIVES_PER_IMAGE = 0.007  # On validation images, at the default threshold.
_TAIL_SCORES_PER_IMAGE = 0.08  # The highest scores, from which that threshold is extrapolated.
_MIN_TAIL_LENGTH = 10
_NMS_IOU = 0.3
_VERIFIED_NEGATIVES_PER_IMAGE = 1.0  # The network's budget: it runs on this many false candidates.
_VERIFIER_WEIGHT = 1.5  # Relative to the gradient SVC. Validation recall is flat from 1 to 2.


def calibrate_threshold(model: DetectorModel, negatives_by_image: list[list[Candidate]]) -> None:
    """Set the threshold, and a scale at which one logit divides the false positive rate by e."""
    outputs = [_compute_outputs(model, negatives) for negatives in negatives_by_image]
    model.threshold, model.logit_scale = _fit_tail(negatives_by_image, outputs)


def add_verifier(
    model: DetectorModel, verifier: Verifier, negatives_by_image: list[list[Candidate]]
) -> None:
    """Add `verifier` to the calibrated `model`, at the same false positive rate."""
    outputs = [_compute_outputs(model, negatives) for negatives in negatives_by_image]
    budget = round(_VERIFIED_NEGATIVES_PER_IMAGE * len(outputs))
    min_output = float(np.sort(np.concatenate(outputs))[-budget:][0])
    for negatives, image_outputs in zip(negatives_by_image, outputs, strict=True):
        for index, negative in enumerate(negatives):
            is_verified = image_outputs[index] >= min_output
            network_output = verifier.classify_patch(negative.patch) if is_verified else -1.0
            image_outputs[index] += _VERIFIER_WEIGHT * network_output
    threshold, logit_scale = _fit_tail(negatives_by_image, outputs)
    model.verifier = replace(
        verifier,
        svc_weights=_VERIFIER_WEIGHT * verifier.svc_weights,
        # The bias absorbs the new threshold, so that outputs with and without it are comparable.
        svc_bias=_VERIFIER_WEIGHT * verifier.svc_bias + model.threshold - threshold,
        logit_scale=logit_scale,
        min_margin=min(min_output - model.threshold, 0.0),
    )


def _compute_outputs(model: DetectorModel, candidates: list[Candidate]) -> Floats:
    features = model.window.compute_features([candidate.patch for candidate in candidates])
    return model.compute_outputs(features, candidates)


def _fit_tail(
    negatives_by_image: list[list[Candidate]], outputs_by_image: list[Floats]
) -> tuple[float, float]:
    """Return the threshold and the logit scale.

    Too few negatives exceed the threshold to count them, so their exponential tail is extrapolated.
    """
    outputs = []
    for negatives, image_outputs in zip(negatives_by_image, outputs_by_image, strict=True):
        heads, scores = [negative.head for negative in negatives], image_outputs.tolist()
        outputs += [scores[index] for index in non_max_suppression(heads, scores, _NMS_IOU)]
    if len(outputs) < _MIN_TAIL_LENGTH:
        raise InputError(
            f"the detector's threshold cannot be set: the held-out backgrounds gave {len(outputs)} "
            f"false candidates, and at least {_MIN_TAIL_LENGTH} are required. Add cluttered images "
            "to --backgrounds, and train again with --only detector --only background"
        )
    image_count = len(negatives_by_image)
    tail_length = max(round(_TAIL_SCORES_PER_IMAGE * image_count), _MIN_TAIL_LENGTH)
    tail = np.sort(outputs)[::-1][:tail_length]
    tail_scale = float(np.mean(tail - tail[-1]))
    log_rate_ratio = math.log(len(tail) / (_FALSE_POSITIVES_PER_IMAGE * image_count))
    threshold = float(tail[-1]) + tail_scale * log_rate_ratio
    log.info("threshold %.2f, logit scale %.2f", threshold, 1 / tail_scale)
    return threshold, 1 / tail_scale
