"""The budgeted SVM solver, and the conversion of scikit-learn's exact SVMs."""

import numpy as np
from sklearn.svm import SVR

from face_svm_ros.training.budgeted_svm import SvmTrainingConfig, fit_budgeted_svms
from face_svm_ros.training.paper.exact_svm import QuantizedPca


def test_budgeted_solver_fits_classifier_and_regressor_with_one_kernel():
    rng = np.random.default_rng(0)
    features = rng.integers(0, 256, (3000, 2), np.uint8)
    radii = np.hypot(*(features - 128.0).T)
    targets = np.column_stack([np.where(radii < 90, 1, -1), np.sin(features[:, 0] / 60)])
    config = SvmTrainingConfig(
        2, 32, epoch_count=150, component_count=2, noise_sigma=0, learning_rate_factor=3
    )
    svm = next(fit_budgeted_svms(features[:2500], targets[:2500], 1, config, rng))
    outputs = svm(features[2500:])
    assert np.mean(np.sign(outputs[:, 0]) == targets[2500:, 0]) > 0.96
    assert np.abs(outputs[:, 1] - targets[2500:, 1]).mean() < 0.05


def test_converted_svr_matches_scikit_learn():
    features = np.random.default_rng(0).integers(0, 256, (200, 30), np.uint8)
    pca, training, test = QuantizedPca(features, 8), features[:150], features[150:]
    svr = SVR(gamma=1, C=1000, epsilon=5).fit(pca.transform(training), training[:, 0] - 128.0)
    outputs = pca.build_svm({1: svr}, output_count=2)(test)
    np.testing.assert_allclose(outputs[:, 1], svr.predict(pca.transform(test)), atol=0.3)
    assert not outputs[:, 0].any()
