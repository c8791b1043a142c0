"""Seeds: fresh unless one is given, and always recorded."""

import secrets

from phasorguard.core.errors import InputError


def choose_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(32)
    if seed < 0:
        raise InputError(f"the seed is {seed}: give a whole number of 0 or more")
    return seed
