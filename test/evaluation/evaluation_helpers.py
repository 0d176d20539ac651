"""Builders of synthetic runs for the evaluation tests."""

import pytest

from face_svm_ros.evaluation.runs import Run
from face_svm_ros.media.frames import FrameResult
from face_svm_ros.results import Face, Identity

BOX_HEADER = "frame,x,y,w,h"


def create_face(x=0, score=0.9, angles=(0, 0, 0), track=1, name=None):
    identity = Identity.KNOWN if name else Identity.STRANGER
    return Face((x, 0, 10, 10), score, *angles, track, name, identity)


def create_run(frames, enrolled=(), stamps=None, sources=None):
    """Return a run at 10 fps, whose CPU time grows by 2 ms per frame."""
    stamps = stamps or [index * 10**8 for index in range(len(frames))]
    sources = sources or ["a.mp4"] * len(frames)
    results = [
        FrameResult(sources[index], index, stamps[index], index * 10**8, faces, 0.002 * (index + 1))
        for index, faces in enumerate(frames)
    ]
    return Run("test", "a.mp4", results, set(enrolled))


def assert_metrics(summary, **expected):
    assert {name: summary.metrics.get(name) for name in expected} == pytest.approx(expected)
