"""Inverters and voltage-dependent loads against PSS/E. The tests hold these to their tolerances.

PHASORGUARD_REFERENCE_DATA=... python benchmarks/validation_inverters.py
"""

import os
from pathlib import Path

import numpy as np
from validation import Comparison

import phasorguard as pg

# Dynamic data and results.
INVERTERS = {
    "reactive power control": ("DEFAULT_FLAG", "DEFAULT_FLAGS"),
    "frequency control": ("FREQ_FLAG", "FREQ_FLAG"),
    "plant voltage control": ("NOFREQFLAG_with_REF_FLAG", "NOFREQ_REF_FLAG"),
    "plant and local voltage control": (
        "NOFREQFLAG_with_REF_FLAG_Q_FLAG",
        "NOFREQ_REF_FLAG_Q_FLAG",
    ),
}
LOADS = {"current": pg.LoadModel(current=(1, 1)), "power": pg.LoadModel(power=(1, 1))}


def _beside(results, case, trip, load_model=None):
    """PSS/E's rows, our run, and its samples at their times."""
    reference = np.loadtxt(results, delimiter=",", skiprows=1, encoding="utf-8-sig")
    # PSS/E writes the instant of the trip twice.
    reference = reference[np.abs(reference[:, 0] - 1) > 1e-3]
    run = pg.simulate_run(case, pg.Scenario((trip,)), reference[-1, 0] + 0.02, 200, load_model)
    return reference, run, np.rint(200 * reference[:, 0]).astype(int)


def inverter_against_psse(data, name):
    dyr, results = INVERTERS[name]
    folder = data / "reference/psse/RENA"
    case = pg.load_case(folder / "ThreeBusRenewable.raw", folder / f"ThreeBus_REN_A_{dyr}.dyr")
    trip = pg.LineTrip(101, 103, 1.0)
    reference, run, rows = _beside(folder / f"TEST_RENA_{results}.csv", case, trip)
    voltage = run.vm_pu[rows, 2:]
    if reference.shape[1] == 4:
        ours = np.hstack([run.p_mw[rows, 1:] / 100, run.q_mvar[rows, 1:] / 100, voltage])
        return Comparison(reference[:, 0], {"pu": (ours, reference[:, 1:])})
    angles = run.va_deg[rows, 2:], reference[:, 1:2]
    return Comparison(reference[:, 0], {"pu": (voltage, reference[:, 2:]), "degrees": angles})


def load_against_psse(data, name):
    folder = data / "reference/psse/LOAD"
    case = pg.load_case(folder / "ThreeBusMulti.raw", folder / "ThreeBus_GENROU.dyr")
    trip = pg.LineTrip(101, 102, 1.0)
    reference, run, rows = _beside(folder / f"constant{name}.csv", case, trip, LOADS[name])
    voltages = run.vm_pu[rows, 1:], reference[:, [1, 3]]
    angles = run.va_deg[rows, 1:], reference[:, [2, 4]]
    return Comparison(reference[:, 0], {"pu": voltages, "degrees": angles})


def comparisons(data):
    found = {f"PSS/E: inverter, {name}": inverter_against_psse(data, name) for name in INVERTERS}
    return found | {f"PSS/E: constant {name}": load_against_psse(data, name) for name in LOADS}


if __name__ == "__main__":
    for name, found in comparisons(Path(os.environ["PHASORGUARD_REFERENCE_DATA"])).items():
        print(f"| {name} | {found.error('pu'):.5f} | {found.error('degrees'):.3f} |")
