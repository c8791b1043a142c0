"""Reads a recording from files."""

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.recording import Recording
from phasorguard.io.assemble import NOMINAL_HZ, assemble
from phasorguard.io.columns import channels_in
from phasorguard.io.merge import merge
from phasorguard.io.table import read_table


def read(path: PathLike, *more: PathLike, nominal_hz: float | None = None) -> Recording:
    """Read delimited text (gzip too) or Parquet. docs/recordings.md lists the layouts.

    Several files make one recording, whether they are split by time, by PMU or by quantity.
    `nominal_hz` is otherwise taken from the frequency channels, or else from the frame rate.
    """
    if nominal_hz not in (None, *NOMINAL_HZ):
        raise InputError(f"the nominal frequency is {nominal_hz}: give 50 or 60")
    files = [channels_in(read_table(one)) for one in (path, *more)]
    return assemble(merge(files) if more else files[0], nominal_hz)
