"""Random events past the limits, written in closed form into random backgrounds.

python benchmarks/large_events.py [--cases N] [--first SEED]

Nothing here comes from the simulator, and each event's size is known exactly.
"""

import argparse
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

import phasorguard as pg

QUANTITIES = ("vm", "va", "im", "ia", "f")
VM, VA, IM, IA, F = range(5)
RATES = {50: (10, 25, 50, 100), 60: (10, 12, 15, 20, 30, 60, 120)}


@dataclass
class Truth:
    kind: str
    start_s: float
    slack_s: float
    size: dict
    subtype: str | None = None
    members: int | None = None


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def background(rng, seconds, pmus=None, rate_hz=None):
    """Wandering, noisy PMUs, from a very quiet grid to a lively one."""
    nominal_hz = int(rng.choice([50, 60]))
    rate_hz = rate_hz or int(rng.choice(RATES[nominal_hz]))
    pmus, frames = pmus or round(log_uniform(rng, 0.6, 60.4)), int(seconds * rate_hz)

    def wander(memory_s, low, high, count=pmus):
        keep = np.exp(-1 / (rate_hz * memory_s))
        kicks = rng.standard_normal((frames, count))
        return log_uniform(rng, low, high) * lfilter([np.sqrt(1 - keep**2)], [1, -keep], kicks, 0)

    def noise(low, high):
        return log_uniform(rng, low, high) * rng.standard_normal((frames, pmus))

    hertz = gaussian_filter1d(wander(30, 0.001, 0.008, 1), rate_hz, axis=0) + rng.normal(0, 0.012)
    angle = 360 * np.cumsum(hertz, axis=0) / rate_hz + rng.uniform(-40, 40, pmus)
    values = np.stack(
        [
            rng.choice([7.2, 66, 200], pmus) * (1 + wander(10, 5e-5, 6e-4) + noise(1e-5, 3e-4)),
            angle + noise(5e-4, 5e-3),
            rng.uniform(150, 900, pmus) * (1 + wander(10, 5e-4, 4e-3) + noise(1e-4, 1e-3)),
            angle - rng.uniform(-25, 25, pmus) + noise(0.005, 0.05),
            nominal_hz + hertz + noise(1e-4, 1e-3),
        ],
        axis=-1,
    )
    names = tuple(f"Site {k}" for k in range(pmus))
    units = {(name, part): unit for name in names for part, unit in (("vm", "kV"), ("im", "A"))}
    time_s = np.arange(frames) / rate_hz
    return pg.Recording(time_s, names, QUANTITIES, values, rate_hz, nominal_hz, units)


def change(recording, weight, voltage=0.0, current=0.0, hertz=0.0):
    """In place: relative changes of magnitude, and one of frequency that the angles follow."""
    values = recording.values

    def spread(series):
        return np.outer(np.broadcast_to(series, len(values)), weight)

    values[..., VM] *= 1 + spread(voltage)
    values[..., IM] *= 1 + spread(current)
    values[..., F] += spread(hertz)
    values[..., [VA, IA]] += 360 * np.cumsum(spread(hertz), 0)[..., None] / recording.rate_hz


def some_pmus(rng, recording, most=None, least=0.1):
    """A weight for each PMU: 1 at the worst, less at some others, and 0 at the rest."""
    count = len(recording.pmus)
    chosen = rng.permutation(count)[: rng.integers(1, (most or count) + 1)]
    weight = np.zeros(count)
    weight[chosen] = rng.uniform(least, 1, len(chosen))
    weight[chosen[0]] = 1
    return weight


def ramp(recording, start_s, length_s):
    return ((recording.time_s - start_s) / length_s).clip(0, 1)


def scene(rng, length_s, before_s=0.5, pmus=None):
    """A background and an onset, which may lie near either end of it."""
    start_s = log_uniform(rng, before_s, 70)
    return background(rng, start_s + length_s + log_uniform(rng, 0.3, 40), pmus), start_s


def dip(rng):
    recording, start_s = scene(rng, 3)
    depth, weight = log_uniform(rng, 0.033, 0.9), some_pmus(rng, recording)
    fed = rng.random() < 0.6
    fewest = 4 - 2 * fed - (fed and (weight * depth > 0.03).sum() > 1)
    frames = round(log_uniform(rng, fewest, 3 * recording.rate_hz))
    first = int(start_s * recording.rate_hz)
    inside = depth * np.isin(np.arange(len(recording.time_s)), range(first, first + frames))
    change(recording, weight, -inside, fed * rng.uniform(2, 6) * inside)
    return recording, Truth("voltage", start_s, 0.25, {"dip_percent": 100 * depth})


def step(rng):
    recording, start_s = scene(rng, 1.5)
    size = rng.choice([-log_uniform(rng, 0.033, 0.85), log_uniform(rng, 0.033, 0.3)])
    shape = ramp(recording, start_s, log_uniform(rng, 0.01, 1))
    change(recording, some_pmus(rng, recording), size * shape)
    name = "dip_percent" if size < 0 else "rise_percent"
    return recording, Truth("voltage", start_s, 0.5, {name: 100 * abs(size)})


def drift(rng):
    length_s = log_uniform(rng, 2, 240)
    recording, start_s = scene(rng, length_s + 2, 3)
    size = rng.choice([-log_uniform(rng, 0.11, 0.8), log_uniform(rng, 0.11, 0.3)])
    change(recording, some_pmus(rng, recording), size * ramp(recording, start_s, length_s))
    name = "dip_percent" if size < 0 else "rise_percent"
    return recording, Truth("voltage", start_s, 2 + length_s / 8, {name: 100 * abs(size)})


def interruption(rng):
    exact = rng.random() < 0.5
    length_s = log_uniform(rng, 10.5 if exact else 2.5, 100)
    recording, start_s = scene(rng, length_s)
    dead = some_pmus(rng, recording) > 0
    until_s = rng.choice([start_s + length_s, np.inf])
    cells = np.ix_((recording.time_s >= start_s) & (recording.time_s < until_s), dead)
    for quantity in QUANTITIES:
        # A dead bus's PMU reports zeros, or a faint noise with meaningless angles.
        values, noise = recording[quantity], rng.standard_normal(recording[quantity][cells].shape)
        faint = {"f": values[cells] + 2 * noise, "va": 180 * noise, "ia": 180 * noise}
        values[cells] = 0 if exact else faint.get(quantity, 0.002 * values[cells] * np.abs(noise))
    truth = Truth("voltage", start_s, 0.25, {"dip_percent": 100}, "interruption", dead.sum())
    return recording, truth


def open_line(rng):
    exact = rng.random() < 0.5
    recording, start_s = scene(rng, 10.5 if exact else 2)
    opened = some_pmus(rng, recording, min(2, len(recording.pmus))) > 0
    recording["im"][np.ix_(recording.time_s >= start_s, opened)] *= 0 if exact else 0.01
    return recording, Truth("voltage", start_s, 0.25, {}, "line_open", opened.sum())


def frequency(rng):
    length_s, size = log_uniform(rng, 1, 50), rng.choice([-1, 1]) * log_uniform(rng, 0.18, 2)
    if rng.random() < 0.2:
        length_s, size = rng.uniform(60, 200), np.sign(size) * rng.uniform(0.27, 0.5)
    recording, start_s = scene(rng, length_s + 3, 3)
    shape = ramp(recording, start_s, length_s)
    if rng.random() < 0.5:
        shape = np.sin(np.pi / 2 * shape) - 0.5 * ramp(recording, start_s + length_s + 1, 20)
    change(recording, np.ones(len(recording.pmus)), hertz=size * shape)
    return recording, Truth("frequency", start_s, 2 + length_s / 5, {"deviation_mhz": 1000 * size})


def island(rng):
    length_s, size = log_uniform(rng, 0.2, 10), rng.choice([-1, 1]) * log_uniform(rng, 0.06, 2)
    pmus = round(log_uniform(rng, 2, 60))
    recording, start_s = scene(rng, length_s + 6.5, 3, pmus)
    members = some_pmus(rng, recording, pmus // 2) > 0
    change(recording, members, hertz=size * ramp(recording, start_s, length_s))
    size = {"deviation_mhz": 1000 * size}
    return recording, Truth("frequency", start_s, 2, size, "island", members.sum())


def oscillation(rng):
    rate_hz = int(rng.choice(RATES[60]))
    hertz = log_uniform(rng, 0.05, 0.4 * rate_hz)
    length_s = max(5 / hertz, 5) * log_uniform(rng, 1, 8 if hertz > 0.2 else 2)
    start_s = log_uniform(rng, 1, 70)
    recording = background(rng, start_s + length_s + log_uniform(rng, 0.3, 40), rate_hz=rate_hz)
    since_s, weight = recording.time_s - start_s, some_pmus(rng, recording, least=-0.9)
    wave = np.sin(2 * np.pi * hertz * since_s) * ((since_s >= 0) & (since_s <= length_s))
    times, channel = log_uniform(rng, 1.1, 8), rng.integers(3)
    if channel == 0:
        change(recording, weight, voltage=0.01 * times * wave)
        size = {"amplitude_voltage_percent": times}
    elif channel == 1:
        change(recording, weight, hertz=0.02 * times * wave)
        size = {"amplitude_mhz": 20 * times}
    else:
        recording["vm"][:] *= 200 / recording["vm"][0]
        recording["im"][:] *= 600 / recording["im"][0]
        power = 360 * np.cos(np.radians(recording["va"][0] - recording["ia"][0]))
        change(recording, weight / power, current=25 * times * wave)
        size = {"amplitude_mw": 25 * times}
    slack_s = 2 + 1.5 / hertz
    return recording, Truth("oscillation", start_s, slack_s, size | {"frequency_hz": hertz})


EVENTS = (dip, step, drift, interruption, open_line, frequency, island, oscillation)


def random_case(seed):
    rng = np.random.default_rng([seed, 13])
    recording, truth = EVENTS[seed % len(EVENTS)](rng)
    recording.values[..., [VA, IA]] = (recording.values[..., [VA, IA]] + 180) % 360 - 180
    if rng.random() < 0.3:
        recording = replace(recording, quantities=QUANTITIES[:F], values=recording.values[..., :F])
    return recording, truth


def outcome(findings, truth):
    """`right`, or the first thing that is wrong."""
    own = [one for one in findings if one.kind == truth.kind and one.past_limit]
    if not own:
        return "missed"
    found = max(own, key=lambda one: (one.subtype == truth.subtype, one.rank, one.end_s))
    sizes = [found.size.get(name, 0) / value for name, value in truth.size.items()]
    # A change of frequency is measured with the background's own wander in it.
    spare = 0.1 + 15 / abs(truth.size.get("deviation_mhz", np.inf))
    faults = {
        "wrong size": any(abs(ratio - 1) > spare for ratio in sizes),
        "wrong onset": abs(found.start_s - truth.start_s) > truth.slack_s,
        "wrong subtype": truth.subtype not in (None, found.subtype),
        "wrong PMUs": truth.members not in (None, len(found.members)),
        "more findings": len(findings) > 1,
        # One PMU that parts from all others may as well be lying.
        "tampering": bool(findings.tampering) and truth.members != 1,
    }
    return next((name for name, wrong in faults.items() if wrong), "right")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first", type=int, default=100_000)
    options, outcomes = parser.parse_args(), Counter()
    for seed in range(options.first, options.first + options.cases):
        recording, truth = random_case(seed)
        findings = pg.analyze(recording, seed=seed, workers=1)
        outcomes[result := outcome(findings, truth)] += 1
        if result != "right":
            print(seed, result, truth, repr(findings), sep=" | ", flush=True)
    print(dict(outcomes))


if __name__ == "__main__":
    main()
