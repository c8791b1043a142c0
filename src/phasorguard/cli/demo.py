"""The demonstration."""

from pathlib import Path
from typing import Annotated

from typer import Option

from phasorguard.cli.console import Seed, say, show, show_table
from phasorguard.cli.live import alarm_line, stop_on_signals
from phasorguard.cli.recordings import show_findings


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write into.")] = Path("demo"),
    live: Annotated[
        bool, Option("--live", help="Stream it to the monitor, and serve the live page.")
    ] = False,
    speed: Annotated[float, Option(help="Of the live stream, in times real time.")] = 1.0,
    seed: Seed = None,
) -> None:
    """Simulate a grid with three events, analyse its PMU data, assess four faults, and write a
    report."""
    say(
        "Simulating three minutes of the IEEE 39-bus grid. The first run also compiles the "
        "simulator."
    )
    from phasorguard import demonstration as story

    if live:
        story.live_demo(
            out,
            seed,
            speed,
            stop=stop_on_signals(),
            on_alarm=lambda entry: print(alarm_line(entry), flush=True),
            on_page=lambda url: say(f"Open {url} now; Ctrl+C stops. {story.LIVE_NOTE}"),
            on_over=lambda: say(story.OVER_NOTE),
        )
        return
    findings, verdicts = story.demo(out, seed)
    show_findings(findings)
    show("")
    rows = [
        (
            one["fault"],
            one["verdict"] + (f", over {one['horizon_s']:g} s" if one["horizon_s"] else ""),
            f"{one['p_stable']:.4f}",
            one["outcome"],
        )
        for one in verdicts
    ]
    show_table(["Fault", "Verdict", ">Chance of stability", "What happened"], rows)
    say(f"Wrote {out / 'report.html'} and {out / 'recording.csv'}")
