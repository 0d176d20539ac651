"""Results and galleries are portable between instruction sets and CPU architectures."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from face_svm_ros import FacePipeline, Settings
from face_svm_ros.media.scenes import (
    ENROLLED_NAME,
    TwoPortraitSource,
    load_collins_portrait,
    load_hopper_portrait,
)

FIELDS = "name", "box", "yaw_deg", "pitch_deg", "roll_deg", "score", "confidence"
SUBPROCESS_SCRIPT = f"""
import json, sys, numpy
from face_svm_ros import FacePipeline, Settings

pipeline, inputs = FacePipeline(Settings(gallery=sys.argv[1])), numpy.load(sys.argv[2])
results = [pipeline.process(image, 1 + index / 30) for index, image in enumerate(inputs["frames"])]
pipeline.gallery.enrol("Eileen", [inputs["portrait"]])
rows = [[[getattr(face, key) for key in {FIELDS}] for face in faces] for faces in results]
print(json.dumps(rows))
"""


@pytest.mark.parametrize("target", ["no_avx2", "other_architecture"])
def test_results_match_across_cpu_architectures(target, tmp_path):
    python, environment = sys.executable, {"OPENCV_CPU_DISABLE": "AVX2"}
    if target == "other_architecture":
        python, environment = os.environ.get("FACE_SVM_OTHER_PYTHON"), {}
        if not python:
            pytest.skip("FACE_SVM_OTHER_PYTHON is not set; .ci/arm sets it")
    settings = Settings(gallery=tmp_path / "gallery.db")
    pipeline = FacePipeline(settings)
    pipeline.gallery.enrol(ENROLLED_NAME, [load_hopper_portrait()])
    frames = [frame.image for frame in TwoPortraitSource()][:12]
    expected = [pipeline.process(image, 1 + index / 30) for index, image in enumerate(frames)]
    np.savez(tmp_path / "inputs.npz", frames=frames, portrait=load_collins_portrait())

    command = [python, "-c", SUBPROCESS_SCRIPT, settings.gallery, "inputs.npz"]
    stdout = subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment)
    for faces, rows in zip(expected, json.loads(stdout), strict=True):
        for face, (name, box, *angles, score, confidence) in zip(faces, rows, strict=True):
            assert name == face.name
            assert box == pytest.approx(face.box, abs=0.25)
            assert angles == pytest.approx([face.yaw_deg, face.pitch_deg, face.roll_deg], abs=0.5)
            assert (score, confidence) == pytest.approx((face.score, face.confidence), abs=0.01)
    assert {face.name for face in expected[-1]} == {ENROLLED_NAME, None}
    names = {face.name for face in FacePipeline(settings).detect(frames[0])}
    assert names == {ENROLLED_NAME, "Eileen"}
