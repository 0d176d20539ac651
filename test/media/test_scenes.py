import hashlib

from face_svm_ros.media.scenes import load_collins_portrait


def test_collins_portrait_is_stored_losslessly():
    """Tests and benchmarks depend on its exact pixels."""
    portrait = load_collins_portrait()
    assert portrait.shape == (512, 512, 3)
    assert hashlib.sha256(portrait.tobytes()).hexdigest().startswith("f22309ff463ef566")
