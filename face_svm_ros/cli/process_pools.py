"""Pools of worker processes that leave Ctrl-C to their parent, and exit with it."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

KILLED_WORKER_ERROR = "a worker was killed; if memory ran out, use fewer --jobs"


def create_process_pool(
    process_count: int, initializer: Callable[[], None] | None = None
) -> ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(process_count, context, _initialize_worker, (initializer,))


def count_available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _initialize_worker(initializer: Callable[[], None] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if initializer:
        initializer()


def _exit_with_parent() -> None:
    """Exit when the parent does: after SIGKILL, it cannot shut down the pool itself."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
