"""COMTRADE records of phasors (IEEE C37.111)."""

import re
import struct
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, atomic
from phasorguard.io.table import Table
from phasorguard.io.units import quantities_in

_PARTS = {"m": "magnitude", "a": "angle"}
OWN_STATION = "phasorguard"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def read_comtrade(source: str, encoding: str) -> Table:
    import comtrade

    try:
        record = comtrade.load(
            source, use_double_precision=True, use_numpy_arrays=True, ignore_warnings=True
        )
    except FileNotFoundError as error:
        raise InputError(f"{source} needs its .dat file beside it: copy that too") from error
    except (
        comtrade.ComtradeError,
        ValueError,
        LookupError,
        TypeError,
        MemoryError,
        struct.error,
    ) as error:
        raise InputError(
            f"{source} is truncated, or is not COMTRADE in UTF-8 ({error}): export it again"
        ) from error
    seconds, channels = np.asarray(record.time, float), record.cfg.analog_channels
    # The library pads a short file with zeros, times included.
    if len(seconds) < 2 or (np.diff(seconds) <= 0)[-1]:
        raise InputError(
            f"{source} is truncated: its data ends before the {len(seconds)} samples that it "
            "declares. Copy it again"
        )
    phasors = any(quantities_in(one.uu.strip()) >= {"va"} for one in channels)
    if not phasors and 1 / np.median(np.diff(seconds)) > 4 * (record.frequency or 50):
        raise InputError(
            f"{source} is a waveform record, sampled within each cycle: export phasors from the "
            "recorder's software, or from a PMU"
        )
    origin_s = (record.start_timestamp.replace(tzinfo=UTC) - _EPOCH).total_seconds()
    if zone := re.fullmatch(r"([-+]?)(\d+)(?:h(\d+))?", str(record.cfg._time_code).strip()):
        origin_s -= (3600 * int(zone[2]) + 60 * int(zone[3] or 0)) * (1 - 2 * (zone[1] == "-"))
    names = ["time", *(_name(one.name, one.ph.strip(), one.uu.strip()) for one in channels)]
    columns = [origin_s + seconds, *(np.asarray(values, float) for values in record.analog)]
    data = pl.DataFrame({str(k): values for k, values in enumerate(columns)})
    return Table(source, [names], data, np.arange(len(seconds)) + 1)


def _name(name: str, phase: str, unit: str) -> str:
    """The phasor schema ends the phase field with m or a, and leaves the rest to the unit."""
    fitting = quantities_in(unit)
    if not re.search(r"(?i)mag|ang", name) and fitting & {"vm", "im", "va"} and "f" not in fitting:
        letter = (
            re.sub(r"(?i)[ma]$", "", phase) if len(phase) > 1 else phase * (phase not in _PARTS)
        )
        named = letter and re.search(r"(?i)(?<![a-z])[vi]$", name)
        name += f"{letter if named else ''} {_PARTS['a' if 'va' in fitting else 'm']}"
    return f"{name.strip()} [{unit or '-'}]"


def write_comtrade(
    columns: dict[str, np.ndarray],
    seconds: np.ndarray,
    rate_hz: float,
    nominal_hz: float,
    path: PathLike,
) -> None:
    """The 2013 revision, in 32-bit floats about each channel's middle. Names end in [unit]."""
    rows = np.zeros(len(seconds), [("n", "<u4"), ("t", "<u4"), ("x", "<f4", len(columns))])
    frames = np.rint((seconds - seconds[0]) * rate_hz)
    if frames[-1] >= 2**32 - 1 or seconds[0] < -1e9:
        raise InputError(f"{path}: COMTRADE cannot hold these times; write Parquet")
    rows["n"], rows["t"] = np.arange(len(rows)) + 1, frames
    lines = ["phasorguard,1,2013", f"{len(columns)},{len(columns)}A,0D"]
    for k, (name, values) in enumerate(columns.items()):
        middle = float(np.median(values[np.isfinite(values)]))
        rows["x"][:, k] = values - middle
        label, unit = re.sub(r"[,\r\n]", " ", name[:-1]).rsplit(" [", 1)
        lines.append(f"{k + 1},{label},,,{unit},1,{middle!r},0,-3.4e38,3.4e38,1,1,P")
    start = f"{_EPOCH + timedelta(seconds=seconds[0]):%d/%m/%Y,%H:%M:%S.%f}"
    # No fixed rate is declared, so that time stamps count and gaps survive.
    lines += [f"{nominal_hz:g}", "0", f"0,{len(rows)}", start, start, "FLOAT32"]
    lines += [repr(1e6 / rate_hz), "0,0", "0,0", ""]
    with atomic(path) as configuration, atomic(data_file(path)) as data:
        configuration.write_bytes("\r\n".join(lines).encode())
        rows.tofile(data)


def configuration_file(file: Path) -> Path:
    """A record is read through its .cfg, whichever of its two files was named."""
    beside = map(file.with_suffix, (".cfg", ".CFG") if file.suffix.lower() == ".dat" else ())
    return next(filter(Path.exists, beside), file)


def data_file(path: PathLike) -> Path:
    return Path(path).with_suffix(".DAT" if Path(path).suffix.isupper() else ".dat")
