"""Enrollment errors, with machine-readable codes."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from face_svm_ros.errors import InputError


class EnrollmentErrorCode(Enum):
    """Each has a constant of the same name in `EnrollOutcome.msg`."""

    BAD_REQUEST = auto()
    NO_FACE = auto()
    SEVERAL_FACES = auto()
    UNFIT_FACE = auto()
    BUSY = auto()
    TIMED_OUT = auto()
    FACE_LOST = auto()
    PERSON_CHANGED = auto()
    CANCELLED = auto()
    ALREADY_ENROLLED = auto()
    NAME_TAKEN = auto()


class EnrollmentError(InputError):
    def __init__(self, code: EnrollmentErrorCode, message: str, conflict: str = "") -> None:
        """`conflict` is the enrolled person whose face or name caused the failure."""
        super().__init__(message)
        self.code, self.conflict = code, conflict


@contextmanager
def assign_error_code(code: EnrollmentErrorCode) -> Iterator[None]:
    """Convert an `InputError` in the block to an `EnrollmentError` with `code`."""
    try:
        yield
    except InputError as error:
        raise EnrollmentError(code, str(error)) from error
