from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasorguard.core.windows import V
from phasorguard.prepare.channels import cleaned
from phasorguard.prepare.device_groups import device_numbers
from phasorguard.prepare.frames import even_frames
from phasorguard.prepare.voltage_changes import voltage_changes


def changes_in(recording):
    return voltage_changes(even_frames(recording, slice(None))[0], recording.rate_hz)


@pytest.mark.parametrize("rate_hz", [10, 30, 120])
@pytest.mark.parametrize("frames", [1, 2, 3, 4])
@pytest.mark.parametrize(("devices", "current"), [(1, 1), (2, 1), (1, 2), (2, 2)])
def test_a_brief_dip_needs_its_witnesses(make_recording, rate_hz, frames, devices, current):
    recording = make_recording(6, rate_hz=rate_hz)
    recording["vm"][40 : 40 + frames, :devices] *= 0.7
    recording["im"][40 : 40 + frames, 0] *= current
    first = changes_in(recording)[:1]
    witnesses = (devices > 1) + (current > 1)
    real = witnesses >= {1: 2, 2: 1, 3: 1, 4: 0}[frames]
    assert (first.frame[0], first.frames[0], first.rejected[0] == 0) == (40, frames, real)
    assert first.size[0] == pytest.approx(-0.3, abs=1e-3)
    if real:
        assert cleaned(recording).traces[0, V, 40] == pytest.approx(140, rel=1e-3)


def test_terminals_of_one_device_are_one_witness(make_recording):
    recording = make_recording(6)
    recording["vm"][40:42, :2] *= 0.7
    recording["f"][:, 1] = recording["f"][:, 0]
    assert changes_in(recording).rejected.all()
    assert device_numbers(recording["f"].T, np.ones((3, 9))).tolist() == [0, 0, 2]


def test_a_frame_in_which_every_number_is_wrong_is_no_fault(make_recording):
    recording = make_recording(6)
    recording.values[40:42, 0] *= [0.9, 1, 1.5, 1, 1.01]
    recording["va"][40:42, 0] += 5
    assert changes_in(recording).rejected.tolist() == [2]


def test_a_step_inside_a_gap_is_found(make_recording):
    recording = make_recording(20)
    recording["vm"][300:] *= 0.95
    recording["vm"][200:350] = 0
    flagged = np.zeros((600, 3), bool)
    flagged[100:130], recording["vm"][100:130] = True, 50
    found = changes_in(replace(recording, flagged=flagged))
    assert found.frame.tolist() == [350] * 3 and not found.rejected.any()


@given(st.integers(0, 10_000))
def test_a_smooth_voltage_passes_the_limit_where_brute_force_says(seed):
    rng, time_s = np.random.default_rng(seed), np.arange(300) / 30
    voltage = 1 - rng.uniform(0, 0.15) / (1 + np.exp((5 - time_s) / rng.uniform(0.05, 1)))
    passes = [k for k in range(40, 300) if voltage[k] <= 0.97 * voltage[k - 30 : k].max()]
    assert voltage_changes({"vm": voltage[None]}, 30).frame.tolist() == passes[:1]
