"""The aligned training faces, as plain arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from face_svm_ros.svm.arrays import Floats
from face_svm_ros.vision.tile import Pixels

FACE_WIDTH, FACE_HEIGHT = 112, 120
"""The ArcFace template, with 8 more rows below it for simulated alignment errors."""


class AlignedFaces(NamedTuple):
    images: Pixels  # count x FACE_HEIGHT x FACE_WIDTH
    person_ids: NDArray[np.int64]
    weights: Floats  # Relative sampling frequencies.
    noses: Floats  # count x 2: the nose tip in template pixels, which indicates the pose.
