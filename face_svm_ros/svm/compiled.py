"""Selects the fastest build of `loops` that the CPU supports. All give identical results."""

from importlib import import_module

import cv2

_CV_CPU_AVX2 = 11  # From OpenCV's CpuFeatures enum.

loops = import_module(
    ".avx2.loops" if cv2.checkHardwareSupport(_CV_CPU_AVX2) else ".loops", __package__
)
