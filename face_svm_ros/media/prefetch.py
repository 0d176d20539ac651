"""Read-ahead on a thread, so that decoding overlaps processing."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

_QUEUE_LENGTH = 2  # short, because a decoded photograph can take over 100 MB


def prefetch_items[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, which a thread reads a few ahead. Its exceptions are raised in order.

    For a live camera, the queue would add latency.
    """

    def generate_items() -> Generator[Item, None, None]:
        yield from items

    iterator = generate_items()
    with ThreadPoolExecutor(1, "prefetch") as executor:
        queue = deque(executor.submit(next, iterator) for _ in range(_QUEUE_LENGTH))
        try:
            while not isinstance(queue[0].exception(), StopIteration):
                queue.append(executor.submit(next, iterator))
                yield queue.popleft().result()
        finally:
            for future in queue:
                future.cancel()
            # An SQLite connection must be closed by the thread that opened it.
            with suppress(RuntimeError):  # Raised while the interpreter exits.
                executor.submit(iterator.close)
