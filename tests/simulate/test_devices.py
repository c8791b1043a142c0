import re
from types import SimpleNamespace

import numpy as np
import pytest
import validation

import phasorguard as pg
from phasorguard.grid.bundled import BUNDLED
from phasorguard.grid.case import Branch, Bus, Generator, Load, Model
from phasorguard.simulate.adjustments import adjustments
from phasorguard.simulate.devices import DEVICES
from phasorguard.simulate.devices.device import Stage
from phasorguard.simulate.engine.signals import SIGNALS
from phasorguard.simulate.operating_point import single_start
from phasorguard.simulate.system import System

ROUND = "8 .03 .4 .05 4 0 1.8 1.7 .3 .55 .25 .2 .1 .4"
SALIENT = "5 .05 .1 4 0 1 .7 .35 .25 .1 .1 .5"
DC = ".02 40 .05 .1 .2 6 -6 1 .5 .07 1 0 3 .1 4 .3"
STEAM = "0 0 20 .1 0 .2 1 -1 1 0 .1 .3 0 7 .4 0 .5 .3 0 0 0 0"
DUAL = "1 0 3 0 2 2 2 3 .02 2 0 2 .25 1 .2 .1 10 .25 .03 .15 .02"
RECORDS = {
    "GENCLS": "4 1",
    **dict.fromkeys(("GENROU", "GENROE"), ROUND),
    **dict.fromkeys(("GENSAL", "GENSAE"), SALIENT),
    "SEXS": ".2 8 80 .1 -4 5",
    "SCRX": ".1 10 100 .05 -5 5 0 10",
    **dict.fromkeys(("ESDC1A", "ESDC2A", "EXDC1", "EXDC2", "IEEEX1"), DC),
    "IEEET1": ".02 40 .05 6 -6 1 .5 .07 1 0 3 .1 4 .3",
    "IEEET2": ".02 40 .05 6 -6 1 .5 .07 1 .5 3 .1 4 .3",
    "EXST1": ".02 1 -1 1 8 100 .02 7 -6 .05 .01 1",
    "ESST1A": "1 1 .02 1 -1 1 8 .3 .2 100 .02 7 -6 7 -6 .05 .01 1 4 4",
    "ESST3A": ".02 .2 -.2 8 1 5 50 0 99 -99 1 4.3 .3 8 .1 .01 6 10 .4 99 0",
    "ESST4B": ".02 4 3 1 -.87 .02 1.5 0 1 -.87 .1 6 0 8 0 0 0",
    "EXPIC1": ".02 3 1.2 1 -.87 .03 .2 .1 1 -.87 .05 1 .3 7 0 1 .2 0 0 0 0 6 0 0",
    "ESAC1A": ".01 0 0 200 .05 9 -9 .8 .03 1 .2 .38 1 3.1 .03 4.2 .1 9 -9",
    "EXAC1": ".01 0 0 200 .05 9 -9 .8 .03 1 .2 .38 1 3.1 .03 4.2 .1",
    "EXAC2": ".01 0 0 400 .02 9 -9 2 9 -9 .8 4 1 .03 1 .2 .38 1 9 3.1 .03 4.2 .1",
    "ESAC6A": ".02 500 17 3 .15 .9 9 -9 9 -9 1 1 .5 9 .08 .02 0 0 1 0 0 0 0",
    "TGOV1": ".05 .5 1 0 2 7 0",
    "IEEEG1": STEAM,
    "WSIEG1": f"{STEAM} 0 0 0 .2 .3 .8 .75 0 0 0 0 0 0 0",
    "IEESGO": ".2 .05 .15 .3 8 .4 20 .7 .43 1 0",
    "HYGOV": ".05 .4 6 .05 .4 .2 1 0 1.2 1.2 .3 .08",
    "GAST": ".05 .3 .1 3 1 2 1 0 0",
    "GGOV1": "1 1 .04 1 .05 -.05 10 2 1 .5 1 .15 .5 1.5 .2 .1 .05 0 3 2 .67 1 0 .1 -.1 0 .1 10 .1 "
    "125 0 4 5 99 -99",
    "IEEEST": "2 0 .02 0 .01 0 0 0 .2 .05 .2 .05 5 5 5 .1 -.1 0 0",
    "ST2CUT": "1 0 3 0 8 -.2 .03 0 5 5 .2 .05 0 0 0 0 .1 -.1 0 0",
    "PSS2A": f"{DUAL} .1 -.1",
    "PSS2B": f"{DUAL} .1 .04 .08 -.08 1.25 -1.25 .1 -.1",
    "STAB2A": "1.1 4.5 .87 2 .3 .9 .02 .03",
}


def model(name, **changes):
    named = dict(zip(DEVICES[name].parameters.split(), RECORDS[name].split(), strict=True))
    return Model(name, tuple(map(float, (named | changes).values())))


def single_machine(*models):
    infinite = Generator(2, 0, 1.0, source_z=1e-7j, models=(Model("GENCLS", (0, 0)),))
    generators = Generator(1, 0.8, 1.0, source_z=0.3j, models=models), infinite
    return pg.Case("test", (Bus(1), Bus(2, slack=True)), (Branch(1, 2, 0, 0.4),), generators)


def with_device(name):
    role = DEVICES[name].role
    names = {Stage.MACHINE: [name], Stage.STABILISER: ["GENROU", "SEXS", name]}.get(
        role, ["GENROU", name]
    )
    return single_machine(*map(model, names))


@pytest.mark.parametrize("name", [name for name in DEVICES if not name.startswith("RE")])
def test_every_device_starts_at_rest_and_answers_a_fault(name):
    still = pg.simulate_run(with_device(name), seconds=20)
    assert (
        np.ptp(still.vm_pu, axis=0).max() < 1e-6
        and np.ptp(still.rotor_angle_deg, axis=0).max() < 1e-3
    )
    fault = pg.Scenario((pg.BusFault(1, 0.1, 0.15, 0.2j),))
    plain = with_device(
        {Stage.MACHINE: "GENCLS" if name != "GENCLS" else "GENROU", Stage.STABILISER: "SEXS"}.get(
            DEVICES[name].role, "GENROU"
        )
    )
    ours, without = (
        pg.simulate_run(case, fault, 3).speed_pu for case in (with_device(name), plain)
    )
    assert 1e-6 < np.abs(ours - without).max() < 0.02


def island_run(governor, change_pu, seconds=300, rate_hz=1):
    """A machine alone with a load of 0.5 pu, which changes after a second."""
    machine = Generator(1, 0.5, 1.0, source_z=1e-4j, models=(Model("GENCLS", (6, 0)), governor))
    buses, line = (Bus(1, slack=True), Bus(2)), Branch(1, 2, 0, 1e-4)
    island = pg.Case("island", buses, (line,), (machine,), (Load(2, 0.5 + 0j),))
    step = pg.Scenario((pg.LoadStep(2, 1, complex(change_pu)),))
    return pg.simulate_run(island, step, seconds, rate_hz).speed_pu[:, 0] - 1


@pytest.mark.parametrize(
    ("governor", "fall"),
    [
        *((model(name), 0.02 * 0.05) for name in ("TGOV1", "IEEEG1", "GAST", "IEESGO")),
        (model("HYGOV"), 0.02 * 0.05 / 1.2),
        (model("WSIEG1"), 0.02 * 0.05 / 0.75),
        (model("WSIEG1", DB1=0.001, DB2=0.001), 0.02 * 0.05 / 0.75 + 0.001),
        (model("GGOV1"), 0.02 * 0.04 / 1.25),
        (model("GGOV1", RSELECT=-1, FLAG=0), 0.02 * 0.04 / 1.25 / 1.5),
        (model("GGOV1", RSELECT=-2, FLAG=0, TENG=0.1), 0.02 * 0.04 / 1.25 / 1.5),
        (model("GGOV1", RSELECT=0), 0),
    ],
)
def test_a_governor_settles_on_its_droop(governor, fall):
    assert -island_run(governor, 0.02)[-1] == pytest.approx(fall, rel=0.02, abs=1e-7)


@pytest.mark.parametrize(
    ("governor", "most"),
    [(model("GGOV1", LDREF=0.404, FLAG=0), 0.505), (model("WSIEG1", PMAX=0, IBLOCK=2), 0.5)],
)
def test_a_turbine_at_its_limit_leaves_the_rest_to_inertia(governor, most):
    assert np.diff(island_run(governor, 0.02, 100))[-1] == pytest.approx(
        (most - 0.52) / 12, rel=0.1
    )


def test_ggov1_cuts_fuel_at_the_rate_that_its_acceleration_limiter_sets():
    """With no other control, fuel falls at KA times the acceleration above ASET."""
    quick = {"TACT": 0.01, "TB": 0, "TA": 0.01, "RCLOSE": -9, "FLAG": 0, "TRATE": 0}
    governor = model("GGOV1", KPGOV=0, KIGOV=0, KDGOV=0, ASET=0.005, KA=2, **quick)
    acceleration = 10 * np.diff(island_run(governor, -0.24, 6, 10))
    decay_s = 12 / (2 * 1.5)
    expected = 0.005 + (0.02 - 0.005) * np.exp(-4.05 / decay_s)
    assert acceleration[50] == pytest.approx(expected, rel=0.01)


@np.errstate(all="ignore")
def at_rest(model):
    """A control by itself, on plain numbers: its parameters, states and signals."""
    device = DEVICES[model.name]
    named = dict(zip(device.parameters.split(), np.array(model.parameters), strict=True))
    for bus in device.remote.split():
        named |= {f"{bus}_re": np.float64(1), f"{bus}_im": np.float64(0)}
    signals = {"vt": 1, "v_re": 1, "i_re": 0.5, "pe": 0.5, "pm": 0.5, "efd": 2, "ifd": 2}
    signals = (
        dict.fromkeys(SIGNALS, 0) | signals | {"pref": 0.5, "base_mva": 100, "nominal_rad_s": 377}
    )
    g = SimpleNamespace(**{name: np.float64(value) for name, value in signals.items()})
    device.start(p := SimpleNamespace(**named), x := SimpleNamespace(), g)
    return p, x, g


CONTROLS = [name for name in RECORDS if DEVICES[name].role != Stage.MACHINE]


@pytest.mark.parametrize("name", CONTROLS)
@np.errstate(all="ignore")
def test_a_control_starts_at_rest_whichever_parameters_are_zero(name):
    """Real records bypass blocks and limits with zeros, in any combination."""
    device, rng = DEVICES[name], np.random.default_rng(0)
    needed = [*device.positive.split(), *device.choices, "K1", "KP", "KPR", "KPM"]
    optional = [key for key in device.parameters.split() if key not in needed]
    for share in rng.random(60):
        zeroed = {key: 0 for key in optional if rng.random() < share}
        p, x, g = at_rest(model(name, **zeroed))
        device.equations[device.role](p, x, dx := SimpleNamespace(), g)
        drift = [g.efd - 2, g.pm - 0.5, g.vs, *vars(dx).values()]
        assert np.abs(drift).max() < 1e-9, zeroed
        assert set(vars(dx)) == set(device.states.split())


@np.errstate(all="ignore")
def frequency_response(model, given, taken, s):
    """From one of a control's generator's signals to another."""
    device = DEVICES[model.name]
    p, x, g = at_rest(model)
    states = device.states.split()
    # Column 0 is at rest, and each other has one state or the input nudged.
    nudges = 1e-7 * np.eye(len(states) + 1, len(states) + 2, 1)
    for owner, name, nudge in zip([x] * len(states) + [g], [*states, given], nudges, strict=True):
        setattr(owner, name, getattr(owner, name) + nudge)
    device.equations[device.role](p, x, dx := SimpleNamespace(), g)
    results = [*(getattr(dx, name) for name in states), getattr(g, taken)]
    results = np.array(np.broadcast_arrays(*results))
    assert np.abs(results[:-1, 0]).max() < 1e-9
    system = (results[:, 1:] - results[:, :1]) / 1e-7
    a, b, c, d = system[:-1, :-1], system[:-1, -1], system[-1, :-1], system[-1, -1]
    return c @ np.linalg.solve(s * np.eye(len(a)) - a, b) + d


def diagrams(s):
    """Transfer functions as the block diagrams give them, for the parameters in RECORDS."""

    def over(*lags, leads=()):
        return np.prod([1 + s * t for t in leads]) / np.prod([1 + s * t for t in lags])

    def wash(*times):
        return np.prod([s * t * over(t) for t in times])

    def loop(forward, back):
        return forward / (1 + forward * back)

    rate = 0.01 * s * over(1)
    yield model("ESST1A"), "vs", "efd", loop(100 * over(8, 0.2, 0.02, leads=(1, 0.3)), rate)
    yield model("ESST1A", VOS=2, KF=0), "vs", "efd", 1
    yield model("ESST1A", ILR=1.9, KF=0), "ifd", "efd", -4
    yield model("ESST4B"), "vs", "efd", (4 + 3 / s) * over(0.02) * loop(1.5 * 6, 0.1)
    yield model("ESST4B", KIR=0, KIM=2), "vs", "efd", 4 * over(0.02) * loop((1.5 + 2 / s) * 6, 0.1)
    regulator = 3 / s * over(0.03, 0.1, leads=(1.2, 0.2))
    yield model("EXPIC1"), "vs", "efd", 6 * loop(regulator, 0.05 * s * over(1, 0.3)) * over(0.2)
    yield model("EXPIC1", TE=0, KE=0, KF=0), "vs", "efd", 6 * regulator
    field = loop(over(1), 0.5 * over(0.08, leads=(0.02,)))
    yield model("ESAC6A"), "vs", "efd", 500 * over(17, 0.15, leads=(3, 0.9)) * field
    forward = 40 * over(0.1, 0.05, 0.5, leads=(0.2,))
    yield model("EXDC1", SE1=0), "vs", "efd", loop(forward, 0.07 * s * over(1))
    shaping = (0.87 * over(2) + 0.3) * 0.9**2 * over(0.02, 0.02)
    yield model("STAB2A"), "pe", "vs", -((1.1 * wash(4.5)) ** 3) * shaping
    ramp, leads = over(0.1, 0.1, leads=(0.2,)) ** 2, over(0.03, 0.02, 0.04, leads=(0.25, 0.15, 0.1))
    yield model("PSS2B"), "speed", "vs", wash(2, 3) * over(0.02) * ramp * 10 * leads
    yield model("PSS2B"), "pe", "vs", wash(2) * 0.25 * over(2) * (ramp - 1) * 10 * leads
    lagging = 5 * over(0.02, 0.01, 0.05, 0.05, 5, leads=(0.2, 0.2))
    yield model("IEEEST", MODE=1, T5=0), "speed", "vs", lagging
    valve = -(10 + 2 / s + s * over(0.5)) * over(0.5)
    fuel = valve + 0.4 / 1.5 + 0.2
    yield model("GGOV1", DM=2), "speed", "pm", 1.25 * (1.5 * fuel * over(0.1, leads=(0.05,)) - 2)


@pytest.mark.parametrize("hz", [0.05, 0.7, 4])
def test_controls_have_the_frequency_responses_of_their_diagrams(hz):
    s = 2j * np.pi * hz
    for control, given, taken, expected in diagrams(s):
        assert frequency_response(control, given, taken, s) == pytest.approx(expected, rel=1e-4), (
            control
        )


@pytest.mark.parametrize("name", ["IEEEST", "ST2CUT", "PSS2A"])
def test_a_stabiliser_that_watches_the_infinite_bus_sees_nothing(name):
    def speed(*stabiliser):
        case = single_machine(model("GENROU"), model("SEXS"), *stabiliser)
        return pg.simulate_run(case, pg.Scenario((pg.BusFault(1, 0.1, 0.15, 0.2j),)), 2).speed_pu

    def watching(bus):
        if name == "IEEEST":
            return model(name, BUS=bus)
        return model(name, MODE1=2, BUS1=bus, MODE2=5, BUS2=bus)

    assert (
        np.abs(speed(watching(2)) - speed()).max()
        < 1e-7
        < 1e-5
        < np.abs(speed(watching(0)) - speed()).max()
    )


def test_a_record_that_admits_no_start_is_named():
    system = System(single_machine(model("GENROU"), model("IEEEG1", K1=0, K3=0, K5=0)))
    with pytest.raises(pg.InputError, match="IEEEG1 of machine 1 at bus 1 cannot"):
        adjustments(system, single_start(system, pg.Scenario()).points)


def test_computed_and_widened_parameters_are_reported():
    exciter = model("IEEET1", KE=0, VRMAX=0, SE1=0.01, E1=3.9)
    case = single_machine(model("GENROU"), exciter, model("TGOV1", VMAX=0.5))
    system = System(case)
    field, valve = adjustments(system, single_start(system, pg.Scenario()).points)
    assert re.search(
        r"VRMAX 0 became 1.2 \(computed.*VRMIN -6 became -1.2 .*KE 0 became 0.0", field
    )
    assert valve.startswith("TGOV1 of machine 1 at bus 1: VMAX 0.5 became 0.8 (limit widened")
    assert np.ptp(pg.simulate_run(case).vm_pu, axis=0).max() < 1e-6
    plain = System(with_device("IEEEST"))
    assert adjustments(plain, single_start(plain, pg.Scenario()).points) == []


@pytest.mark.parametrize("name", validation.ANDES)
def test_detailed_runs_match_andes(reference, name):
    found = validation.against_andes(reference, name, published=name != "wecc179_fault")
    assert found.error("pu") < 0.005 and found.error("degrees") < 1


@pytest.mark.parametrize("name", validation.PSSE)
def test_devices_match_psse(reference, name):
    found = validation.against_psse(reference, name)
    assert found.pairs and found.error("pu") < 0.002 and found.error("degrees") < 0.5


def test_pss2a_matches_psse(reference):
    assert 0 < validation.pss2a_against_psse(reference).error("pu") < 0.002


@pytest.mark.parametrize("name", validation.OPENIPSL)
def test_devices_match_openipsl(reference, name):
    found = validation.against_openipsl(reference, name)
    assert found.error("pu") < 0.002 and found.error("degrees") < 0.5
    assert set(found.pairs) == {"pu", "degrees"}


def test_every_reference_case_stays_flat(reference):
    folders = [*reference.glob("*grids/*")]
    pairs = [
        (min(path for path in folder.iterdir() if path.suffix.lower() == ".raw"), dyr)
        for folder in folders
        for dyr in folder.glob("*.dyr")
    ]
    assert len(pairs) >= 18
    gast = reference / "reference/psse/GAST"
    for source in [*pairs, (gast / "14bus.raw", gast / "dyn_data.dyr"), *zip(BUNDLED, strict=True)]:
        run = pg.simulate_run(pg.load_case(*source), seconds=20, rate_hz=2)
        assert np.ptp(run.vm_pu, axis=0).max() < 1e-5, source
