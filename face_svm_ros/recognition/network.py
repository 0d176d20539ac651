"""Runs a face embedding network from an ONNX file."""

import hashlib
import threading
from pathlib import Path

import cv2

from face_svm_ros.errors import InputError
from face_svm_ros.svm.arrays import Floats

MAX_FILE_BYTES = 1 << 30


class Network:
    """Safe to call from any thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"{path}: a network may have at most {MAX_FILE_BYTES:,} bytes")
            self.hash = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
            self._net = cv2.dnn.readNetFromONNX(str(path))
        except OSError as error:
            raise InputError(f"cannot use the network {path}: {error.strerror}") from error
        except cv2.error as error:
            raise InputError(f"OpenCV cannot read {path} as ONNX: {error.err}") from error

    def __call__(self, inputs: Floats) -> Floats:
        """Map one face, as channels x height x width, to the network's output."""
        try:
            with self._lock:
                self._net.setInput(inputs[None])
                return self._net.forward().flatten()
        except cv2.error as error:
            shape = "x".join(map(str, inputs.shape))
            raise InputError(f"{self.path} does not accept an input of shape 1x{shape}") from error
