"""Assigns a track's faces to people. One track can show several people, as across a cut."""

from collections.abc import Sequence
from typing import NamedTuple

from face_svm_ros.results import Face, UndecidedReason

_PENDING_REASONS = UndecidedReason.PENDING, None  # older bags have no reasons


class TrackPerson(NamedTuple):
    person_id: str | None = None
    name: str | None = None
    last_index: int = -1  # distinguishes the series of faces that have neither an id nor a name


def assign_people(faces: Sequence[Face]) -> list[TrackPerson]:
    """Return the person for each of one track's `faces`.

    An identity extends back only over the pending faces just before it. Any other undecided face
    may be someone else's, even if that person is its candidate.
    """
    people = []
    person = TrackPerson(last_index=len(faces) - 1)
    for index, face in reversed(list(enumerate(faces))):
        if face.person or face.name:
            person = TrackPerson(face.person, face.name)
        elif person.last_index < 0 and face.reason not in _PENDING_REASONS:
            person = TrackPerson(last_index=index)
        people.append(person)
    return people[::-1]
