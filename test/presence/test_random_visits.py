"""The invariants of visits, over random scenes of real faces."""

import math
from collections import defaultdict

import numpy as np
import pytest
from scene_renderer import PlacedFace

from face_svm_ros import EventKind
from face_svm_ros.media.scenes import create_wall_image

BACKGROUND = create_wall_image(560, 300)
POSITIONS = 130, 430
ACTIONS = "enter", "leave", "cut", "cross", "stall", "turn", "enroll", "forget", "wait"


class RandomScene:
    """Up to two of Pointing'04's test people, and a checker of the pipeline's events."""

    def __init__(self, pipeline, pointing, renderer, rng):
        self.pipeline, self.pointing, self.renderer, self.rng = pipeline, pointing, renderer, rng
        self.slots, self.enrolled, self.stamp = [None, None], set(), 1.0
        self.present, self.names_by_id, self.arrival_count = {}, defaultdict(set), 0
        self.visible_s = defaultdict(float)

    def run_action(self, action):
        slot, person = self.rng.integers(2), int(self.rng.integers(5))
        name = self.pointing.TEST_NAMES[person]
        if action in ("enter", "cut") and person not in self.slots:
            self.slots[slot] = person
        elif action == "leave":
            self.slots[slot] = None
        elif action == "cross":
            for progress in np.linspace(0, 1, 40):
                self.render_frame(positions=np.add(POSITIONS, (300 * progress, -300 * progress)))
            self.slots.reverse()
        elif action == "stall":
            self.stamp += self.rng.uniform(0.3, 2.8)
        elif action == "turn":
            for yaw in np.repeat([15, 30, 45, 30, 15], 4):
                self.render_frame(yaw=yaw)
        elif action == "enroll" and name not in self.enrolled:
            self.pipeline.gallery.enrol(name, self.pointing.load_frontal_images(name, 1)[3:6])
            self.enrolled.add(name)
        elif action == "forget" and name in self.enrolled:
            self.pipeline.gallery.forget(name)
            self.enrolled.remove(name)
        for _ in range(self.rng.integers(15, 45)):
            self.render_frame()

    def render_frame(self, positions=POSITIONS, yaw=0):
        sway = math.sin(3 * self.stamp)
        people = {
            self.pointing.TEST_NAMES[person]: PlacedFace(
                self.renderer.get_portrait(person + 5, yaw), x + 8 * sway, 140, 90, 6 * sway
            )
            for person, x in zip(self.slots, positions, strict=True)
            if person is not None
        }
        self.stamp += 1 / 30
        faces = self.pipeline.process(
            self.renderer.render_frame(BACKGROUND, people.values()), self.stamp
        )
        self.visible_s = {name: self.visible_s.get(name, 0) + 1 / 30 for name in people}
        # A name may persist for 0.5 s after a swap, and overlapping faces are ambiguous.
        if abs(positions[0] - positions[1]) > 120:
            for name, placed_face in people.items():
                if (
                    (face := placed_face.find_match(faces))
                    and face.person
                    and self.visible_s[name] > 0.5
                ):
                    assert face.name in (name, None)
                    self.names_by_id[face.person].add(name)
        self.check_events()

    def check_events(self):
        for event in self.pipeline.events:
            if event.kind is EventKind.LEFT:
                del self.present[event.person]
                # The id of a visible person can leave without a name, after a forget or an enroll.
                if event.name:
                    assert self.visible_s.get(event.name, 0) < 0.5, (
                        "LEFT event for a visible person"
                    )
            else:
                assert event.person not in self.present
                assert event.kind is EventKind.ARRIVED or self.present.pop(event.was) is None
                self.present[event.person] = event.name
                self.arrival_count += 1
        assert self.present == {visitor.person: visitor.name for visitor in self.pipeline.present}
        assert all(len(names) == 1 for names in self.names_by_id.values()), "a person id was shared"
        for name in (name for name, visible_s in self.visible_s.items() if visible_s > 5):
            assert any(
                self.names_by_id[person] == {name}
                for person in self.present
                if person in self.names_by_id
            )


@pytest.mark.parametrize("seed", range(3))
def test_visit_invariants_hold_in_random_scenes(pipeline, pointing, pointing_renderer, seed):
    scene = RandomScene(pipeline, pointing, pointing_renderer, np.random.default_rng(seed))
    for action in "enter", "enroll", *scene.rng.permutation(ACTIONS * 2):
        scene.run_action(action)
    scene.slots = [None, None]
    for _ in range(95):
        scene.render_frame()
    assert scene.arrival_count >= 2 and scene.present == {}
