"""An image of one face, as the gallery stores it."""

import json
from typing import NamedTuple

import cv2
import numpy as np

from face_svm_ros.vision.head import Head
from face_svm_ros.vision.tile import Tile

_MAX_STORED_VALUE = 1000  # Bounds every length and angle of a stored head.
_STORED_KEYS = "x", "y", "height", "width", "twist", "nod", "turn"  # Format 1, in `Head`'s order.
_STORED_RADIUS = 0.85  # In head heights; larger than the shipped models need.


class FaceCrop(NamedTuple):
    crop: Tile
    head: Head

    def detach(self) -> "FaceCrop":
        """Return a copy in the crop's own coordinates that holds no reference to the frame."""
        head, radius = self.head, _STORED_RADIUS * self.head.height
        crop = self.crop.crop((head.x - radius, head.y - radius, 2 * radius, 2 * radius))
        local_head = head._replace(
            x=(head.x - crop.x) / crop.step,
            y=(head.y - crop.y) / crop.step,
            height=head.height / crop.step,
            width=head.width / crop.step,
        )
        return FaceCrop(Tile(crop.pixels.copy()), local_head)

    def encode(self) -> tuple[bytes, str]:
        """Return the crop as a PNG, and the head within it as JSON."""
        crop, head = self.detach()
        values = dict(zip(_STORED_KEYS, map(float, head), strict=True))
        return cv2.imencode(".png", crop.pixels)[1].tobytes(), json.dumps(values)

    @classmethod
    def decode(cls, png: bytes, head_json: str) -> "FaceCrop":
        """Invert `encode`. Other input raises `ValueError` or a parser's own error."""
        pixels = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) if png else None
        values = json.loads(head_json)
        head = Head(*(values[key] for key in _STORED_KEYS))
        is_in_range = all(abs(value) < _MAX_STORED_VALUE for value in head) and head.height >= 1
        if pixels is None or not is_in_range:
            raise ValueError("a face crop has an undecodable PNG or an out-of-range head")
        return cls(Tile(pixels), head)
