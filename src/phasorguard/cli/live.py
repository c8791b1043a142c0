"""Commands on live streams."""

import json as json_text
import signal
from pathlib import Path
from threading import Event
from typing import Annotated, Any

from typer import Argument, Option

import phasorguard as pg
from phasorguard.cli.cases import Approximate, Dyr, Typical
from phasorguard.cli.console import Seed, printable, say
from phasorguard.cli.recordings import (
    ChannelMap,
    Encoding,
    EventModelName,
    Files,
    GridCase,
    Inertia,
    Least,
    LimitsFile,
    Nominal,
    Rate,
    Response,
    Timezone,
    optional_case,
)

Host = Annotated[
    str, Option(help="The address to listen on. Nothing is authenticated or encrypted.")
]
_SIDE_ALARMS = ("data_quality", "tampering", "low_damping")


def stop_on_signals() -> Event:
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def alarm_line(entry: dict[str, Any]) -> str:
    state = next((name for name in ("merged", "withdrawn") if entry.get(name)), entry["state"])
    onset = entry.get("start_utc") or ("start_s" in entry and f"{entry['start_s']:.2f} s")
    doubt = entry.get("corroborated") is False and "uncorroborated"
    parts = [
        state,
        entry.get("severity"),
        entry["kind"],
        entry.get("subtype") not in (None, "unknown") and entry["subtype"].replace("_", " "),
        onset,
        entry["summary"],
        doubt,
        ", ".join(entry.get("pmus", [])[:3]),
    ]
    return printable("  ".join(str(part) for part in parts if part))


def monitor(
    sources: Annotated[
        list[str],
        Argument(
            metavar="tcp://HOST:PORT...",
            help="Or udp://. Add ?id=N, &spontaneous, &udp=PORT or &group=ADDRESS.",
        ),
    ],
    json: Annotated[
        bool, Option("--json", help="A line when a finding is raised, and one when it ends.")
    ] = False,
    all_alarms: Annotated[
        bool,
        Option(
            "--all-alarms",
            help="Updates and the other alarms on standard output too.",
        ),
    ] = False,
    once: Annotated[bool, Option("--once", help="End with the stream.")] = False,
    model: EventModelName = "events",
    limits: LimitsFile = None,
    least: Least = "minor",
    case: GridCase = None,
    dyr: Dyr = None,
    typical: Typical = False,
    approximate: Approximate = False,
    inertia: Inertia = None,
    frequency_response: Response = None,
    stability_model: Annotated[
        str | None, Option(metavar="MODEL", help="This grid's own, in place of any-grid.")
    ] = None,
    log: Annotated[Path, Option(metavar="DIR", help="For the log and the waveforms.")] = Path(
        "phasorguard-log"
    ),
    page: Annotated[bool, Option(help="Serve the page, /healthz and /metrics.")] = True,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, Option(help="The page's. By default 8118, or any if that is busy.")
    ] = None,
    wait_ms: Annotated[float, Option(help="For a late frame or source.")] = 100,
    channel_map: ChannelMap = None,
    encoding: Encoding = "",
    decisions_per_s: Annotated[
        float | None, Option(help="By default one for every frame, up to 30.")
    ] = None,
    seed: Seed = None,
) -> None:
    """Watch C37.118 streams: findings as they happen, a log, and a live page."""

    def announce(entry: dict[str, Any]) -> None:
        if (entry["kind"] in _SIDE_ALARMS or entry["state"] == "updated") and not all_alarms:
            say(alarm_line(entry))
        else:
            print(json_text.dumps(entry) if json else alarm_line(entry), flush=True)

    stop = stop_on_signals()
    counts = pg.monitor(
        *sources,
        model=model,
        stability_model=stability_model,
        limits=limits,
        least=least,
        case=optional_case(case, dyr, typical, approximate),
        inertia_mws=inertia,
        response_mw_per_100_mhz=frequency_response,
        log=log,
        page=(host, port) if page else None,
        channel_map=channel_map,
        encoding=encoding,
        once=once,
        wait_s=wait_ms / 1000,
        decisions_per_s=decisions_per_s,
        seed=seed,
        stop=stop,
        on_alarm=announce,
        on_page=lambda url: say(f"The live page is at {url}"),
    )
    say(
        "Stopped. "
        + ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in counts.items() if n)
    )


def replay(
    files: Files,
    port: Annotated[int, Option(help="0 takes any free one.")] = 4712,
    speed: Annotated[float, Option(help="Times real time; inf for as fast as clients read.")] = 1.0,
    udp: Annotated[bool, Option("--udp")] = False,
    host: Host = "127.0.0.1",
    loss: Annotated[float, Option(help="The share of frames to drop.")] = 0.0,
    delay_ms: Annotated[float, Option(help="Each frame is late by up to this.")] = 0.0,
    attack: Annotated[str | None, Option(help="dip, frequency, oscillation or hide.")] = None,
    attack_at: Annotated[float, Option(metavar="SECONDS")] = 20.0,
    attack_pmus: int = 1,
    loop: Annotated[bool, Option("--loop", help="Start again at the end.")] = False,
    now: Annotated[bool, Option("--now", help="Stamp frames with the present time.")] = False,
    channel_map: ChannelMap = None,
    nominal_hz: Nominal = None,
    timezone: Timezone = "",
    encoding: Encoding = "",
    rate: Rate = None,
    seed: Seed = None,
) -> None:
    """Serve a recording, or the output of 'simulate run', as a C37.118 source."""
    from phasorguard.live.inject import injected

    recording = pg.read(
        *files,
        channel_map=channel_map,
        nominal_hz=nominal_hz,
        timezone=timezone,
        encoding=encoding,
        rate_hz=rate,
    )
    pg.replay(
        injected(recording, attack, attack_at, attack_pmus) if attack else recording,
        port,
        host=host,
        udp=udp,
        speed=speed,
        loss=loss,
        delay_s=delay_ms / 1000,
        loop=loop,
        now=now,
        seed=seed,
        stop=stop_on_signals(),
        on_ready=lambda url: say(f"Serving {recording.summary} at {url}"),
    )
