"""Motion and skin color masks, computed on a thumbnail of the frame."""

import cv2

from face_svm_ros.vision.tile import Pixels

_SKIN_MIN_YCRCB, _SKIN_MAX_YCRCB = (0, 131, 70), (255, 185, 132)
# Half the width, the top and the bottom, in face heights from the face's center.
_HEAD_EXTENT, _CHEST_EXTENT = (0.8, -0.9, 0.8), (1.1, 0.8, 2.5)


def create_thumbnail(image: Pixels, stride: float) -> Pixels:
    """Sample about every `stride` pixels. Area averaging would cost more than the scan itself."""
    rows, columns = (max(round(length / stride), 1) for length in image.shape[:2])
    return cv2.resize(image, (columns, rows))


def compute_skin_mask(image: Pixels) -> Pixels:
    """Return 255 where a BGR image could be skin of any tone under roughly white light."""
    return cv2.inRange(cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb), _SKIN_MIN_YCRCB, _SKIN_MAX_YCRCB)


def compute_motion_mask(previous: Pixels, current: Pixels) -> Pixels:
    """Return 255 where two grayscale thumbnails differ by more than noise."""
    threshold = min(max(cv2.mean(current)[0] / 16, 2), 6)  # Lower in a dark scene.
    difference = cv2.blur(cv2.absdiff(previous, current), (3, 3))
    return cv2.threshold(difference, threshold, 255, cv2.THRESH_BINARY)[1]


def mask_out_person(mask: Pixels, x: float, y: float, height: float, include_chest: bool) -> None:
    """Zero `mask` around the face with this center and height, with a margin for small motions."""
    extents = (_HEAD_EXTENT, _CHEST_EXTENT) if include_chest else (_HEAD_EXTENT,)
    for half_width, top, bottom in extents:
        left, right = round(x - half_width * height), round(x + half_width * height)
        corners = (left, round(y + top * height)), (right, round(y + bottom * height))
        cv2.rectangle(mask, *corners, (0,), cv2.FILLED)
