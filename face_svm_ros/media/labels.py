"""The columns that all label tables share."""

import numpy as np

from face_svm_ros.media.tables import Table
from face_svm_ros.vision.head import Head

BOX_COLUMNS = ("x", "y", "w", "h")
ANGLE_COLUMNS = ("yaw", "pitch", "roll")
LANDMARK_COLUMNS = tuple(
    f"{part}_{axis}" for part in ("eye1", "eye2", "nose", "mouth1", "mouth2") for axis in "xy"
)


def parse_heads(table: Table) -> list[Head | None]:
    """Return each row's head, or None for a row without a box. Missing angles default to 0."""
    heads: list[Head | None] = []
    boxes = table.get_numbers(*BOX_COLUMNS)
    angles = np.nan_to_num(table.get_numbers(*ANGLE_COLUMNS))
    for row, (box, pose) in enumerate(zip(boxes, angles.tolist(), strict=True)):
        if np.isnan(box).all():
            heads.append(None)
        elif np.isnan(box).any():
            raise table.create_error(row, "give all of x, y, w and h, or none")
        elif min(box[2:]) <= 0:
            raise table.create_error(row, "w and h must be above 0")
        else:
            heads.append(Head.from_box(box.tolist(), *pose))
    return heads
