"""Joint histories and position commands."""

import itertools

import numpy as np
import pytest

from face_svm_ros.pan_tilt.driver import PositionStream
from face_svm_ros.pan_tilt.joints import JointHistory, Move, compute_max_difference


def test_history_ignores_late_sample_and_clears_on_clock_reset():
    history = JointHistory()
    for stamp, position in ((50, 1.0), (50.1, 2.0), (50.05, 9.0)):
        history.add_sample(stamp, position)
    assert history.interpolate(50.05) == pytest.approx(1.5)
    history.add_sample(3.0, 0.5)
    assert (history.duration, history.interpolate(50.05)) == (0, 0.5)


def test_late_position_command_is_limited_to_max_step():
    stream, move = PositionStream(), Move(0.0, 1.0, (0.0, 0.0), (1.0, -0.5))
    times = 0.02, 0.04, *np.arange(0.6, 2, 0.02)
    positions = [stream.compute_position(move, now, max_step=0.03) for now in times]
    steps = itertools.starmap(compute_max_difference, itertools.pairwise(positions))
    assert max(steps) <= 0.03 + 1e-12
    assert positions[-1] == pytest.approx(move.goal)
