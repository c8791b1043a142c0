"""What all machines share: a voltage behind an impedance, seen from the rotor."""

import numpy as np

from phasorguard.simulate.engine.lanes import Rows, Value, inline, sqrt


def start_stator(p: Rows, g: Rows, reactance: Value) -> Value:
    """Set the swing constants and the stator's impedance; return the voltage behind it."""
    g.inertia, g.damping = p.H, p.D
    g.impedance = g.impedance.real + 1j * reactance
    return g.voltage + g.impedance * g.current


def start_rotor(g: Rows, behind: Value, q_axis: Value) -> tuple[Value, Value]:
    """Lay the q axis along the phasor `q_axis`; return the d and q currents."""
    # Measured from the terminal's angle, which the power flow has not wrapped.
    g.angle = g.terminal_angle + np.angle(q_axis / g.voltage)
    to_rotor = 1j * np.exp(-1j * g.angle)
    source, current = behind * to_rotor, g.current * to_rotor
    g.ed, g.eq = source.real, source.imag
    g.pm = g.pref = g.te = (behind * g.current.conjugate()).real
    return current.real, current.imag


@inline
def measure_terminal(g: Rows) -> tuple[Value, Value]:
    """Set the terminal's voltage and power; return the d and q currents."""
    g.vt = sqrt(g.v_re * g.v_re + g.v_im * g.v_im)
    g.pe = g.v_re * g.i_re + g.v_im * g.i_im
    return g.i_re * g.sin - g.i_im * g.cos, g.i_re * g.cos + g.i_im * g.sin


@inline
def damper_flux(transient: Value, damper: Value, x1: Value, x2: Value, xl: Value) -> Value:
    """The subtransient flux of an axis with reactances x1 (transient) and x2 (subtransient)."""
    return damper + (transient - damper) * (x2 - xl) / (x1 - xl)


@inline
def damper_winding(
    transient: Value, damper: Value, current: Value, x1: Value, x2: Value, xl: Value
) -> tuple[Value, Value]:
    """What drives an axis's damper flux, and the current that its outer winding feels."""
    drive = transient - damper - (x1 - xl) * current
    return drive, current + drive * (x1 - x2) / ((x1 - xl) * (x1 - xl))
