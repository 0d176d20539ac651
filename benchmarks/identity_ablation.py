"""Prints the gain from the SVCs and from each embedding weight, at equal false match rates.

It uses the calibration split. Each variant gets two thresholds. One comes from FairFace's hardest
group, counting infants as a group. The other comes from same-camera impostors: London and
Pointing'04, with and without simulated camera degradation.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from identity_trials import FaceImage, IdentityDatasets, ImagesByPerson
from public_datasets import PublicDatasets
from reporting import print_table

from face_svm_ros.recognition.classifiers import fit_svc
from face_svm_ros.recognition.model import IdentityModel, load_identity_model
from face_svm_ros.svm.arrays import Floats, l2_normalize
from face_svm_ros.threads import use_one_thread
from face_svm_ros.training.recognition.dataset import Split, group_indices, read_labels
from face_svm_ros.training.recognition.degradation import CameraDegradation

FAIRFACE_FALSE_MATCH_RATE = 3e-4
SAME_CAMERA_FALSE_MATCH_RATE = 1e-3  # These sets have too few pairs for the lower rate.
DEGRADATION = CameraDegradation(
    face_height=60, shadow_strength=0.5, blur_sigmas=(1.0, 1.0), noise_sigma=3, jpeg_quality=40
)


class Variant(NamedTuple):
    has_svc: bool
    has_quality_weight: bool
    has_density_weight: bool


VARIANTS = {
    "Cosine similarity with the mean": Variant(False, False, False),
    "SVC": Variant(True, False, False),
    "SVC and quality weight": Variant(True, True, False),
    "SVC and density weight": Variant(True, False, True),
    "SVC and both weights": Variant(True, True, True),
}


class EmbeddingSet:
    """The unweighted embeddings of up to 20 images per person, and their weights."""

    def __init__(
        self,
        model: IdentityModel,
        people: ImagesByPerson,
        degradation: CameraDegradation | None = None,
    ) -> None:
        rng, embeddings, names = np.random.default_rng(0), [], []
        for name, images in people.items():
            for image in images[:20]:
                if face := image.probe_face:
                    face = degradation.apply(face, rng) if degradation else face
                    embeddings.append(model.embedder.compute_embedding(face))
                    names.append(name)
        self.model, self.indices_by_person = model, group_indices(names)
        self.unit_vectors = np.array([embedding.vector for embedding in embeddings])
        self.quality_weights = np.array([embedding.quality for embedding in embeddings]) ** 0.25
        self.density_weights = np.array(list(map(model.compute_density_weight, self.unit_vectors)))

    def compute_scores(self, variant: Variant, sample_count: int) -> tuple[Floats, Floats]:
        """Return the genuine and the impostor scores, with each person enrolled alone."""
        weights = (
            self.quality_weights**variant.has_quality_weight
            * self.density_weights**variant.has_density_weight
        )
        embeddings = (weights[:, None] * self.unit_vectors).astype(np.float32)
        model = replace(self.model, max_density=self.model.max_density * variant.has_density_weight)
        genuine_scores, impostor_scores = [[]], [[]]
        for indices in self.indices_by_person[:300]:
            if len(indices) < sample_count:
                continue
            samples = embeddings[indices[:sample_count]]
            template = (
                fit_svc(model, samples)[:-1] if variant.has_svc else l2_normalize(samples.mean(0))
            )
            genuine_scores.append(embeddings[indices[sample_count:]] @ template)
            impostor_scores.append(np.delete(embeddings @ template, indices))
        return np.concatenate(genuine_scores), np.concatenate(impostor_scores)


def find_threshold(
    embedding_sets: Iterable[EmbeddingSet], variant: Variant, false_match_rate: float
) -> float:
    """Return the threshold that gives `false_match_rate` in the hardest of `embedding_sets`."""
    return max(
        float(np.quantile(embedding_set.compute_scores(variant, 1)[1], 1 - false_match_rate))
        for embedding_set in embedding_sets
    )


def read_fairface_groups(datasets: IdentityDatasets) -> list[ImagesByPerson]:
    groups: dict[str, dict[str, list[FaceImage]]] = defaultdict(dict)
    table_path = datasets.table_directory / "fairface.csv"
    for label in read_labels(table_path, datasets.public.image_directory):
        if label.split is datasets.split:
            groups[label.group][label.person] = [datasets.get_image(label.image)]
    return list(groups.values())


def main() -> None:
    arguments = IdentityDatasets.create_parser(__doc__).parse_args()
    public = PublicDatasets.from_arguments(arguments)
    datasets = IdentityDatasets(public, arguments.people, Split.CALIBRATION)
    model = load_identity_model(arguments.models)
    fairface_sets = [EmbeddingSet(model, people) for people in read_fairface_groups(datasets)]
    pointing_names = [f"p{number:02}" for number in range(1, 11)]
    people = {**datasets.read_split("london"), **datasets.select_pointing_images(pointing_names, 1)}
    same_camera_sets = [EmbeddingSet(model, people), EmbeddingSet(model, people, DEGRADATION)]
    lfw, rows = EmbeddingSet(model, datasets.read_split("lfw")), []
    for title, variant in VARIANTS.items():
        genuine_scores = [lfw.compute_scores(variant, count)[0] for count in (1, 5)]
        row: list[object] = [title]
        for threshold in (
            find_threshold(fairface_sets, variant, FAIRFACE_FALSE_MATCH_RATE),
            find_threshold(same_camera_sets, variant, SAME_CAMERA_FALSE_MATCH_RATE),
        ):
            row += [threshold, *(float(np.mean(scores > threshold)) for scores in genuine_scores)]
        rows.append(row)
    rate_titles = "LFW TPIR, 1 image", "5 images"
    print_table(
        ["Scoring", "FairFace threshold", *rate_titles, "Same-camera threshold", *rate_titles], rows
    )


if __name__ == "__main__":
    use_one_thread()
    main()
