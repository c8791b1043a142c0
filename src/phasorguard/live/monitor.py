"""Watches live sources until told to stop."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from queue import Empty, Full, Queue
from threading import Event, Thread

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, claimed
from phasorguard.core.finding import severity_rank
from phasorguard.core.seeds import choose_seed
from phasorguard.detect.analyze import event_model
from phasorguard.detect.limits import Limits
from phasorguard.events.model import EventModel
from phasorguard.explain.explainer import GridFacts
from phasorguard.grid.case import Case
from phasorguard.io.c37118.decoder import Block
from phasorguard.io.channel_map import ChannelMap
from phasorguard.live.address import Address
from phasorguard.live.client import SILENCE_S, Client
from phasorguard.live.frame_handler import FrameHandler, MonitorSettings
from phasorguard.live.joiner import Joiner
from phasorguard.live.journal import Entry, Journal
from phasorguard.live.page import serving
from phasorguard.live.view import LOST_AFTER_S, View
from phasorguard.models import AnyStabilityModel, load_stability_model

MOST_SOURCES, FIRST_DATA_S = 256, 10
_QUEUED_BLOCKS = 256


def monitor(
    *sources: str,
    model: EventModel | PathLike = "events",
    stability_model: AnyStabilityModel | PathLike | None = None,
    limits: Limits | PathLike | None = None,
    least: str = "minor",
    case: Case | None = None,
    inertia_mws: float | None = None,
    response_mw_per_100_mhz: float | None = None,
    log: PathLike = "phasorguard-log",
    page: tuple[str, int | None] | None = ("127.0.0.1", None),
    channel_map: PathLike | None = None,
    encoding: str = "",
    once: bool = False,
    wait_s: float = 0.1,
    decisions_per_s: float | None = None,
    seed: int | None = None,
    stop: Event | None = None,
    on_alarm: Callable[[Entry], None] = lambda _: None,
    on_page: Callable[[str], None] = lambda _: None,
    notice: Callable[[], str] = str,
) -> dict[str, int]:
    """Follow sources like tcp://HOST:PORT until `stop` is set or, with `once`, until they end.

    `on_alarm` gets each entry of the log, and `on_page` the page's address. `notice` gives a line
    for the top of the page. Returns the counters.
    """
    addresses = [Address.parse(source) for source in sources]
    stated = ChannelMap.load(channel_map, encoding=encoding)
    if not (
        0 < len(sources) <= MOST_SOURCES
        and 0 <= wait_s <= 4
        and (decisions_per_s is None or decisions_per_s > 0)
    ):
        raise InputError(
            f"give 1 to {MOST_SOURCES} sources, a wait of 0 to 4 s, and decisions a second above 0"
        )
    stability = load_stability_model(stability_model) if stability_model else None
    settings = MonitorSettings(
        event_model(model),
        choose_seed(seed),
        stability,
        Limits.of(limits),
        severity_rank(least),
        decisions_per_s,
        facts=GridFacts(case, inertia_mws, response_mw_per_100_mhz),
    )
    counts = Counter[str]()
    blocks: Queue[tuple[int, Block, float]] = Queue(_QUEUED_BLOCKS)
    done = Event()

    def deliver(number: int, block: Block) -> None:
        # A full queue holds the reader back, so that TCP slows its source and nothing is dropped.
        while not done.is_set():
            with suppress(Full):
                return blocks.put((number, block, time.monotonic()), timeout=0.2)
        return None

    clients = [
        Client(address, partial(deliver, k), done, stated) for k, address in enumerate(addresses)
    ]
    with ExitStack() as stack:
        stack.enter_context(claimed(Path(log) / "findings.jsonl"))
        journal = stack.enter_context(closing(Journal(log, counts)))
        handler = stack.enter_context(closing(FrameHandler(settings, journal, on_alarm)))
        view = View(handler, clients, notice)
        if page:
            on_page(stack.enter_context(serving(view, *page)))
        for client in clients:
            reader = Thread(target=client.run, args=(once,), daemon=True)
            reader.start()
            stack.callback(reader.join, 0.5)
        stack.callback(done.set)
        _follow(
            handler, clients, blocks, Joiner(len(clients), wait_s, counts), once, stop or Event()
        )
    return view.counts()


def _follow(
    handler: FrameHandler,
    clients: list[Client],
    blocks: Queue,
    joiner: Joiner,
    once: bool,
    stop: Event,
) -> None:
    began = checked = time.monotonic()
    while not (stop.is_set() or (once and _over(clients, began) and blocks.empty())):
        now = time.monotonic()
        with suppress(Empty):
            for taken in range(_QUEUED_BLOCKS // 8):
                number, block, now = blocks.get(not taken, 0.02)
                joiner.add(number, block, now)
        with handler.lock:
            # While a backlog lasts, waits count from when frames arrived and not from now.
            handler.take(joiner.release(now), hurried=blocks.qsize() > _QUEUED_BLOCKS // 8)
            if (now := time.monotonic()) - checked > 0.5:
                checked = now
                handler.journal.flush()
                if now - handler.heard_at > max(one.patience_s(SILENCE_S) for one in clients):
                    handler.finish()
                _check_sources(handler, clients, joiner, began, blocks.full())
                slow = handler.overloaded and handler.watcher
                handler.condition(
                    "load", "Overloaded: decisions are skipped, samples are not" if slow else None
                )
    with handler.lock:
        handler.take(joiner.release(float("inf")), hurried=True)
        handler.close()
    if once and not stop.is_set() and not any(client.delivered for client in clients):
        raise InputError(
            f"no data from {clients[0].address.url} in {FIRST_DATA_S} s ({clients[0].problem}): "
            "check the address, and that the source is running"
        )


def _check_sources(
    handler: FrameHandler, clients: list[Client], joiner: Joiner, began: float, backlog: bool
) -> None:
    """One alarm for each source that is lost, from its last frame until its next."""
    now, handler.lost_pmus = time.monotonic(), set()
    troubles = joiner.troubles(now)
    late = (number for number, trouble in troubles.items() if " s late" in trouble)
    handler.late_pmus = set().union(*map(joiner.pmus_of, late))
    for number, client in enumerate(clients):
        url, silent_s = client.address.url, now - max(client.heard_at, began)
        # A reader that waits for room in the queue has not lost its source.
        excused = (backlog or client.ended) and not handler.is_raised(url)
        lost = silent_s > client.patience_s(LOST_AFTER_S) and not excused
        since = datetime.now(UTC) - timedelta(seconds=silent_s)
        reason = f"No data from {url}: {client.problem or 'it is silent'}"
        facts = {"start_utc": since.isoformat(timespec="milliseconds")} if lost else {}
        handler.condition(url, reason if lost else None, **facts)
        if lost:
            handler.lost_pmus |= joiner.pmus_of(number)
        trouble = troubles.get(number)
        handler.condition(f"time of {url}", trouble and f"{url} {trouble}")


def _over(clients: list[Client], began: float) -> bool:
    waited = time.monotonic() - began > FIRST_DATA_S
    return all(client.ended or (waited and not client.delivered) for client in clients)
