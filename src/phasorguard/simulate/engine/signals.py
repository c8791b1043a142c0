"""The values that a generator's devices and the engine pass to each other.

All are per unit on the machine's base.
"""

from phasorguard.simulate.engine.lanes import rows_named

SIGNALS = (
    # Constants: the swing equation, and the stator's admittance on the system base.
    "inverse_2h", "damping", "slip_damping", "inertia_share", "online",
    "y_re", "y_im", "to_machine_base", "nominal_rad_s",
    # From the machine: the voltage behind the stator's impedance, in the rotor's frame.
    "ed", "eq",
    # From the engine: rotor position, speed deviation, and phasors in the network's frame.
    "sin", "cos", "speed", "e_re", "e_im", "v_re", "v_im", "i_re", "i_im", "te",
    # From the machine, once the network is solved.
    "vt", "pe", "ifd",
    # From the controls, and their set points.
    "vs", "efd", "pm", "vref", "pref",
    # From a scenario: torque on the shaft besides the turbine's.
    "torque",
)  # fmt: skip
SIGNAL_COUNT = len(SIGNALS)
ONLINE = SIGNALS.index("online")
INERTIA_SHARE = SIGNALS.index("inertia_share")

signals_at = rows_named(SIGNALS)
