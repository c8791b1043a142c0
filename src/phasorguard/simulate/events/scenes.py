"""Simulated recordings: ambient load, events brought to a drawn size, and imperfect PMUs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from phasorguard.core.recording import Recording
from phasorguard.core.windows import WINDOW_S, F
from phasorguard.prepare.channels import power_voltage_frequency
from phasorguard.simulate.engine.batch import Results
from phasorguard.simulate.events import causes
from phasorguard.simulate.events.ambient import Ambient, load_changes, noisy_buses, turbine_ripple
from phasorguard.simulate.events.causes import Cause
from phasorguard.simulate.events.chance import log_uniform, pick
from phasorguard.simulate.events.fleets import add_bad_data, random_fleet
from phasorguard.simulate.events.grids import Grid, WeakMode
from phasorguard.simulate.events.labels import FREQUENCY_RANGE_HZ, SMALLEST_SIZE, Effect
from phasorguard.simulate.pmu import REPORTED, Fleet, as_recording, measure
from phasorguard.simulate.scenario import Disturbance
from phasorguard.simulate.system import Tolerance
from phasorguard.simulate.timeline import build_batch

WARM_UP_S, FIRST_ONSET_S, LENGTH_S = 5, 17, 41
SMALL_SIZE = 5.0
_SMALL_SHARE = {"voltage": 0.52, "frequency": 0.9, "oscillation": 0.35}
"""Of scalable causes; set so that a third of all event windows come out under SMALL_SIZE."""
_MIXES = {
    (): 0.08,
    ("voltage",): 0.28,
    ("frequency",): 0.22,
    ("oscillation",): 0.26,
    ("oscillation", "voltage"): 0.09,
    ("oscillation", "frequency"): 0.03,
    ("voltage", "frequency"): 0.04,
}
_TRIAL_STRENGTH = 0.02
_SEVEREST_OSCILLATION = {"speed": 0.004, "voltage": 0.07}
_TOLERANCE = Tolerance(angle_rad=1e-4, control_pu=3e-4, voltage_pu=1e-7)
_LOST_SYNCHRONISM_RAD = 2.5
_QUIETEST = np.array([1e-4, 1e-4, 2e-5, 3e-4])
"""The least that counts as ambient: P and Q relative to the flow, V in pu, F in Hz."""


@dataclass
class Scene:
    fleet: Fleet
    loads: np.ndarray
    bad_data_per_minute: float
    offset_hz: float
    disturbances: list[Disturbance] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    ambient: np.ndarray = field(default_factory=lambda: np.empty(0))
    """(PMUs, 4): each trace's standard deviation before any event."""
    voltage: np.ndarray = field(default_factory=lambda: np.empty(0))
    """(cycles, buses), once simulated."""


def quiet_scene(grid: Grid, pmus: int | Fleet, seconds: float, rng: np.random.Generator) -> Scene:
    """A number of PMUs makes a random fleet, with bad data. A fleet that is given has none."""
    case, ideal = grid.case, rng.random() < 0.03
    loads = load_changes(grid, Ambient.random(rng), int(seconds * case.nominal_hz), rng)
    if isinstance(pmus, Fleet):
        return Scene(pmus, loads, 0.0, rng.normal(0, 0.02), turbine_ripple(grid, rng))
    bad_data = pick(rng, {0.0: 0.35, log_uniform(rng, 1, 15): 0.65})
    real = not ideal
    fleet = random_fleet(case, pmus, rng, ideal)
    return Scene(
        fleet,
        real * loads,
        real * bad_data,
        real * rng.normal(0, 0.02),
        turbine_ripple(grid, rng) if real else [],
    )


def integrate(
    grid: Grid,
    cases: Sequence[Sequence[Disturbance]],
    ticks: range,
    loads: Sequence[np.ndarray] | None = None,
) -> tuple[Results, np.ndarray]:
    """Run cases at one tick a cycle; also return which kept synchronism."""
    ambient = None
    if loads is not None:
        ambient = noisy_buses(grid.case), np.stack([series[: len(ticks)] for series in loads])
    ticks_s = np.array(ticks) / grid.case.nominal_hz
    batch = build_batch(grid.system, grid.points, cases, ticks_s, ambient)
    at_rest = np.ptp(grid.points.state[0, : 2 * len(grid.system.machines) : 2])
    results = grid.system.workspace(_TOLERANCE).run(batch)
    return results, ~results.diverged & (results.spread_rad < at_rest + _LOST_SYNCHRONISM_RAD)


def record(grid: Grid, scene: Scene, voltage: np.ndarray, rng: np.random.Generator) -> Recording:
    case, fleet = grid.case, scene.fleet
    values = measure(case, fleet, voltage, scene.disturbances, rng, scene.offset_hz)
    add_bad_data(values, case.nominal_hz / fleet.cycles_per_frame, scene.bad_data_per_minute, rng)
    return as_recording(case, fleet, values)


def event_scenes(
    grid: Grid, count: int, pmus: int | Fleet, rng: np.random.Generator
) -> list[tuple[Scene, Recording]]:
    """Up to `count` scenes: those in which the grid falls apart are left out."""
    rate = int(grid.case.nominal_hz)
    scenes = [quiet_scene(grid, pmus, LENGTH_S, rng) for _ in range(count)]
    weak = grid.weak_mode(rng)
    loads = [scene.loads for scene in scenes]
    quiet, _ = integrate(
        grid, [scene.disturbances for scene in scenes], range(FIRST_ONSET_S * rate), loads
    )
    planned = []
    for scene, voltage in zip(scenes, quiet.voltage, strict=True):
        scene.ambient = _ambient_deviation(grid, scene, voltage, rng)
        planned += [(scene, cause) for cause in _draw_causes(grid, weak, scene, rng)]
    if planned:
        _bring_to_size(grid, planned, rng)
    disturbances = [scene.disturbances for scene in scenes]
    final, held = integrate(grid, disturbances, range(LENGTH_S * rate), loads)
    return [
        (replace(scene, voltage=voltage), record(grid, scene, voltage, rng))
        for scene, voltage, kept in zip(scenes, final.voltage, held, strict=True)
        if kept
    ]


def _ambient_deviation(
    grid: Grid, scene: Scene, voltage: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(PMUs, 4): the standard deviation of the last window before any event; NaN if no channel."""
    values = measure(grid.case, scene.fleet, voltage, (), rng)
    traces = channels(grid, scene.fleet, values)
    frames = int(WINDOW_S * grid.case.nominal_hz / scene.fleet.cycles_per_frame)
    level = np.ones(traces.shape[:2])
    level[:, :2] = np.hypot(traces[:, :1, -1], traces[:, 1:2, -1]) + 1e-6
    return np.maximum(traces[..., -frames:].std(axis=-1, dtype=float), _QUIETEST * level)


def channels(grid: Grid, fleet: Fleet, values: dict[str, np.ndarray]) -> np.ndarray:
    nominal_hz = grid.case.nominal_hz
    return power_voltage_frequency(values, nominal_hz / fleet.cycles_per_frame, nominal_hz, 1.0)


def _draw_causes(
    grid: Grid, weak: WeakMode | None, scene: Scene, rng: np.random.Generator
) -> list[Cause]:
    sees_frequency = np.asarray(scene.fleet.reports)[:, [REPORTED.index("va"), REPORTED.index("f")]]
    seen = scene.fleet.buses(grid.case)
    drawn, onset_s = [], FIRST_ONSET_S + 0.3 + rng.random()
    for kind in pick(rng, _MIXES):
        if kind == "voltage":
            drawn.append(causes.voltage_cause(grid, seen, onset_s, rng))
        elif kind == "oscillation":
            drawn.append(causes.oscillation_cause(grid, weak, onset_s, rng))
        elif sees_frequency.any():
            drawn.append(causes.frequency_cause(grid, seen, onset_s, rng))
        onset_s += pick(rng, {0.1: 0.4, rng.uniform(0, 12): 0.6})
    return drawn


def _bring_to_size(
    grid: Grid, planned: list[tuple[Scene, Cause]], rng: np.random.Generator
) -> None:
    """Try each cause weakly, scale it to a drawn size, and measure what it then does alone."""
    rate = int(grid.case.nominal_hz)
    ticks = range(FIRST_ONSET_S * rate, LENGTH_S * rate)

    def alone(strengths: Sequence[float]) -> tuple[list[list[Disturbance]], Results, np.ndarray]:
        cases = [cause.disturbances(s) for (_, cause), s in zip(planned, strengths, strict=True)]
        return cases, *integrate(grid, cases, ticks)

    def effects(k: int, results: Results, *more: str) -> list[Effect]:
        scene, cause = planned[k]
        traces = channels(grid, scene.fleet, measure(grid.case, scene.fleet, results.voltage[k]))
        time_s = np.array(ticks[:: scene.fleet.cycles_per_frame]) / rate
        return [
            Effect.of(replace(cause, kind=kind), time_s, traces, scene.ambient)
            for kind in (cause.kind, *more)
        ]

    _, trials, _ = alone([_TRIAL_STRENGTH] * len(planned))
    cases, results, held = alone(
        [
            _strength(effects(k, trials)[0], trials.voltage[k], trials.rotor[k, :, 1::2], rng)
            for k in range(len(planned))
        ]
    )
    low, high = FREQUENCY_RANGE_HZ
    for k in np.flatnonzero(held).tolist():
        scene, cause = planned[k]
        # Switching that sheds enough load to move the frequency for good is a frequency event too.
        may_shed = cause.kind == "voltage" and bool(np.isfinite(scene.ambient[:, F]).any())
        effect, *shedding = effects(k, results, *["frequency"] * may_shed)
        if (
            cause.kind == "frequency"
            and not 0.9 * low <= effect.size() * effect.ambient_hz <= 1.2 * high
        ):
            continue
        if cause.kind == "oscillation" or _settles(results.rotor[k, :, 1::2], rate):
            scene.disturbances += cases[k]
            scene.effects += [effect, *(side for side in shedding if side.lasting_hz >= low)]


def _settles(speed: np.ndarray, rate: int) -> bool:
    """Whether the swings die away. If not, the event left the grid in a state that has no one
    label."""
    running = speed[:, speed[-1] != speed[-2]]
    swing = running - running.mean(axis=1, keepdims=True) if running.size else speed
    return bool(np.ptp(swing[-4 * rate :], axis=0).max() <= 0.7 * np.ptp(swing, axis=0).max())


def _strength(
    trial: Effect, voltage: np.ndarray, speed: np.ndarray, rng: np.random.Generator
) -> float:
    """A strength for a size that is log-uniform below or above SMALL_SIZE."""
    kind, size_at_full = trial.cause.kind, trial.size() / _TRIAL_STRENGTH
    if not (trial.cause.scalable and size_at_full > 0):
        return 1.0
    smallest, largest = SMALLEST_SIZE, size_at_full
    if kind == "frequency":
        low, high = np.array(FREQUENCY_RANGE_HZ) / trial.ambient_hz
        smallest, largest = max(smallest, low), min(largest, high)
    elif kind == "oscillation":
        swings = {
            "speed": np.abs(speed).max(),
            "voltage": np.ptp(np.abs(voltage), axis=0).max() / 2,
        }
        room = min(limit / swings[name] for name, limit in _SEVEREST_OSCILLATION.items())
        largest = min(largest, room * trial.size())
    if smallest < SMALL_SIZE and rng.random() < _SMALL_SHARE[kind]:
        size = log_uniform(rng, smallest, SMALL_SIZE)
    else:
        size = log_uniform(rng, max(smallest, SMALL_SIZE), largest)
    return min(size, largest) / size_at_full
