"""The command for a recording's or a case's modes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import phasorguard as pg
from phasorguard.cli.cases import Approximate, Dyr, Typical, load_with_notes, names_a_grid
from phasorguard.cli.console import Json, say, show, show_json, show_table
from phasorguard.cli.recordings import ChannelMap, Encoding, Nominal, Rate, Timezone
from phasorguard.core.errors import InputError


def modes(
    sources: Annotated[
        list[Path],
        Argument(metavar="RECORDING_OR_CASE...", help="The files of a recording, or one case."),
    ],
    json: Json = False,
    report: Annotated[
        Path | None, Option(metavar="F.html", help="Write a page with shapes and damping.")
    ] = None,
    method: Annotated[
        str | None, Option(help="ringdown or ambient. By default, whichever the data allows.")
    ] = None,
    dyr: Dyr = None,
    typical: Typical = False,
    approximate: Approximate = False,
    channel_map: ChannelMap = None,
    nominal_hz: Nominal = None,
    timezone: Timezone = "",
    encoding: Encoding = "",
    rate: Rate = None,
) -> None:
    """Give the frequency, damping and shape of a grid's modes, from a recording or a case."""
    from phasorguard.io.outputs import check_outputs

    check_outputs(report, inputs=[*sources, dyr, channel_map])
    first = sources[0]
    if dyr or names_a_grid(first) or (first.name.startswith("synthetic-") and not first.exists()):
        if len(sources) > 1 or method:
            raise InputError("give one case, with its dynamic data as --dyr, and no --method")
        found = pg.modes(load_with_notes(str(first), dyr, typical, approximate))
    else:
        recording = pg.read(
            *sources,
            channel_map=channel_map,
            nominal_hz=nominal_hz,
            timezone=timezone,
            encoding=encoding,
            rate_hz=rate,
        )
        found = pg.modes(recording, method)
    if report:
        pg.write_report(found, report)
        say(f"Wrote {report}")
    if json:
        show_json(found.to_dict())
        return
    show(f"Modes of {found.source}")
    if found:
        show_table(*found.table)
    for note in found.notes:
        show(note)
