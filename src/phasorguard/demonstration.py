"""A few minutes in the life of a simulated grid, from the simulator to the report."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from queue import Queue
from threading import Event, Thread
from typing import Any

import numpy as np

from phasorguard.core.errors import InputError
from phasorguard.core.files import PathLike
from phasorguard.core.recording import Recording
from phasorguard.core.seeds import choose_seed
from phasorguard.detect.analyze import analyze
from phasorguard.detect.findings import Findings
from phasorguard.grid.bundled import bundled_case
from phasorguard.grid.typical import with_random_dynamics
from phasorguard.io.read import read
from phasorguard.io.write import write_recording
from phasorguard.report.page import write_report
from phasorguard.simulate.events.ambient import Ambient, load_changes
from phasorguard.simulate.events.grids import healthy_grid
from phasorguard.simulate.events.scenes import Scene, integrate, record
from phasorguard.simulate.pmu import Fleet
from phasorguard.simulate.run import simulate_run
from phasorguard.simulate.scenario import (
    UNSTABLE_SPREAD_DEG,
    BusFault,
    Disturbance,
    Forcing,
    LineTrip,
    LoadStep,
    Scenario,
)
from phasorguard.verdicts.assess import assess

SECONDS = 180
STORY: list[Disturbance] = [
    BusFault(16, 30.0, 30.1, 0.03j),
    LineTrip(16, 21, 30.1),
    LoadStep(32, 70.0, 1.0),
    Forcing(36, "governor", 0.75, 0.25, 115.0, 155.0),
]
NOTES = (
    "Simulated: the IEEE 39-bus grid, which the model was not trained on, with wandering loads "
    "and noisy PMUs.",
    "What was done to it: a fault at bus 16 at 30 s, cleared by opening line 16-21; the loss of "
    "100 MW of generation at bus 32 at 70 s; and a 0.75 Hz governor oscillation at bus 36 from "
    "115 to 155 s. One PMU drops out at 50 s and another spikes at 97 s; neither is an event.",
)
FORGED_AT_S = SECONDS - 18
LIVE_NOTE = (
    "A demonstration, on three simulated minutes: a fault at 30 s, a loss of generation at 70 s, "
    f"and an oscillation from 115 to 155 s. From {FORGED_AT_S} s PMU 1 forges a falling frequency, "
    "which raises an uncorroborated finding and the alarm for suspected tampering."
)
OVER_NOTE = (
    "The demonstration is over, which is why the stream is lost. The last alarms were for the "
    "frequency that PMU 1 forged. The log can still be read; Ctrl+C stops the monitor."
)
_MONITORED_LINES = (
    (2, 25),
    (3, 18),
    (6, 11),
    (9, 39),
    (10, 13),
    (15, 16),
    (16, 19),
    (21, 22),
    (23, 24),
    (26, 29),
)
_GRID_SEED = 3
_FAULT_DURATIONS_S = (0.08, 0.12, 0.2, 0.3)


def simulated_recording(seed: int) -> Recording:
    fixed, rng = np.random.default_rng(_GRID_SEED), np.random.default_rng(seed)
    grid = healthy_grid(with_random_dynamics(bundled_case("ieee39"), fixed), 0.9, fixed)
    assert grid is not None
    ticks = range(int(SECONDS * grid.case.nominal_hz))
    fleet = Fleet(
        terminals=2 * np.array([grid.case.find_branch(*ends) for ends in _MONITORED_LINES]),
        voltage_noise=3e-5,
        current_noise=3e-4,
        frequency_noise_hz=2e-4,
    )
    ambient = Ambient(
        1.5e-3, 5e-4, 1.5e-3, reactive_share=0.4, system_memory_s=20, local_memory_s=1
    )
    scene = Scene(fleet, load_changes(grid, ambient, len(ticks), rng), 0.0, 0.005, STORY)
    results, _ = integrate(grid, [STORY], ticks, [scene.loads])
    measured = record(grid, scene, results.voltage[0], rng)
    measured.values[1500:1620, 2] = 0
    measured["f"][2900, 4] += 0.5
    return measured


def demo(out: PathLike, seed: int | None = None) -> tuple[Findings, list[dict[str, Any]]]:
    """Write `recording.csv` and `report.html` into the folder `out`; return findings and
    verdicts."""
    seed, path = choose_seed(seed), Path(out) / "recording.csv"
    write_recording(simulated_recording(seed), path)
    findings = analyze(replace(read(path), source=path.name), seed=seed)
    verdicts = [_assessed(duration_s) for duration_s in _FAULT_DURATIONS_S]
    write_report(findings, path.with_name("report.html"), NOTES, verdicts)
    return findings, verdicts


def live_demo(
    out: PathLike,
    seed: int | None,
    speed: float,
    stop: Event,
    on_over: Callable[[], None] = lambda: None,
    **callbacks: Any,
) -> None:
    """The same three minutes as a stream, in which one PMU also forges a falling frequency. The
    page then says that it is over, and stays until `stop` is set."""
    from phasorguard.live.inject import injected
    from phasorguard.live.monitor import monitor
    from phasorguard.live.replay import replay

    if not speed > 0:
        raise InputError("give a speed above 0")
    seed, addresses = choose_seed(seed), Queue[str]()
    recording, over = injected(simulated_recording(seed), "frequency", FORGED_AT_S), Event()

    def play() -> None:
        replay(recording, 0, speed=speed, now=True, stop=stop, on_ready=addresses.put)
        if not stop.is_set():
            over.set()
            on_over()

    Thread(target=play, daemon=True).start()
    monitor(
        addresses.get(timeout=30),
        log=Path(out) / "log",
        seed=seed,
        stop=stop,
        notice=lambda: OVER_NOTE if over.is_set() else LIVE_NOTE,
        **callbacks,
    )


def _assessed(duration_s: float) -> dict[str, Any]:
    """The verdict on a bolted fault from PMU frames, beside what the grid goes on to do."""
    end_s = 1.01 + duration_s
    run = simulate_run(
        bundled_case("ieee39"), Scenario((BusFault(16, 1.01, end_s), LineTrip(16, 21, end_s))), 4
    )
    frames = np.stack([run.vm_pu, run.va_deg], axis=2)
    recording = Recording(
        run.time_s, tuple(f"Bus {bus}" for bus in run.buses), ("vm", "va"), frames, 30, 60
    )
    lost = run.max_spread_deg > UNSTABLE_SPREAD_DEG
    return assess(recording).row(0, named=True) | {
        "fault": f"Bolted, at bus 16 for {1000 * duration_s:.0f} ms",
        "outcome": "lost synchronism"
        if lost
        else f"rotors swung {run.max_spread_deg:.0f} degrees apart and held",
    }
