"""The values that a unit's devices and the engine pass to each other.

A unit is a generator, synchronous or not, or a load that is more than an impedance. All values are
per unit on its own base, unless stated.
"""

from phasorguard.simulate.engine.lanes import rows_named

SIGNALS = (
    # Constants: the swing equation, and the stator's admittance on the system base.
    "inverse_2h", "damping", "slip_damping", "inertia_share", "online",
    "y_re", "y_im", "to_machine_base", "nominal_rad_s",
    # The number of a rotor's island, from 1. It is 0 once the machine has tripped.
    "island",
    # From the machine: the voltage behind the stator's impedance, in the rotor's frame.
    "ed", "eq",
    # The current that the unit's source drives into its bus, on the system base.
    "source_re", "source_im",
    # From the engine: rotor position, speed deviations, and phasors in the network's frame.
    "sin", "cos", "speed", "island_speed",
    "e_re", "e_im", "v_re", "v_im", "i_re", "i_im", "te", "pe",
    # From the machine or converter, once the network is solved.
    "vt", "ifd", "qe",
    # From the controls, and their set points.
    "vs", "efd", "pm", "vref", "pref", "qref", "ip_order", "iq_order",
    # From a scenario: torque on the shaft besides the turbine's.
    "torque",
)  # fmt: skip
SIGNAL_COUNT = len(SIGNALS)

signals_at = rows_named(SIGNALS)
