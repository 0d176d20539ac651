"""A spatial index over heads, which avoids comparing all pairs in a crowd."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Protocol

from face_svm_ros.vision.head import Head


class _HasHead(Protocol):
    @property
    def head(self) -> Head: ...


class SpatialIndex[Item: _HasHead]:
    """Items sorted by `head.x`. Queries test only x, so they return a superset of the matches."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._items: list[Item] = []
        self._xs: list[float] = []
        self._max_height = 0.0
        for item in items:
            self.add(item)

    def add(self, item: Item) -> None:
        index = bisect_right(self._xs, item.head.x)
        self._xs.insert(index, item.head.x)
        self._items.insert(index, item)
        self._max_height = max(self._max_height, item.head.height)

    def query_radius(self, head: Head, radius: float) -> list[Item]:
        """Return the items whose center may be within `radius` pixels of `head`'s."""
        start = bisect_left(self._xs, head.x - radius)
        stop = bisect_right(self._xs, head.x + radius)
        return self._items[start:stop]

    def query_overlapping(self, head: Head) -> list[Item]:
        """Return the items that may overlap `head`."""
        return self.query_radius(head, (head.height + self._max_height) / 2)
