"""Every threshold that depends on the embedder. `face-svm train` calibrates them together."""

import math
from dataclasses import dataclass, replace

from face_svm_ros.svm.model_files import stored_as

REFERENCE_GALLERY_SIZE = 10


@dataclass(frozen=True)
class Thresholds:
    """`accept` and `reject` apply to the score of a person's SVC, and the next three to the
    similarity of two embeddings.

    Attributes:
        accept: Above this, the face is that person's.
        reject: Below this, a high-quality face is not that person's.
        match: Above this, both embeddings show the same person.
        mismatch: Below this, two high-quality faces of one capture session are different people.
        outlier: Below this, an image is excluded from a set that a user labeled as one person.
        increase_per_decade: Added to all but `outlier` for each tenfold growth of the gallery.
    """

    accept: float = stored_as("accept")
    reject: float = stored_as("reject")
    match: float = stored_as("match")
    mismatch: float = stored_as("mismatch")
    outlier: float = stored_as("outlier")
    increase_per_decade: float = stored_as("rise_per_decade")

    @property
    def ambiguous_width(self) -> float:
        """The width of the score range in which a face is undecided."""
        return self.accept - self.reject

    @property
    def midpoint(self) -> float:
        """The score above which a face is nearer to `accept` than to `reject`."""
        return (self.accept + self.reject) / 2

    @property
    def novelty(self) -> float:
        """Below this cosine similarity, two samples of one person are different views."""
        return (1 + self.match) / 2

    def add_margin(self, margin: float) -> "Thresholds":
        """Add `margin` to `accept`. `reject` moves only as far as it must to stay well below it."""
        accept = self.accept + margin
        reject = min(self.reject, accept - self.ambiguous_width / 2)
        return replace(self, accept=accept, reject=reject)

    def scale_to_gallery(self, person_count: int) -> "Thresholds":
        """Return the thresholds that keep the false positive rate with `person_count` enrolled."""
        decades = math.log10(max(person_count / REFERENCE_GALLERY_SIZE, 1))
        increase = self.increase_per_decade * decades
        names = "accept", "reject", "match", "mismatch"
        return replace(self, **{name: getattr(self, name) + increase for name in names})
