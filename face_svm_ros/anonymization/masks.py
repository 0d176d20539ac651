"""The mask of one image, and the evidence that it misses a face."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from face_svm_ros.anonymization.extension import Extension
from face_svm_ros.anonymization.search import CONFIDENT_SCORE, SAME_FACE_IOU
from face_svm_ros.media.masking import Mask, mask_pixels
from face_svm_ros.stage_data import Detection
from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Pixels

_MARGIN = 0.3  # On each side, in head heights. It covers the hair and ears, and box errors.
_MIN_ASPECT_RATIO = 0.8  # A profile's box is narrow, and excludes the ear.


@dataclass(frozen=True)
class MaskedImage:
    original: Pixels
    mask: Mask
    suspect: Detection | None  # The most likely missed face.

    def render_image(self) -> Pixels:
        return mask_pixels(self.original, self.mask)


def create_masked_image(
    image: Pixels,
    candidates: Sequence[Detection],
    faces: Sequence[Detection],
    kept_heads: Sequence[Head],
    extensions: Sequence[Extension] = (),
) -> MaskedImage:
    """Mask `faces`, a subset of `candidates`, and `extensions`, except on `kept_heads`.

    Only another confident face is masked where it overlaps a kept head.
    """
    mask = np.zeros(image.shape[:2], bool)

    def is_kept(head: Head) -> bool:
        return any(head.compute_iou(kept) > SAME_FACE_IOU for kept in kept_heads)

    others = [face for face in candidates if not is_kept(face.head)]
    heads = chain(
        (face.head for face in faces),
        *(extension.list_heads() for extension in extensions),
    )
    for head in heads:
        if not is_kept(head):
            mask[_get_region(head, _MARGIN)] = True
    for head in kept_heads:
        mask[_get_region(head, margin=0)] = False
    for face in others:
        if face.score >= CONFIDENT_SCORE:
            mask[_get_region(face.head, _MARGIN)] = True

    # A face is probably missed after its extension ends, or where a candidate is left visible.
    suspects = [face for face in others if not mask[_get_region(face.head, margin=0)].all()]
    suspects += [
        extension.detection
        for extension in extensions
        if extension.remaining_s <= 0 and extension.detection.score >= CONFIDENT_SCORE
    ]
    return MaskedImage(image, mask, max(suspects, key=lambda face: face.score, default=None))


def _get_region(head: Head, margin: float) -> tuple[slice, slice]:
    """Return the rows and columns around `head`, with the even bounds that `Mask` requires."""
    head = head._replace(width=max(head.width, _MIN_ASPECT_RATIO * head.height))
    x, y, width, height = head.to_box()
    padding = margin * head.height

    def create_slice(start: float, length: float) -> slice:
        bounds = math.floor((start - padding) / 2), math.ceil((start + length + padding) / 2)
        return slice(*(2 * max(bound, 0) for bound in bounds))

    return create_slice(y, height), create_slice(x, width)
