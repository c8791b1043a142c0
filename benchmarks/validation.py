"""The simulator against PSS/E, OpenIPSL and ANDES. The tests hold these to their tolerances.

PHASORGUARD_REFERENCE_DATA=... python benchmarks/validation.py [PLOT.png]
"""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import phasorguard as pg
from phasorguard.report.figures import save_plot, styled
from phasorguard.simulate.devices import DEVICES
from phasorguard.simulate.scenario import SetPointStep

ANDES = {
    "kundur_fault": ("kundur/kundur", pg.BusFault(8, 1.0, 1.1)),
    "kundur_gentrip": ("kundur/kundur", pg.GeneratorTrip(4, 1.0)),
    "npcc_fault": ("npcc/npcc", pg.BusFault(2, 1.0, 1.1)),
    "wecc179_fault": ("wecc179/wecc", pg.BusFault(20, 1.0, 1.1)),
}
# Folder, dynamic data, results, and the columns that hold bus 102's voltage and its rotor angle.
PSSE = {
    "GENROU": ("GENROU", "GENROU", "TEST_GENROU", None, 1),
    "GENROU, high saturation": ("GENROU", "GENROU_HIGH_SAT", "TEST_GENROU_HIGH_SAT", None, 1),
    "GENROU, no saturation": ("GENROU", "GENROU_NO_SAT", "TEST_GENROU_NO_SAT", None, 1),
    "GENROE": ("GENROE", "GENROE", "TEST_GENROE", None, 1),
    "GENROE, high saturation": ("GENROE", "GENROE_HIGH_SAT", "TEST_GENROE_HIGH_SAT", None, 1),
    "GENSAL": ("GENSAL", "GENSAL", "TEST_GENSAL", None, 1),
    "GENSAE": ("GENSAE", "GENSAE", "TEST_GENSAE", None, 1),
    "GAST, ESAC1A": ("GAST", "GAST", "GAST_TEST", None, 1),
    "TGOV1, ESAC1A": ("TGOV1", "TGOV1", "TEST_TGOV1", None, 1),
    "HYGOV": ("HYGOV", "HYGOV", "HYGOV_RESULTS", 1, 2),
    "IEEEST": ("IEEEST", "IEEEST", "IEEEST_SEXS_RESULTS_NOFILT", 2, None),
    "IEEEST with filter": ("IEEEST", "IEEEST_with_filter", "IEEEST_SEXS_RESULTS_FILT", 2, None),
    "SEXS": ("SEXS", "SEXS", "SEXS_RESULTS", 1, None),
    "SEXS, TE = 0": ("SEXS", "SEXS_noTE", "SEXS_RESULTS_NoTE", 1, None),
    "EXST1": ("EXST1", None, "results_PSSe", None, None),
    "EXAC1": ("EXAC1", None, "results_PSSe", None, None),
}
PSS2A_STEP = SetPointStep(1, "exciter", 1.0, 1.04691 - 1.02153)
_FAULT = pg.BusFault(4, 2.0, 2.15)
_ISLAND = pg.GeneratorTrip(3, 2.0)
OPENIPSL = {
    **dict.fromkeys(("control-GENROU", "control-ESDC2A", "ESDC2A-KE0-VRMAX0", "ESDC1A"), _FAULT),
    **dict.fromkeys(("IEEET1", "IEEET2", "EXAC2", "ESST4B", "SCRX", "PSS2A"), _FAULT),
    **dict.fromkeys(("control-TGOV1", "IEESGO", "WSIEG1", "GGOV1"), _ISLAND),
}


@dataclass
class Comparison:
    time_s: np.ndarray
    pairs: dict
    """Ours and the reference, (samples, traces), by unit."""

    def error(self, unit):
        return np.nanmax(np.abs(np.subtract(*self.pairs[unit]))) if unit in self.pairs else 0.0


def as_andes_reads_it(case):
    """ANDES 2.0.0 takes IEEEG1's rate limits and ESST3A's current on the system base, not the
    machine's, and bypasses ESDC2A's transducer. Each is the same as a change of parameters."""

    def changed(model, ratio):
        factors = {
            "IEEEG1": {"UO": 1 / ratio, "UC": 1 / ratio},
            "ESST3A": {"KI": ratio, "XL": ratio},
            "ESDC2A": {"TR": 0},
        }.get(model.name, {})
        named = zip(DEVICES[model.name].parameters.split(), model.parameters, strict=True)
        return replace(
            model, parameters=tuple(value * factors.get(name, 1) for name, value in named)
        )

    generators = tuple(
        replace(
            one, models=tuple(changed(model, one.base_mva / case.base_mva) for model in one.models)
        )
        for one in case.generators
    )
    return replace(case, generators=generators)


def against_andes(data, name, published=False):
    stem, disturbance = ANDES[name]
    case = pg.load_case(data / f"grids/{stem}.raw", data / f"grids/{stem}_full.dyr")
    run = pg.simulate_run(
        case if published else as_andes_reads_it(case), pg.Scenario((disturbance,))
    )
    reference = np.load(data / f"reference/andes/{name}.npz")
    angles = [
        angle - angle[:, :1] for angle in (run.rotor_angle_deg, np.degrees(reference["delta_rad"]))
    ]
    return Comparison(run.time_s, {"pu": (run.vm_pu, reference["vm_pu"]), "degrees": angles})


def against_psse(data, name):
    folder, dyr, results, voltage, angle = PSSE[name]
    folder = data / "reference/psse" / folder
    reference = np.loadtxt(folder / f"{results}.csv", delimiter=",", encoding="utf-8-sig")
    # PSS/E writes the instant of the trip twice, or just after it.
    reference = reference[np.abs(reference[:, 0] - 1) > 1e-3]
    if dyr:
        case = pg.load_case(folder / "ThreeBusMulti.raw", folder / f"ThreeBus_{dyr}.dyr")
        trip, buses = pg.LineTrip(101, 102, 1.0), [1]
    else:
        case = pg.load_case(folder / "TVC_System_32.raw", folder / "TVC_System.dyr")
        trip, buses, voltage = pg.LineTrip(1, 4, 1.0, "1"), [0, 1, 2, 3], [1, 2, 3, 4]
    run = pg.simulate_run(case, pg.Scenario((trip,)), seconds=20.02, rate_hz=200)
    rows, pairs = np.rint(200 * reference[:, 0]).astype(int), {}
    if voltage:
        pairs["pu"] = run.vm_pu[rows][:, buses], reference[:, np.atleast_1d(voltage)]
    if angle:
        pairs["degrees"] = run.rotor_angle_deg[rows, 1:], reference[:, [angle]]
    return Comparison(reference[:, 0], pairs)


def against_table(folder, disturbance):
    """For a folder that holds a case, and results with named columns at 100 rows a second."""
    reference = np.genfromtxt(folder / "results.csv", delimiter=",", names=True)
    case = pg.load_case(folder / "case.raw", folder / "case.dyr")
    time_s = reference["time_s"]
    ours = pg.simulate_run(case, pg.Scenario((disturbance,)), time_s[-1] + 0.01, 100).to_frame()
    ours = ours[np.rint(100 * time_s).astype(int)]
    pairs = {}
    for unit, prefix in (("pu", "vm_"), ("degrees", "delta_")):
        if names := [name for name in reference.dtype.names if name.startswith(prefix)]:
            pairs[unit] = ours[names].to_numpy(), np.column_stack([reference[n] for n in names])
    return Comparison(time_s, pairs)


def pss2a_against_psse(data):
    return against_table(data / "reference/psse/PSS2A", PSS2A_STEP)


def against_openipsl(data, name):
    return against_table(data / "reference/openipsl" / name, OPENIPSL[name])


@styled
def plot(comparisons):
    """For each comparison, the trace that differs most."""
    rows = -(-len(comparisons) // 5)
    figure = Figure(figsize=(15, 1.9 * rows))
    panels = figure.subplots(rows, 5).flat
    for axes, (title, found) in zip(panels, comparisons.items(), strict=False):
        unit = "degrees" if "degrees" in found.pairs else "pu"
        ours, reference = found.pairs[unit]
        worst = np.nanmax(np.abs(ours - reference), axis=0).argmax()
        axes.plot(
            found.time_s, reference[:, worst], color="#f59e0b", linewidth=2.6, label="reference"
        )
        axes.plot(found.time_s, ours[:, worst], color="#0f172a", label="phasorguard")
        axes.set(
            title=title.replace("inverter, ", ""),
            ylabel="Angle (degrees)" if unit == "degrees" else "Per unit",
            xlabel="s",
        )
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    for axes in figure.axes[len(comparisons) :]:
        axes.remove()
    return figure


def main():
    import validation_inverters  # It imports this module.

    data = Path(os.environ["PHASORGUARD_REFERENCE_DATA"])
    comparisons = {f"ANDES: {name}": against_andes(data, name) for name in ANDES}
    comparisons["ANDES: wecc179, defaults"] = against_andes(data, "wecc179_fault", published=True)
    comparisons |= {f"PSS/E: {name}": against_psse(data, name) for name in PSSE}
    comparisons["PSS/E: PSS2A"] = pss2a_against_psse(data)
    comparisons |= validation_inverters.comparisons(data)
    comparisons |= {f"OpenIPSL: {name}": against_openipsl(data, name) for name in OPENIPSL}
    for name, found in comparisons.items():
        print(f"| {name} | {found.error('pu'):.5f} | {found.error('degrees'):.3f} |")
    if sys.argv[1:]:
        save_plot(plot(comparisons), sys.argv[1])


if __name__ == "__main__":
    main()
