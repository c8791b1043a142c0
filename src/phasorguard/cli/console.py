"""What the commands print. Results go to standard output, and all else to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from phasorguard.core.workers import Progress, no_progress

BAD_INPUT = 2
Seed = Annotated[
    int | None,
    typer.Option(help="Makes the run repeatable. Without it a fresh seed is drawn and recorded."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
Workers = Annotated[int | None, typer.Option(help="Threads to use. All cores by default.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]


def printable(text: object) -> str:
    """Names come from users' files, and must not steer the terminal or be beyond its encoding."""
    shown = "".join(letter if letter.isprintable() else "?" for letter in str(text))
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def show(line: str) -> None:
    print(printable(line))


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with > is aligned to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(
            heading.lstrip(">"), justify="right" if heading[0] == ">" else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
