"""EXDC2: a commutator exciter whose regulator has fixed limits."""

from phasorguard.simulate.devices.dc_exciter import dc_exciter, excite
from phasorguard.simulate.engine.lanes import Rows


def equations(p: Rows, x: Rows, dx: Rows, g: Rows) -> None:
    excite(p, x, dx, g, 1.0)


EXDC2 = dc_exciter("EXDC2", equations)
