"""The package's exports, and the public interface of `FacePipeline` and `Settings`."""

from dataclasses import replace

import numpy as np
import pytest

import face_svm_ros
from face_svm_ros import FacePipeline, InputError, Settings
from face_svm_ros.media.scenes import load_hopper_portrait


def test_top_level_exports_are_the_objects_at_the_released_import_paths():
    from face_svm_ros.errors import InputError
    from face_svm_ros.media.sources import open_source

    assert (face_svm_ros.InputError, face_svm_ros.open_source) == (InputError, open_source)
    assert all(callable(getattr(face_svm_ros, name)) for name in face_svm_ros.__all__)
    assert face_svm_ros.Identity.KNOWN == "known"


def test_pipeline_exposes_only_the_documented_attributes(pipeline):
    public_names = {name for name in dir(pipeline) if not name.startswith("_")}
    assert public_names == {
        *("process", "detect", "configure", "gallery", "events", "present", "signals"),
    }
    assert pipeline.signals is None


@pytest.mark.parametrize("change", [{"gallery": "other.db"}, {"recipe": "paper"}])
def test_configure_rejects_a_read_only_parameter_and_applies_nothing(settings, change):
    pipeline = FacePipeline(settings)
    with pytest.raises(InputError, match=f"{next(iter(change))} cannot change while running"):
        pipeline.configure(replace(settings, min_face=450, **change))
    assert len(pipeline.detect(load_hopper_portrait())) == 1
    pipeline.configure(replace(settings, min_face=450))
    assert pipeline.detect(load_hopper_portrait()) == []


def test_settings_accept_numpy_scalars():
    assert Settings(min_face=np.int64(60), min_score=np.float32(0.25)).min_face == 60


@pytest.mark.parametrize(
    ("name", "value"),
    [("min_face", 60.5), ("min_face", True), ("min_score", np.nan), ("camera_roll", 45)],
)
def test_invalid_setting_raises_an_error_with_its_name(name, value):
    with pytest.raises(InputError, match=name):
        Settings(**{name: value})
