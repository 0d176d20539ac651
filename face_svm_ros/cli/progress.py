"""Iterator wrappers for long-running commands: a progress bar, and graceful interruption."""

import signal
from collections.abc import Iterable, Iterator
from typing import Any

import click


def create_progress_bar(
    total: int | None, unit: str = "frame", items: Iterable[Any] | None = None
) -> Any:
    """Return a `tqdm` bar on standard error. It is shown only if that is a terminal."""
    from tqdm import tqdm

    return tqdm(items, total=total, unit=unit, disable=None, leave=False, delay=0.3)


def show_progress[Item](
    items: Iterable[Item], total: int | None = None, unit: str = "frame"
) -> Iterable[Item]:
    bar: Iterable[Item] = create_progress_bar(total, unit, items)
    return bar


def iterate_until_interrupted[Item](items: Iterable[Item], is_live: bool) -> Iterator[Item]:
    """Yield `items` until SIGINT or SIGTERM, and let the caller finish the current item.

    A signal is the normal way to stop a live source. For other sources it raises `click.Abort`.
    A second signal raises `KeyboardInterrupt` immediately.
    """
    is_interrupted = False

    def handle_signal(*_: object) -> None:
        nonlocal is_interrupted
        if is_interrupted:
            raise KeyboardInterrupt
        is_interrupted = True

    previous_handlers = {
        number: signal.signal(number, handle_signal) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        for item in items:
            yield item
            if is_interrupted:
                break
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    if is_interrupted and not is_live:
        raise click.Abort
