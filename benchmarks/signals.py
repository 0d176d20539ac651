"""Measures the signals stage, beside MediaPipe Face Mesh on the same frames."""

import gc
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from public_datasets import PublicDatasets
from reporting import Column, format_rate, print_table
from signals_blinks import BLINK_FRAMES, PARTIAL_BLINK_FRAMES
from signals_clips import Clip, read_clip, record_faces, stage_gesture, stage_smile
from signals_estimators import MeshEstimator, PackageEstimator
from signals_photographs import (
    list_landmark_photographs,
    list_smile_photographs,
    list_speech_videos,
)

from face_svm_ros.face_signals import FaceSignals, Gesture
from face_svm_ros.media.images import read_image
from face_svm_ros.recognition.face_crop import FaceCrop
from face_svm_ros.training.signals.staging import move_irises
from face_svm_ros.vision.tile import Pixels, Tile

Estimator = PackageEstimator | MeshEstimator

SPEECH_VIDEO_COUNT = 20
_STAGED_PERSON_COUNT = 20
_PRINT_DURATION_S = 8
_BLINK_TOLERANCE_S = -0.1, 0.6  # A blink is counted when the eyes reopen.
_EYE_WIDTHS_PER_RADIAN = 0.38  # An eyeball of radius 11 mm, behind an opening of 29 mm.
_LONDON_FACE_FRACTION = 0.44  # The face's height over the image's.


def resize_image(image: Pixels, scale: float) -> Pixels:
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def list_gestures(results: Sequence[FaceSignals]) -> list[Gesture]:
    return [gesture for gesture, _ in itertools.groupby(r.gesture for r in results) if gesture]


def remove_matches(reported_s: Sequence[float], blink_times_s: Sequence[float]) -> list[float]:
    """Return `reported_s` without the first match of each blink."""
    unmatched_s = list(reported_s)
    for blink_time_s in blink_times_s:
        start_s, end_s = np.add(blink_time_s, _BLINK_TOLERANCE_S)
        if matches := [time_s for time_s in unmatched_s if start_s <= time_s <= end_s]:
            unmatched_s.remove(matches[0])
    return unmatched_s


class SignalsBenchmark:
    """Each `measure_` method yields rows of the table. An unknown value counts as a miss."""

    def __init__(self, data: PublicDatasets, model_directory: str, face_height: int) -> None:
        self._data, self._face_height = data, face_height
        self.package = PackageEstimator(model_directory)
        self._results: dict[tuple[str, Path, int], tuple[list[FaceSignals], Sequence[float]]] = {}
        self._speech_videos = list_speech_videos(data, is_test=True, count=SPEECH_VIDEO_COUNT)
        self._intel_paths = sorted(data.media_directory.glob("intel/people/*/*.mkv"))
        self._silent_paths = sorted(data.media_directory.glob("intel/head_turns/*male.gif"))[1:]
        self._otb_paths = sorted(data.image_directory.glob("otb/*.webm"))

    def measure_landmarks(self, estimator: Estimator) -> Column:
        errors = []
        for photograph in list_landmark_photographs(self._data, is_test=True):
            x, y, width, height = photograph.box
            side = 2 * max(width, height)
            box = x + (width - side) / 2, y + (height - side) / 2, side, side
            tile = Tile.from_image(read_image(photograph.path), box, max(side / 256, 1))
            (signals,) = estimator.process_images([tile.pixels])
            expected = (photograph.landmarks - (tile.x, tile.y)) / tile.step
            distances = np.hypot(*(np.array(signals.landmarks or [[np.nan] * 2])[:68] - expected).T)
            errors.append(100 * distances.mean() / np.hypot(*(expected[45] - expected[36])))
        yield "Landmarks: faces that get them", format_rate(np.isfinite(errors))
        yield "Landmarks: mean error, %", float(np.nanmean(errors))

    def measure_smiles(self, estimator: Estimator) -> Column:
        photographs = list_smile_photographs(self._data, is_test=True)
        results = estimator.process_images([read_image(p.path) for p in photographs])
        outcomes = np.array(
            [r.smiling == p.smiling for r, p in zip(results, photographs, strict=True)]
        )
        yield "Smiling: correct", format_rate(outcomes)
        yield (
            "Smiling: correct, where known",
            format_rate(outcomes[[r.smiling is not None for r in results]]),
        )

    def measure_gaze(self, estimator: Estimator) -> Column:
        def get_contacts(images: Sequence[Pixels]) -> np.ndarray:
            return np.array([signals.eye_contact for signals in estimator.process_images(images)])

        scale = self._face_height / (_LONDON_FACE_FRACTION * len(self._london_images[0][0]))
        images = [resize_image(image, scale) for pair in self._london_images for image in pair]
        yield "Eye contact found", format_rate(np.equal(get_contacts(images), True))
        for angle_deg in 15, 25:
            images = [resize_image(image, scale) for image in self._stage_averted_eyes(angle_deg)]
            yield (
                f"Eyes {angle_deg}° aside (staged): no contact",
                format_rate(np.equal(get_contacts(images), False)),
            )
        for title, poses in (
            ("15° aside", [(-15, 0), (15, 0)]),
            ("15° up or down", [(0, -15), (0, 15)]),
            ("30° up or down", [(0, -30), (0, 30)]),
        ):
            portraits = [p for p in self._data.select_portraits() if (p.yaw, p.pitch) in poses]
            images = [
                resize_image(read_image(p.path), self._face_height / (1.48 * p.box[3]))
                for p in portraits
            ]
            yield (
                f"Head and eyes {title}: no contact",
                format_rate(np.equal(get_contacts(images), False)),
            )

    def measure_blinks(self, estimator: Estimator) -> Column:
        paths = [video.path for video in self._speech_videos] + self._intel_paths
        for step, title in (1, "25 to 30 Hz"), (2, "half the frames"):
            match_count = true_count = false_count = 0
            for path in paths:
                results, times_s = self._process_video(estimator, path, step)
                counts = np.maximum.accumulate([r.blink_count or 0 for r in results])
                reported_s = np.array(times_s)[np.diff(counts, prepend=0) > 0].tolist()
                blinks, partial_blinks = (
                    [times_s[frame // step] for frame in frames.get(path.stem, ())]
                    for frames in (BLINK_FRAMES, PARTIAL_BLINK_FRAMES)
                )
                unmatched_s = remove_matches(reported_s, blinks)
                true_count += len(blinks)
                match_count += len(reported_s) - len(unmatched_s)
                false_count += len(remove_matches(unmatched_s, partial_blinks))
            score = 2 * match_count / (true_count + match_count + false_count)
            counts_text = f"{match_count} of {true_count}, {false_count} false"
            yield f"Blinks: F1 at {title}", f"{score:.3f} ({counts_text})"

    def measure_speech(self, estimator: Estimator) -> Column:
        speaking, is_speech = [], []
        for path, ((start_s, end_s),) in self._speech_videos:
            results, times_s = self._process_video(estimator, path)
            speaking += [bool(r.speaking) for r in results]
            is_speech += [start_s <= time_s <= end_s for time_s in times_s]
        yield "Speaking: frames of speech", format_rate(np.array(speaking)[is_speech])
        yield "Speaking: silence around it", format_rate(np.array(speaking)[~np.array(is_speech)])
        for title, paths in ("heads that turn", self._silent_paths), ("OTB", self._otb_paths):
            results = [r for path in paths for r in self._process_video(estimator, path)[0]]
            yield f"Speaking: {title}", format_rate([bool(r.speaking) for r in results])
        rng, results = np.random.default_rng(0), []
        for rate_hz, faces in self._iterate_staged_people(_STAGED_PERSON_COUNT // 2):
            clip = record_faces(stage_smile(*faces, rate_hz), rate_hz, self._face_height, 0.3, rng)
            results += estimator.process_clip(clip)
        yield (
            "Speaking: smiles in motion (staged)",
            format_rate([bool(r.speaking) for r in results]),
        )

    def measure_gestures(self, estimator: Estimator) -> Column:
        rng = np.random.default_rng(0)
        for gesture in Gesture:
            outcomes = []
            for rate_hz, (face, _) in self._iterate_staged_people(_STAGED_PERSON_COUNT):
                faces = stage_gesture(face, gesture, rate_hz, rng)
                clip = record_faces(faces, rate_hz, self._face_height, 0.1, rng)
                outcomes.append(list_gestures(estimator.process_clip(clip)) == [gesture])
            yield f"Gestures: {gesture}s found once (staged)", format_rate(outcomes)
        speech_paths = [video.path for video in self._speech_videos]
        for title, paths in ("talking", speech_paths), ("OTB", self._otb_paths):
            videos = [self._process_video(estimator, path) for path in paths]
            count = sum(len(list_gestures(results)) for results, _ in videos)
            yield f"Gestures: false, {title}", f"{count} in {sum(t[-1] for _, t in videos):.0f} s"

    def measure_liveness(self, estimator: Estimator) -> Column:
        for title, paths in (
            ("a speaker, within 3 s", [video.path for video in self._speech_videos]),
            ("signers, within 2 to 4 s", self._intel_paths),
        ):
            outcomes = [any(r.live for r in self._process_video(estimator, p)[0]) for p in paths]
            yield f"Live: {title}", format_rate(outcomes)
        rng, outcomes = np.random.default_rng(0), []
        for index, (rate_hz, faces) in enumerate(self._iterate_staged_people(_STAGED_PERSON_COUNT)):
            frames = [faces[index // 2 % 2]] * (_PRINT_DURATION_S * rate_hz)
            clip = record_faces(frames, rate_hz, self._face_height, rng.uniform(0.4, 1), rng)
            outcomes.append(any(r.live for r in estimator.process_clip(clip)))
        yield f"Live: prints, ever in {_PRINT_DURATION_S} s (staged)", format_rate(outcomes)

    def measure_relief(self, estimator: Estimator) -> Column:
        """Repeat single RGB-D frames for 1 s, so that only the depth image gives evidence."""
        outcomes = []
        for path in sorted(self._data.image_directory.glob("rgbd_uva/*_depth.png"))[:8]:
            image = read_image(path.with_name(path.name.replace("_depth.png", ".jpg")))
            clip = Clip(
                [image] * 15, np.arange(15) / 15, cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
            )
            outcomes.append(bool(estimator.process_clip(clip)[-1].live))
        yield "Live: by depth alone, within 1 s", format_rate(outcomes)

    @cached_property
    def _london_images(self) -> list[tuple[Pixels, ...]]:
        """Each person's neutral and smiling photograph. All look into the lens."""
        directory = self._data.image_directory / "london"
        path_lists = (
            sorted(directory.glob(f"{name}/[0-9]*.jpg")) for name in ("neutral", "smiling")
        )
        return [
            tuple(cv2.imread(str(path), cv2.IMREAD_REDUCED_COLOR_2) for path in paths)
            for paths in zip(*path_lists, strict=True)
        ]

    def _stage_averted_eyes(self, angle_deg: float) -> Iterator[Pixels]:
        shift = _EYE_WIDTHS_PER_RADIAN * np.sin(np.radians(angle_deg))
        images = [neutral for neutral, _ in self._london_images]
        results = self.package.process_images(images)
        for sign, image, signals in zip(itertools.cycle((1, -1)), images, results):
            yield move_irises(
                Tile(image), np.array(signals.landmarks) @ (1, 1j), sign * shift
            ).pixels

    def _iterate_staged_people(self, count: int) -> Iterator[tuple[int, list[FaceCrop]]]:
        """Yield a frame rate, and a person's neutral and smiling face."""
        for rate_hz, images in zip(itertools.cycle((15, 30)), self._london_images[::5][:count]):
            yield rate_hz, [self.package.crop_central_face(image) for image in images]

    def _process_video(
        self, estimator: Estimator, path: Path, step: int = 1
    ) -> tuple[list[FaceSignals], Sequence[float]]:
        """Return the signals and the times of every `step`th frame. They are computed once."""
        if (key := (estimator.name, path, step)) not in self._results:
            clip = read_clip(path).select_frames(step)
            self._results[key] = estimator.process_clip(clip), clip.times_s
        return self._results[key]


def main() -> None:
    topics = "landmarks", "smiles", "gaze", "blinks", "speech", "gestures", "liveness", "relief"
    parser = PublicDatasets.create_parser(__doc__)
    parser.add_argument(
        "--meshes", type=Path, help="signals_labels.py's meshes.npy: adds MediaPipe"
    )
    parser.add_argument("--only", choices=topics, nargs="+", default=topics)
    parser.add_argument("--face-height", type=int, default=100, help="for gaze and staged clips")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    gc.disable()  # As in `timeit`: collections of the cached results would count as CPU time.
    data = PublicDatasets.from_arguments(arguments)
    benchmark = SignalsBenchmark(data, arguments.models, arguments.face_height)
    estimators: list[Estimator] = [benchmark.package]
    if arguments.meshes:
        estimators.append(MeshEstimator(data, arguments.meshes, arguments.models))
    header = ["", *(estimator.name for estimator in estimators)]
    for topic in arguments.only:
        columns = [dict(getattr(benchmark, f"measure_{topic}")(e)) for e in estimators]
        print_table(header, ([title, *(c[title] for c in columns)] for title in columns[0]))
    if benchmark.package.cpu_seconds:
        print_table(
            header, [["CPU per face, ms", *(1e3 * np.mean(e.cpu_seconds) for e in estimators)]]
        )


if __name__ == "__main__":
    main()
