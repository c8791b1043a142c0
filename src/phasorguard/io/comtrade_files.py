"""COMTRADE records of phasors (IEEE C37.111)."""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike, atomic
from phasorguard.core.recording import DATED_FROM_S, is_past
from phasorguard.io.comtrade_data import read_samples, sample_times
from phasorguard.io.headers import with_phasors_paired
from phasorguard.io.names import PARTS, from_name, from_phasor_name
from phasorguard.io.series import Channel
from phasorguard.io.table import Table
from phasorguard.io.text import decoding
from phasorguard.io.units import quantities_in

OWN_STATION = "phasorguard"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PART_OF = {letter: part for part, letter in PARTS.items()}
_STATUS_BITS = {"SYNC": 13, "PMUERR": 14, "DTVLD": 15}
_SECTION = re.compile(rb"(?im)^(?:\xef\xbb\xbf)?--- file type: (\w+)[^\n]*\n")


def read_comtrade(source: str, encoding: str = "") -> Table:
    text, contents = _two_parts(source)
    cfg = _configuration(source, text, encoding)
    samples = read_samples(source, cfg, contents)
    seconds, analogs = sample_times(source, cfg, samples), cfg.analog_channels
    channels = with_phasors_paired(
        {k: found for k, one in enumerate(analogs, 1) if (found := _channel(one))}
    )
    phasors = any(one.quantity in ("va", "ia", "vi", "ii") for one in channels.values())
    if not phasors and np.median(np.diff(seconds)) < 0.25 / (cfg.frequency or 50):
        raise InputError(
            f"{source} is a waveform record, sampled within each cycle: export phasors from the "
            "recorder's software, or from a PMU"
        )
    names, columns = ["time", *map(_name, analogs)], [_times(cfg, seconds)]
    for one, values in zip(analogs, samples.analog, strict=True):
        # An angle or a frequency is the same on both sides of an instrument transformer.
        ratioed = one.pors.upper() == "S" and quantities_in(one.uu) & {"vm", "im", "p", "q"}
        ratio = one.primary / one.secondary if ratioed and one.primary * one.secondary > 0 else 1
        ratio = 1 if "f" in quantities_in(one.uu) else ratio
        columns.append(pl.Series(values * (one.a * ratio) + one.b * ratio))
    for device, words in _status_words(cfg, samples.status).items():
        channels[len(names)] = Channel(device, "status")
        names.append(f"{device}:STAT")
        columns.append(pl.Series(words))
    data = pl.DataFrame({str(k): values for k, values in enumerate(columns)})
    lines = np.arange(len(seconds)) + 1
    return Table(source, [names], data, lines, channels=channels, nominal_hz=cfg.frequency)


def _two_parts(source: str) -> tuple[bytes, bytes]:
    """The configuration and the data, from two files or from the sections of a .cff."""
    whole = Path(source).read_bytes()
    if Path(source).suffix.lower() == ".cff":
        sections, start, name = {}, 0, b""
        while name != b"DAT" and (found := _SECTION.search(whole, start)):
            sections[name] = whole[start : found.start()]
            start, name = found.end(), found[1].upper()
        return sections.get(b"CFG", b""), whole[start:] if name == b"DAT" else b""
    beside = filter(Path.is_file, map(Path(source).with_suffix, (".dat", ".DAT")))
    if (data := next(beside, None)) is None:
        raise InputError(f"{source} needs its .dat file beside it: copy that too")
    return whole, data.read_bytes()


def _configuration(source: str, text: bytes, encoding: str) -> Any:
    import comtrade

    cfg = comtrade.Cfg(ignore_warnings=True)
    with decoding(source, encoding):
        lines = re.sub(r"\r\n?", "\n", text.decode(encoding or "utf-8-sig"))
    try:
        if int(lines.split("\n", 2)[1].split(",")[0]) > lines.count("\n"):
            raise ValueError("it has fewer lines than channels")
        cfg.read(lines)
        if not (cfg.sample_rates and cfg.analog_count > 0 <= cfg.status_count):
            raise ValueError("it declares no samples")
    except (ValueError, LookupError, TypeError, MemoryError, OverflowError) as error:
        raise InputError(
            f"{source} is truncated, or is not COMTRADE ({error}): export it again"
        ) from error
    return cfg


def _times(cfg: Any, seconds: np.ndarray) -> pl.Series:
    """Dates, which have a zone from the 2013 revision on, or else plain seconds."""
    start = cfg.start_timestamp
    if 1 < start.year < 100:
        start = start.replace(year=start.year + (1900 if start.year > 69 else 2000))
    origin_s = (start.replace(tzinfo=UTC) - _EPOCH).total_seconds() * (start.year > 1)
    if not (origin_s > DATED_FROM_S and is_past(origin_s)):
        return pl.Series(origin_s + seconds)
    # The library holds the code as text if the file gives one, and has no public name for it.
    zone = isinstance(cfg._time_code, str) and re.fullmatch(
        r"([-+]?)(\d+)(?:[ht:](\d+))?", cfg._time_code
    )
    if zone:
        origin_s -= (3600 * int(zone[2]) + 60 * int(zone[3] or 0)) * (1 - 2 * (zone[1] == "-"))
    microseconds = pl.Series(np.rint((origin_s + seconds) * 1e6).astype(np.int64))
    return microseconds.cast(pl.Datetime("us", "UTC" if zone else None))


def _phase_and_part(analog: Any) -> tuple[str, str]:
    """The phasor schema's phase field is a phase or a sequence, and then m, a, r or i."""
    field, fitting = analog.ph.lower(), quantities_in(analog.uu)
    angle = "va" in fitting
    letter = field[-1:] if field[1:] or field == "m" or (field == "a" and angle) else ""
    if letter in _PART_OF and (letter != "a" or angle or not fitting):
        return field[:-1], _PART_OF[letter]
    return field, "angle" if angle else ""


def _channel(analog: Any) -> Channel | None:
    (phase, part), unit = _phase_and_part(analog), analog.uu or "-"
    fitting = quantities_in(unit) & {"vm", "im"}
    named = from_name(f"{analog.name} [{unit}]")
    station, _, own = analog.name.rpartition(":")
    if phase == "df":
        return None
    if phase == "f":
        return Channel(station or (named.pmu if named else ""), "f", unit)
    spelled_out = re.search(r"(?i)mag|ang|real|pm[mari]\b|:\w{3}[VI]H?$|-P[MA]\d", analog.name)
    if spelled_out or not (part or len(fitting) == 1):
        if named and part in ("real", "imaginary") and named.quantity in ("vm", "va", "im", "ia"):
            named = replace(named, quantity=named.quantity[0] + PARTS[part])
        if not named or named.quantity in ("f", "status"):
            return named
    else:
        kind = fitting.pop() if len(fitting) == 1 else ""
        phasor, part = from_phasor_name(own, kind), part or "magnitude"
        circuit = f"{phasor.pmu} {phasor.circuit}".strip()
        # An angle's name need not say what it is the angle of.
        known = kind or phasor.pmu != own
        quantity = phasor.quantity[0] + PARTS[part] if phasor.quantity and known else part
        pmu, circuit = (station, circuit) if station else (phasor.pmu, phasor.circuit)
        named = Channel(pmu, quantity, unit, phasor.phase, circuit)
    # GPA's writer marks every phasor P, so a phase in the name counts for more.
    if phase in ("", "p", "+") or named.phase.startswith(phase):
        return named
    number = named.phase.lstrip("#") if phase.isalpha() and named.phase[:1] != "#" else ""
    number = number if number.isdigit() else ""
    return replace(named, phase=phase, circuit=f"{named.circuit} {number}".strip())


def _name(analog: Any) -> str:
    """By which a channel map knows it."""
    (phase, part), name = _phase_and_part(analog), analog.name
    fitting = quantities_in(analog.uu)
    if not re.search(r"(?i)mag|ang", name) and fitting & {"vm", "im", "va"} and "f" not in fitting:
        named = re.search(r"(?i)(?<![a-z])[vi]$", name)
        name += f"{analog.ph[: len(phase)] if named else ''} {part or 'magnitude'}"
    return f"{name.strip()} [{analog.uu or '-'}]"


def _status_words(cfg: Any, words: np.ndarray) -> dict[str, np.ndarray]:
    """The schema gives each bit of a PMU's status word a channel, with the phase S0 to SF."""
    devices: dict[str, Any] = defaultdict(int)
    for k, one in enumerate(cfg.status_channels):
        device, _, name = one.name.rpartition(":")
        schema = re.fullmatch(r"(?i)S([D-F])", one.ph)
        # A relay's own SYNC bit is its synchronism check.
        by_name = not one.ph and any("DTVLD" in other.name for other in cfg.status_channels[k:][:3])
        bit = int(schema[1], 16) if schema else _STATUS_BITS.get(name.upper()) if by_name else None
        if bit:
            named = from_name(device)
            pmu = named.pmu if named and named.quantity == "status" else device
            devices[pmu] |= (words[k // 16] >> k % 16 & 1) << bit
    return devices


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
    lines = [f"{OWN_STATION},1,2013", f"{len(columns)},{len(columns)}A,0D"]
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
