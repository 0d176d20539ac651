"""Evaluation of kernel SVMs."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from face_svm_ros.svm.kernel_svm import SUPPORT_VECTOR_SCALE, KernelSvm


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    feature_count=st.integers(1, 70),
    dimension_count=st.integers(1, 20),
    vector_count=st.integers(1, 30),
    output_count=st.integers(1, 9),
)
def test_outputs_match_floating_point_reference(
    seed, feature_count, dimension_count, vector_count, output_count
):
    rng = np.random.default_rng(seed)
    svm = KernelSvm(
        projection=rng.integers(-127, 128, (dimension_count, feature_count)),
        scale=np.full(dimension_count, 3e-5 / np.sqrt(dimension_count * feature_count)),
        offset=rng.normal(0, 0.1, dimension_count),
        support_vectors=rng.integers(-600, 600, (vector_count, dimension_count)),
        weights=rng.normal(size=(vector_count, output_count)),
        bias=rng.normal(size=output_count),
    )
    features = rng.integers(0, 256, (3, feature_count), np.uint8)
    projected = svm.scale * (features @ svm.projection.T.astype(float)) + svm.offset
    differences = projected[:, None] - svm.support_vectors / SUPPORT_VECTOR_SCALE
    expected = np.exp(-np.square(differences).sum(axis=2)) @ svm.weights + svm.bias
    np.testing.assert_allclose(svm(features), expected, atol=5e-3)
