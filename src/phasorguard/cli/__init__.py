"""The command. Each subcommand imports what it needs when it runs, so that starting is quick."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from phasorguard.cli import demo, events, grids, live, modes, recordings, stability
from phasorguard.cli.console import BAD_INPUT, say
from phasorguard.core.errors import InputError, MissingExtraError


def _group(help: str) -> typer.Typer:
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


app = _group("Find, classify and size power-grid events in PMU data, and simulate grids.")
simulate = _group("Simulate a disturbance, or a data set of many.")
train = _group("Train a model on a data set.")
reproduce = _group("Run a paper's whole experiment.")


def _add(group: typer.Typer, command: Callable[..., None], name: str | None = None) -> None:
    """The list of commands would otherwise cut each first sentence short."""
    summary = " ".join(str(command.__doc__).split()).split(". ")[0].rstrip(".")
    group.command(name, short_help=f"{summary}.")(command)


_add(app, recordings.analyze)
_add(app, live.monitor)
_add(app, stability.assess)
_add(app, modes.modes)
_add(app, demo.demo)
_add(app, recordings.info)
_add(app, recordings.convert)
_add(app, recordings.purify)
_add(app, live.replay)
_add(app, events.dataset)
_add(app, events.audit)
_add(app, recordings.calibrate)
_add(app, grids.screen)
_add(simulate, grids.run)
_add(simulate, grids.stability)
_add(simulate, grids.events)
_add(train, events.train, "events")
_add(train, stability.train, "stability")
_add(app, stability.reduce)
_add(app, stability.tune)
_add(reproduce, events.reproduce, "purification")
_add(reproduce, stability.reproduce, "stability")
app.add_typer(simulate, name="simulate")
app.add_typer(train, name="train")
app.add_typer(reproduce, name="reproduce")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("phasorguard", version("phasorguard"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Libraries bring millions of lasting objects. Searching those for garbage, while they load
    # and again at exit, is up to a quarter of a short command.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="phasorguard")
    except (InputError, MissingExtraError) as error:
        say(f"error: {error}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        say(
            f"error: {error.filename or 'output'}: {error.strerror or error}; check the path, its "
            "permissions and free space"
        )
        sys.exit(BAD_INPUT)
