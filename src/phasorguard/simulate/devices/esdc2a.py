"""ESDC2A: a commutator exciter whose regulator is fed from the terminal."""

from phasorguard.simulate.devices.dc_exciter import dc_exciter, excite
from phasorguard.simulate.engine.lanes import Rows


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    excite(p, x, dx, g, g.vt)


ESDC2A = dc_exciter("ESDC2A", equations)
