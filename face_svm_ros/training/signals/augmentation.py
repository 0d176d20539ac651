"""Draws a randomly misaligned, degraded patch of a training face, with its targets."""

import cmath
import math

import cv2
import numpy as np

from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.signals.parts import EYE_CORNERS, EYES, FACE, MOUTH, PUPILS, Part, Points
from face_svm_ros.svm.arrays import Floats
from face_svm_ros.training.recognition.degradation import CameraDegradation
from face_svm_ros.training.signals.dataset import TrainingFace
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.landmarks import compute_head_transform
from face_svm_ros.vision.tile import Pixels, Tile

MIRRORED_LANDMARKS = [
    *range(16, -1, -1),  # Jaw.
    *range(26, 16, -1),  # Brows.
    *(27, 28, 29, 30, 35, 34, 33, 32, 31),  # Nose.
    *(45, 44, 43, 42, 47, 46, 39, 38, 37, 36, 41, 40),  # Eyes.
    *(54, 53, 52, 51, 50, 49, 48, 59, 58, 57, 56, 55),  # Outer lips.
    *(64, 63, 62, 61, 60, 67, 66, 65),  # Inner lips.
    *(69, 68),  # Pupils.
]
UPPER_LIDS, LOWER_LIDS = [37, 38, 43, 44], [41, 40, 47, 46]

# By part name. Lengths are in head heights.
_OFFSET_SIGMAS = {FACE.name: 0.03, EYES.name: 0.012, MOUTH.name: 0.015}
_ROLL_SIGMAS_RAD = {FACE.name: 0.08, EYES.name: 0.03, MOUTH.name: 0.04}
# A part is clear up to the first sigma of blur and unclear from the second, and unlabeled between.
_BLUR_LIMITS = {FACE.name: (0.035, 0.05), EYES.name: (0.017, 0.026), MOUTH.name: (0.024, 0.036)}
_CONTRAST_LIMITS = 1.5, 3.0  # Gray levels: unclear below the first, and clear from the second.
_VISIBILITY_COLUMNS = {EYES.name: "eyes_visible", MOUTH.name: "mouth_visible"}

_SCALE_SIGMA, _STRETCH_SIGMA = 0.05, 0.025
_MOTION_BLUR_PROBABILITY, _MAX_MOTION_BLUR = 0.15, 0.06
_UNDEGRADED_PROBABILITY, _DEFOCUS_PROBABILITY = 0.25, 0.05
_OCCLUSION_PROBABILITY = 0.08
_STAGING_PROBABILITY, _MAX_CONTACT_GAZE, _MAX_STAGED_GAZE = 0.65, 0.06, 0.45
_EYEBALL_RADIUS, _IRIS_RADIUS = 0.055, 0.03
_LOWER_LID_GAIN = 0.4  # The lower lid follows the pupil only in part.
_SAMPLING_BLUR = 0.5  # The sigma of a sharp image, in pixels.


def compute_shape_measures(points: Points) -> dict[str, float]:
    """Return the SVRs' targets that follow from the landmarks of an upright face."""
    x, y = points.real.tolist(), points.imag.tolist()
    lid_gaps = (y[lower] - y[upper] for upper, lower in zip(UPPER_LIDS, LOWER_LIDS, strict=True))
    return {
        "eye_aperture": sum(lid_gaps) / 4,
        "pupil_offset": sum(x[i] for i in PUPILS) / 2 - sum(x[i] for i in EYE_CORNERS) / 4,
        "lip_aperture": (sum(y[65:68]) - sum(y[61:64])) / 3,
        "mouth_height": (sum(y[56:59]) - sum(y[50:53])) / 3,
        "mouth_width": x[54] - x[48],
    }


def apply_motion_blur(pixels: Pixels, motion: complex) -> Pixels:
    """Average `pixels` along `motion`, which is in pixels."""
    radius = math.ceil(abs(motion) / 2)
    steps = np.rint(np.linspace(-0.5, 0.5, 8 * radius + 1) * motion)
    kernel = np.zeros((2 * radius + 1,) * 2, np.float32)
    np.add.at(kernel, (radius + steps.imag.astype(int), radius + steps.real.astype(int)), 1)
    return cv2.filter2D(pixels, -1, kernel / len(steps))


def create_sample(
    sample: TrainingFace, part: Part, is_mirrored: bool, rng: np.random.Generator
) -> tuple[Pixels, Floats]:
    """Return a patch, and a target for each output of `part`'s model. NaN marks no label."""
    crop, head = sample.face
    window = part.locate_window(head, sample.landmarks)
    offset, stretch, similarity = rng.standard_normal(6).view(complex).tolist()
    center = complex(window.x, window.y) + _OFFSET_SIGMAS[part.name] * head.height * offset
    transform = compute_head_transform(window) * cmath.exp(
        complex(_SCALE_SIGMA * similarity.real, _ROLL_SIGMAS_RAD[part.name] * similarity.imag)
    )
    # The image offsets of one head height along the patch's axes.
    x_axis = transform * (1 + _STRETCH_SIGMA * stretch) * (-1 if is_mirrored else 1)
    y_axis = transform * (1 - _STRETCH_SIGMA * stretch) * 1j
    patch = _warp_patch(crop, part, center, x_axis, y_axis)

    def transform_to_patch(vectors: Points) -> Points:
        determinant = (x_axis.conjugate() * y_axis).imag
        conjugates = vectors.conjugate()
        return ((conjugates * y_axis).imag - 1j * (conjugates * x_axis).imag) / determinant

    points = transform_to_patch(sample.landmarks - center)
    points = points[MIRRORED_LANDMARKS] if is_mirrored else points
    image_directions = np.array([sample.head_direction, sample.gaze_direction])
    directions = transform_to_patch(image_directions * abs(transform))
    if (
        part is EYES
        and abs(directions[1]) < _MAX_CONTACT_GAZE
        and rng.random() < _STAGING_PROBABILITY
    ):
        gains = rng.permutation([1, rng.random() ** 2])  # Mostly along one axis.
        gaze = complex(*gains * rng.uniform(-_MAX_STAGED_GAZE, _MAX_STAGED_GAZE, 2))
        patch = _move_eyes(patch, points, _EYEBALL_RADIUS * (gaze - directions[1]))
        directions[1] = gaze

    visibility = sample.flags.get(_VISIBILITY_COLUMNS.get(part.name, ""), 1.0)
    if rng.random() < _OCCLUSION_PROBABILITY:
        texture_offset = cmath.rect(rng.uniform(0.2, 0.6) * head.height, rng.uniform(0, math.tau))
        texture = _warp_patch(crop, part, center + texture_offset, y_axis / 2, x_axis / 2)
        covered_fraction = _occlude_patch(patch, texture, rng)
        if covered_fraction > 0.1 and visibility != -1:
            visibility = -1.0 if covered_fraction > 0.6 else math.nan
    patch, blur_sigma = _degrade_patch(patch, part, head.height, rng)
    max_clear_blur, min_unclear_blur = _BLUR_LIMITS[part.name]
    if blur_sigma > max_clear_blur and visibility != -1:
        visibility = -1.0 if blur_sigma > min_unclear_blur else math.nan

    contrast = cv2.meanStdDev(patch)[1].item()
    if contrast < _CONTRAST_LIMITS[1] and visibility != -1:
        visibility = -1.0 if contrast < _CONTRAST_LIMITS[0] else math.nan
    values = sample.flags | compute_shape_measures(points)
    values |= zip(("head_x", "head_y", "gaze_x", "gaze_y"), directions.view(float), strict=True)
    scalars = [values[name] for name in part.output_names[1:]]
    targets = np.concatenate([[visibility], scalars, points[part.landmark_indices].view(float)])
    if visibility < 0:
        targets[1:] = np.nan
    return patch, targets


def _warp_patch(
    crop: Tile, part: Part, center: complex, x_axis: complex, y_axis: complex
) -> Pixels:
    pixel_size = part.span / part.width
    if abs(x_axis) * pixel_size > 1.7 * crop.step:
        crop = crop.downsample_by_two()
    x_step, y_step = x_axis * pixel_size / crop.step, y_axis * pixel_size / crop.step
    origin = (center - complex(crop.x, crop.y)) / crop.step - (0.5 + 0.5j)
    origin -= (part.width - 1) / 2 * x_step + (part.height - 1) / 2 * y_step
    columns = np.array([x_step, y_step, origin])
    return cv2.warpAffine(
        crop.pixels,
        np.array([columns.real, columns.imag]),
        (part.width, part.height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def _move_eyes(patch: Pixels, points: Points, shift: complex) -> Pixels:
    """Stage eyes that turn in a still head, which photographs rarely show. It updates `points`.

    The pupils move by `shift` head heights between fixed eye corners, and the lids follow them.
    """
    pixels_per_head = EYES.width / EYES.span
    columns, rows = np.arange(EYES.width), np.arange(EYES.height)
    x, y = ((axis - axis[-1] / 2) / pixels_per_head for axis in (columns, rows))
    corners = points[EYE_CORNERS].real.reshape(2, 2)
    upper_y, lower_y = (points[lids].imag.mean() for lids in (UPPER_LIDS, LOWER_LIDS))

    # Each profile is piecewise linear, with its knots at their positions after the motion.
    irises = points[PUPILS].real[:, None] + shift.real + (-_IRIS_RADIUS, _IRIS_RADIUS)
    knots_x = np.column_stack([corners[:, 0], irises, corners[:, 1]]).ravel()
    column_gains = np.interp(x, np.maximum.accumulate(knots_x), [0, 1, 1, 0] * 2)
    shifts_y = shift.imag * np.array([0, 1, 1, _LOWER_LID_GAIN, 0])
    knots_y = np.array([upper_y - 0.06, upper_y - 0.008, upper_y + 0.008, lower_y, lower_y + 0.05])
    knots_y = np.maximum.accumulate(knots_y + shifts_y)
    row_shifts = np.interp(y, knots_y, shifts_y)
    row_gains = np.interp(y, knots_y[[1, 2, 3, 3]] + (-0.008, -0.008, 0, 0.015), [0, 1, 1, 0])
    map_x = columns - pixels_per_head * shift.real * np.outer(row_gains, column_gains)
    map_y = rows[:, None] - pixels_per_head * np.outer(row_shifts, column_gains)

    points[PUPILS] += shift
    points[UPPER_LIDS] += 0.9j * shift.imag
    points[LOWER_LIDS] += 0.9j * _LOWER_LID_GAIN * shift.imag
    maps = map_x.astype(np.float32), map_y.astype(np.float32)
    return cv2.remap(patch, *maps, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def _occlude_patch(patch: Pixels, texture: Pixels, rng: np.random.Generator) -> float:
    """Paste an ellipse of `texture`, and return the covered fraction of the patch's center."""
    height, width = patch.shape
    center = rng.uniform(0, width), rng.uniform(0, height)
    axes = rng.uniform(0.2, 1.8) * width, rng.uniform(0.2, 1.4) * width
    mask = cv2.ellipse(np.zeros_like(patch), (center, axes, rng.uniform(0, 180)), (1,), -1)
    np.copyto(patch, texture, where=mask > 0)
    return float(mask[height // 4 : -height // 4, width // 8 : -width // 8].mean())


def _degrade_patch(
    patch: Pixels, part: Part, source_height: float, rng: np.random.Generator
) -> tuple[Pixels, float]:
    """Also return the sigma of the total blur, in head heights."""
    pixels_per_head = part.width / part.span
    if rng.random() < _UNDEGRADED_PROBABILITY:
        return patch, _SAMPLING_BLUR / source_height
    degradation = CameraDegradation.sample(rng)
    camera_height = min(degradation.face_height, pixels_per_head)
    if rng.random() < _DEFOCUS_PROBABILITY:
        sigma = rng.uniform(1, 2) * _BLUR_LIMITS[part.name][1] * camera_height
        degradation = degradation._replace(blur_sigmas=(sigma, sigma), sharpening=0.0)
    motion_length = 0.0
    if rng.random() < _MOTION_BLUR_PROBABILITY:
        motion_length = rng.uniform(0.01, _MAX_MOTION_BLUR)
        motion = cmath.rect(motion_length * pixels_per_head, rng.uniform(0, math.pi))
        patch = apply_motion_blur(patch, motion)
    window = Head(part.width / 2, part.height / 2, pixels_per_head, pixels_per_head)
    degraded = degradation.apply(FaceCrop(Tile(patch), window), rng).crop
    blur_sigma = math.hypot(
        _SAMPLING_BLUR / min(source_height, camera_height),
        max(degradation.blur_sigmas) / camera_height,
        motion_length / math.sqrt(12),
    )
    return degraded.pixels if degraded.step == 1 else part.extract_patch(
        degraded, window
    ), blur_sigma
