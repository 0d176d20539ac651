"""Prints tracking metrics on synthetic video: detection delay, track continuity, jitter and lag."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from public_datasets import PublicDatasets
from reporting import Rows, print_table
from scene_renderer import FPS, PlacedFace, SceneRenderer, create_panorama, draw_hand

from face_svm_ros import Face, FacePipeline, Settings
from face_svm_ros.vision.tile import Pixels

LabeledFrame = tuple[Pixels, list[PlacedFace]]
FrameMatches = list[list[Face | None]]
"""The reported face that matches each ground-truth face, indexed by frame and then by face."""

COLOR_TRANSFORMS = {
    "color": lambda image: image,
    "grayscale": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
    "blue cast": lambda image: cv2.multiply(image, (1.15, 0.8, 0.45, 0)),
}


@dataclass
class TrackingScenarios:
    """Renders and tracks short sequences. A method's `index` selects its subjects and variant."""

    renderer: SceneRenderer
    settings: Settings

    def track_frames(self, frames: Iterable[LabeledFrame]) -> FrameMatches:
        pipeline, matches = FacePipeline(self.settings), []
        for frame_index, (image, placed_faces) in enumerate(frames):
            faces = pipeline.process(image, frame_index / FPS)
            matches.append([placed_face.find_match(faces) for placed_face in placed_faces])
        return matches

    def render_and_track(self, faces_by_frame: Iterable[list[PlacedFace]]) -> FrameMatches:
        background = self.renderer.sample_background()
        return self.track_frames(
            (self.renderer.render_frame(background, placed_faces), placed_faces)
            for placed_faces in faces_by_frame
        )

    def measure_detection_delay(self, index: int, transform_name: str) -> float:
        """Return the number of frames until a new face is reported, while another is tracked.

        Its position is random, as is its height, from 1 to 4 times `min_face`. It moves if `index`
        is odd. `transform_name` is a key of `COLOR_TRANSFORMS`.
        """
        renderer, rng = self.renderer, self.renderer.rng
        background = renderer.sample_background()
        height = self.settings.min_face * 4 ** rng.random()
        x, y = rng.uniform(0.6 * height, (640 - 0.6 * height, 480 - 0.6 * height))
        tracked_face = PlacedFace(renderer.get_portrait(index + 1), 570 if x < 320 else 70, 120, 70)
        portrait = renderer.get_portrait(index, 15 * rng.integers(-3, 4))
        start_frame = rng.integers(3, 12)
        speed = math.copysign(3, 320 - x) * (index % 2)
        faces_by_frame = [[tracked_face]] * start_frame + [
            [PlacedFace(portrait, x + speed * step, y, height), tracked_face] for step in range(14)
        ]
        transform = COLOR_TRANSFORMS[transform_name]
        matches = self.track_frames(
            (transform(renderer.render_frame(background, placed_faces)), placed_faces)
            for placed_faces in faces_by_frame
        )
        delays = (delay for delay, faces in enumerate(matches[start_frame:], 1) if faces[0])
        return next(delays, math.inf)

    def run_hand_occlusion(self, index: int) -> FrameMatches:
        background = self.renderer.sample_background()
        placed_face = PlacedFace(self.renderer.get_portrait(index), 320, 220, 110)

        def generate_frames() -> Iterator[LabeledFrame]:
            for frame_index in range(45):
                image = self.renderer.compose_frame(background, [placed_face])
                draw_hand(image, 320 + 10 * (frame_index - 25), 225, 115)
                yield self.renderer.add_noise(image), [placed_face]

        return self.track_frames(generate_frames())

    def run_board_occlusion(self, index: int) -> FrameMatches:
        """Slide a textured board over half of an oscillating face, and remove it after 3 s."""
        background, portrait = self.renderer.sample_background(), self.renderer.get_portrait(index)
        board = self.renderer.sample_background()[:200, :200]
        direction = math.radians(90 * (index % 3))

        def generate_frames() -> Iterator[LabeledFrame]:
            for frame_index in range(150):
                placed_face = PlacedFace(portrait, 320 + 10 * math.sin(frame_index / 9), 240, 150)
                image = self.renderer.compose_frame(background, [placed_face])
                offset = 100 + 4 * max(abs(frame_index - 75) - 45, 0)
                x = round(220 + offset * math.cos(direction))
                y = round(140 + offset * math.sin(direction))
                image[y : y + 200, x : x + 200] = board[: 480 - y]
                yield self.renderer.add_noise(image), [placed_face]

        return self.track_frames(generate_frames())

    def run_profile_turn(self, index: int) -> FrameMatches:
        yaws = [*range(0, 90, 15), *[90] * 8, *range(90, -90, -15), *[-90] * 8, *range(-90, 1, 15)]
        return self._track_head_turn(index, np.repeat(yaws, 2))

    def run_camera_pan(self, index: int) -> FrameMatches:
        """Pan abruptly at 40 px per frame with motion blur, stop, and pan back."""
        panorama = create_panorama([self.renderer.sample_background() for _ in range(2)])
        placed_face = PlacedFace(self.renderer.get_portrait(index), 570, 220, (60, 100)[index % 2])
        panorama = self.renderer.compose_frame(panorama, [placed_face])
        steps = [0] * 6 + [40] * 12 + [0] * 6 + [-40] * 12 + [0] * 3

        def generate_frames() -> Iterator[LabeledFrame]:
            for left, step in zip(itertools.accumulate(steps), steps, strict=True):
                image = cv2.blur(panorama[:, left : left + 640], (abs(step) // 5 + 1, 1))
                yield self.renderer.add_noise(image), [placed_face._replace(x=placed_face.x - left)]

        return self.track_frames(generate_frames())

    def run_crossing(self, index: int) -> FrameMatches:
        far_portrait = self.renderer.get_portrait(index, 30)
        near_portrait = self.renderer.get_portrait(index + 1, -30)
        speed = 6 + 2 * (index % 3)
        return self.render_and_track(
            [
                PlacedFace(far_portrait, 120 + offset, 215, 85),
                PlacedFace(near_portrait, 520 - offset, 225, 95),
            ]
            for offset in range(0, 400, speed)
        )

    def run_roll(self, index: int) -> FrameMatches:
        """Roll a face from 45 degrees in the first frame to 120 degrees."""
        portrait, sign = self.renderer.get_portrait(index), (-1) ** index
        return self.render_and_track(
            [PlacedFace(portrait, 320, 240, 100, sign * roll)] for roll in range(45, 121, 3)
        )

    def run_disappearance(self, index: int) -> list[Face]:
        """Remove a face after 30 frames, and return the faces that are still reported there."""
        background = self.renderer.sample_background()
        placed_face = PlacedFace(self.renderer.get_portrait(index), 320, 220, 100)
        matches = self.track_frames(
            (self.renderer.render_frame(background, visible_faces), [placed_face])
            for visible_faces in [[placed_face]] * 30 + [[]] * 30
        )
        return [face for (face,) in matches[30:] if face]

    def measure_occluded_track_lifetime(self, index: int) -> float:
        """Return the seconds that a track persists after its face moves behind an occluder."""
        background = self.renderer.sample_background()
        portrait, speed = self.renderer.get_portrait(index, 30), 2 + 2 * (index % 3)
        occlusion_frame = 200 // speed

        def generate_frames() -> Iterator[LabeledFrame]:
            for frame_index in range(occlusion_frame + 60):
                placed_face = PlacedFace(portrait, 240 + speed * frame_index, 220, 100)
                image = self.renderer.compose_frame(background, [placed_face])
                image[:, 400:] = background[:, 400:]
                yield self.renderer.add_noise(image), [placed_face._replace(x=400, height=110)]

        matches = self.track_frames(generate_frames())[occlusion_frame:]
        return max((count for count, (face,) in enumerate(matches, 1) if face), default=0) / FPS

    def measure_jitter(self, index: int) -> tuple[float, float]:
        """Return the largest standard deviation of a static face's box values and of its angles."""
        placed_face = PlacedFace(self.renderer.get_portrait(index, 30 * (index % 3)), 320, 220, 100)
        faces = [face for (face,) in self.render_and_track([[placed_face]] * 45)[5:] if face]
        angles = [(face.yaw_deg, face.pitch_deg, face.roll_deg) for face in faces]
        return np.std([face.box for face in faces], axis=0).max(), np.std(angles, axis=0).max()

    def measure_yaw_lag(self, index: int) -> int:
        """Return the frames until the yaw settles within 5 degrees, after a turn at 450 deg/s."""
        true_yaws = [-45] * 8 + [*range(-30, 45, 15)] + [45] * 15
        matches = self._track_head_turn(index, true_yaws)[-15:]
        yaws = [face.yaw_deg if face else math.inf for (face,) in matches]
        return next((lag for lag, yaw in enumerate(yaws) if abs(yaw - yaws[-1]) < 5), len(yaws))

    def _track_head_turn(self, index: int, yaws: Iterable[float]) -> FrameMatches:
        return self.render_and_track(
            [PlacedFace(self.renderer.get_portrait(index, yaw), 320, 220, 100)] for yaw in yaws
        )


def are_tracks_preserved(matches: FrameMatches) -> bool:
    """Return whether every face has the same track id in the first frame and in the last."""
    return all(
        first and last and first.track == last.track
        for first, last in zip(matches[0], matches[-1], strict=True)
    )


def count_tracks(frames: list[Pixels], settings: Settings) -> int:
    pipeline = FacePipeline(settings)
    faces_by_frame = (pipeline.process(frame, index / FPS) for index, frame in enumerate(frames))
    return len({face.track for faces in faces_by_frame for face in faces})


def measure_scenarios(scenarios: TrackingScenarios) -> Rows:
    rows: Rows = []
    for name in COLOR_TRANSFORMS:
        delays = np.array([scenarios.measure_detection_delay(index, name) for index in range(50)])
        result = f"{np.sum(delays <= 10)} of {len(delays)}, median {np.median(delays):g}"
        rows.append([f"New face reported within 10 frames: {name}", result])

    indices = range(20)
    continuity_scenarios = {
        "hand occlusion": scenarios.run_hand_occlusion,
        "board occlusion": scenarios.run_board_occlusion,
        "profile turn": scenarios.run_profile_turn,
        "camera pan": scenarios.run_camera_pan,
        "crossing": scenarios.run_crossing,
        "roll": scenarios.run_roll,
    }
    for name, run_scenario in continuity_scenarios.items():
        preserved_count = sum(are_tracks_preserved(run_scenario(index)) for index in indices)
        rows.append([f"Track preserved: {name}", f"{preserved_count} of {len(indices)}"])

    stale_faces = [scenarios.run_disappearance(index) for index in indices]
    coasting_fraction = np.mean([face.coasting for faces in stale_faces for face in faces])
    occluded_lifetime_s = max(map(scenarios.measure_occluded_track_lifetime, indices))
    jitter_px, jitter_deg = np.max([scenarios.measure_jitter(index) for index in indices], axis=0)
    return [
        *rows,
        ["Max track lifetime after its face disappears, s", max(map(len, stale_faces)) / FPS],
        ["... fraction marked as coasting", coasting_fraction],
        ["Max track lifetime after full occlusion, s", occluded_lifetime_s],
        ["Max jitter, px", jitter_px],
        ["Max jitter, degrees", jitter_deg],
        ["Max yaw lag, frames", max(map(scenarios.measure_yaw_lag, indices))],
    ]


def main() -> None:
    parser = PublicDatasets.create_parser(__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the training data")
    arguments = parser.parse_args()
    datasets, settings = PublicDatasets.from_arguments(arguments), Settings(models=arguments.models)
    background_table = "train_backgrounds" if arguments.tuning else "test_backgrounds"
    renderer = SceneRenderer(
        datasets.select_portraits(is_test=not arguments.tuning),
        datasets.read_indoor_backgrounds(60, background_table),
    )
    rows = measure_scenarios(TrackingScenarios(renderer, settings))
    if not arguments.tuning:
        clips = (datasets.read_clip(f"no_faces/{name}.mp4") for name in ("bottle", "car"))
        track_count = sum(count_tracks(clip, settings) for clip in clips)
        rows.append(["False tracks in the clips without faces", track_count])
    print_table(["", "Result"], rows)


if __name__ == "__main__":
    main()
