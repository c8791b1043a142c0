import json

import numpy as np
import pytest
from mode_estimates import measured, simulated
from scipy.signal import lfilter

import phasorguard as pg
from phasorguard.explain.excerpt import Excerpt
from phasorguard.explain.mode_tracker import ModeTracker
from phasorguard.simulate.modes import modes as engine_modes
from phasorguard.simulate.operating_point import single_start
from phasorguard.simulate.system import System

RATE_HZ = 30


def pole(hertz, damping_percent):
    ratio = damping_percent / 100
    return 2 * np.pi * hertz * (1j - ratio / np.sqrt(1 - ratio**2))


def of_frequencies(offset_hz, rng):
    """A recording that has only these (PMUs, frames) frequencies, with a little noise."""
    hertz = 60 + offset_hz + 5e-5 * rng.standard_normal(offset_hz.shape)
    names = tuple("ABCDEF"[: len(hertz)])
    time_s = np.arange(hertz.shape[1]) / RATE_HZ
    return pg.Recording(time_s, names, ("f",), hertz.T[..., None], RATE_HZ, 60)


def ambient(seed, damping_percent=6.0, seconds=600, forced_hz=0.0, forced_s=(0, np.inf)):
    """A mode at 0.45 Hz that noise stirs, in which C swings against A and B."""
    rng, time_s = np.random.default_rng(seed), np.arange(seconds * RATE_HZ) / RATE_HZ
    factor = np.exp(pole(0.45, damping_percent) / RATE_HZ)
    swing = lfilter([1], [1, -factor], rng.standard_normal(len(time_s))).real
    line = np.sin(2 * np.pi * forced_hz * time_s) * (time_s > forced_s[0]) * (time_s < forced_s[1])
    offset = np.outer([1, 0.6, -0.8], swing / swing.std()) + np.outer([1, -0.3, 0.2], 2 * line)
    return of_frequencies(1e-3 * offset, rng)


def test_a_ringdown_gives_each_of_its_modes_with_its_shape():
    truth = {(0.3, 8): [1, 0.5, -0.7], (0.75, 4): [0.2, -0.8, 0.1], (1.4, 3): [0.1, 0.2, 0.6]}
    since_s = np.arange(40 * RATE_HZ) / RATE_HZ - 12
    offset = sum(
        np.outer(shape, np.exp(pole(*mode) * since_s.clip(0)).imag) for mode, shape in truth.items()
    )
    found = pg.modes(of_frequencies(0.02 * offset, np.random.default_rng(0)))
    found = sorted(found, key=lambda one: one.frequency_hz)
    for mode, ((hertz, damping), shape) in zip(found, truth.items(), strict=True):
        assert mode.frequency_hz == pytest.approx(hertz, abs=0.003)
        assert mode.damping_interval_percent[0] < damping < mode.damping_interval_percent[1]
        swings = {one.name: one.amplitude * np.cos(np.radians(one.phase_deg)) for one in mode.shape}
        expected = np.divide(shape, max(shape, key=abs))
        assert [swings[name] for name in "ABC"] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("name", "bus"), [("kundur", 7), ("ieee39", 16)])
def test_a_simulated_ringdown_has_the_eigenvalues_of_its_case(name, bus):
    case = pg.load_case(name)
    voltage = simulated(case, (pg.BusFault(bus, 3, 3.05, 0.05j),), 25)
    found, exact = pg.modes(measured(case, voltage, np.random.default_rng(1))), pg.modes(case)
    assert found
    for mode in found:
        twin = min(exact, key=lambda one: abs(one.frequency_hz - mode.frequency_hz))
        assert mode.frequency_hz == pytest.approx(twin.frequency_hz, abs=0.01)
        assert mode.damping_percent == pytest.approx(twin.damping_percent, abs=1)


def test_a_cases_modes_are_those_of_the_engines_own_equations():
    case = pg.load_case("synthetic-20-1")
    system = System(case)
    exact = engine_modes(system, single_start(system, pg.Scenario()).points)
    found = pg.modes(case)
    assert len(found) >= len(system.machines) - 1
    for mode in found:
        assert np.abs(exact.eigenvalue - pole(mode.frequency_hz, mode.damping_percent)).min() < 1e-3


def test_the_ambient_interval_holds_the_truth_nine_times_in_ten():
    found = [pg.modes(ambient(seed, seconds=300))[0] for seed in range(30)]
    low, high = np.array([one.damping_interval_percent for one in found]).T
    assert ((low < 6) & (high > 6)).sum() >= 27
    assert np.median(high - low) < 7
    phases = {one.name: abs(one.phase_deg) for one in found[0].shape}
    assert phases["B"] < 10 and phases["C"] > 170


@pytest.mark.parametrize(
    ("hertz", "span_s"), [(0.457, (0, np.inf)), (0.913, (0, np.inf)), (0.61, (90, 210))]
)
def test_a_forced_line_is_not_taken_for_an_undamped_mode(hertz, span_s):
    found = pg.modes(ambient(3, seconds=300, forced_hz=hertz, forced_s=span_s), "ambient")
    assert found.forced_hz == pytest.approx([hertz], abs=0.003)
    assert found and min(one.damping_percent for one in found) > 3


def test_noise_has_no_modes():
    found = pg.modes(of_frequencies(np.zeros((4, 300 * RATE_HZ)), np.random.default_rng(0)))
    assert not found and not found.forced_hz and "No mode stands out" in found.notes[0]


@pytest.mark.parametrize(("damping", "alarmed"), [(1.2, True), (8, False)])
def test_the_tracker_alarms_on_low_damping_alone(damping, alarmed):
    data, tracker = Excerpt.of(ambient(2, damping, seconds=430)), ModeTracker()
    for start_s in range(0, 430, 10):
        tracker.add(data.between(start_s - 1 / RATE_HZ, start_s + 10))
        assert bool(tracker.modes) == (start_s >= 290)
    assert tracker.modes[0].frequency_hz == pytest.approx(0.45, abs=0.02)
    assert bool(tracker.alarm) == alarmed


def test_the_command_takes_a_case_or_a_recording(command, reference):
    def modes(*arguments):
        status, output, _ = command("modes", *arguments, "--json")
        assert status == 0
        found = json.loads(output)["modes"]
        return [(one["frequency_hz"], one["damping_percent"]) for one in found]

    # Kundur's two-area system has one inter-area mode and a local one in each area.
    swings = sorted(hertz for hertz, damping in modes("kundur") if damping < 20)
    assert len(swings) == 3 and 0.4 < swings[0] < 0.7 < 0.9 < swings[1]
    brake = sorted(modes(reference / "events/brake_ringdown.csv"))
    assert [hertz for hertz, _ in brake[:2]] == pytest.approx([0.28, 0.41], abs=0.02)
    assert modes(reference / "events/hydro_steps.csv")[0][0] == pytest.approx(2, abs=0.1)
    status, _, errors = command("modes", reference / "events/blackout_every_2s.csv")
    assert status == 2 and "frames/s" in errors
