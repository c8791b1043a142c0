"""The samples of a COMTRADE record, and their times."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from phasorguard.core.errors import InputError

_BINARY = {"BINARY": "<i2", "BINARY32": "<i4", "FLOAT32": "<f4"}
_NO_STAMP, _ASCII_MISSING = 0xFFFFFFFF, 99_999


class Samples(NamedTuple):
    numbers: np.ndarray
    stamps: np.ndarray
    """NaN where there is none."""
    analog: np.ndarray
    """(channels, samples), unscaled, and NaN where missing."""
    status: np.ndarray
    """(words, samples), with sixteen channels in each word, the first in its lowest bit."""


def read_samples(source: str, cfg: Any, contents: bytes) -> Samples:
    """`cfg` is a `comtrade.Cfg`."""
    count, form = cfg.sample_rates[-1][1], cfg.ft.upper()
    if form not in ("ASCII", *_BINARY):
        raise InputError(f"{source}: {cfg.ft[:20]!r} is no COMTRADE data format; export it again")
    samples = _ascii(source, cfg, contents) if form == "ASCII" else _binary(cfg, contents)
    if len(samples.numbers) < max(count, 2):
        raise InputError(
            f"{source} is truncated: its data ends before the {count} samples that it declares. "
            "Copy it again"
        )
    return Samples(*(part[..., : count or None] for part in samples))


def _binary(cfg: Any, contents: bytes) -> Samples:
    kind, words = np.dtype(_BINARY[cfg.ft.upper()]), -(-cfg.status_count // 16)
    layout = np.dtype(
        [("n", "<u4"), ("t", "<u4"), ("x", kind, (cfg.analog_count,)), ("s", "<u2", (words,))]
    )
    rows = np.frombuffer(contents, layout, len(contents) // layout.itemsize)
    with np.errstate(invalid="ignore"):
        analog = rows["x"].T.astype(float, order="C")
    analog[np.abs(analog) > 3.4e38 if kind.kind == "f" else analog == np.iinfo(kind).min] = np.nan
    stamps = np.where(rows["t"] == _NO_STAMP, np.nan, rows["t"])
    return Samples(rows["n"].astype(float), stamps, analog, rows["s"].T)


def _ascii(source: str, cfg: Any, contents: bytes) -> Samples:
    width = 2 + cfg.analog_count + cfg.status_count
    contents = contents.strip(b"\x1a\r\n\t ").replace(b" ", b"")
    try:
        table = pl.read_csv(
            contents,
            has_header=False,
            schema={f"column_{k + 1}": pl.Float64 for k in range(width)},
            raise_if_empty=False,
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{source}: its data is not rows of {width} numbers, as it declares; export it again"
        ) from error
    cells = table.filter(pl.nth(0).is_not_null()).to_numpy(writable=True).T
    if contents.count(b",") != cells.shape[1] * (width - 1):
        raise InputError(f"{source} is truncated: a row of its data is short. Copy it again")
    analog, bits = cells[2 : 2 + cfg.analog_count], cells[2 + cfg.analog_count :] > 0
    for values, channel in zip(analog, cfg.analog_channels, strict=True):
        if cfg.rev_year != "2013" or channel.cmax < _ASCII_MISSING:
            values[values == _ASCII_MISSING] = np.nan
    words = np.zeros((-(-len(bits) // 16), cells.shape[1]), np.uint16)
    for k, own in enumerate(bits):
        words[k // 16] |= own.astype(np.uint16) << k % 16
    return Samples(cells[0], cells[1], analog, words)


def sample_times(source: str, cfg: Any, samples: Samples) -> np.ndarray:
    """Seconds from the start. Stamps count if they agree with the declared rate, so that a gap
    shows. Without them, the samples' numbers may show it."""
    # Stamps in microseconds overflow after 71 minutes.
    wraps = np.diff(samples.stamps, prepend=samples.stamps[0]) < -(2**31)
    stamped = (samples.stamps + 2.0**32 * wraps.cumsum()) * cfg.time_base * cfg.timemult
    steps = np.diff(stamped)
    advancing = np.isfinite(stamped).all() and (steps >= 0).all() and stamped[-1] > stamped[0]
    rates, ends = np.array(cfg.sample_rates).T
    if not (rates > 0).all():
        if not advancing:
            raise InputError(f"{source} has neither a rate nor stamps in order: export it again")
        return stamped
    own = np.minimum(np.searchsorted(ends, np.arange(1, len(stamped)), "right"), len(rates) - 1)
    intervals = 1 / rates[own]
    if advancing and abs(np.median(steps / intervals) - 1) < 0.25:
        return stamped
    skipped = np.diff(samples.numbers)
    return np.append(0, np.cumsum(intervals * (skipped if (skipped > 0).all() else 1)))
