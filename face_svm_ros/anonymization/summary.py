"""The outcome of anonymizing one recording."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from face_svm_ros.anonymization.contact_sheet import ThumbnailSelector
from face_svm_ros.anonymization.masks import MaskedImage


@dataclass
class Summary:
    image_count: int = 0
    masked_fraction_sum: float = 0.0
    omitted_counts: Counter[str] = field(default_factory=Counter)  # Messages, by topic.
    omission_causes: dict[str, str] = field(default_factory=dict)  # The first for each topic.
    failed_files: list[str] = field(default_factory=list)  # Unreadable photographs.
    notes: list[str] = field(default_factory=list)  # The other content that the output lacks.
    thumbnails: ThumbnailSelector = field(default_factory=ThumbnailSelector)

    def count_image(self, image: MaskedImage) -> None:
        self.image_count += 1
        self.masked_fraction_sum += np.count_nonzero(image.mask) / image.mask.size

    def count_omitted(self, topic: str, cause: str) -> None:
        self.omitted_counts[topic] += 1
        self.omission_causes.setdefault(topic, cause)
