"""The encoding of regression targets."""

import pytest
from head_strategy import HEADS
from hypothesis import given, settings

from face_svm_ros.pose.regressor import decode_target, encode_target


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(HEADS, HEADS)
def test_decode_target_inverts_encode_target(proposal, truth):
    assert decode_target(proposal, encode_target(proposal, truth)) == pytest.approx(truth, abs=1e-6)
