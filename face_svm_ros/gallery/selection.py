"""Chooses which embeddings of a person to store."""

import numpy as np

from face_svm_ros.recognition.thresholds import Thresholds
from face_svm_ros.svm.arrays import Floats, l2_normalize


def compute_max_similarity(vectors: Floats, references: Floats) -> Floats:
    """Return each vector's highest cosine similarity with `references`, and at least 0."""
    return (l2_normalize(vectors) @ l2_normalize(references).T).max(axis=-1, initial=0)


def sample_farthest_points(vectors: Floats, count: int) -> list[int]:
    """Select `count` indices by farthest-point sampling, from the vector nearest the mean."""
    if len(vectors) <= count:
        return list(range(len(vectors)))
    vectors = l2_normalize(vectors)
    indices = [int(np.argmax(vectors @ vectors.mean(axis=0)))]
    similarity = vectors @ vectors[indices[0]]
    while len(indices) < count:
        similarity[indices[-1]] = np.inf
        indices.append(int(similarity.argmin()))
        similarity = np.maximum(similarity, vectors @ vectors[indices[-1]])
    return sorted(indices)


def cluster_vectors(vectors: Floats, min_similarity: float) -> list[list[int]]:
    """Return the indices of each single-linkage cluster, largest first."""
    from scipy.sparse.csgraph import connected_components  # A slow import, only for enrollment.

    count, labels = connected_components(vectors @ vectors.T > min_similarity, directed=False)
    return sorted(
        (np.flatnonzero(labels == i).tolist() for i in range(count)), key=len, reverse=True
    )


def select_inliers(vectors: Floats, thresholds: Thresholds) -> list[int]:
    """Return the indices of the person in the majority of `vectors`, or [] without a majority.

    It grows the largest cluster by similarity to its mean. Clustering at `outlier` directly
    would let one chance similarity join two people.
    """
    directions = l2_normalize(vectors)
    centrality = directions @ directions.sum(axis=0)
    clusters = cluster_vectors(vectors, thresholds.match)
    inliers = max(clusters, key=lambda cluster: (len(cluster), centrality[cluster].sum()))
    while True:
        similarity = directions @ l2_normalize(directions[inliers].mean(axis=0))
        expanded = sorted({*inliers, *np.flatnonzero(similarity > thresholds.outlier).tolist()})
        if len(expanded) == len(inliers):
            return inliers if 2 * len(inliers) > len(vectors) else []
        inliers = expanded
