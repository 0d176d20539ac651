"""Metrics per visit: identification latency, greetings, and false arrivals."""

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from face_svm_ros.evaluation.ground_truth import TrueFace
from face_svm_ros.evaluation.metric_definitions import Metrics
from face_svm_ros.evaluation.metrics import ScoredFrames
from face_svm_ros.evaluation.runs import Run
from face_svm_ros.results import EventKind

_GREETING_METRICS = "greeted_never", "greeted_once", "greeted_twice"  # by number of events


@dataclass(frozen=True)
class VisitStatistics:
    counts: dict[str, int]  # by metric name, without those that cannot be measured
    latencies: list[float]  # seconds until the correct name, for the visits that got it


class _Observation(NamedTuple):
    time: float
    is_identified: bool


def collect_visit_statistics(run: Run, scored: ScoredFrames) -> VisitStatistics:
    """A visit ends when its person is absent from the ground truth for over `leave_after`."""
    if run.is_still_images:
        return VisitStatistics({}, [])
    max_gap = run.settings.leave_after
    event_times = defaultdict(list)
    for result in run.results:
        for event in result.events:
            if event.kind is not EventKind.LEFT:
                event_times[event.name].append(run.get_elapsed_seconds(result))

    latencies, visits_by_event_count = [], Counter[int]()
    for name, observations in _collect_observations(run, scored).items():
        for visit in _split_visits(observations, max_gap):
            start, end = visit[0].time, visit[-1].time
            latencies += [time - start for time, is_identified in visit if is_identified][:1]
            event_count = sum(
                start - max_gap / 2 <= time < end + max_gap / 2 for time in event_times[name]
            )
            visits_by_event_count[min(event_count, 2)] += 1
    counts = {"visits": visits_by_event_count.total()} if visits_by_event_count else {}
    if run.has_events:
        if visits_by_event_count:
            counts |= {name: visits_by_event_count[n] for n, name in enumerate(_GREETING_METRICS)}
        counts |= _count_false_events(run, scored)
    return VisitStatistics(counts, latencies)


def compute_visit_metrics(recordings: Sequence[VisitStatistics]) -> Metrics:
    counts = Counter[str]()
    for recording in recordings:
        counts.update(recording.counts)
    latencies = [latency for recording in recordings for latency in recording.latencies]
    return {**counts, "time_to_name": statistics.median(latencies) if latencies else None}


def _count_false_events(run: Run, scored: ScoredFrames) -> dict[str, int]:
    """Judge each event by the true face on its track, in the nearest scored frame."""
    true_faces: dict[int | None, dict[int, TrueFace]] = defaultdict(dict)  # by track, then frame
    false_counts = Counter[int | None]()
    for match in scored.matches:
        for true_face, face in match.true_positives:
            true_faces[face.track][match.result.index] = true_face
        false_counts.update(face.track for face in match.false_positives if not face.coasting)
    scored_span = range(0)
    if scored.matches:
        scored_span = range(scored.matches[0].result.index, scored.matches[-1].result.index + 1)

    false_arrival_count = wrong_name_count = 0
    for index in scored_span:
        for event in run.results[index].events:
            faces_by_frame = true_faces[event.track]
            is_false_track = false_counts[event.track] > len(faces_by_frame)
            false_arrival_count += is_false_track and event.kind is EventKind.ARRIVED
            if event.kind is EventKind.LEFT or not event.name:
                continue
            if is_false_track:
                wrong_name_count += 1
            elif faces_by_frame:
                true_face = faces_by_frame[min(faces_by_frame, key=lambda n: abs(n - index))]
                if true_face.name is not None:
                    wrong_name_count += scored.find_enrolled_name(true_face) != event.name
    counts = {"false_visitors": false_arrival_count}
    if scored.has_true_names:
        counts["greeted_wrongly"] = wrong_name_count
    return counts


def _collect_observations(run: Run, scored: ScoredFrames) -> dict[str, list[_Observation]]:
    """Return one observation per true face of an enrolled person, detected or not, by name."""
    observations = defaultdict(list)
    for match in scored.matches:
        time = run.get_elapsed_seconds(match.result)
        predictions = [(true_face, face.name) for true_face, face in match.true_positives]
        predictions += [(true_face, None) for true_face in match.false_negatives]
        for true_face, predicted_name in predictions:
            if name := scored.find_enrolled_name(true_face):
                observations[name].append(_Observation(time, predicted_name == name))
    return observations


def _split_visits(observations: list[_Observation], max_gap: float) -> Iterator[list[_Observation]]:
    boundaries = [
        index
        for index in range(1, len(observations))
        if observations[index].time - observations[index - 1].time > max_gap
    ]
    for start, stop in itertools.pairwise([0, *boundaries, len(observations)]):
        yield observations[start:stop]
