"""Limits the numerical libraries to one thread."""

import os


def use_one_thread() -> None:
    """Call before importing NumPy. The matrices are small, and idle pool threads busy-wait."""
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable, "1")
