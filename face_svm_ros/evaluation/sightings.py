"""The time intervals in which each track and each named person was visible."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from face_svm_ros.evaluation.runs import Run, group_by_track
from face_svm_ros.evaluation.track_identities import assign_people


@dataclass(frozen=True)
class Sighting:
    """A part of a track with a constant name. The field names are keys of the JSON output."""

    track: int
    name: str | None
    start: float  # seconds since the start of the recording
    end: float  # the end of its last frame
    frames: int

    @property
    def seconds(self) -> float:
        return self.end - self.start


def find_sightings(run: Run) -> list[Sighting]:
    """Return the sightings by start time. A name also covers the frames that awaited it."""
    sightings = []
    for track, observations in group_by_track(run.results).items():
        while observations and observations[-1][1].coasting:  # the person had already left
            observations.pop()
        names = [person.name for person in assign_people([face for _, face in observations])]
        named_observations = zip(names, observations, strict=True)
        for name, group in itertools.groupby(named_observations, lambda item: item[0]):
            times = [run.get_elapsed_seconds(result) for _, (result, _) in group]
            end = times[-1] + run.frame_interval
            sightings.append(Sighting(track, name, times[0], end, len(times)))
    return sorted(sightings, key=lambda sighting: (sighting.start, sighting.track))


def sum_seconds_by_name(sightings: list[Sighting]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for sighting in sightings:
        if sighting.name:
            totals[sighting.name] += sighting.seconds
    return dict(totals)
