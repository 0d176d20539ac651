"""Merges the visitors of several cameras into one list, with one visit for each person."""

import itertools
from dataclasses import dataclass, field, replace

from face_svm_ros.presence.stage import PresenceStage
from face_svm_ros.results import Event, Identity, Visitor
from face_svm_ros.stage_data import PersonObservation, VisitorEmbeddings
from face_svm_ros.svm.arrays import Floats

_IDENTITY_RANKS = {Identity.UNDECIDED: 0, Identity.STRANGER: 1, Identity.KNOWN: 2}


@dataclass
class _Member:
    """One camera's view of a person."""

    visitor: Visitor
    embedding: Floats | None


@dataclass(eq=False)
class _Group:
    """One person. A camera tells its own visitors apart, so each camera has at most one member."""

    person_id: str
    members: dict[str, _Member] = field(default_factory=dict)  # By camera.
    is_enrolled: bool = False  # `person_id` is an enrolled person's.
    listed_id: str | None = None  # The id under which it is in the merged list.


class VisitorMerger:
    """Enrolled people are merged by id, and all others by a positive match of their embeddings."""

    def __init__(self) -> None:
        self._groups: list[_Group] = []  # In order of arrival.
        self._presence = PresenceStage()

    def get_visitors(self) -> list[Visitor]:
        return self._presence.get_visitors()

    def update_camera(self, camera: str, update: VisitorEmbeddings) -> list[Event]:
        """Replace the visitors of `camera`, and return the changes of the merged list."""
        self._replace_members(camera, update)
        self._merge_matching_groups(update.match_threshold)
        return self._update_presence()

    def remove_camera(self, camera: str) -> list[Event]:
        self._replace_members(camera, VisitorEmbeddings([], {}, 0.0))
        return self._update_presence()

    def _replace_members(self, camera: str, update: VisitorEmbeddings) -> None:
        previous = {
            member.visitor.person: (group, member)
            for group in self._groups
            if (member := group.members.pop(camera, None))
        }
        current_ids = {visitor.person for visitor in update.visitors}
        # A track that has exchanged a stranger id for a name has been identified.
        unnamed_groups = {
            member.visitor.track: group
            for person_id, (group, member) in previous.items()
            if person_id not in current_ids and not group.is_enrolled
        }
        # A visitor with a group's own id goes first, and displaces one who only resembled it.
        group_ids = {group.person_id for group in self._groups}
        for visitor in sorted(update.visitors, key=lambda item: item.person not in group_ids):
            group, member = previous.get(visitor.person, (None, None))
            embedding = update.embeddings.get(visitor.person, member.embedding if member else None)
            if group is None or camera in group.members:
                group = self._get_group(visitor)
                if visitor.name and (unnamed_group := unnamed_groups.pop(visitor.track, None)):
                    self._merge_groups(group, unnamed_group)
            group.members[camera] = _Member(visitor, embedding)
        self._groups = [group for group in self._groups if group.members]

    def _get_group(self, visitor: Visitor) -> _Group:
        """Return the group that has the visitor's id, or a new one."""
        for group in self._groups:
            if group.person_id == visitor.person:
                return group
        self._groups.append(_Group(visitor.person, is_enrolled=bool(visitor.name)))
        return self._groups[-1]

    def _merge_matching_groups(self, match_threshold: float) -> None:
        while True:
            pairs = [
                (similarity, first, second)
                for first, second in itertools.combinations(self._groups, 2)
                if _can_merge(first, second)
                and (similarity := _compute_similarity(first, second)) > match_threshold
            ]
            if not pairs:
                return
            _, *groups = max(pairs, key=lambda pair: pair[0])
            groups.sort(key=lambda group: (not group.is_enrolled, not group.listed_id))
            self._merge_groups(*groups)

    def _merge_groups(self, kept: _Group, removed: _Group) -> None:
        kept.members = removed.members | kept.members
        kept.listed_id = kept.listed_id or removed.listed_id
        self._groups.remove(removed)

    def _update_presence(self) -> list[Event]:
        observations = []
        for group in self._groups:
            if group.listed_id or not self._may_be_listed_already(group):
                previous_id = group.listed_id if group.listed_id != group.person_id else None
                observations.append(PersonObservation(_select_visitor(group), previous_id))
                group.listed_id = group.person_id
        # The cameras have applied `leave_after`, so a visit without an observation ends at once.
        return self._presence.process(observations, elapsed_s=1.0, leave_after_s=0.0)

    def _may_be_listed_already(self, group: _Group) -> bool:
        """Return whether `group` has no embedding to tell it from another camera's visitor."""
        return not (group.is_enrolled or _get_embeddings(group)) and any(
            other.listed_id and _can_merge(group, other) for other in self._groups
        )


def _can_merge(first: _Group, second: _Group) -> bool:
    are_both_enrolled = first.is_enrolled and second.is_enrolled
    return not are_both_enrolled and first.members.keys().isdisjoint(second.members)


def _get_embeddings(group: _Group) -> list[Floats]:
    return [member.embedding for member in group.members.values() if member.embedding is not None]


def _compute_similarity(first: _Group, second: _Group) -> float:
    pairs = itertools.product(_get_embeddings(first), _get_embeddings(second))
    return max((float(left @ right) for left, right in pairs), default=-1.0)


def _select_visitor(group: _Group) -> Visitor:
    """Return the most decided member, so that a name appears only while a camera reports it."""
    visitors = [member.visitor for _, member in sorted(group.members.items())]
    best = max(visitors, key=lambda item: (_IDENTITY_RANKS[item.identity], bool(item.candidate)))
    return replace(best, person=group.person_id)
