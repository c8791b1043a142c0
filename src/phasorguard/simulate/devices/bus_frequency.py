"""A bus's frequency, as a device measures it."""

from phasorguard.simulate.engine.lanes import Value, inline, maximum


@inline
def bus_frequency(
    v_re: Value, v_im: Value, seen_re: Value, seen_im: Value, nominal_rad_s: Value, lag_s: Value
) -> tuple[Value, Value, Value]:
    """The deviation in per unit, and the rates of the two states `seen`.

    Those follow the voltage through a lag, so that they trail a turning phasor by an angle whose
    tangent is the lag times the rate of turning. They start at the voltage.
    """
    # The floor bounds the reading when the voltage returns from a fault.
    floor = maximum(0.25 * (v_re * v_re + v_im * v_im), 1e-6)
    squared = maximum(seen_re * seen_re + seen_im * seen_im, floor)
    deviation = (seen_re * v_im - seen_im * v_re) / (squared * lag_s * nominal_rad_s)
    return deviation, (v_re - seen_re) / lag_s, (v_im - seen_im) / lag_s
