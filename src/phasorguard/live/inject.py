"""False data on a few PMUs, to see what a monitor makes of it."""

from dataclasses import replace

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.recording import Recording

ATTACKS = ("dip", "frequency", "oscillation", "hide")
LASTS_S = 30


def injected(recording: Recording, attack: str, start_s: float, pmus: int = 1) -> Recording:
    """For 30 s the first `pmus` PMUs report a 10 % dip, a fall of 0.2 Hz or a 1 Hz swing that never
    happened, or hide what does happen by playing their last data backwards."""
    if attack not in ATTACKS or not (
        0 < start_s < recording.duration_s and 0 < pmus <= len(recording.pmus)
    ):
        raise InputError(
            f"give an attack among {', '.join(ATTACKS)}, a time within {recording.duration_s:.0f} "
            "s, "
            f"and 1 to {len(recording.pmus)} PMUs"
        )
    first, stop = np.searchsorted(recording.time_s, [start_s, start_s + LASTS_S])
    values, since_s = recording.values.copy(), recording.time_s[first:stop, None] - start_s
    forged = replace(recording, values=values)
    if attack == "hide":
        values[first:stop, :pmus] = recording.values[np.abs(first - np.arange(stop - first)), :pmus]
        return forged
    swing = np.sin(2 * np.pi * since_s) * (attack == "oscillation")
    gain = 1 + 0.01 * swing - 0.1 * (since_s < 0.15) * (attack == "dip")
    hertz = 0.02 * swing - 0.2 * (1 - np.exp(-since_s / 4)) * (attack == "frequency")
    turn_deg = 360 * np.cumsum(hertz, axis=0) / recording.rate_hz
    for quantity, factor, shift in (
        ("vm", gain, 0),
        ("f", 1, hertz),
        ("va", 1, turn_deg),
        ("ia", 1, turn_deg),
    ):
        if quantity in recording.quantities:
            forged[quantity][first:stop, :pmus] = (
                recording[quantity][first:stop, :pmus] * factor + shift
            )
    return forged
