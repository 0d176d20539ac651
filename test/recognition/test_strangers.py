"""The in-memory cache of strangers' embeddings."""

import numpy as np

from face_svm_ros.recognition.strangers import MAX_STRANGERS, StrangerCache
from face_svm_ros.svm.arrays import l2_normalize


def test_full_cache_evicts_the_longest_absent_stranger(empty_enroller, grace_embedding):
    cache = StrangerCache(empty_enroller.model.thresholds)
    vectors = l2_normalize(
        np.random.default_rng(0).standard_normal((300, len(grace_embedding.vector)))
    )
    for index, vector in enumerate(vectors):
        cache.update_stranger(f"s{index}", vector)
        cache.expire_strangers((), 1.0, 1000.0)
    assert len(cache) == MAX_STRANGERS
    assert [cache.find_stranger(vectors[index], ())[0] for index in (0, 299)] == [None, "s299"]
