"""The presence stage: keeps the list of visits, and returns its changes as events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from face_svm_ros.results import Event, EventKind, Identity, Visitor
from face_svm_ros.stage_data import PersonObservation


@dataclass
class _Visit:
    visitor: Visitor
    absence_s: float = 0.0


class PresenceStage:
    """A visit is a run of observations of one person id, which recognition assigns."""

    def __init__(self) -> None:
        self._visits: dict[str, _Visit] = {}

    def get_visitors(self) -> list[Visitor]:
        """Return who is present, in order of arrival."""
        return [visit.visitor for visit in self._visits.values()]

    def process(
        self, observations: Sequence[PersonObservation], elapsed_s: float, leave_after_s: float
    ) -> list[Event]:
        """Apply one frame. A visit ends once it has had no observation for `leave_after_s`."""
        for visit in self._visits.values():
            visit.absence_s += elapsed_s
        events = [
            event for observation in observations for event in self._apply_observation(observation)
        ]
        return events + self.end_visits(leave_after_s)

    def end_visits(self, min_absence_s: float = -1.0) -> list[Event]:
        """End the visits that were not observed for over `min_absence_s`; by default, all."""
        expired = [
            person_id
            for person_id, visit in self._visits.items()
            if visit.absence_s > min_absence_s
        ]
        return [self._end_visit(person_id) for person_id in expired]

    def update_names(self, names: Mapping[str, str]) -> list[Event]:
        """Rename visitors by person id. An enrolled one not in `names` leaves, without a name.

        A candidate who is not in `names` is removed.
        """
        events = []
        for person_id, visit in list(self._visits.items()):
            visitor = visit.visitor
            if visitor.candidate and visitor.candidate not in names.values():
                visit.visitor = replace(visitor, candidate=None)
            elif person_id in names:
                visit.visitor = replace(visitor, name=names[person_id])
            elif visitor.name:
                visit.visitor = replace(visitor, name=None, identity=Identity.UNDECIDED)
                events.append(self._end_visit(person_id))
        return events

    def _apply_observation(self, observation: PersonObservation) -> list[Event]:
        visitor, previous_id = observation
        events = []
        if previous_id in self._visits and visitor.person in self._visits:
            events.append(self._end_visit(previous_id))
        elif previous_id in self._visits:
            del self._visits[previous_id]
            events.append(_create_event(EventKind.NAMED, visitor, previous_id))
        elif visitor.person not in self._visits:
            events.append(_create_event(EventKind.ARRIVED, visitor))
        self._visits[visitor.person] = _Visit(visitor)
        return events

    def _end_visit(self, person_id: str) -> Event:
        return _create_event(EventKind.LEFT, self._visits.pop(person_id).visitor)


def _create_event(kind: EventKind, visitor: Visitor, was: str | None = None) -> Event:
    return Event(
        kind, visitor.person, visitor.name, visitor.track, was, visitor.identity, visitor.candidate
    )
