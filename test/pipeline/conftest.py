"""Fixtures for the end-to-end tests of detection and tracking."""

import cv2
import pytest
from public_datasets import TEST_SUBJECTS, VGA_SIZE
from scene_renderer import SceneRenderer
from sklearn.datasets import load_sample_images


@pytest.fixture(scope="session")
def backgrounds():
    """scikit-learn's two sample images, which contain no faces."""
    images = load_sample_images().images
    return [cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), VGA_SIZE) for image in images]


@pytest.fixture
def renderer(public, backgrounds):
    portraits = [
        portrait for portrait in public.pointing_portraits if portrait.name in TEST_SUBJECTS
    ]
    return SceneRenderer(portraits, backgrounds)
