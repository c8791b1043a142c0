"""Chunks of work on local threads or a Dask cluster, with results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

from phasorguard.core.errors import InputError, require_extra

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]
"""Called with the amount done and the total."""

CONNECT_TIMEOUT_S = 10


def no_progress(_done: int, _total: int) -> None:
    return None


def available_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Result]:
    """Only a few results wait at a time, so memory does not grow with the job."""
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}: give 1 or more")
    with ExitStack() as stack:
        pool: Any
        if scheduler:
            pool = stack.enter_context(_connect(scheduler))
            slots = max(sum(pool.nthreads().values()), 1)
        else:
            slots = workers or available_cores()
            pool = ThreadPoolExecutor(slots)
            stack.callback(pool.shutdown, cancel_futures=True)
        waiting: deque[Any] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * slots:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _connect(scheduler: str) -> Any:
    require_extra("cluster", "--scheduler")
    from distributed import Client

    try:
        return Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: check the address") from error
