"""Enrolls a tracked face from a running stream."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future

from face_svm_ros.gallery.enroller import EnrollmentResult
from face_svm_ros.gallery.errors import EnrollmentError, EnrollmentErrorCode
from face_svm_ros.gallery.storage import MAX_SAMPLES
from face_svm_ros.gallery.subject import try_embed_face
from face_svm_ros.recognition.embedder import FaceEmbedding
from face_svm_ros.recognition.model import IdentityModel
from face_svm_ros.recognition.quality import QualityIssue
from face_svm_ros.recognition.segment import VerificationOutcome
from face_svm_ros.recognition.track_identity import TrackIdentity
from face_svm_ros.stage_data import Detection
from face_svm_ros.svm.arrays import l2_normalize

MAX_TIMEOUT_S = 600.0
_MIN_SAMPLE_COUNT = 3  # With fewer, an enrollment that ends early stores nothing.
_MIN_EMBEDDING_INTERVAL_S = 0.09
_MAX_MISMATCH_COUNT = 3  # Consecutive enrollable embeddings that fail verification.
_MAX_SIMILARITY = 0.88  # Between a new sample and each earlier one.
_MAX_SAMPLE_INTERVAL_S = 0.5  # After this, accept a sample even above `_MAX_SIMILARITY`.
_DISCARDING_CODES = EnrollmentErrorCode.CANCELLED, EnrollmentErrorCode.PERSON_CHANGED


class LiveEnrollment:
    """Collects samples of the face that `identity` shows when it starts.

    Frames arrive on the frame thread, and a worker thread handles the timeout and the storage.
    `result` is set once the samples are on disk and the SVCs are fitted, or raises `InputError`.
    """

    def __init__(
        self,
        model: IdentityModel,
        identity: TrackIdentity,
        store_embeddings: Callable[[list[FaceEmbedding]], EnrollmentResult],
        sample_count: int,
        timeout_s: float,
    ) -> None:
        if not 1 <= sample_count <= MAX_SAMPLES:
            message = f"samples must be from 1 to {MAX_SAMPLES}, got {sample_count}"
            raise EnrollmentError(EnrollmentErrorCode.BAD_REQUEST, message)
        if not 0 < timeout_s <= MAX_TIMEOUT_S:
            message = f"timeout must be above 0 and at most {MAX_TIMEOUT_S:g}, got {timeout_s}"
            raise EnrollmentError(EnrollmentErrorCode.BAD_REQUEST, message)
        self.requested_count = sample_count
        self.hint = QualityIssue.LOOK_AT_CAMERA
        self.result: Future[EnrollmentResult] = Future()
        self.result.set_running_or_notify_cancel()
        self._model, self._store_embeddings = model, store_embeddings
        self._identity, self._segment = identity, identity.segment
        self._embeddings: list[FaceEmbedding] = []
        self._mismatch_count = 0
        self._embedding_age_s = self._sample_age_s = math.inf
        self._stop_reason = EnrollmentError(
            EnrollmentErrorCode.TIMED_OUT, "the enrollment timed out"
        )
        self._stopped = threading.Event()
        # A daemon, so that an abandoned enrollment does not delay the program's exit.
        threading.Thread(
            target=self._run_worker, args=(timeout_s,), name="enrollment", daemon=True
        ).start()

    @property
    def sample_count(self) -> int:
        return len(self._embeddings)

    def add_frame(self, face: Detection, elapsed_s: float) -> None:
        """Call after the recognition stage has processed the frame."""
        self._embedding_age_s += elapsed_s
        self._sample_age_s += elapsed_s
        if not self._stopped.is_set() and self._embedding_age_s >= _MIN_EMBEDDING_INTERVAL_S:
            self._embedding_age_s = 0.0 if face.crop else self._embedding_age_s
            result = try_embed_face(self._model, face)
            self.hint = result if isinstance(result, QualityIssue) else self._add_sample(result)
            if self.sample_count == self.requested_count:
                self._stopped.set()

    def mark_face_lost(self) -> None:
        """Stop collecting, and store the samples if there are enough."""
        self._stop_collecting(EnrollmentErrorCode.FACE_LOST, "the face was lost")

    def cancel(self) -> None:
        """Store nothing, unless storing has begun."""
        self._stop_collecting(EnrollmentErrorCode.CANCELLED, "the enrollment was cancelled")

    def _stop_collecting(self, code: EnrollmentErrorCode, message: str) -> None:
        if not self._stopped.is_set():
            self._stop_reason = EnrollmentError(code, message)
            self._stopped.set()

    def _add_sample(self, embedding: FaceEmbedding) -> QualityIssue:
        outcome = self._segment.verify_embedding(embedding, self._model.thresholds).outcome
        is_match = outcome is VerificationOutcome.MATCH
        self._mismatch_count = 0 if is_match else self._mismatch_count + 1
        if self._mismatch_count == _MAX_MISMATCH_COUNT:
            self._stop_collecting(
                EnrollmentErrorCode.PERSON_CHANGED, "another person replaced the tracked face"
            )
        if self._mismatch_count or self._segment is not self._identity.segment:
            return QualityIssue.SOMEONE_ELSE
        direction = l2_normalize(embedding.vector)
        is_novel = all(
            l2_normalize(sample.vector) @ direction < _MAX_SIMILARITY for sample in self._embeddings
        )
        if is_novel or self._sample_age_s >= _MAX_SAMPLE_INTERVAL_S:
            self._embeddings.append(embedding)
            self._sample_age_s = 0.0
        return QualityIssue.TURN_SLOWLY

    def _run_worker(self, timeout_s: float) -> None:
        self._stopped.wait(timeout_s)
        self._stopped.set()
        try:
            self.result.set_result(self._store_samples(list(self._embeddings), self._stop_reason))
        except Exception as error:  # The future must complete, or its caller would block forever.
            self.result.set_exception(error)

    def _store_samples(
        self, embeddings: list[FaceEmbedding], reason: EnrollmentError
    ) -> EnrollmentResult:
        if reason.code in _DISCARDING_CODES:
            raise reason
        warning = f"{reason} with {len(embeddings)} of {self.requested_count} samples"
        if len(embeddings) < min(_MIN_SAMPLE_COUNT, self.requested_count):
            raise EnrollmentError(reason.code, f"{warning}: {self.hint.value}")
        result = self._store_embeddings(embeddings)
        if len(embeddings) < self.requested_count:
            return result._replace(warning="; ".join(filter(None, (warning, result.warning))))
        return result
